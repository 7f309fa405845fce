// Targets, allocators and limits, which every native backend honours alike.
#include "tests/backends/native_backends.h"
#include "tests/support/random_tensors.h"

namespace tensorwire::test {
namespace {

class DecodeOptionsTest : public NativeBackendTest {};

TEST_P(DecodeOptionsTest, ViewsOutliveTheInputTheMessageAndTheRegistry) {
  const Tensor back = decode(encode(iota<uint8_t>({5000})), {}, Registry::standard()).at("t");
  EXPECT_TRUE(same(back, iota<uint8_t>({5000})));
}

TEST_P(DecodeOptionsTest, ChainsReferToLargeTensorsButCannotWriteToThem) {
  const Tensor large = iota<float>({100, 100});
  const Message message = message_of({{"t", large.transpose()}});
  const Tensor back = decode(GetParam().encode(message, standard_registry(), {})).at("t");
  EXPECT_EQ(back.arrays()[0].data, large.arrays()[0].data);
  EXPECT_FALSE(back.arrays()[0].storage.writable());
}

TEST_P(DecodeOptionsTest, TargetsOfAnyLayoutAreFilled) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RandomTensors random(seed);
    const DType dtype = random.dtype();
    const Tensor source = random.view(dtype, {random.number(0, 40), 7, random.number(1, 9)});
    Tensor target = Tensor::zeros(dtype, source.shape());
    if (seed % 2 == 0) target = target.transpose(0, 2).clone().transpose(0, 2).flip(1);
    const Message into = message_of({{"t", target}});
    const Message back =
        decode(encode(message_of({{"t", source}}), {.checksum = seed % 3 == 0}), {.into = &into});
    ASSERT_TRUE(same(target, source)) << seed;
    ASSERT_EQ(back.at("t").arrays()[0].data, target.arrays()[0].data);
  }
}

TEST_P(DecodeOptionsTest, DenseTargetsTakeNoMemory) {
  const Tensor source = iota<float>({300000});
  const Message into = message_of({{"t", Tensor::zeros(DType::float32, {300000})}});
  decode(sliced(encode(source), 70001), {.limits = {.max_allocation = 0}, .into = &into});
  EXPECT_TRUE(same(into.at("t"), source));
}

TEST_P(DecodeOptionsTest, TargetsThatDoNotFitAreRefusedByName) {
  const Buffer bytes = encode(iota<float>({2, 3}));
  const auto fill = [&](std::string_view name, const Tensor& target) {
    const Message into = message_of({{name, target}});
    decode(bytes, {.into = &into});
  };
  EXPECT_ERROR(fill("t", iota<float>({3, 2})), invalid_argument, "'t'", "(2, 3)", "(3, 2)");
  EXPECT_ERROR(fill("t", iota<int32_t>({2, 3})), invalid_argument, "'t'", "int32");
  EXPECT_ERROR(fill("other", iota<float>({2, 3})), not_found, "'other'");
  const std::vector<float> fixed(6);
  EXPECT_ERROR(fill("t", Tensor::borrow(fixed, {2, 3})), invalid_argument, "'t'", "read-only");
}

TEST_P(DecodeOptionsTest, TiedTargetsTakeEqualValuesAlone) {
  const Tensor target = Tensor::zeros(DType::int32, {4});
  const Message into = message_of({{"a", target}, {"b", target.reshape({2, 2})}});
  decode(encode(message_of({{"a", iota<int32_t>({4})}, {"b", iota<int32_t>({2, 2})}})),
         {.into = &into});
  EXPECT_TRUE(same(target, iota<int32_t>({4})));
  const Buffer untied =
      encode(message_of({{"a", iota<int32_t>({4})}, {"b", Tensor::zeros(DType::int32, {2, 2})}}));
  EXPECT_ERROR(decode(untied, {.into = &into}), invalid_argument, "'b'", "shares memory");
}

