// The limits that take gigabytes or seconds to reach, and the sizes at which 32-bit lengths wrap.
#include "tests/limits/support.h"

namespace tensorwire::test {
namespace {

constexpr int64_t k2GiB = int64_t{1} << 31;
constexpr int64_t k4GiB = int64_t{1} << 32;

// Zeros that take no memory, but for a mark at each end and around each boundary.
Tensor marked(int64_t size) {
  Tensor tensor = Tensor::zeros(DType::uint8, {size});
  uint8_t mark = 0;
  for (const int64_t at : {int64_t{0}, k2GiB - 1, k2GiB, k4GiB - 1, k4GiB, size - 1}) {
    if (at < size) tensor.mutable_values<uint8_t>()[static_cast<size_t>(at)] = ++mark;
  }
  return tensor;
}

Message and_one_after(const Tensor& tensor) {
  return message_of({{"0", tensor}, {"1", iota<uint8_t>({3})}});
}

void expect_round_trip(std::string_view name, const Message& message,
                       const EncodeOptions& options = {}) {
  const Format& format = format_named(name);
  const BufferChain bytes = encode(format, message, standard_registry(), options);
  const DecodeOptions roomy{.limits = {.max_allocation = 3 * k2GiB}, .base = options.base};
  EXPECT_TRUE(same(decode(format, bytes, standard_registry(), roomy), message)) << name;
}

TEST(LargeLimits, SizesOnEitherSideOf2And4GiB) {
  constexpr int64_t kNpyHeader = 128;
  for (const int64_t boundary : {k2GiB, k4GiB}) {
    for (const int64_t size : {boundary - 1, boundary}) {
      SCOPED_TRACE(size);
      const Message message = and_one_after(marked(size));
      for (const char* name : {"wire", "iobuf"})
        expect_round_trip(name, message, {.checksum = true});
      for (const char* name : {"safetensors", "torch-rpc"}) expect_round_trip(name, message);
      expect_round_trip("npy", only(message.at("0")));
      // In ZIP, a size of 2^32 - 1 says that the real one is elsewhere.
      expect_round_trip("npz", and_one_after(marked(size - kNpyHeader)));
    }
  }
}

TEST(LargeLimits, FiltersPast4GiB) {
  const Message message = and_one_after(marked(k4GiB + 1));
  const Message base = and_one_after(Tensor::zeros(DType::uint8, {k4GiB + 1}));
  expect_round_trip("wire", message, {.checksum = true, .compress = true});
  expect_round_trip("protobuf", message, {.checksum = true, .base = &base});
}

TEST(LargeLimits, StringsAndAPayloadPast4GiB) {
  const Buffer bytes = marked(k4GiB + 2).bytes();
  const Tensor offsets = vector_of<int64_t>({0, k2GiB, k4GiB + 1, k4GiB + 2});
  Message message = only(Tensor::strings(offsets, bytes, {3}));
  message.set_payload(bytes);
  for (const char* name : {"wire", "iobuf"}) expect_round_trip(name, message, {.checksum = true});
}

TEST(LargeLimits, FormatsThatEndAt2GiBHoldAllUpToIt) {
  const Buffer zeros = Buffer::zeros(k2GiB);
  const auto of_size = [&](int64_t size) {
    return only(
        Tensor::dense(zeros.slice(0, static_cast<size_t>(size)), DType::float32, {size / 4}));
  };
  for (const char* name : {"protobuf", "tf-tensor", "tf-response", "paddle"}) {
    SCOPED_TRACE(name);
    const Format& format = format_named(name);
    const auto write = [&](int64_t size) {
      return encode(format, of_size(size), standard_registry());
    };
    int64_t most = k2GiB;
    while (throws([&] { write(most); }, ErrorCode::limit_exceeded, {"2 GiB"})) most -= 4;
    EXPECT_GT(most, k2GiB - 256);
    EXPECT_LT(most, k2GiB);
    expect_round_trip(name, of_size(most));
    EXPECT_REFUSAL(write(most + 4), limit_exceeded, "2 GiB");
  }
}

TEST(LargeLimits, TheDefaultNumberOfTensors) {
  Message message;
  const Tensor tensor = iota<uint8_t>({1});
  while (message.size() < Limits().max_tensors) message.add(tensor);
  EXPECT_EQ(read_as("wire", write_as("wire", message)).size(), message.size());
  message.add(tensor);
  // A frame does not say how many follow it, so the headers up to the limit are read first.
  EXPECT_ERROR(read_as("wire", write_as("wire", message)), limit_exceeded, "max_tensors");
}

TEST(LargeLimits, TheLongestSafetensorsHeader) {
  constexpr size_t kLongest = 100'000'000;
  Message message;
  std::string& value = message.metadata()["k"];
  value.assign(kLongest - std::string_view(R"({"__metadata__":{"k":""}})").size(), 'v');
  const Buffer bytes = write_as("safetensors", message);
  EXPECT_EQ(bytes.size(), 8 + kLongest);
  EXPECT_TRUE(same(read_as("safetensors", bytes), message));
  value += 'v';
  EXPECT_ERROR(write_as("safetensors", message), limit_exceeded, "100000000");
}

}  // namespace
}  // namespace tensorwire::test
