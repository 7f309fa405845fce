#include <array>
#include <complex>

#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using namespace std::string_literals;

Message listing(std::initializer_list<Tensor> tensors) {
  Message message;
  for (const Tensor& tensor : tensors) message.add(tensor);
  return message;
}

Message round_trip(const Message& message) {
  Message back = torch_rpc::decode(torch_rpc::encode_flat(message));
  EXPECT_TRUE(same(back, message));
  return back;
}

// The lines of the header that list storages.
std::string storages_of(const Message& message) {
  const std::string bytes = torch_rpc::encode(message).copy_to_string();
  const size_t first = bytes.find('\n') + 1;
  return bytes.substr(first, bytes.find("\n\n") - first);
}

// The bytes of a message, after replacing some in its pickle.
Buffer edited(const Message& message, const std::string& from, const std::string& to) {
  std::string bytes = torch_rpc::encode(message).copy_to_string();
  const size_t at = bytes.find(from, bytes.find("\n\n"));
  EXPECT_NE(at, std::string::npos) << to_hex(from);
  bytes.replace(at, from.size(), to);
  const size_t end = bytes.find('\n');
  const size_t size = std::stoul(bytes.substr(5, end - 5)) + to.size() - from.size();
  return Buffer::copy("meta " + std::to_string(size) + bytes.substr(end));
}

Buffer with_flags(const Tensor& tensor, const std::string& first, const std::string& second = "") {
  std::string flags;
  for (const std::string& key : {first, second}) {
    if (!key.empty()) flags += "X"s + static_cast<char>(key.size()) + "\0\0\0"s + key + "\x88";
  }
  return edited(listing({tensor}), ")RtR", ")R}(" + flags + "utR");
}

Tensor csr(const Tensor& starts, const Tensor& columns, const Tensor& values, Dims shape) {
  return Tensor::from_arrays(Kind::define("sparse_csr"), values.dtype(), shape,
                             std::array{starts, columns, values});
}

TEST(TorchRpc, RandomViewsComeBackFromAnySlicing) {
  RandomTensors random(5);
  const std::array<DType, 6> dtypes = {DType::boolean, DType::bfloat16,  DType::float32,
                                       DType::uint64,  DType::complex64, DType::complex128};
  for (int round = 0; round < 300; ++round) {
    Message message;
    message.set_payload(random.dense(DType::uint8, {random.number(0, 9)}).bytes());
    for (int64_t count = random.number(0, 4); count > 0; --count) {
      const Tensor view = random.view(dtypes.at(random.number(0, 5)), random.shape());
      message.add(view);
      if (view.rank() == 0 || view.count() == 0) continue;
      message.add(view.slice(0, random.number(0, view.shape()[0] - 1), view.shape()[0]));
      message.add(view.transpose(0, view.rank() - 1));
    }
    const Buffer flat = torch_rpc::encode_flat(message);
    ASSERT_EQ(torch_rpc::encode(message).copy_to_string(), flat.text());
    ASSERT_TRUE(same(torch_rpc::decode(flat), message));
    ASSERT_TRUE(same(torch_rpc::decode(sliced(flat, random.number(1, 200))), message));
  }
}

TEST(TorchRpc, ManyTensorsPassTheNarrowOpcodes) {
  Message message;
  for (int index = 0; index < 300; ++index) message.add(iota<int16_t>({index}));
  message.add(message[299].tensor.slice(0, 280, 290));
  message.add(iota<uint8_t>({70000}));
  message.add(Tensor::zeros(DType::int8, {0, int64_t{1} << 40}));
  round_trip(message);
}

TEST(TorchRpc, OnlyBytesInViewLeave) {
  const Tensor numbers = iota<int32_t>({8});
  const auto view = [&](Dims shape, Dims strides, int64_t offset = 0) {
    return listing({Tensor::strided(numbers.bytes(), DType::int32, shape, strides, offset)});
  };
  EXPECT_EQ(storages_of(view({2}, {1}, 3)), "0 8");
  EXPECT_EQ(storages_of(view({3}, {2})), "0 12");
  EXPECT_EQ(storages_of(view({3, 2}, {0, 1})), "0 8");
  EXPECT_EQ(storages_of(view({1000, 2}, {0, 5})), "0 8");
  const std::string gapped = torch_rpc::encode(view({2, 2, 2}, {5, 1, 1})).copy_to_string();
  EXPECT_TRUE(gapped.ends_with(vector_of<int32_t>({0, 1, 1, 2, 5, 6, 6, 7}).bytes().text()));
  EXPECT_EQ(storages_of(listing({numbers.slice(0, 0, 2), numbers.slice(0, 5, 8)})), "0 8\n1 12");
}

