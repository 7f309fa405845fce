// Hosts and plugins of different ages.
#include <dlfcn.h>
#include <tensorwire/conformance.h>

#include <algorithm>
#include <array>

#include "tests/backends/native_backends.h"
#include "tests/plugins/test_plugins.h"

namespace tensorwire::test {
namespace {

const tw_plugin& offer_of(const std::string& library, uint32_t host_version) {
  void* entry = dlsym(dlopen(library.c_str(), RTLD_NOW), "tensorwire_plugin");
  return *reinterpret_cast<tw_plugin_entry>(entry)(host_version);
}

Registry using_both(Registry::Builder builder, const std::string& key = "90") {
  return builder.add_standard_plugins()
      .add_rule({.codec = Choice{"frozen.halves", {{"key", key}}},
                 .filters = {{"frozen.runs", {{"longest", "100"}}}}})
      .build();
}

Registry frozen(const std::string& key = "90") {
  Registry::Builder builder;
  builder.add_plugin(test_plugin("frozen_v1"));
  return using_both(std::move(builder), key);
}

void expect_round_trips(const Registry& writer, const Registry& reader) {
  const Message message = message_of({{"x", iota<uint16_t>({3000})}});
  for (const NativeBackend& backend : native_backends()) {
    const BufferChain bytes = backend.encode(message, writer, {});
    // The high bytes are 0, 1, ..., each 256 times: 90 is 'Z', and 100 is 'd'.
    EXPECT_NE(bytes.copy_to_string().find("dZdZ8Zd[d[8["), std::string::npos) << backend;
    EXPECT_TRUE(same(backend.decode(bytes, reader, {}), message)) << backend;
  }
}

TEST(FrozenPlugin, RoundTripsWithItsOptions) { expect_round_trips(frozen(), frozen("1")); }

TEST(FrozenPlugin, ReportsItsError) {
  EXPECT_ERROR(frozen("256"), invalid_argument, "'frozen.halves'", "key must be from 1 to 255");
}

TEST(FrozenPlugin, Conforms) {
  const conformance::Report report = conformance::run({test_plugin("frozen_v1")}, {.rounds = 16});
  EXPECT_TRUE(report.passed()) << report.text();
  EXPECT_GT(report.count(conformance::Verdict::passed), 80U);
}

// A struct as a later version might have it.
template <class Struct>
struct Grown : Struct {
  explicit Grown(const Struct& old) : Struct(old) {
    this->struct_size = sizeof(Grown);
    added.fill(UINT64_MAX);
  }

  std::array<uint64_t, 3> added;
};

// The frozen plugin as if it were built for the next version, with fields and flags of that.
template <bool kNeedsThem>
const tw_plugin* newer_plugin(uint32_t host_version) {
  constexpr uint32_t kNewFlag = 1U << 30;
  const tw_plugin& old = offer_of(test_plugin("frozen_v1"), host_version);
  static Grown<tw_codec> codec(*old.codecs[0]);
  static Grown<tw_filter> filter(*old.filters[0]);
  static const Grown<tw_dtype> kDType({0, 6, 2, 0, "newer.triple"});
  static const tw_codec* const kCodecs[] = {&codec, nullptr};
  static const tw_filter* const kFilters[] = {&filter, nullptr};
  static const tw_dtype* const kDTypes[] = {&kDType, nullptr};
  static Grown<tw_plugin> plugin(old);
  codec.flags = filter.flags = kNewFlag;
  plugin.abi_version = kNeedsThem ? TW_ABI_VERSION + 1 : host_version;
  plugin.codecs = kCodecs;
  plugin.filters = kFilters;
  plugin.dtypes = kDTypes;
  return &plugin;
}

TEST(NewerPlugin, WorksIfItCanDoWithoutTheAdditions) {
  Registry::Builder builder;
  builder.add_plugin(newer_plugin<false>);
  const Registry newer = using_both(std::move(builder));
  expect_round_trips(newer, frozen());
  expect_round_trips(frozen(), newer);
  EXPECT_EQ(DType::find("newer.triple")->width(), 6U);
}

TEST(NewerPlugin, IsRefusedIfItReliesOnThem) {
  EXPECT_ERROR(Registry::Builder().add_plugin(newer_plugin<true>), plugin, "ABI version");
}

// A host of the next version, all of whose structs are larger.
class NewerHost : public testing::Test {
 protected:
  static constexpr uint32_t kVersion = TW_ABI_VERSION + 1;

