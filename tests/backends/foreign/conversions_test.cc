// Converting between any two formats is exact, or is refused by name.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

// What each foreign format holds besides one dense or strided tensor: dtypes, and the labels of
// `cases`. A native format holds everything. docs/formats.md has the same table.
const std::map<std::string_view, std::string> kHeld = [] {
  const std::string common =
      " bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 ";
  const std::string float8 = " float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz ";
  const std::string tensorflow = common + float8 +
                                 "complex128 bfloat16 float8_e4m3b11fnuz int4 uint4 qint8 quint8 "
                                 "qint16 quint16 qint32 string binary_string rank_10 ";
  return std::map<std::string_view, std::string>{
      {"safetensors",
       common + float8 +
           "bfloat16 float8_e8m0fnu float4_e2m1fn_x2 several metadata tf paddle rank_10 "},
      {"npy", common + "complex128 string rank_10 "},
      {"npz", common + "complex128 string several rank_10 "},
      {"torch-rpc", common + float8 +
                        "complex32 complex128 bfloat16 float8_e8m0fnu float4_e2m1fn_x2 several "
                        "payload coo csr per_tensor per_channel rank_10 "},
      {"tf-tensor", tensorflow},
      {"tf-response", tensorflow + "tf "},
      {"paddle", " bool int32 int64 float32 float64 several rows lod paddle "},
  };
}();

struct Case {
  std::string label;  // Empty if every format holds it.
  Message message;
  std::vector<std::string> causes = {};  // A refusal names one of these.
  bool names_tensor = true;
};

bool holds(const Format& format, const Case& each) {
  return format.family == Format::Family::native || each.label.empty() ||
         kHeld.at(format.name).find(" " + each.label + " ") != std::string::npos;
}

Message one(const Tensor& tensor) { return message_of({{"w", tensor}}); }

void add_tensor_cases(std::vector<Case>& all) {
  RandomTensors random(7);
  std::vector<DType> dtypes = DType::standard();
  dtypes.back() = DType::define("test.rgb", 3, 1);
  for (const DType dtype : dtypes) {
    const std::string name(dtype.name());
    all.push_back({name, one(random.dense(dtype, {2, 3})), {name}});
    all.push_back({name, one(random.view(dtype, {3, 2, 4})), {name}});
  }
  const Tensor matrix = iota<float>({3, 2});
  all.push_back({"", one(Tensor::scalar(-0.0F))});
  all.push_back({"", one(Tensor::zeros(DType::int64, {0, 3}))});
  all.push_back({"", one(matrix.transpose())});
  all.push_back({"", one(matrix.flip(0).broadcast_to({2, 3, 2}))});
  all.push_back({"", one(matrix.with_attribute("hint.requires_grad", Tensor::scalar(true)))});
  all.push_back({"rank_10", one(matrix.reshape({1, 1, 1, 1, 1, 1, 1, 1, 3, 2})), {"rank 10"}});

  using Texts = std::vector<std::string>;
  all.push_back({"string", one(Tensor::strings(Texts{"a", "", "long\xff"}, {3, 1})), {"string"}});
  all.push_back({"binary_string", one(Tensor::strings(Texts{{'c', '\0'}}, {})), {"string"}});

  const Tensor wide = vector_of<int64_t>({2, 0, 2});
  const Tensor narrow = vector_of<int32_t>({2, 0, 2});
  const auto coo = [&](const Tensor& ids) {
    return Tensor::sparse_coo(ids.reshape({1, 3}), matrix, {4, 2});
  };
  all.push_back({"coo", one(coo(wide)), {"sparse_coo"}});
  all.push_back({"narrow_coo", one(coo(narrow)), {"sparse_coo", "int32"}});
  all.push_back({"rows", one(Tensor::selected_rows(wide, matrix, 9)), {"selected_rows"}});
  all.push_back(
      {"narrow_rows", one(Tensor::selected_rows(narrow, matrix, 9)), {"selected_rows", "int32"}});
  const std::array csr{vector_of<int64_t>({0, 1, 3}), wide, iota<float>({3})};
  all.push_back({"csr",
                 one(Tensor::from_arrays(Kind::define("sparse_csr"), DType::float32, {2, 3}, csr)),
                 {"sparse_csr"}});

  const Tensor stored = random.dense(DType::qint8, {2, 2});
  all.push_back({"per_tensor",
                 one(stored.with_quantization(Quantization::per_tensor(0.5, 3))),
                 {"qint8", "quantization"}});
  all.push_back({"per_channel",
                 one(stored.with_quantization(Quantization::per_channel({0.5, 2}, {1, -1}, 1))),
                 {"qint8", "quantization"}});
  all.push_back({"scaled_floats",
                 one(matrix.with_quantization(Quantization::per_tensor(2, 0))),
                 {"quantization"}});
  all.push_back({"lod", one(matrix.with_lod({{0, 2}, {0, 1, 3}})), {"LoD"}});
  all.push_back({"attribute", one(matrix.with_attribute("unit", Tensor::scalar(1))), {"'unit'"}});
}

