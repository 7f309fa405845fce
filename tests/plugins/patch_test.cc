// Decoding with both a base and targets.
#include <sys/mman.h>
#include <tensorwire/formats.h>
#include <unistd.h>

#include "tests/plugins/weights.h"

namespace tensorwire::test {
namespace {

Message clone(const Message& message) {
  Message copy;
  for (const auto& [name, tensor] : message) copy.add(name, tensor.clone());
  return copy;
}

Buffer delta(const Message& message, const Message& base, bool checksum = false) {
  return wire::encode_flat(message, standard_registry(),
                           {.checksum = checksum, .compress = true, .base = &base});
}

Message patch(const Buffer& bytes, const Message& live) {
  return wire::decode(bytes, standard_registry(), {.into = &live, .base = &live});
}

// The budget leaves no room for a copy of any tensor.
Message patch_without_copies(const Buffer& bytes, const Message& live) {
  return wire::decode(bytes, standard_registry(),
                      {.limits = {.max_allocation = 64}, .into = &live, .base = &live});
}

Tensor column_major(const Tensor& tensor) { return tensor.transpose().clone().transpose(); }

struct Patch : testing::Test {
  static const Tensor& large() {
    static const Tensor tensor = weights(DType::bfloat16, {1100, 1001});
    return tensor;
  }