TEST(TorchRpc, GaplessViewsKeepTheirStridesAndReversedOnesArePacked) {
  const Tensor matrix = iota<float>({2, 3});
  const Message back = round_trip(listing({matrix.transpose(), iota<float>({4}).flip(0)}));
  EXPECT_EQ(back[0].tensor.strides(), Dims({1, 3}));
  EXPECT_EQ(back[1].tensor.strides(), Dims({1}));
}

TEST(TorchRpc, OverlappingViewsTravelOnceAndStillShare) {
  const Tensor numbers = iota<float>({10});
  const Message message = listing({numbers.slice(0, 4, 8), numbers.slice(0, 1, 5)});
  EXPECT_EQ(storages_of(message), "0 28");
  const Message back = round_trip(message);
  EXPECT_EQ(back[0].tensor.values<float>().data(), &back[1].tensor.values<float>()[3]);
  const Tensor stepped = numbers.slice(0, 0, 10, 3);
  EXPECT_EQ(storages_of(listing({stepped, numbers.slice(0, 0, 10, 3)})), "0 16");
}

// libtorch writes one storage here, and its reader gives both tensors the first one's dtype.
TEST(TorchRpc, OneBlockUnderTwoDTypesKeepsBoth) {
  const Tensor floats = iota<float>({4});
  round_trip(listing({floats, Tensor::dense(floats.bytes(), DType::int32, {4})}));
}

TEST(TorchRpc, LargeTensorsAreReferredToAndViewed) {
  const Tensor large = iota<float>({1 << 16});
  const BufferChain chain = torch_rpc::encode(listing({large}));
  EXPECT_EQ(torch_rpc::decode(chain)[0].tensor.bytes().data(), large.bytes().data());
}

TEST(TorchRpc, QuantizedAndSparseTensorsComeBack) {
  RandomTensors random(1);
  const Tensor stored = random.dense(DType::quint8, {2, 3});
  const Tensor halves = vector_of<float>({0.5F, 1.5F, 2.5F});
  const Tensor coo = Tensor::sparse_coo(Tensor::adopt<int64_t>({2, 0, 2}, {1, 3}),
                                        iota<double>({3, 2}), {int64_t{1} << 33, 2});
  const Tensor rows =
      csr(vector_of<int32_t>({0, 1, 3}), vector_of<int32_t>({2, 0, 1}), halves, {2, 3});
  round_trip(
      listing({stored.with_quantization(Quantization::per_tensor(0.1, -70000)),
               stored.transpose().with_quantization({halves, halves, 0}), coo, coo, rows, rows}));
}

TEST(TorchRpc, RequiresGradTravelsWhereTorchAllowsIt) {
  const auto with_grad = [](const Tensor& tensor) {
    return tensor.with_attribute("hint.requires_grad", Tensor::scalar(true));
  };
  const Message back =
      round_trip(listing({with_grad(iota<float>({2})), with_grad(iota<int>({2}))}));
  EXPECT_TRUE(back[0].tensor.attribute("hint.requires_grad"));
  EXPECT_FALSE(back[1].tensor.attribute("hint.requires_grad"));
}

TEST(TorchRpc, LazySignsAreResolvedWithoutTouchingTheInput) {
  using Complex = std::complex<double>;
  const auto read = [](const Buffer& bytes) {
    const std::string before(bytes.text());
    Tensor tensor = torch_rpc::decode(bytes)[0].tensor;
    EXPECT_EQ(bytes.text(), before);
    return tensor;
  };
  const Tensor complex = vector_of<Complex>({{1, 2}});
  EXPECT_EQ(read(with_flags(complex, "conj")).at<Complex>({0}), Complex(1, -2));
  EXPECT_EQ(read(with_flags(complex, "neg", "conj")).at<Complex>({0}), Complex(-1, 2));
  EXPECT_TRUE(
      same(read(with_flags(vector_of<int8_t>({5, -128}), "neg")), vector_of<int8_t>({-5, -128})));
  EXPECT_TRUE(same(read(with_flags(iota<int16_t>({2, 2}).transpose(), "neg")),
                   Tensor::adopt<int16_t>({0, -2, -1, -3}, {2, 2})));
  EXPECT_ERROR(read(with_flags(Tensor::scalar(true), "neg")), bad_data, "negated", "bool");
  EXPECT_ERROR(read(with_flags(complex, "zero")), unsupported, "'zero'");
}