void add_message_cases(std::vector<Case>& all) {
  const Tensor matrix = iota<float>({3, 2});
  const auto add = [&](const char* label, Message message, const char* cause) {
    all.push_back({label, std::move(message), {cause}, false});
  };
  add("several", {}, "exactly one tensor");
  add("several", message_of({{"a", matrix}, {"b", matrix.transpose()}, {"c", iota<float>({1})}}),
      "exactly one tensor");
  Message message = one(matrix);
  message.set_payload("step\n\n42");
  add("payload", message, "payload");
  message = one(matrix);
  message.metadata()["origin"] = "test";
  add("metadata", message, "'origin'");
  message = one(matrix);
  paddle::Call{"forward", {"y"}}.store_in(message);
  add("paddle", message, "tensorwire.paddle.");
  add("tf", tf::Response{matrix, true, 99, true}.to_message(), "tensorwire.tf.");
}

std::vector<Case> cases() {
  std::vector<Case> all;
  add_tensor_cases(all);
  add_message_cases(all);
  return all;
}

Message named_by_position(const Message& message) {
  Message result;
  result.set_payload(message.payload());
  result.metadata() = message.metadata();
  for (const Message::Entry entry : message) result.add(entry.tensor);
  return result;
}

Message through(const Format& format, const Message& message) {
  const Buffer bytes = encode(format, message, standard_registry()).flatten();
  Message back = decode(format, bytes, standard_registry());
  EXPECT_TRUE(
      same(back, format.family == Format::Family::unnamed ? named_by_position(message) : message));
  return back;
}

void expect_refusal(const Format& format, const Message& message, const Case& each) {
  try {
    encode(format, message, standard_registry());
    ADD_FAILURE() << "it was not refused";
  } catch (const Error& error) {
    const std::string text = error.what();
    const auto mentions = [&](const std::string& word) {
      return text.find(word) != std::string::npos;
    };
    EXPECT_EQ(error.code(), ErrorCode::unsupported) << text;
    EXPECT_TRUE(std::ranges::any_of(each.causes, mentions)) << text;
    EXPECT_TRUE(!each.names_tensor || mentions("'" + std::string(message[0].name) + "'")) << text;
  }
}

TEST(Conversions, BetweenAnyTwoFormatsAreExactOrRefusedByName) {
  for (const Case& each : cases()) {
    for (const Format& from : formats()) {
      if (!holds(from, each)) continue;
      SCOPED_TRACE("'" + each.label + "' from " + std::string(from.name));
      const Message source = through(from, each.message);
      for (const Format& to : formats()) {
        SCOPED_TRACE("to " + std::string(to.name));
        if (holds(to, each)) {
          through(to, source);
        } else {
          expect_refusal(to, source, each);
        }
      }
    }
  }
}

TEST(Conversions, EveryFormatHonoursTheDecodeOptions) {
  const Tensor sent = iota<float>({40, 50});
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    const BufferChain bytes = encode(format, message_of({{"0", sent}}), standard_registry());
    const auto read = [&](const DecodeOptions& options) {
      return decode(format, bytes, standard_registry(), options);
    };
    Buffer memory = Buffer::allocate(sent.byte_size());
    const Message allocated =
        read({.copy = true, .allocator = [&](std::string_view, size_t) { return memory; }});
    EXPECT_EQ(allocated.at("0").bytes().data(), memory.data());
    EXPECT_TRUE(same(allocated.at("0"), sent));
    for (const Tensor& target : {Tensor::zeros(DType::float32, {40, 50}),
                                 Tensor::zeros(DType::float32, {50, 40}).transpose()}) {
      const Message into = message_of({{"0", target}});
      read({.into = &into});
      EXPECT_TRUE(same(target, sent));
    }
    EXPECT_TRUE(read({.only = [](std::string_view) { return false; }}).empty());
    EXPECT_ERROR(read({.limits = {.max_allocation = 7999}, .copy = true}), limit_exceeded);
    EXPECT_ERROR(read({.limits = {.max_rank = 1}}), limit_exceeded);
    EXPECT_ERROR(read({.limits = {.max_tensors = 0}}), limit_exceeded);
  }
}

TEST(Conversions, NoFormatWritesABoolThatItWouldNotRead) {
  const Tensor flags = Tensor::zeros(DType::boolean, {3});
  flags.bytes().mutable_data()[1] = std::byte{0xff};
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    EXPECT_ERROR(encode(format, message_of({{"0", flags}}), standard_registry()), invalid_argument,
                 "neither 0 nor 1");
  }
}

TEST(Conversions, FilesHoldTheSameBytesAndAreWrittenInBatches) {
  const TempFolder folder;
  const Message message = one(Tensor::zeros(DType::float32, {5 << 10, 1 << 10}).flip(1));
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    std::set<uint64_t> steps;
    save(format, folder / "file", message, standard_registry(), {.checksum = false},
         [&](uint64_t written) { steps.insert(written); });
    EXPECT_GT(steps.size(), 1U);
    EXPECT_TRUE(read_file(folder / "file") ==
                encode(format, message, standard_registry()).copy_to_string());
  }
}

}  // namespace
}  // namespace tensorwire::test