TEST_P(DecodeOptionsTest, ATensorWithNoTargetIsNoViewOfAnothersTarget) {
  const Tensor tied = iota<float>({30, 40});
  const Message message = message_of({{"a", tied}, {"b", tied}, {"c", tied.transpose()}});
  for (const char* name : {"a", "b"}) {
    for (const bool compress : {false, true}) {
      const Message into = message_of({{name, Tensor::zeros(DType::float32, {30, 40})}});
      const Message back = decode(encode(message, {.compress = compress}), {.into = &into});
      into.at(name).mutable_values<float>()[1] = -1;
      EXPECT_EQ(back.at("c").arrays()[0].data, back.at(*name == 'a' ? "b" : "a").arrays()[0].data);
      for (const auto& [other, tensor] : back) {
        EXPECT_EQ(difference(tensor, message.at(other)).has_value(), other == name) << other;
      }
    }
  }
}

TEST_P(DecodeOptionsTest, ATargetThatWouldMisreadTheValuesIsRefused) {
  const auto fill = [](const Tensor& target, const Tensor& source) {
    const Message into = message_of({{"t", target}});
    decode(encode(source), {.into = &into});
  };
  const auto scaled = [](double scale) {
    return Tensor::zeros(DType::qint8, {4})
        .with_quantization({Tensor::scalar(scale), Tensor::scalar(int64_t{0}), std::nullopt});
  };
  EXPECT_NO_THROW(fill(scaled(0.5), scaled(0.5)));
  EXPECT_ERROR(fill(scaled(1), scaled(0.5)), invalid_argument, "'t'", "quant.scale");
  EXPECT_ERROR(scaled(1).copy_from(scaled(0.5)), invalid_argument, "quant.scale");
  EXPECT_ERROR(fill(iota<float>({4}).with_lod({{0, 1, 4}}), iota<float>({4}).with_lod({{0, 3, 4}})),
               invalid_argument, "lod.0");
  const auto sparse = [](bool coalesced) {
    return Tensor::sparse_coo(iota<int64_t>({1, 2}), iota<float>({2}), {2}, coalesced);
  };
  EXPECT_NO_THROW(fill(sparse(false), sparse(true)));
  EXPECT_ERROR(fill(sparse(true), sparse(false)), invalid_argument, "coalesced");
}

TEST_P(DecodeOptionsTest, TargetsThatPartlyOverlapMustAgree) {
  const Tensor values = iota<int32_t>({4, 6});
  const Tensor memory = Tensor::zeros(DType::int32, {4, 6});
  const auto views = [](const Tensor& whole) {
    return message_of({{"top", whole.slice(0, 0, 3)},
                       {"bottom", whole.slice(0, 2, 4)},
                       {"column", whole.select(1, 1).flip(0)}});
  };
  const Message into = views(memory);
  decode(encode(views(values)), {.into = &into});
  EXPECT_TRUE(same(memory, values));

  const Message apart = message_of({{"top", values.slice(0, 0, 3)},
                                    {"bottom", values.slice(0, 0, 2)},
                                    {"column", values.select(1, 1).flip(0)}});
  EXPECT_ERROR(decode(encode(apart, {.base = &into}), {.into = &into, .base = &into}),
               invalid_argument, "shares memory");
  EXPECT_TRUE(same(memory, values));
  EXPECT_ERROR(decode(encode(apart), {.into = &into}), invalid_argument, "'top'", "shares memory");
}

TEST_P(DecodeOptionsTest, SparseTargetsThatShareIndicesMustAgree) {
  const auto rows = [](const Tensor& ids) {
    return Tensor::selected_rows(ids, iota<float>({2}), 9);
  };
  const Tensor ids = Tensor::zeros(DType::int64, {2});
  const Message into = message_of({{"a", rows(ids)}, {"b", rows(ids)}});
  const Buffer apart = encode(message_of(
      {{"a", rows(vector_of<int64_t>({1, 2}))}, {"b", rows(vector_of<int64_t>({1, 3}))}}));
  EXPECT_ERROR(decode(apart, {.into = &into}), invalid_argument, "'a'", "shares memory");
}