TEST(TorchRpc, RefusesWhatTorchCannotHold) {
  const auto encode = [](const Tensor& tensor) { torch_rpc::encode(message_of({{"w", tensor}})); };
  const Tensor stored = Tensor::zeros(DType::qint8, {2});
  const Tensor floats = iota<float>({2});
  EXPECT_ERROR(encode(stored), unsupported, "'w'", "qint8 without a scale");
  EXPECT_ERROR(encode(stored.with_quantization({floats, vector_of<int64_t>({0, 0}), 0})),
               unsupported, "'w'", "float32 scales and int64 zero points");
  EXPECT_ERROR(encode(stored.with_quantization(Quantization::per_tensor(1, 0)).with_lod({{0, 2}})),
               unsupported, "'w'", "lod.0");
  EXPECT_ERROR(encode(Tensor::sparse_coo(Tensor::adopt<int32_t>({0, 1}, {1, 2}), floats, {2})),
               unsupported, "'w'", "int32");
  EXPECT_ERROR(encode(Tensor::sparse_coo(Tensor::zeros(DType::int64, {2, 2}), floats,
                                         {int64_t{1} << 40, int64_t{1} << 40})),
               unsupported, "'w'", "2^63");
  EXPECT_ERROR(encode(csr(vector_of<int64_t>({0, 2}), vector_of<int64_t>({0, 9}), floats, {1, 2})),
               invalid_argument, "'w'", "column index");
  EXPECT_ERROR(encode(Tensor::strided(floats.bytes(), DType::float32, {2}, {1}, 0, {2, 0})),
               unsupported, "'w'", "cuda:0");
}

// Neither libtorch 1.13 nor 2.13 compares a storage with its section, and 1.13 checks no view.
TEST(TorchRpc, ViewsAreCheckedAgainstTheirSections) {
  const Message three = listing({iota<float>({3})});
  const auto decode = [&](const std::string& from, const std::string& to) {
    torch_rpc::decode(edited(three, from, to));
  };
  const std::string most = "\x8a\x08\xff\xff\xff\xff\xff\xff\xff\x7f";
  EXPECT_ERROR(decode("K\x03tQ", "K\x04tQ"), bad_data, "tensor '0'", "12 bytes, too few");
  EXPECT_ERROR(decode("K\x03tQ", "J\xff\xff\xff\xfftQ"), bad_data, "too few");
  EXPECT_ERROR(decode("K\0(K\x03"s, "K\x01(K\x03"), bad_data, "outside its storage");
  EXPECT_ERROR(decode("K\0(K\x03"s, "J\xff\xff\xff\xff(K\x03"), bad_data, "outside its storage");
  EXPECT_ERROR(decode("(K\x01t", "(K\x02t"), bad_data, "outside its storage");
  EXPECT_ERROR(decode("(K\x01t", "(" + most + "t"), bad_data, "outside its storage");
  EXPECT_ERROR(decode("(K\x01t", "(J\xff\xff\xff\xfft"), bad_data, "negative");
  EXPECT_ERROR(decode("(K\x01t", "(t"), bad_data, "do not match");
}

TEST(TorchRpc, IndicesAndBoolsAreChecked) {
  const auto decode = [](const Tensor& tensor, const std::string& from, const std::string& to) {
    torch_rpc::decode(edited(listing({tensor}), from, to));
  };
  const Tensor values = iota<float>({1});
  EXPECT_ERROR(decode(Tensor::sparse_coo(Tensor::adopt<int64_t>({8}, {1, 1}), values, {9}),
                      "(K\x09t", "(K\x08t"),
               bad_data, "tensor '0'", "outside shape");
  EXPECT_ERROR(decode(csr(vector_of<int64_t>({0, 1}), vector_of<int64_t>({8}), values, {1, 9}),
                      "K\x09t", "K\x08t"),
               bad_data, "tensor '0'", "column index");
  EXPECT_ERROR(decode(vector_of<uint8_t>({2}), "Byte", "Bool"), bad_data, "neither 0 nor 1");
}

TEST(TorchRpc, ThePickleIsOnlyData) {
  const Message three = listing({iota<float>({3})});
  EXPECT_ERROR(torch_rpc::decode(edited(three, "collections\nOrderedDict", "builtins\ndict")),
               bad_data, "'builtins.dict'");
  EXPECT_ERROR(torch_rpc::decode(edited(three, ")R", ")\x81")), bad_data, "opcode 0x81");
  EXPECT_ERROR(torch_rpc::decode(edited(three, "Float", "QUInt4x2")), unsupported,
               "'torch.QUInt4x2Storage'");
}

