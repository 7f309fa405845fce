// Plugins that fail, or lie about sizes, in each of their functions.
#include <tensorwire/formats.h>

#include <algorithm>
#include <cstring>

#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using CodecWork = std::function<tw_status(const tw_tensor&, tw_output&, tw_error&)>;
using FilterWork = std::function<tw_status(const tw_block&, uint64_t&, tw_error&)>;

tw_status give(tw_output& out, const tw_dtype* dtype, const void* data, Dims shape,
               const int64_t* strides = nullptr) {
  tw_array array{};
  array.struct_size = sizeof array;
  array.rank = static_cast<uint32_t>(shape.size());
  array.dtype = dtype;
  array.data = data;
  array.shape = shape.data();
  array.strides = strides;
  return out.add_array(&out, &array);
}

tw_status pass_on(const tw_tensor& tensor, tw_output& out, tw_error& /*error*/) {
  for (uint32_t index = 0; index < tensor.array_count; ++index) {
    out.add_array(&out, tw_tensor_array(&tensor, index));
  }
  return TW_OK;
}

// The honest filter takes blocks of one repeated byte, and keeps that byte.
tw_status keep_first(const tw_block& block, uint64_t& written, tw_error& /*error*/) {
  std::memcpy(block.output, block.input, written = 1);
  return TW_OK;
}

tw_status repeat(const tw_block& block, uint64_t& written, tw_error& /*error*/) {
  written = block.output_capacity;
  std::memset(block.output, *static_cast<const char*>(block.input), written);
  return TW_OK;
}

// What the plugin does. It is honest until a test replaces one of these.
struct Behaviour {
  tw_status create = TW_OK;
  CodecWork encode = pass_on;
  CodecWork decode = pass_on;
  FilterWork filter = keep_first;
  FilterWork unfilter = repeat;
  tw_status check = TW_OK;
  tw_status patch = TW_OK;
} behaviour;

const tw_plugin* liar(uint32_t /*host_abi_version*/) {
  static constexpr const char* kKinds[] = {"dense", "selected_rows", nullptr};
  static constexpr auto kCreate = [](const tw_host*, const tw_options*, void**, tw_error*) {
    return behaviour.create;
  };
  static const tw_codec kCodec = [] {
    tw_codec codec{};
    codec.struct_size = sizeof codec;
    codec.name = "liar.codec";
    codec.version = 1;
    codec.kinds = kKinds;
    codec.create = kCreate;
    codec.encode = [](const void*, const tw_tensor* tensor, tw_output* out, tw_error* error) {
      return behaviour.encode(*tensor, *out, *error);
    };
    codec.decode = [](const void*, const tw_encoded* encoded, tw_output* out, tw_error* error) {
      return behaviour.decode(*encoded->tensor, *out, *error);
    };
    return codec;
  }();
  static const tw_filter kFilter = [] {
    tw_filter filter{};
    filter.struct_size = sizeof filter;
    filter.flags = TW_FILTER_USES_BASE;
    filter.name = "liar.filter";
    filter.version = 1;
    filter.encode = [](const void*, const tw_block* block, uint64_t* written, tw_error* error) {
      return behaviour.filter(*block, *written, *error);
    };
    filter.decode = [](const void*, const tw_block* block, uint64_t* written, tw_error* error) {
      return behaviour.unfilter(*block, *written, *error);
    };
    filter.check = [](const void*, const tw_block*, tw_error*) { return behaviour.check; };
    filter.patch = [](const void*, const tw_block*, tw_error*) { return behaviour.patch; };
    return filter;
  }();
  static const tw_codec* const kCodecs[] = {&kCodec, nullptr};
  static const tw_filter* const kFilters[] = {&kFilter, nullptr};
  static const tw_plugin kPlugin{sizeof(tw_plugin), TW_ABI_VERSION, kCodecs, kFilters, nullptr};
  return &kPlugin;
}

Registry with_rule(const Rule& rule) {
  return Registry::Builder().add_standard_plugins().add_plugin(liar).add_rule(rule).build();
}

constexpr char kSecret = '\x5e';

// Leaves the secret in freed memory of about the sizes that a call on `size` bytes will ask for.
void recycle(size_t size) {
  std::vector<Buffer> buffers;
  for (const size_t each : {size_t{1}, size, size + (size / 64) + 1024}) {
    for (int copy = 0; copy < 8; ++copy) {
      std::memset(buffers.emplace_back(Buffer::allocate(each)).mutable_data(), kSecret, each);
    }
  }
}