TEST_P(DecodeOptionsTest, ABaseWhoseArrayHasAnotherShapeIsNotUsed) {
  const Message message = message_of({{"t", iota<float>({1000})}});
  const Message base =
      message_of({{"t", Tensor::from_arrays(Kind::define("test.short"), DType::float32, {1000},
                                            std::array{iota<float>({20}).slice(0, 0, 20, 2)})}});
  EXPECT_TRUE(same(decode(encode(message, {.base = &base})), message));
}

TEST_P(DecodeOptionsTest, TiedTensorsAreFoundInAnyOrderOfAddress) {
  const Tensor rows = iota<int64_t>({101, 8});
  for (const int64_t step : {1, 100, 37}) {
    Message message;
    for (int64_t index = 0; index < 202; ++index) message.add(rows.select(0, index * step % 101));
    const Message back = decode(sliced(encode(message), 7));
    ASSERT_TRUE(same(back, message));
    for (size_t index = 0; index < 101; ++index) {
      ASSERT_EQ(back[index].tensor.bytes().data(), back[index + 101].tensor.bytes().data());
    }
  }
}

TEST_P(DecodeOptionsTest, AllocatorReceivesEveryArray) {
  const Message message = RandomTensors(3).message();
  const Buffer arena = Buffer::allocate(size_t{1} << 20);
  size_t used = 0;
  const Allocator allocator = [&](std::string_view name, size_t size) {
    EXPECT_TRUE(message.contains(name));
    return arena.slice(std::exchange(used, used + ((size + 63) / 64 * 64)), size);
  };
  const Message back = decode(encode(message), {.copy = true, .allocator = allocator});
  EXPECT_TRUE(same(back, message));
  EXPECT_GT(used, 0U);
  for (const auto& [name, tensor] : back) {
    for (const Array& array : tensor.arrays())
      EXPECT_TRUE(array.count == 0 || lies_in(array.data, arena)) << name;
  }
  const Allocator stingy = [](std::string_view, size_t size) { return Buffer::allocate(size - 1); };
  EXPECT_ERROR(decode(encode(iota<float>({2})), {.copy = true, .allocator = stingy}),
               invalid_argument, "allocator");
}

TEST_P(DecodeOptionsTest, EachLimitHoldsAtItsEdge) {
  const Message message = message_of({{"a", iota<float>({5, 1, 5})}, {"b", iota<float>({25})}});
  const Buffer bytes = encode(message);
  const Limits edge{.max_rank = 3, .max_tensors = 2, .max_allocation = 200};
  EXPECT_TRUE(same(decode(bytes, {.limits = edge, .copy = true}), message));
  EXPECT_ERROR(decode(bytes, {.limits = {.max_rank = 2}}), limit_exceeded, "'a'", "rank 3");
  EXPECT_ERROR(decode(bytes, {.limits = {.max_tensors = 1}}), limit_exceeded, "max_tensors");
  EXPECT_ERROR(decode(bytes, {.limits = {.max_allocation = 199}, .copy = true}), limit_exceeded,
               "'b'", "max_allocation");
}

TEST_P(DecodeOptionsTest, CheckingTiedTensorsAgainCountsAgainstTheBudget) {
  const Limits limits{.max_allocation = 10000};
  const auto tied = [](const Tensor& tensor, int names) {
    Message message;
    for (int name = 0; name < names; ++name) message.add(tensor);
    return encode(message);
  };
  for (const Tensor& scanned :
       {Tensor::zeros(DType::boolean, {4000}),
        Tensor::strings(std::vector<std::string>(499), {499}),
        iota<float>({0}).with_attribute("mask", Tensor::zeros(DType::boolean, {4000}))}) {
    EXPECT_EQ(decode(tied(scanned, 3), {.limits = limits}).size(), 3U);
    EXPECT_ERROR(decode(tied(scanned, 4), {.limits = limits}), limit_exceeded, "'3'");
  }
  EXPECT_EQ(decode(tied(iota<float>({1000}), 100), {.limits = limits}).size(), 100U);
}

