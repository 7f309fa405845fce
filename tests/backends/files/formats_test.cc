// The format table, and safetensors, npy and npz through it. tests/cli checks them against the
// packages that own them.
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

struct Variant {
  const char* label;
  const char* format;
  bool compress = false;
};

class FileFormat : public testing::TestWithParam<Variant> {
 protected:
  static const Format& format() { return format_named(GetParam().format); }
  static Buffer write(const Message& message) {
    return encode(format(), message, standard_registry(), {.compress = GetParam().compress})
        .flatten();
  }
  static Message read(const BufferChain& bytes, const DecodeOptions& options = {}) {
    return decode(format(), bytes, standard_registry(), options);
  }
  static Message only(const Tensor& tensor) { return message_of({{"0", tensor}}); }
};

INSTANTIATE_TEST_SUITE_P(, FileFormat,
                         testing::Values(Variant{"safetensors", "safetensors"},
                                         Variant{"npy", "npy"}, Variant{"npz", "npz"},
                                         Variant{"deflated", "npz", true}),
                         [](const auto& each) { return each.param.label; });

TEST_P(FileFormat, RandomViewsComeBackFromAnySlicing) {
  constexpr DType kDtypes[] = {DType::boolean, DType::int8,      DType::uint16, DType::float16,
                               DType::float32, DType::complex64, DType::int64};
  RandomTensors random(1);
  for (int round = 0; round < 300; ++round) {
    Message message;
    const int64_t count = format().name == "npy" ? 1 : random.number(0, 5);
    for (int64_t index = 0; index < count; ++index) {
      message.add(random.view(kDtypes[random.number(0, std::ssize(kDtypes) - 1)], random.shape()));
    }
    const Buffer bytes = write(message);
    ASSERT_TRUE(same(read(bytes), message));
    ASSERT_TRUE(same(read(misaligned(bytes)), message));
    ASSERT_TRUE(same(read(sliced(bytes, static_cast<size_t>(random.number(1, 40)))), message));
    ASSERT_EQ(list(format(), bytes, standard_registry()).tensors.size(), message.size());
  }
}

TEST_P(FileFormat, GivesViewsUnlessAskedToCopy) {
  const Buffer bytes = write(only(iota<double>({10})));
  EXPECT_EQ(lies_in(read(bytes).at("0").bytes().data(), bytes), !GetParam().compress);

  const Buffer memory = Buffer::allocate(1000);
  const Message copied =
      read(bytes, {.copy = true, .allocator = [&](auto&&...) { return memory.slice(0); }});
  EXPECT_TRUE(lies_in(copied.at("0").bytes().data(), memory));
  EXPECT_ERROR(read(bytes, {.limits = {.max_allocation = 79}, .copy = true}), limit_exceeded);
}

TEST_P(FileFormat, FillsTargets) {
  const Tensor transposed = iota<float>({3, 4}).transpose();
  const Message targets = only(Tensor::zeros(DType::float32, {4, 3}));
  read(write(only(transposed)), {.into = &targets});
  EXPECT_TRUE(same(targets.at("0"), transposed));
}

TEST_P(FileFormat, HonoursLimits) {
  const Buffer bytes = write(only(iota<float>({2, 2})));
  EXPECT_ERROR(read(bytes, {.limits = {.max_rank = 1}}), limit_exceeded, "rank");
  EXPECT_ERROR(read(bytes, {.limits = {.max_tensors = 0}}), limit_exceeded, "max_tensors");
  EXPECT_ERROR(read(bytes, {.limits = {.max_header_bytes = 16}}), limit_exceeded, "header");
}

TEST_P(FileFormat, EveryTruncationIsReported) {
  const Buffer bytes = write(only(iota<int32_t>({30})));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(read(Buffer::copy(bytes.bytes().first(size))), truncated, "truncated") << size;
  }
}