  const Tensor small = weights(DType::float32, {40, 50});
  const Tensor stepped = nudged(small, 0.05);
  // Blocks that are unchanged, sparse, wholly new and plain, and a tensor too small to filter.
  const Message old = message_of({{"sparse", large()},
                                  {"frozen", small.clone()},
                                  {"fresh", small.clone()},
                                  {"noise", small.clone()},
                                  {"step", Tensor::scalar<int64_t>(1)},
                                  {"last", small}});
  const Message next = message_of({{"sparse", nudged(large(), 0.01)},
                                   {"frozen", small.clone()},
                                   {"fresh", weights(DType::float32, {40, 50}, 5)},
                                   {"noise", replaced(small, 1)},
                                   {"step", Tensor::scalar<int64_t>(2)},
                                   {"last", stepped}});
  const Message live = clone(old);
};

TEST_F(Patch, UpdatesTheBaseWithNoCopyOfIt) {
  const Message result = patch_without_copies(delta(next, old, true), live);
  EXPECT_TRUE(same(live, next));
  for (const auto& [name, tensor] : result) {
    EXPECT_EQ(tensor.bytes().data(), live.at(name).bytes().data());
  }
}

TEST_F(Patch, WorksInEveryNativeFormatAndFromAFile) {
  const TempFolder folder;
  for (const Format& format : formats()) {
    if (format.family != Format::Family::native) continue;
    const Message model = clone(old);
    save(format, folder / "delta", next, standard_registry(), {.base = &old});
    load(format, folder / "delta", standard_registry(), {.into = &model, .base = &model});
    EXPECT_TRUE(same(model, next)) << format.name;
  }
}

TEST_F(Patch, WritesOnlyWhatChanged) {
  const auto page = static_cast<size_t>(getpagesize());
  const auto count = static_cast<int64_t>(page);
  for (const bool transposed : {false, true}) {
    void* memory =
        mmap(nullptr, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const Tensor storage =
        Tensor::dense(Buffer::borrow(memory, 4 * page), DType::int32, {64, count / 64});
    storage.copy_from(iota<int32_t>(storage.shape()));
    const Message model = message_of({{"w", transposed ? storage.transpose() : storage}});
    const Message wanted = clone(model);
    wanted.at("w").mutable_values<int32_t>()[1] = -1;
    const Buffer bytes = delta(wanted, model);
    ASSERT_EQ(mprotect(static_cast<std::byte*>(memory) + page, 3 * page, PROT_READ), 0);
    patch(bytes, model);
    EXPECT_TRUE(same(model, wanted));
    munmap(memory, 4 * page);
  }
}

TEST_F(Patch, ASecondApplicationChangesNothing) {
  const Buffer bytes = delta(next, old);
  patch(bytes, live);
  EXPECT_ERROR(patch(bytes, live), wrong_base, "'sparse'");
  EXPECT_TRUE(same(live, next));
}

TEST_F(Patch, AWrongValueAnywhereInTheBaseChangesNothing) {
  const Buffer bytes = delta(next, old);
  for (const char* name : {"sparse", "frozen", "fresh", "last"}) {
    const Message model = clone(old);
    const Buffer values = model.at(name).bytes();
    values.mutable_data()[values.size() - 1] ^= std::byte{1};
    const Message before = clone(model);
    EXPECT_ERROR(patch(bytes, model), wrong_base, name);
    EXPECT_TRUE(same(model, before));
  }
}

TEST_F(Patch, DamageChangesNothing) {
  const Message base = message_of({{"a", small}, {"b", small.clone()}, {"c", iota<int8_t>({9})}});
  const Message wanted = message_of(
      {{"a", stepped}, {"b", replaced(small, 0.01)}, {"c", Tensor::zeros(DType::int8, {9})}});
  for (const bool checksum : {true, false}) {
    const Buffer bytes = delta(wanted, base, checksum);
    size_t refused = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
      const Buffer copy = Buffer::copy(bytes.bytes());
      copy.mutable_data()[at] ^= std::byte{4};
      const Message model = clone(base);
      try {
        patch(copy, model);
      } catch (const Error&) {
        ++refused;
        ASSERT_TRUE(same(model, base)) << at;
      }
    }
    EXPECT_GE(refused, checksum ? bytes.size() : bytes.size() / 2);
  }
}

TEST_F(Patch, ABadTargetChangesNothing) {
  const Buffer bytes = delta(next, old);
  const auto with_last = [&](std::string_view name, const Tensor& target) {
    Message into;
    for (const auto& [other, tensor] : live) {
      if (other != name) into.add(other, tensor);
    }
    into.add(name, target);
    wire::decode(bytes, standard_registry(), {.into = &into, .base = &live});
  };
  const Tensor read_only = Tensor::dense(small.bytes().read_only(), small.dtype(), small.shape());
  EXPECT_ERROR(with_last("last", read_only), invalid_argument, "'last'", "read-only");
  EXPECT_ERROR(with_last("last", iota<float>({3})), invalid_argument, "'last'", "does not fit");
  EXPECT_ERROR(with_last("absent", iota<float>({3})), not_found, "'absent'");
  EXPECT_TRUE(same(live, old));
}

TEST_F(Patch, FillsOtherTargetsAndLeavesTheBase) {
  Message spare;
  for (const auto& [name, tensor] : old)
    spare.add(name, Tensor::zeros(tensor.dtype(), tensor.shape()));
  wire::decode(delta(next, old), standard_registry(),
               {.limits = {.max_allocation = 64}, .into = &spare, .base = &live});
  EXPECT_TRUE(same(spare, next));
  EXPECT_TRUE(same(live, old));
}

TEST_F(Patch, TargetsMayBeEachOthersBases) {
  const Message base = message_of({{"a", small.clone()}, {"b", replaced(small, 0.5)}});
  const Message wanted = message_of({{"a", stepped}, {"b", nudged(base.at("b"), 0.1)}});
  const Message swapped = message_of({{"a", base.at("b")}, {"b", base.at("a")}});
  wire::decode(delta(wanted, base), standard_registry(), {.into = &swapped, .base = &base});
  EXPECT_TRUE(same(swapped, wanted));
}

TEST_F(Patch, StridedTargetsKeepTheirGaps) {
  for (const double share : {0.001, 0.5}) {
    const Tensor wanted = replaced(large(), share);
    const Buffer bytes = delta(message_of({{"w", wanted}}), message_of({{"w", large()}}));
    const Tensor storage = Tensor::zeros(DType::bfloat16, {1001, 1100, 2});
    const Tensor target = storage.select(2, 1).flip(0).transpose();
    target.copy_from(large());
    patch_without_copies(bytes, message_of({{"w", target}}));
    EXPECT_TRUE(same(target, wanted));
    EXPECT_TRUE(same(storage.select(2, 0), Tensor::zeros(DType::bfloat16, {1001, 1100})));
  }
}

TEST_F(Patch, TiedWeightsArePatchedOnceHoweverTheyWereSent) {
  const auto pair = [](const Tensor& tensor, bool tied) {
    return message_of({{"a", tensor}, {"b", (tied ? tensor : tensor.clone()).reshape({50, 40})}});
  };
  for (const bool sent_tied : {true, false}) {
    for (const bool held_tied : {true, false}) {
      const Message model = pair(small.clone(), held_tied);
      patch_without_copies(delta(pair(stepped, sent_tied), pair(small, sent_tied)), model);
      EXPECT_TRUE(same(model, pair(stepped, false))) << sent_tied << held_tied;
    }
  }
}

TEST_F(Patch, TiedTargetsRefuseValuesThatDiffer) {
  const Tensor shared = small.clone();
  const Message model = message_of({{"a", shared}, {"b", shared}});
  const Message wanted = message_of({{"a", stepped}, {"b", nudged(small, 0.05, 9)}});
  EXPECT_ERROR(patch(delta(wanted, model), model), invalid_argument, "'b'", "shares memory");
  EXPECT_TRUE(same(shared, small));
}

TEST_F(Patch, OverlappingViewsComeOutRight) {
  const auto views = [](const Tensor& tensor) {
    return message_of({{"w", tensor}, {"t", tensor.transpose()}, {"row", tensor.select(0, 3)}});
  };
  const Message model = views(small.clone());
  patch(delta(views(stepped), model), model);
  EXPECT_TRUE(same(model, views(stepped)));
}

TEST_F(Patch, CarriesAttributesAndTensorsThatNeedChecks) {
  const Tensor rows = iota<int64_t>({40});
  const auto mixed = [&](const Tensor& values, bool flag) {
    const Tensor mask = Tensor::zeros(DType::boolean, {500});
    mask.mutable_values<bool>()[7] = flag;
    return message_of({{"lod", column_major(values).with_lod({{0, flag ? 10 : 20, 40}})},
                       {"rows", Tensor::selected_rows(rows.clone(), values.clone(), 99)},
                       {"mask", mask}});
  };
  const Message with_old_lod = mixed(small, false);
  EXPECT_ERROR(patch(delta(mixed(stepped, true), with_old_lod), with_old_lod), invalid_argument,
               "lod.0");
  EXPECT_TRUE(same(with_old_lod, mixed(small, false)));
  Message model;
  for (const auto& [name, tensor] : with_old_lod) model.add(name, tensor.without_attributes());
  EXPECT_TRUE(same(patch(delta(mixed(stepped, true), model), model), mixed(stepped, true)));
  EXPECT_TRUE(same(model.at("lod"), stepped));
  EXPECT_TRUE(model.at("mask").at<bool>({7}));
}

TEST_F(Patch, OnlyLeavesTheOtherTargets) {
  wire::decode(delta(next, old), standard_registry(),
               {.into = &live, .base = &live, .only = [](auto name) { return name == "last"; }});
  EXPECT_TRUE(same(live.at("last"), stepped));
  EXPECT_TRUE(same(live.at("sparse"), large()));
}

// A filter with `decode` alone. A block is one byte, added to each of the base's.
tw_status encode_offset(const void*, const tw_block* block, uint64_t* written, tw_error*) {
  *static_cast<uint8_t*>(block->output) = static_cast<uint8_t>(
      *static_cast<const uint8_t*>(block->input) - *static_cast<const uint8_t*>(block->base));
  *written = 1;
  return TW_OK;
}

tw_status decode_offset(const void*, const tw_block* block, uint64_t* written, tw_error*) {
  EXPECT_NE(block->output, block->base);
  for (size_t at = 0; at < block->base_size; ++at) {
    static_cast<uint8_t*>(block->output)[at] = static_cast<uint8_t>(
        static_cast<const uint8_t*>(block->base)[at] + *static_cast<const uint8_t*>(block->input));
  }
  *written = block->base_size;
  return TW_OK;
}

TEST_F(Patch, AFilterNeedsNoHelpOfItsOwn) {
  static constexpr tw_filter kFilter{
      sizeof(tw_filter), TW_FILTER_USES_BASE, "test.offset", 1,       0,      nullptr, nullptr,
      nullptr,           encode_offset,       decode_offset, nullptr, nullptr};
  static constexpr std::array<const tw_filter*, 2> kFilters{&kFilter, nullptr};
  static constexpr tw_plugin kPlugin{sizeof(tw_plugin), TW_ABI_VERSION, nullptr, kFilters.data(),
                                     nullptr};
  const Registry registry = Registry::Builder()
                                .add_standard_plugins()
                                .add_plugin([](uint32_t) { return &kPlugin; })
                                .add_rule({.filters = {{"test.offset"}}})
                                .build();
  const Message model = message_of({{"w", vector_of(std::vector<uint8_t>(999, 1))}});
  const Message wanted = message_of({{"w", vector_of(std::vector<uint8_t>(999, 4))}});
  wire::decode(wire::encode_flat(wanted, registry, {.base = &model}), registry,
               {.limits = {.max_allocation = 64}, .into = &model, .base = &model});
  EXPECT_TRUE(same(model, wanted));
}

}  // namespace
}  // namespace tensorwire::test