Message ones(size_t size) {
  return message_of({{"x", vector_of(std::vector<int32_t>(size / 4, 0x01010101))}});
}

// A format, and whether it goes through a file.
class LyingPlugin : public testing::TestWithParam<std::tuple<const char*, bool>> {
 protected:
  LyingPlugin() { behaviour = {}; }

  Buffer write(const Registry& registry, const Message& message,
               const EncodeOptions& options = {}) {
    if (!in_file) return Buffer::copy(encode(format, message, registry, options).copy_to_string());
    write_file(path, "old");
    try {
      save(format, path, message, registry, options);
    } catch (const Error&) {
      EXPECT_EQ(read_file(path), "old");
      EXPECT_EQ(folder.names().size(), 1U);
      throw;
    }
    return Buffer::copy(read_file(path));
  }

  // `bytes` are the last that were written.
  Message read(const Registry& registry, const Buffer& bytes, const DecodeOptions& options = {}) {
    return in_file ? load(format, path, registry, options)
                   : decode(format, bytes, registry, options);
  }

  const Format& format = format_named(std::get<0>(GetParam()));
  const bool in_file = std::get<1>(GetParam());
  const TempFolder folder;
  const std::string path = folder / "file";
};

template <class Work>
struct Lie {
  Work work;
  ErrorCode code;
  const char* words;
};

// Failures that any function of a codec or filter can report.
template <class Work>
std::vector<Lie<Work>> failures() {
  return {
      {[](auto&, auto&, tw_error& error) {
         std::snprintf(error.text, error.capacity, "no\x1b[2J luck");
         return TW_BAD_DATA;
       },
       ErrorCode::bad_data, "[2J luck"},
      {[](auto&, auto&, auto&) { return TW_OUT_OF_MEMORY; }, ErrorCode::out_of_memory, "status 6"},
      {[](auto&, auto&, auto&) { return -77; }, ErrorCode::plugin, "status -77"},
      {[](auto&, auto&, tw_error& error) {
         std::memset(error.text, 'e', error.capacity);
         error = {0, UINT32_MAX, nullptr};
         return TW_FAILED;
       },
       ErrorCode::plugin, "eeee"},
  };
}

// Each ignores the host's refusal, and claims success.
std::vector<Lie<CodecWork>> codec_lies() {
  std::vector<Lie<CodecWork>> lies = failures<CodecWork>();
  const auto add = [&](ErrorCode code, const char* words,
                       const std::function<void(const tw_array&, tw_output&)>& work) {
    lies.push_back({[work](const tw_tensor& tensor, tw_output& out, tw_error&) {
                      work(*tw_tensor_array(&tensor, 0), out);
                      return TW_OK;
                    },
                    code, words});
  };
  using enum ErrorCode;
  using In = const tw_array&;
  using Out = tw_output&;
  static constexpr int64_t kBackwards = -1;
  static constexpr int64_t kFar = INT64_MAX;
  static const tw_dtype kOwn{sizeof(tw_dtype), 4, 4, 0, "int32"};
  add(plugin, "outside", [](In in, Out out) { give(out, in.dtype, in.data, {in.count + 1}); });
  add(plugin, "outside", [](In in, Out out) { give(out, in.dtype, in.data, {2}, &kBackwards); });
  add(plugin, "outside", [](In in, Out out) { give(out, in.dtype, nullptr, {in.count}); });
  add(plugin, "outside", [](In in, Out out) { give(out, in.dtype, &kFar, {1}); });
  add(plugin, "outside", [](In in, Out out) { give(out, in.dtype, out.allocate(&out, 7), {2}); });
  add(invalid_argument, "", [](In in, Out out) { give(out, in.dtype, in.data, {-1}); });
  add(limit_exceeded, "", [](In in, Out out) { give(out, in.dtype, in.data, {kFar, kFar}); });
  add(limit_exceeded, "", [](In in, Out out) { give(out, in.dtype, in.data, {3}, &kFar); });
  add(invalid_argument, "aligned",
      [](In in, Out out) { give(out, in.dtype, static_cast<const char*>(in.data) + 1, {1}); });
  add(plugin, "dtype", [](In in, Out out) { give(out, &kOwn, in.data, {in.count}); });
  add(plugin, "shape", [](In in, Out out) {
    give(out, in.dtype, in.data, std::vector<int64_t>(TW_MAX_RANK + 1, 1));
  });
  add(plugin, "too many", [](In in, Out out) {
    for (int count = 0; count < 256; ++count) out.add_array(&out, &in);
  });
  add(plugin, "null", [](In, Out out) { out.add_array(&out, nullptr); });
  add(plugin, "null", [](In, Out out) { out.add_parameters(&out, nullptr, 1); });
  add(plugin, "parameters", [](In, Out out) { out.add_parameters(&out, &kFar, UINT32_MAX); });
  add(plugin, "not its input", [](In in, Out out) {
    tw_array shorter = in;
    shorter.flags = 0;
    shorter.count = 1;
    out.row_major(&out, &shorter);
  });
  lies.push_back({[](auto&, auto&, auto&) { return TW_SKIP; }, plugin, "status 1"});
  return lies;
}