TEST_P(FileFormat, AFlippedBitIsAnErrorOrHarmless) {
  const Message message = only(iota<int32_t>({5, 6}));
  const Buffer bytes = write(message);
  size_t errors = 0;
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    const Buffer damaged = Buffer::copy(bytes.bytes());
    damaged.mutable_data()[bit / 8] ^= std::byte{1} << (bit % 8);
    try {
      const Message back = read(damaged);
      // The others have no checksums.
      if (format().name == "npz") {
        EXPECT_TRUE(same(back, message)) << bit;
      }
      list(format(), damaged, standard_registry());
    } catch (const Error&) {
      ++errors;
    }
  }
  EXPECT_GT(errors, 400);
}

TEST_P(FileFormat, RefusesByNameWhatItWouldDrop) {
  const Tensor values = iota<float>({2, 2});
  const Tensor rows = Tensor::selected_rows(vector_of<int64_t>({7, 3}), values, 10);
  EXPECT_ERROR(write(only(rows)), unsupported, "'0'", "selected_rows");
  EXPECT_ERROR(write(only(Tensor::zeros(DType::qint8, {1}))), unsupported, "'0'", "qint8");
  EXPECT_ERROR(write(only(values.with_lod({{0, 2}}))), unsupported, "'0'", "LoD");
  EXPECT_ERROR(write(only(values.with_quantization(Quantization::per_tensor(1, 0)))), unsupported,
               "quantization");
  EXPECT_ERROR(write(only(Tensor::strided(values.bytes(), DType::float32, {4}, {1}, 0, {2, 0}))),
               unsupported, "cuda:0");
  Message message = only(values.with_attribute("hint.requires_grad", Tensor::scalar(true)));
  EXPECT_TRUE(same(read(write(message)), message));
  EXPECT_ERROR(encode(format(), message, standard_registry(), {.base = &message}), unsupported,
               "base");
  message.set_payload("step 42");
  EXPECT_ERROR(write(message), unsupported, "payload");
}

TEST_P(FileFormat, WritesNoBoolThatItWouldNotRead) {
  EXPECT_ERROR(write(only(Tensor::dense(from_hex("0102"), DType::boolean, {2}))), invalid_argument,
               "'0'", "bool");
}

TEST_P(FileFormat, FilesAreWrittenInBatches) {
  const TempFolder folder;
  const Message message =
      only(RandomTensors(2).dense(DType::uint8, {1 << 20}).broadcast_to({20, 1 << 20}));
  std::vector<uint64_t> reports;
  save(format(), folder / "file", message, standard_registry(), {.compress = GetParam().compress},
       [&](uint64_t bytes) { reports.push_back(bytes); });
  ASSERT_FALSE(reports.empty());
  EXPECT_LT(reports.front(), reports.back());
  EXPECT_EQ(reports.back(), read_file(folder / "file").size());
  EXPECT_TRUE(same(load(format(), folder / "file", standard_registry()), message));
}

TEST(Formats, AreFoundInAnyLetterCase) {
  for (const Format& format : formats()) EXPECT_EQ(&format_named(format.name), &format);
  EXPECT_EQ(format_named("SafeTensors").extension, ".safetensors");
  EXPECT_EQ(format_for_path("a.npy/b.c.TW").name, "wire");
  EXPECT_ERROR(format_named(""), invalid_argument, "wire");
  EXPECT_ERROR(format_for_path("a.tw/model"), invalid_argument, "'a.tw/model'", ".npz");
}

TEST(Files, HaveChecksumsUnlessTurnedOff) {
  const TempFolder folder;
  const Message message = message_of({{"w", iota<float>({4})}});
  const auto has_checksums = [&](const EncodeOptions& options) {
    save(folder / "a.tw", message, standard_registry(), options);
    return wire::list(Buffer::adopt(read_file(folder / "a.tw"))).has_checksums;
  };
  EXPECT_TRUE(has_checksums({}));
  EXPECT_FALSE(has_checksums({.checksum = false}));
  EXPECT_ERROR(save(folder / "a.npy", message, standard_registry(), {.checksum = true}),
               unsupported, "a.npy", "checksums");
}

