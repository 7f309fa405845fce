#include <hwy/targets.h>

#include "tests/plugins/weights.h"

namespace tensorwire::test {
namespace {

constexpr EncodeOptions kCompress{.compress = true};
constexpr int64_t kCount = 700'001;

Tensor pruned(const Tensor& tensor, double share, bool keep_signs) {
  return changed(tensor, share, 4, [&](std::span<std::byte> element, auto&) {
    const std::byte sign = keep_signs ? element.back() & std::byte{0x80} : std::byte{0};
    std::ranges::fill(element, std::byte{0});
    element.back() = sign;
  });
}

// Each byte of an element has a distribution of its own, from constant to uniform.
Tensor skewed(DType dtype, int64_t count, std::mt19937_64& engine) {
  const Tensor tensor = Tensor::uninitialized(dtype, {count});
  std::byte* bytes = tensor.bytes().mutable_data();
  for (size_t plane = 0; plane < dtype.width(); ++plane) {
    constexpr std::array kOdds{0.999999, 0.999, 0.9, 0.75, 0.5, 0.2, 0.03, 0.0001};
    std::geometric_distribution<uint64_t> distance(kOdds[engine() % kOdds.size()]);
    const uint64_t centre = engine() % 2 == 0 ? 0 : engine();
    for (size_t at = plane; at < static_cast<size_t>(count) * dtype.width(); at += dtype.width()) {
      bytes[at] = static_cast<std::byte>(centre + distance(engine));
    }
  }
  return tensor;
}

std::vector<DType> float_dtypes() {
  std::vector<DType> dtypes = DType::standard();
  std::erase_if(dtypes, [](DType dtype) {
    return dtype.category() != DType::Category::floating &&
           dtype.category() != DType::Category::complex;
  });
  return dtypes;
}

TEST(Float, WeightsLoseMostOfTheirExponents) {
  // Such exponents hold about 2.55 bits.
  EXPECT_LT(ratio(weights(DType::bfloat16, {kCount}), kCompress), 10.65 / 16);
  EXPECT_LT(ratio(weights(DType::float32, {kCount}), kCompress), 26.65 / 32);
  EXPECT_LT(ratio(weights(DType::float64, {kCount / 4}), kCompress), 55.8 / 64);
}

TEST(Float, WidenedWeightsCostNoMoreThanNarrowOnes) {
  const Tensor wide = weights(DType::float32, {kCount});
  const Tensor widened = changed(wide, 1, 1, [](std::span<std::byte> element, auto&) {
    element[0] = element[1] = std::byte{0};
  });
  EXPECT_LT(ratio(widened, kCompress), 10.65 / 32);
}

TEST(Float, ZerosCostLittleMoreThanTheirPositions) {
  const Tensor tensor = weights(DType::bfloat16, {kCount});
  EXPECT_LT(ratio(pruned(tensor, 0.5, false), kCompress), (1 + (0.5 * 10.7)) / 16);
  EXPECT_LT(ratio(pruned(tensor, 0.5, true), kCompress), (1.5 + (0.5 * 10.8)) / 16);
  EXPECT_LT(ratio(pruned(tensor, 0.99, false), kCompress), (0.1 + (0.01 * 11)) / 16);
  EXPECT_LT(ratio(Tensor::zeros(DType::float32, {kCount}), kCompress), 0.0002);
}

TEST(Float, NoiseGrowsByUnderAThousandth) {
  for (const DType dtype : {DType::float8_e5m2, DType::bfloat16, DType::float64}) {
    const Tensor noise = RandomTensors(1).dense(dtype, {kCount});
    EXPECT_LT(ratio(noise, {.checksum = true, .compress = true}), 1.001);
  }
}

TEST(Float, AnyBitsOfAnyLengthComeBack) {
  std::mt19937_64 engine(1);
  const std::vector<DType> dtypes = float_dtypes();
  for (int round = 0; round < 400; ++round) {
    const DType dtype = dtypes[engine() % dtypes.size()];
    const auto bytes = engine() % (uint64_t{64} << (engine() % (round % 20 == 0 ? 15 : 10)));
    Tensor tensor = skewed(dtype, static_cast<int64_t>(1 + (bytes / dtype.width())), engine);
    if (round % 3 == 0) tensor = pruned(tensor, round / 400.0, round % 2 == 0);
    const OneFilter filter("float", dtype);
    const std::string stored = filter.encode(misaligned(tensor.bytes()));
    if (stored.size() == tensor.byte_size()) continue;
    ASSERT_EQ(filter.decode(misaligned(Buffer::copy(stored)), tensor.byte_size()),
              tensor.bytes().text())
        << "round " << round;
  }
}

TEST(Float, ValuesThatASampleMissesComeBack) {
  const Tensor tensor = weights(DType::bfloat16, {kCount});
  EXPECT_LT(ratio(replaced(tensor, 0.0001), kCompress), 0.68);
  // Noise in all but the bytes that are sampled.
  const Tensor misleading = RandomTensors(1).dense(DType::float8_e4m3fn, {1 << 18});
  std::byte* bytes = misleading.bytes().mutable_data();
  for (size_t at = 0; at < misleading.byte_size(); ++at) {
    if (at % 129 < 4 || at % 1025 < 4) bytes[at] &= std::byte{3};
  }
  EXPECT_LT(ratio(misleading, kCompress), 1.002);
}

TEST(Float, EveryInstructionSetWritesAndReadsTheSameBytes) {
  std::mt19937_64 engine(2);
  Message base;
  Message message;
  for (const DType dtype : {DType::float8_e5m2, DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor tensor = skewed(dtype, 30'011, engine);
    message.add(pruned(tensor, 0.3, true));
    base.add(dtype.name(), tensor);
    message.add(dtype.name(), replaced(tensor, 0.02));
  }
  // Large enough to be written past the caches.
  const Tensor large = weights(DType::bfloat16, {300'003});
  message.add(large);
  base.add("large", large);
  message.add("large", replaced(large, 0.01));
  const EncodeOptions options{.compress = true, .base = &base};
  const Buffer bytes = wire::encode_flat(message, standard_registry(), options);
  const int64_t all = hwy::SupportedTargets();
  for (int64_t targets = all; targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    EXPECT_TRUE(wire::encode_flat(message, standard_registry(), options).text() == bytes.text());
    EXPECT_TRUE(same(wire::decode(bytes, standard_registry(), {.base = &base}), message));
  }
  hwy::SetSupportedTargetsForTest(0);
}

// The block is the example in docs/encodings.md.
TEST(Float, ReadsTheSpecifiedEncoding) {
  const OneFilter filter("float", DType::bfloat16);
  const Buffer block = from_hex(
      "1012"
      "01007e00"
      "00000001008000"
      "01002c"
      "027f"
      "037e80"
      "0006");
  EXPECT_EQ(to_hex(filter.decode(block, 16)), "0000803f803f00bf0040c03f00400000");
}

TEST(Float, NestingHasALimit) {
  // One byte, under splits that mark nothing. Each has an empty run of marked bytes.
  const auto nested = [](int splits) {
    std::string hex = "01010000";
    for (int level = 0; level < splits; ++level) hex += "010000";
    hex += "0241";
    for (int level = 0; level < splits; ++level) hex += "00";
    return OneFilter("float", DType::float8_e5m2).decode(from_hex(hex), 1);
  };
  EXPECT_EQ(nested(16), "A");
  EXPECT_ERROR(nested(17), bad_data, "nested too deeply");
}

TEST(Float, EquallyLikelyBytesCostTheirBits) {
  for (const int bits : {1, 3, 5}) {
    const Tensor tensor =
        changed(RandomTensors(1).dense(DType::float8_e5m2, {kCount}), 1, 1,
                [&](std::span<std::byte> element, auto&) { element[0] >>= 8 - bits; });
    EXPECT_LT(ratio(tensor, kCompress), (bits + 0.04) / 8);
  }
}

TEST(Float, DamageIsRefusedOrGivesABlockOfTheRightSize) {
  std::mt19937_64 engine(3);
  int refused = 0;
  for (int round = 0; round < 60; ++round) {
    const DType dtype = round % 2 == 0 ? DType::float8_e5m2 : DType::bfloat16;
    const Tensor tensor = pruned(skewed(dtype, 3000, engine), round / 60.0, round % 4 == 1);
    const OneFilter filter("float", dtype);
    const std::string stored = filter.encode(tensor.bytes());
    for (int attempt = 0; attempt < 60; ++attempt) {
      try {
        filter.decode(damaged(stored, engine), tensor.byte_size());
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::bad_data) << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1800);
}

TEST(Float, CompressChoosesAFilterForEachDType) {
  const Message message = message_of({{"real", weights(DType::float32, {1000})},
                                      {"complex", Tensor::zeros(DType::complex64, {1000})},
                                      {"whole", iota<int64_t>({1000})},
                                      {"tiny", weights(DType::float32, {8})}});
  const Listing listing = wire::list(wire::encode(message, standard_registry(), kCompress));
  using Names = std::vector<std::string>;
  EXPECT_EQ(listing.tensors[0].filters, Names{"float"});
  EXPECT_EQ(listing.tensors[1].filters, Names{"float"});
  EXPECT_EQ(listing.tensors[2].filters, Names{"zstd"});
  EXPECT_EQ(listing.tensors[3].filters, Names{});
}

TEST(Float, CompressCarriesEveryKind) {
  RandomTensors random(5);
  for (int round = 0; round < 200; ++round) {
    const Message message = random.message();
    const Buffer bytes = wire::encode_flat(message, standard_registry(), kCompress);
    ASSERT_TRUE(same(wire::decode(sliced(bytes, 41), standard_registry()), message));
  }
}

}  // namespace
}  // namespace tensorwire::test
