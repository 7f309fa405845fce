#include "tests/plugins/weights.h"

namespace tensorwire::test {
namespace {

constexpr int64_t kBlock = 1 << 19;  // In bfloat16.

const Tensor& model() {
  static const Tensor tensor = weights(DType::bfloat16, {(2 * kBlock) + 777});
  return tensor;
}

double delta_ratio(const Tensor& tensor, const Tensor& old, bool compress = false) {
  const Message base = message_of({{"w", old}});
  return ratio(tensor, {.compress = compress, .base = &base});
}

Buffer delta(const Message& message, const Message& base) {
  return wire::encode_flat(message, standard_registry(), {.base = &base});
}

Message decode(const Buffer& bytes, const Message& base) {
  return wire::decode(bytes, standard_registry(), {.base = &base});
}

TEST(Delta, SizeFollowsTheNumberOfChanges) {
  EXPECT_LT(delta_ratio(model().clone(), model()), 0.0002);
  EXPECT_LT(delta_ratio(replaced(model(), 0.001), model()), 0.0021);
  EXPECT_LT(delta_ratio(replaced(model(), 0.01), model()), 0.016);
  EXPECT_LT(delta_ratio(replaced(model(), 0.1), model()), 0.133);
  EXPECT_LT(delta_ratio(replaced(model(), 1), model(), true), 1.001);
}

TEST(Delta, SmallStepsCostLessThanTheirValues) {
  EXPECT_LT(delta_ratio(nudged(model(), 0.01), model()), 0.0065);
  EXPECT_LT(delta_ratio(nudged(model(), 1), model()), 0.07);
}

TEST(Delta, AWhollyNewBlockCostsWhatCompressionWould) {
  const Tensor other = weights(DType::bfloat16, model().shape(), 9);
  EXPECT_LT(delta_ratio(other, model()), ratio(other, {.compress = true}) + 0.002);
  const Tensor noise = RandomTensors(1).dense(DType::int32, {100'000});
  const Tensor repeats = RandomTensors(2).dense(DType::int32, {100}).broadcast_to({1000, 100});
  EXPECT_LT(delta_ratio(repeats.clone().reshape({100'000}), noise, true), 0.01);
}

TEST(Delta, ComparesBits) {
  std::vector<uint32_t> bits(100, 0x7FC00000);
  bits[1] = 0;
  const auto floats = [&] {
    return Tensor::dense(Tensor::copy(bits, {100}).bytes(), DType::float32, {100});
  };
  const Tensor old = floats();
  bits[1] = 0x80000000;
  bits[2] = 0x7FC00001;
  EXPECT_LT(delta_ratio(floats(), old), 1);
}

TEST(Delta, NewAndReshapedTensorsGoWhole) {
  const Tensor tensor = weights(DType::float32, {10, 20});
  const Message base = message_of({{"kept", tensor},
                                   {"reshaped", tensor.reshape({20, 10})},
                                   {"cast", iota<int32_t>({10, 20})},
                                   {"gone", tensor}});
  const Message message = message_of({{"kept", tensor},
                                      {"reshaped", tensor.clone()},
                                      {"cast", tensor.clone()},
                                      {"new", tensor.clone()}});
  const Buffer bytes = delta(message, base);
  for (const TensorInfo& info : wire::list(bytes).tensors) {
    EXPECT_EQ(info.needs_base, info.name == "kept") << info.name;
  }
  EXPECT_TRUE(same(decode(bytes, message_of({{"kept", tensor}})), message));
}

TEST(Delta, RefusesAnyOtherBase) {
  const Message base = message_of({{"w", model()}});
  const Tensor next = model().clone();
  next.mutable_values<uint16_t>()[5] ^= 1;
  const Buffer bytes = delta(message_of({{"w", next}}), base);

  EXPECT_ERROR(wire::decode(bytes, standard_registry()), wrong_base, "'w'", "no base");
  EXPECT_ERROR(decode(bytes, {}), wrong_base, "'w'");
  EXPECT_ERROR(decode(bytes, message_of({{"w", model().slice(0, 0, 100)}})), wrong_base, "(100");
  EXPECT_ERROR(decode(bytes, decode(bytes, base)), wrong_base, "'w'", "already");
  // The delta says that this block has not changed.
  const Tensor drifted = model().clone();
  drifted.mutable_values<uint16_t>().back() ^= 0x8000;
  EXPECT_ERROR(decode(bytes, message_of({{"w", drifted}})), wrong_base, "'w'");
}

TEST(Delta, ABlockThatWentPlainIsRightWithAnyBase) {
  const Message message = message_of({{"w", RandomTensors(1).dense(DType::float32, {5000})}});
  const Buffer bytes = delta(message, message_of({{"w", weights(DType::float32, {5000})}}));
  EXPECT_TRUE(same(decode(bytes, message), message));
}

TEST(Delta, LayoutsOfTheTensorAndBothBasesNeedNotMatch) {
  const Tensor old = weights(DType::bfloat16, {900, 700});
  const Tensor next = nudged(old, 0.01);
  const auto column_major = [](const Tensor& tensor) {
    return tensor.transpose().clone().transpose();
  };
  const Buffer bytes =
      delta(message_of({{"w", column_major(next)}}), message_of({{"w", column_major(old)}}));
  EXPECT_LT(bytes.size(), next.byte_size() / 100);
  EXPECT_TRUE(same(decode(bytes, message_of({{"w", old}})).at("w"), next));
  EXPECT_TRUE(same(decode(bytes, message_of({{"w", column_major(old)}})).at("w"), next));
}

TEST(Delta, TiedTensorsTravelOnceAndStayTied) {
  const Tensor next = replaced(model(), 0.01);
  const Message base = message_of({{"a", model()}, {"b", model()}});
  const Buffer bytes = delta(message_of({{"a", next}, {"b", next}}), base);
  EXPECT_EQ(wire::list(bytes).tensors[1].shares_with, "a");
  const Message back = decode(bytes, base);
  EXPECT_TRUE(same(back.at("b"), next));
  EXPECT_EQ(back.at("a").bytes().data(), back.at("b").bytes().data());
}

TEST(Delta, SparseValuesUseTheirBase) {
  const Tensor rows = iota<int64_t>({500});
  const Tensor values = weights(DType::float32, {500, 64});
  EXPECT_LT(delta_ratio(Tensor::selected_rows(rows, nudged(values, 0.01), 900),
                        Tensor::selected_rows(rows, values, 900)),
            0.02);
}

TEST(Delta, CarriesAnyDTypeLengthAndShareOfChanges) {
  RandomTensors random(6);
  for (int round = 0; round < 300; ++round) {
    const DType dtype = round % 10 == 0 ? DType::define("test.triple", 3, 1) : random.dtype();
    if (dtype == DType::boolean) continue;
    const Tensor old = random.dense(dtype, {random.number(1, int64_t{64} << (round % 10))});
    const double share = std::pow(0.3, random.number(0, 6));
    const auto seed = static_cast<uint64_t>(round);
    const Tensor next = round % 4 < 2 ? replaced(old, share, seed) : nudged(old, share, seed);
    const Message base = message_of({{"w", old}});
    const Buffer bytes = wire::encode_flat(message_of({{"w", next}}), standard_registry(),
                                           {.compress = round % 2 == 0, .base = &base});
    ASSERT_TRUE(same(decode(bytes, base).at("w"), next)) << round;
    wire::decode(sliced(bytes, 999), standard_registry(), {.into = &base, .base = &base});
    ASSERT_TRUE(same(old, next)) << round;
  }
}

TEST(Delta, CarriesEveryKindAgainstAnyBase) {
  RandomTensors random(7);
  for (int round = 0; round < 200; ++round) {
    const Message message = random.message();
    const Message base = round % 2 == 0 ? message : random.message();
    ASSERT_TRUE(same(decode(delta(message, base), base), message)) << round;
  }
}

// The block is the example in docs/encodings.md. Its sum is the check value of CRC-64/XZ.
TEST(Delta, ReadsTheSpecifiedEncoding) {
  const Buffer base = Buffer::copy(std::string_view("123456789"));
  const Buffer block = from_hex(
      "fa3919dfbbc95d99"
      "02"
      "01"
      "000401"
      "0000"
      "000201");
  EXPECT_EQ(OneFilter("delta", DType::uint8).decode(block, 9, base.data()), "124456788");
}

TEST(Delta, CheckAndPatchAgreeWithDecodeOnDamagedBlocks) {
  std::mt19937_64 engine(8);
  const Tensor old = weights(DType::bfloat16, {9001});
  const OneFilter filter("delta", old.dtype());
  const size_t size = old.byte_size();
  int refused = 0;
  for (int round = 0; round < 30; ++round) {
    const double share = std::pow(0.4, 1 + (round / 4));
    const Tensor next = round % 2 == 0 ? replaced(old, share) : nudged(old, share);
    const std::string stored = filter.encode(next.bytes(), old.bytes().data());
    for (int attempt = 0; attempt < 60; ++attempt) {
      const Buffer block = damaged(stored, engine);
      const Buffer live = Buffer::copy(old.bytes().bytes());
      try {
        filter.decoder(block, size).check(live.data());
      } catch (const Error&) {
        ASSERT_THROW(filter.decode(block, size, live.data()), Error);
        ++refused;
        continue;
      }
      const std::string decoded = filter.decode(block, size, live.data());
      ASSERT_TRUE(filter.decoder(block, size).patch(live.mutable_data()));
      ASSERT_TRUE(live.text() == decoded);
    }
  }
  EXPECT_GT(refused, 900);
}

}  // namespace
}  // namespace tensorwire::test