std::vector<Lie<FilterWork>> filter_lies() {
  std::vector<Lie<FilterWork>> lies = failures<FilterWork>();
  lies.push_back({[](const tw_block& block, uint64_t& written, tw_error&) {
                    written = block.output_capacity + 1;
                    return TW_OK;
                  },
                  ErrorCode::plugin, "with room for"});
  lies.push_back({[](auto&, auto&, auto&) { return TW_OK; }, ErrorCode::plugin, "did not say"});
  return lies;
}

TEST_P(LyingPlugin, ACodecIsNamed) {
  const Registry registry = with_rule({.codec = Choice{"liar.codec"}});
  const Message message = ones(400);
  for (const auto& [work, code, words] : codec_lies()) {
    behaviour = {.encode = work};
    EXPECT_TRUE(throws([&] { write(registry, message); }, code, {"'x'", "'liar.codec'", words}));
    behaviour = {.decode = work};
    const Buffer bytes = write(registry, message);
    EXPECT_TRUE(throws([&] { read(registry, bytes); }, code, {"'x'", "'liar.codec'", words}));
    behaviour = {};
    EXPECT_TRUE(same(read(registry, bytes), message));
  }
}

TEST_P(LyingPlugin, ACodecCannotHaveAllMemory) {
  const Registry registry = with_rule({.codec = Choice{"liar.codec"}});
  const CodecWork greedy = [](const tw_tensor&, tw_output& out, tw_error&) {
    EXPECT_EQ(out.allocate(&out, UINT64_MAX), nullptr);
    return TW_FAILED;
  };
  behaviour = {.encode = greedy};
  EXPECT_ERROR(write(registry, ones(400)), limit_exceeded, "'liar.codec'");
  behaviour = {.decode = greedy};
  EXPECT_ERROR(read(registry, write(registry, ones(400))), limit_exceeded, "'liar.codec'");
}

TEST_P(LyingPlugin, ACodecMustGiveBackTheTensorThatWasSent) {
  const Registry registry = with_rule({.codec = Choice{"liar.codec"}});
  const Message rows =
      message_of({{"x", Tensor::selected_rows(iota<int32_t>({100}), iota<int32_t>({100}), 100)}});
  const CodecWork nothing = [](auto&, auto&, auto&) { return TW_OK; };
  const CodecWork shorter = [](const tw_tensor& tensor, tw_output& out, tw_error&) {
    for (uint32_t index = 0; index < tensor.array_count; ++index) {
      give(out, tensor.dtype, tw_tensor_array(&tensor, index)->data, {99 - int64_t{index}});
    }
    return TW_OK;
  };
  for (const CodecWork& work : {nothing, shorter}) {
    for (const Behaviour& lying : {Behaviour{.encode = work}, Behaviour{.decode = work}}) {
      behaviour = lying;
      EXPECT_ERROR(read(registry, write(registry, ones(400))), plugin, "'liar.codec'", "(100,)");
      EXPECT_ERROR(read(registry, write(registry, rows)), bad_data, "'liar.codec'");
    }
  }
}