TEST_P(DecodeOptionsTest, AListingOfTiedTensorsStaysWithinTheBudget) {
  const Tensor tensor = iota<float>({1});
  Message message = message_of({{std::string(100000, 'x'), tensor}});
  for (int name = 0; name < 20; ++name) message.add(tensor);
  const auto list = format_named(GetParam().name).list;
  EXPECT_EQ(list(encode(message), {.max_allocation = 2000000}).tensors.size(), 21U);
  EXPECT_ERROR(list(encode(message), {.max_allocation = 1999999}), limit_exceeded,
               "max_allocation");
}

TEST_P(DecodeOptionsTest, BoolsAreCheckedWithoutExpandingTheirView) {
  constexpr int64_t kSide = 1 << 22;
  const Buffer bytes = Buffer::zeros((2 * kSide) - 1);
  const Tensor windows = Tensor::strided(bytes, DType::boolean, {kSide, kSide}, {1, 1});
  EXPECT_LT(encode(windows).size(), bytes.size() + 1000);
  const Tensor stepped = Tensor::strided(bytes, DType::boolean, {kSide}, {2});
  bytes.mutable_data()[bytes.size() - 2] = std::byte{2};
  EXPECT_ERROR(encode(windows), invalid_argument, "'t'", "bool");
  EXPECT_TRUE(same(round_trip(stepped), stepped));
  bytes.mutable_data()[bytes.size() - 1] = std::byte{2};
  EXPECT_ERROR(encode(stepped), invalid_argument, "'t'", "bool");
}

TEST_P(DecodeOptionsTest, WhatNoReaderWouldTakeIsNotWritten) {
  const Tensor rows = iota<int64_t>({2});
  const Tensor selected = Tensor::selected_rows(rows, iota<float>({2, 2}), 5);
  rows.mutable_values<int64_t>()[1] = 5;
  EXPECT_ERROR(encode(selected), invalid_argument, "'t'", "height 5");
  EXPECT_ERROR(encode(Tensor::dense(from_hex("0102"), DType::boolean, {2})), invalid_argument,
               "'t'", "bool");
  const Tensor on_gpu =
      Tensor::strided(Buffer::zeros(8), DType::float32, {2}, {1}, 0, {.type = 2, .id = 1});
  EXPECT_ERROR(encode(on_gpu), unsupported, "'t'", "cuda:1");
}

TEST_P(DecodeOptionsTest, IndicesOffsetsAndBoolsAreCheckedWithoutChecksums) {
  const auto altered = [](const Tensor& tensor, std::string_view from, std::string_view to) {
    std::string bytes(encode(tensor).text());
    bytes.replace(bytes.rfind(from_hex(from).text()), from.size() / 2, from_hex(to).text());
    return Buffer::copy(bytes);
  };
  const Tensor indices = Tensor::adopt(std::vector<int32_t>{0x71, 0x72}, {1, 2});
  const Tensor coo = Tensor::sparse_coo(indices, iota<int8_t>({2}), {200}, true);
  EXPECT_ERROR(decode(altered(coo, "72000000", "c8000000")), bad_data, "'t'", "outside shape");
  EXPECT_ERROR(decode(altered(coo, "72000000", "ffffffff")), bad_data, "'t'", "outside shape");
  EXPECT_ERROR(decode(altered(coo, "72000000", "71000000")), bad_data, "'t'", "coalesced");
  const Tensor strings =
      Tensor::strings(std::vector{std::string(0x71, 'x'), std::string("x")}, {2});
  EXPECT_ERROR(decode(altered(strings, "7100000000000000", "7300000000000000")), bad_data, "'t'",
               "offsets");
  const Tensor bools = Tensor::dense(from_hex("01010001010101"), DType::boolean, {7});
  EXPECT_ERROR(decode(altered(bools, "01010001010101", "01010201010101")), bad_data, "'t'", "bool");
}

INSTANTIATE_TEST_SUITE_P(, DecodeOptionsTest, testing::ValuesIn(native_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tensorwire::test