TEST(Files, GivingUpLeavesTheOldContent) {
  const TempFolder folder;
  write_file(folder / "a.npz", "old");
  EXPECT_ERROR(save(folder / "a.npz", {}, standard_registry(), {},
                    [](uint64_t) { throw Error(ErrorCode::cancelled, "enough"); }),
               cancelled, "a.npz");
  EXPECT_EQ(read_file(folder / "a.npz"), "old");
  EXPECT_EQ(folder.names().size(), 1);
  EXPECT_ERROR(load(folder / "a.npz", standard_registry()), bad_data, "a.npz", "'old'");
}

TEST(Files, CanBeSavedOverWhileMapped) {
  const TempFolder folder;
  const std::string path = folder / "a.safetensors";
  const Message message = message_of({{"w", iota<float>({100000})}});
  save(path, message, standard_registry());
  const Message loaded = load(path, standard_registry());
  save(path, loaded, standard_registry());
  EXPECT_TRUE(same(loaded, message));
  loaded.at("w").mutable_values<float>()[0] = 7;
  EXPECT_TRUE(same(load(path, standard_registry()), message));
}

TEST(Safetensors, RefusesWhatItsHeaderCannotSay) {
  const Tensor tensor = iota<float>({1});
  EXPECT_ERROR(safetensors::encode(message_of({{"__metadata__", tensor}})), unsupported, "name");
  EXPECT_ERROR(safetensors::encode(message_of({{"\xff", tensor}})), unsupported, "\\xff", "UTF-8");
  Message message;
  message.metadata()["key"] = "\xff";
  EXPECT_ERROR(safetensors::encode(message), unsupported, "'key'", "UTF-8");
  EXPECT_ERROR(encode(format_named("safetensors"), {}, standard_registry(), {.compress = true}),
               unsupported, "compressed");
}

TEST(Npy, HoldsOneTensorAndNoMetadata) {
  Message message;
  EXPECT_ERROR(encode(format_named("npy"), message, standard_registry()), unsupported,
               "exactly one");
  message.metadata()["step"] = "1";
  EXPECT_ERROR(npz::encode(message), unsupported, "'step'");
}

TEST(Npy, ColumnMajorTravelsWithoutACopy) {
  const Tensor tensor = iota<float>({100, 200}).transpose();
  const Tensor back = npy::decode(npy::encode(tensor)).at("0");
  EXPECT_TRUE(same(back, tensor));
  EXPECT_EQ(back.arrays()[0].data, tensor.arrays()[0].data);
}

TEST(Npy, StringsGetTheTypeThatHoldsThem) {
  const auto type_of = [](const Tensor& tensor) {
    const Buffer bytes = npy::encode(tensor).flatten();
    EXPECT_TRUE(same(npy::decode(sliced(bytes, 7)).at("0"), tensor));
    return std::string(bytes.text().substr(21, 3));
  };
  const auto strings = [](const std::vector<std::string>& values) {
    return Tensor::strings(values, {std::ssize(values)});
  };
  const auto hinted = [&](const std::string& value, int64_t letter, int64_t width) {
    return strings({value}).with_attribute("hint.numpy_string",
                                           vector_of<int64_t>({letter, width}));
  };
  EXPECT_EQ(type_of(strings({"é", {"a\0b", 3}})), "<U3");
  EXPECT_EQ(type_of(strings({"é", "\xff"})), "|S2");
  EXPECT_EQ(type_of(strings({""})), "<U1");
  EXPECT_EQ(type_of(hinted("abc", 'S', 5)), "|S5");
  EXPECT_EQ(type_of(hinted("abc", 'S', 2)), "|S3");
  EXPECT_EQ(type_of(hinted("\xff", 'U', 1)), "|S1");
  EXPECT_ERROR(npy::encode(hinted("a", 'U', INT64_MAX)), limit_exceeded, "width");
  EXPECT_ERROR(npy::encode(strings({"", {"c\0", 2}})), unsupported, "NUL", "number 1");
}

TEST(Npz, RefusesNamesThatZipCannotHold) {
  for (const std::string& name :
       {std::string("a\0b", 3), std::string("\xff"), std::string(65532, 'a')}) {
    EXPECT_ERROR(npz::encode(message_of({{name, iota<float>({1})}})), unsupported, "name");
  }
}

}  // namespace
}  // namespace tensorwire::test