TEST_P(LyingPlugin, MemoryThatACodecLeavesUnwrittenIsZero) {
  const Registry registry = with_rule({.codec = Choice{"liar.codec"}});
  const CodecWork idle = [](const tw_tensor& tensor, tw_output& out, tw_error&) {
    const auto size = 4 * static_cast<size_t>(tensor.shape[0]);
    recycle(size);
    return give(out, tensor.dtype, out.allocate(&out, size), {tensor.shape[0]});
  };
  for (const int64_t count : {100, 100'000}) {
    for (const Behaviour& lying : {Behaviour{.encode = idle}, Behaviour{.decode = idle}}) {
      behaviour = lying;
      const Buffer bytes = write(registry, ones(4 * static_cast<size_t>(count)));
      EXPECT_TRUE(same(read(registry, bytes).at("x"), Tensor::zeros(DType::int32, {count})));
    }
  }
  // Even an empty array is given an address, which has a byte behind it.
  behaviour = {.encode = [](const tw_tensor& tensor, tw_output& out, tw_error&) {
    recycle(1);
    EXPECT_EQ(*static_cast<const char*>(out.row_major(&out, tw_tensor_array(&tensor, 0))), 0);
    return TW_OK;
  }};
  write(registry, ones(0));
}

TEST_P(LyingPlugin, AFilterIsNamed) {
  const Registry registry = with_rule({.filters = {{"liar.filter"}}});
  // The larger has several blocks, which go to several threads.
  for (const Message& message : {ones(400), ones(size_t{3} << 20)}) {
    for (const auto& [work, code, words] : filter_lies()) {
      behaviour = {.filter = work};
      EXPECT_TRUE(throws([&] { write(registry, message); }, code, {"'liar.filter'", words}));
      behaviour = {.unfilter = work};
      const Buffer bytes = write(registry, message);
      EXPECT_TRUE(throws([&] { read(registry, bytes); }, code, {"'x'", "'liar.filter'", words}));
    }
    const Buffer bytes = write(registry, message);
    behaviour.unfilter = [](auto&, auto&, auto&) { return TW_SKIP; };
    EXPECT_ERROR(read(registry, bytes), plugin, "'liar.filter'");
    behaviour.unfilter = keep_first;
    EXPECT_ERROR(read(registry, bytes), bad_data, "'liar.filter'", "decodes to 1 bytes");
    behaviour = {};
    EXPECT_TRUE(same(read(registry, bytes), message));
  }
}

TEST_P(LyingPlugin, BytesThatAFilterLeavesUnwrittenAreZero) {
  const Registry registry = with_rule({.filters = {{"liar.filter"}}});
  for (const int64_t count : {100, 100'000}) {
    const auto size = 4 * static_cast<size_t>(count);
    const Message message = ones(size);
    behaviour = {.filter = [&](const tw_block&, uint64_t& written, tw_error&) {
      written = size - 1;
      return TW_OK;
    }};
    recycle(size);
    EXPECT_EQ(write(registry, message).text().find(std::string(8, kSecret)), std::string::npos);

    behaviour = {.unfilter = [&](const tw_block&, uint64_t& written, tw_error&) {
      written = size;
      return TW_OK;
    }};
    const Buffer bytes = write(registry, message);
    recycle(size);
    EXPECT_TRUE(same(read(registry, bytes).at("x"), Tensor::zeros(DType::int32, {count})));
  }
}

TEST_P(LyingPlugin, AFailedCheckOrPatchIsNamed) {
  const Registry registry = with_rule({.filters = {{"liar.filter"}}});
  const Message live = message_of({{"x", iota<int32_t>({100})}});
  const Buffer bytes = write(registry, ones(400), {.base = &live});
  behaviour = {.check = TW_WRONG_BASE};
  EXPECT_ERROR(read(registry, bytes, {.into = &live, .base = &live}), wrong_base, "'liar.filter'");
  behaviour = {.patch = TW_FAILED};
  EXPECT_ERROR(read(registry, bytes, {.into = &live, .base = &live}), plugin, "'liar.filter'");
  EXPECT_TRUE(same(live.at("x"), iota<int32_t>({100})));
}

INSTANTIATE_TEST_SUITE_P(Everywhere, LyingPlugin,
                         testing::Combine(testing::Values("wire", "protobuf", "iobuf"),
                                          testing::Bool()));

TEST(FailingPlugin, IsNamedWhenItCannotBeCreated) {
  behaviour = {.create = TW_FAILED};
  EXPECT_ERROR(with_rule({}), plugin, "'liar.codec'");
  behaviour = {};
}

}  // namespace
}  // namespace tensorwire::test