TEST(TorchRpc, NoOpcodeReachesBelowAMark) {
  const Message three = listing({iota<float>({3})});
  EXPECT_ERROR(torch_rpc::decode(edited(three, ")R", ")(R")), bad_data, "a value is missing");
  EXPECT_ERROR(torch_rpc::decode(edited(three, ")R", ")R(q\x01")), bad_data, "a value is missing");
  EXPECT_ERROR(torch_rpc::decode(edited(three, "etR.", "etRt.")), bad_data, "a mark is missing");
  EXPECT_ERROR(torch_rpc::decode(edited(three, "etR.", "etR(.")), bad_data, "one value");
}

TEST(TorchRpc, APickleMayMakeAValueWithEveryByte) {
  const Message three = listing({iota<float>({3})});
  const std::string hooks = "(" + std::string(100'000, 'N') + "t" + std::string(100'000, '\x85');
  EXPECT_TRUE(same(torch_rpc::decode(edited(three, ")R", hooks + "R")), three));
}

TEST(TorchRpc, DamageIsAnErrorOrAValidMessage) {
  for (const std::string name :
       {"shared_storage", "quantized_per_channel", "sparse_csr", "sparse_coo", "v2_conj_neg"}) {
    const std::string intact = read_file("samples/torch_rpc/" + name + ".bin");
    RandomTensors random(2);
    for (size_t at = 0; at < intact.size(); ++at) {
      EXPECT_THROW(torch_rpc::decode(Buffer::copy(intact.substr(0, at))), Error);
      for (int round = 0; round < 4; ++round) {
        std::string damaged = intact;
        damaged[at] = intact[random.number(0, std::ssize(intact) - 1)];
        Message message;
        try {
          message =
              torch_rpc::decode(Buffer::copy(damaged), {.limits = {.max_allocation = 1 << 20}});
        } catch (const Error&) {
          continue;
        }
        for (const auto& [_, tensor] : message) ASSERT_TRUE(same(tensor.clone(), tensor));
      }
    }
  }
}

TEST(TorchRpc, RepeatingATensorCountsAgainstTheBudget) {
  const std::vector<int64_t> shape(TW_MAX_RANK, 1);
  const Tensor tensor = Tensor::zeros(DType::uint8, shape);
  Message repeats;
  Message scalars;
  for (int index = 0; index < 2000; ++index) {
    repeats.add(tensor);
    scalars.add(Tensor::scalar(uint8_t{1}));
  }
  const Buffer bytes = torch_rpc::encode_flat(repeats);
  EXPECT_LT(bytes.size(), 5000U);
  EXPECT_ERROR(torch_rpc::decode(bytes, {.limits = {.max_allocation = 1 << 20}}), limit_exceeded,
               "max_allocation");
  EXPECT_TRUE(same(torch_rpc::decode(bytes), repeats));
  EXPECT_TRUE(
      same(torch_rpc::decode(torch_rpc::encode_flat(scalars), {.limits = {.max_allocation = 0}}),
           scalars));
}

TEST(TorchRpc, LimitsHold) {
  const Tensor flags = Tensor::zeros(DType::boolean, {1000, 10});
  const BufferChain bytes = torch_rpc::encode(listing({flags, flags, flags}));
  const auto decode = [&](const Limits& limits) { torch_rpc::decode(bytes, {.limits = limits}); };
  EXPECT_ERROR(decode({.max_rank = 1}), limit_exceeded, "rank 2");
  EXPECT_ERROR(decode({.max_tensors = 2}), limit_exceeded, "max_tensors");
  EXPECT_ERROR(decode({.max_header_bytes = 100}), limit_exceeded, "pickle", "max_header_bytes");
  EXPECT_ERROR(decode({.max_header_bytes = 10}), limit_exceeded, "sections", "max_header_bytes");
  // Each mention of the tensor is checked, at a cost that the input's size does not cover.
  EXPECT_ERROR(decode({.max_allocation = 15000}), limit_exceeded, "max_allocation");
  const Buffer broadcast =
      torch_rpc::encode_flat(listing({Tensor::scalar(1).broadcast_to({1 << 20})}));
  EXPECT_ERROR(torch_rpc::decode(broadcast, {.limits = {.max_allocation = 1 << 20}}),
               limit_exceeded, "max_allocation");
}

}  // namespace
}  // namespace tensorwire::test
