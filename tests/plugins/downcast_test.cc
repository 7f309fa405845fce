#include <bit>
#include <cmath>

#include "core/numbers.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

Registry downcasting(const std::string& to) {
  return Registry::Builder()
      .add_standard_plugins()
      .add_rule({.names = {"*.weight"}, .codec = Choice{"downcast", {{"to", to}}}})
      .build();
}

Buffer encoded(const Tensor& tensor, const std::string& to) {
  return wire::encode_flat(message_of({{"a.weight", tensor}}), downcasting(to));
}

Tensor round_trip(const Tensor& tensor, const std::string& to) {
  return wire::decode(encoded(tensor, to), standard_registry()).at("a.weight");
}

// Every finite value of the format, the ties between neighbours, and the floats beside each tie.
void expect_nearest_even(DType format, uint16_t largest) {
  const auto value = [&](uint16_t bits) {
    return static_cast<float>(read_real(format, reinterpret_cast<const std::byte*>(&bits)));
  };
  std::vector<float> given;
  std::vector<float> expected;
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const float low = value(bits);
    const float high = value(bits + 1);
    const float tie = low + ((high - low) / 2);
    for (const float sign : {1.F, -1.F}) {
      given.insert(given.end(), {sign * low, sign * std::nextafter(tie, low), sign * tie,
                                 sign * std::nextafter(tie, high), sign * high});
      expected.insert(expected.end(), {sign * low, sign * low, sign * (bits % 2 == 0 ? low : high),
                                       sign * high, sign * high});
    }
  }
  EXPECT_TRUE(same(round_trip(vector_of(given), std::string(format.name())), vector_of(expected)));
}

TEST(Downcast, RoundsToNearestEven) {
  expect_nearest_even(DType::bfloat16, 0x7f7f);
  expect_nearest_even(DType::float16, 0x7bff);
}

TEST(Downcast, KeepsInfinitiesAndNans) {
  const auto nan_in_low_bits = std::bit_cast<float>(0xff800001);
  for (const char* to : {"bfloat16", "Float16"}) {
    const Tensor given = vector_of<float>({INFINITY, -INFINITY, nan_in_low_bits, 1.0001F});
    const std::vector<float> back = round_trip(given, to).to_vector<float>();
    EXPECT_EQ(back[0], INFINITY);
    EXPECT_EQ(back[1], -INFINITY);
    EXPECT_TRUE(std::isnan(back[2]) && std::signbit(back[2]));
    EXPECT_EQ(back[3], 1.F);
  }
}

TEST(Downcast, SendsFloat32RatherThanOverflow) {
  EXPECT_EQ(round_trip(Tensor::scalar(65519.F), "float16").at<float>({}), 65504.F);
  const Tensor large = vector_of<float>({0.1F, -65520.F});
  EXPECT_TRUE(same(round_trip(large, "float16"), large));
  const Tensor largest = vector_of<float>({0.1F, std::bit_cast<float>(0x7f7f8000)});
  EXPECT_TRUE(same(round_trip(largest, "bfloat16"), largest));
}

TEST(Downcast, RunsOnlyWhereARuleNamesIt) {
  const Tensor weights = vector_of(std::vector<float>(100, 0.1F));
  const Message message =
      message_of({{"a.weight", weights}, {"a.bias", weights}, {"b.weight", iota<double>({4})}});
  const Buffer bytes = wire::encode_flat(message, downcasting("bfloat16"));
  const Listing listing = wire::list(bytes);
  EXPECT_EQ(listing.tensors[0].codec, "downcast");
  EXPECT_EQ(listing.tensors[0].stored_size, 200U);
  EXPECT_EQ(listing.tensors[2].codec, "dense");
  EXPECT_TRUE(same(wire::decode(bytes, standard_registry()).at("a.bias"), weights));
  EXPECT_TRUE(
      same(wire::decode(wire::encode(message, standard_registry()), standard_registry()), message));
}

TEST(Downcast, RefusesAnotherTarget) {
  EXPECT_ERROR(downcasting("int8"), invalid_argument, "'downcast'", "'to'", "'int8'");
}

TEST(Downcast, TiedTensorsWithTheSameAttributesStillShare) {
  const Tensor plain = iota<float>({100});
  const Tensor mark = Tensor::scalar(true);
  const Message message = message_of({{"a.weight", plain.with_attribute("one", mark)},
                                      {"b.weight", plain.with_attribute("one", mark)},
                                      {"c.weight", plain.with_attribute("two", mark)}});
  const Message back =
      wire::decode(wire::encode_flat(message, downcasting("bfloat16")), standard_registry());
  EXPECT_TRUE(same(back, message));
  EXPECT_EQ(back.at("a.weight").bytes().data(), back.at("b.weight").bytes().data());
}

TEST(Downcast, TiedTensorsShareWhateverTheirHints) {
  const Tensor plain = iota<float>({100});
  const Message message = message_of(
      {{"a.weight", plain.with_attribute("hint.one", Tensor::scalar(true))}, {"b.weight", plain}});
  const Message back =
      wire::decode(wire::encode_flat(message, downcasting("bfloat16")), standard_registry());
  EXPECT_TRUE(same(back, message));
  EXPECT_EQ(back.at("a.weight").bytes().data(), back.at("b.weight").bytes().data());
  EXPECT_TRUE(back.at("a.weight").attribute("hint.one"));
  EXPECT_FALSE(back.at("b.weight").attribute("hint.one"));
}

// The receiver's base is rounded, and the sender's is not.
TEST(Downcast, ValuesThatStayFloat32NeedNoBase) {
  const Message base = message_of({{"a.weight", iota<float>({70000})}});
  const Buffer bytes = wire::encode_flat(base, downcasting("float16"), {.base = &base});
  EXPECT_TRUE(same(wire::decode(bytes, standard_registry()), base));
}

}  // namespace
}  // namespace tensorwire::test