  template <class Table>
  std::shared_ptr<void> create(const Table& table) {
    static const Grown<tw_host> kHost(
        {0, kVersion, [](const char* name) { return DType::find(name)->abi(); }});
    const Grown<tw_options> options({});
    void* self = nullptr;
    EXPECT_EQ(table.create(&kHost, &options, &self, &error), TW_OK);
    return {self, table.destroy};
  }

  // The bytes of the arrays that `codec` decodes from these vectors.
  std::string decode(const tw_codec& codec, const Tensor& original,
                     const std::vector<Tensor>& vectors, std::span<const int64_t> parameters) {
    struct Output : Grown<tw_output> {
      alignas(16) std::array<char, 64> memory{};
      std::string bytes{};
    } output{Grown<tw_output>({})};
    output.allocate = [](tw_output* self, uint64_t) -> void* {
      return static_cast<Output*>(self)->memory.data();
    };
    output.add_array = [](tw_output* self, const tw_array* array) -> tw_status {
      int64_t size = array->dtype->width;
      for (const int64_t length : Dims(array->shape, array->rank)) size *= length;
      static_cast<Output*>(self)->bytes.append(static_cast<const char*>(array->data),
                                               static_cast<size_t>(size));
      return TW_OK;
    };
    std::vector<Grown<tw_array>> arrays;
    arrays.reserve(vectors.size());
    for (const Tensor& vector : vectors) arrays.emplace_back(vector.arrays()[0]);
    Grown<tw_tensor> tensor(original.abi());
    tensor.arrays = arrays.data();
    tensor.array_stride = sizeof arrays[0];
    tensor.array_count = static_cast<uint32_t>(arrays.size());
    const Grown<tw_encoded> encoded(
        {0, 1, &tensor, parameters.data(), static_cast<uint32_t>(parameters.size())});
    EXPECT_EQ(codec.decode(create(codec).get(), &encoded, &output, &error), TW_OK) << text.data();
    return output.bytes;
  }

  std::array<char, 100> text{};
  Grown<tw_error> error{{0, sizeof text, text.data()}};
};

TEST_F(NewerHost, RunsTheFrozenPlugin) {
  const tw_plugin& plugin = offer_of(test_plugin("frozen_v1"), kVersion);
  const std::array<int64_t, 1> key{' '};
  EXPECT_EQ(decode(*plugin.codecs[0], Tensor::zeros(DType::uint16, {2}),
                   {vector_of<uint8_t>({'a', 'c'}), vector_of<uint8_t>({'b', 'd'})}, key),
            "ABCD");

  const tw_filter& filter = *plugin.filters[0];
  std::string raw(5, '\0');
  const Grown<tw_block> block(
      {0, 1, DType(DType::uint8).abi(), "\2x\3y", 4, raw.data(), 5, nullptr, 0});
  uint64_t written = 0;
  EXPECT_EQ(filter.decode(create(filter).get(), &block, &written, &error), TW_OK);
  EXPECT_EQ(raw.substr(0, written), "xxyyy");
}

TEST_F(NewerHost, RunsAPluginThatWasMadeWithTheSdk) {
  const auto& all = standard_registry().plugins();
  const auto info = std::ranges::find(all, "string", &PluginInfo::name);
  const Tensor strings = Tensor::strings(std::vector<std::string>{"a", "bc"}, {2});
  EXPECT_EQ(decode(*offer_of(info->library, kVersion).codecs[0], strings,
                   {strings.array(0), strings.array(1)}, {}),
            std::string(strings.array(0).bytes().text()) + "abc");
}

}  // namespace
}  // namespace tensorwire::test
