#include <array>
#include <complex>

#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;

TEST(DType, NamesWidthsAndCxxTypesAgree) {
  for (size_t id = 0; const DType dtype : DType::standard()) {
    EXPECT_EQ(dtype.id(), id++);
    EXPECT_EQ(DType::find(dtype.name()), dtype);
  }
  EXPECT_EQ(dtype_of<const uint16_t>().name(), "uint16");
  EXPECT_EQ(dtype_of<std::complex<double>>().name(), "complex128");
  EXPECT_EQ(dtype_of<std::complex<float>>().alignment(), 4U);
  EXPECT_EQ(DType::define("acme.rgb", 3, 1), DType::define("acme.rgb", 3, 1));
  EXPECT_ERROR(DType::define("acme.rgb", 4, 1), invalid_argument, "already defined");
  EXPECT_ERROR(DType::define("acme.odd", 6, 4), invalid_argument, "alignment");
  EXPECT_ERROR(DType::define("two words", 1, 1), invalid_argument, "cannot name");
}

TEST(Tensor, OwnershipIsInTheName) {
  Ints values{1, 2, 3, 4};
  const int32_t* memory = values.data();
  EXPECT_NE(Tensor::copy(values, {4}).values<int32_t>().data(), memory);
  EXPECT_EQ(Tensor::borrow(values, {2, 2}).mutable_values<int32_t>().data(), memory);
  EXPECT_ERROR(Tensor::borrow(std::as_const(values), {4}).mutable_values<int32_t>(),
               invalid_argument, "read-only");
  EXPECT_EQ(Tensor::adopt(std::move(values), {4}).values<int32_t>().data(), memory);
}

TEST(Tensor, ImpossibleLayoutsAreRefused) {
  const Buffer bytes = Buffer::zeros(24);
  EXPECT_ERROR(Tensor::dense(bytes, DType::float32, {5}), invalid_argument, "20 bytes, not 24");
  EXPECT_ERROR(Tensor::dense(bytes.slice(2, 4), DType::float32, {}), invalid_argument, "aligned");
  EXPECT_ERROR(Tensor::zeros(DType::float32, {2, -1}), invalid_argument, "negative");
  EXPECT_ERROR(Tensor::zeros(DType::float32, {1LL << 31, 1LL << 31}), limit_exceeded, "overflows");
  EXPECT_ERROR(Tensor::zeros(DType::int8, Longs(65, 1)), limit_exceeded, "rank 65");
  EXPECT_ERROR(Tensor::zeros(DType::string, {1}), invalid_argument, "Tensor::strings");
  EXPECT_ERROR(Tensor::strided(bytes, DType::float32, {4}, {2}), invalid_argument,
               "outside its storage");
  EXPECT_ERROR(Tensor::strided(bytes, DType::float32, {3}, {-1}, 1), invalid_argument,
               "outside its storage");
  EXPECT_ERROR(Tensor::strided(bytes, DType::float32, {1}, {1}, -1), invalid_argument,
               "outside its storage");
  EXPECT_ERROR(Tensor::strided(bytes, DType::float32, {3}, {INT64_MAX}), limit_exceeded,
               "overflows");
}

TEST(Tensor, AccessorsCheckTypeLayoutAndIndex) {
  const Tensor matrix = iota<float>({2, 3});
  EXPECT_EQ(matrix.transpose().kind(), Kind::strided);
  EXPECT_EQ(matrix.select(0, 1).kind(), Kind::dense);
  EXPECT_EQ(matrix.transpose().at<float>({2, 1}), 5);
  EXPECT_ERROR(matrix.values<int32_t>(), invalid_argument, "float32, not int32");
  EXPECT_ERROR(matrix.transpose().values<float>(), invalid_argument, "contiguous()");
  EXPECT_ERROR(matrix.at<float>({2, 0}), invalid_argument, "outside shape (2, 3)");
  EXPECT_ERROR(matrix.as_strings(), invalid_argument, "dense, not string");
  EXPECT_EQ(Tensor::dense(from_hex("803f"), DType::bfloat16, {}).at<uint16_t>({}), 0x3f80);
}

TEST(Tensor, Views) {
  const Tensor matrix = iota<int32_t>({3, 4});
  EXPECT_EQ(matrix.select(1, 2).to_vector<int32_t>(), (Ints{2, 6, 10}));
  EXPECT_EQ(matrix.slice(1, 1, 4, 2).flip(0).to_vector<int32_t>(), (Ints{9, 11, 5, 7, 1, 3}));
  EXPECT_EQ(matrix.slice(0, 3, 3).shape(), Dims({0, 4}));
  EXPECT_ERROR(matrix.select(2, 0), invalid_argument, "no axis 2");
  EXPECT_ERROR(matrix.slice(0, 1, 4), invalid_argument, "no range");
  EXPECT_ERROR(matrix.permute({0, 0}), invalid_argument, "no order");
  EXPECT_ERROR(matrix.broadcast_to({4}), invalid_argument, "does not broadcast");
  EXPECT_ERROR(matrix.reshape({5}), invalid_argument, "cannot become");
}

template <class Range>
concept Borrowable = requires { Tensor::borrow(std::declval<Range>(), {}); };

TEST(Tensor, BorrowRefusesATemporaryThatOwnsItsElements) {
  EXPECT_TRUE(Borrowable<std::span<float>>);
  EXPECT_TRUE((Borrowable<std::array<float, 1>&>));
  EXPECT_FALSE((Borrowable<std::array<float, 1>>));
  EXPECT_FALSE(Borrowable<std::vector<float>>);
}

TEST(Tensor, CompactCopiesOnlyASmallViewOfALargeStorage) {
  const auto copied = [](const Tensor& tensor) {
    const Tensor compact = tensor.compact();
    EXPECT_TRUE(same(compact, tensor));
    return compact.arrays().back().data != tensor.arrays().back().data;
  };
  const Tensor large = iota<float>({1024, 1024});
  EXPECT_TRUE(copied(large.select(0, 2)));
  EXPECT_EQ(large.select(1, 2).compact().arrays()[0].storage.retained_size(), 4096U);
  EXPECT_FALSE(copied(large));
  EXPECT_FALSE(copied(large.transpose()));
  EXPECT_FALSE(copied(large.slice(0, 0, 513)));
  EXPECT_FALSE(copied(iota<float>({5, 5}).select(0, 0)));
  EXPECT_FALSE(copied(Tensor::sparse_coo(iota<int64_t>({1, 1024}), large.select(0, 0), {2000})));
}

TEST(Tensor, CompactLetsGoOfAStorageThatAnAttributeViews) {
  const Tensor large = iota<int64_t>({1024, 4});
  const Tensor tensor = large.select(0, 0).with_attribute("lod.0", large.select(0, 1));
  const Tensor compact = tensor.compact();
  EXPECT_TRUE(same(compact, tensor));
  EXPECT_EQ(compact.attributes()[0].storage.retained_size(), 32U);
}

// Reading all of it for each sequence would make a pass over them quadratic.
TEST(Tensor, ASequenceReadsOnlyItsOwnPartOfTheLod) {
  const Tensor unsorted = iota<int32_t>({4}).with_lod({{0, 1, 9, -1, 2, 1, 4}});
  EXPECT_EQ(unsorted.sequence(0).count(), 1);
  for (int64_t index = 1; index < 5; ++index)
    EXPECT_ERROR(unsorted.sequence(index), invalid_argument, "LoD level 0");
}

TEST(Tensor, LodIsCarriedAsGivenAndCheckedWhenItSlices) {
  const Tensor rows = iota<int32_t>({6, 1});
  const Tensor second = rows.with_lod({{0, 1, 3}, {0, 2, 3, 6}}).sequence(1);
  EXPECT_EQ(second.to_vector<int32_t>(), (Ints{2, 3, 4, 5}));
  EXPECT_EQ(second.lod(), (Lod{{0, 1, 4}}));
  const Tensor malformed = rows.with_lod({{1, 3, 8}});
  EXPECT_EQ(malformed.lod(), (Lod{{1, 3, 8}}));
  EXPECT_ERROR(malformed.sequence(0), invalid_argument, "LoD level 0");
  EXPECT_ERROR(malformed.select(0, 0), invalid_argument, "'lod.0'");
}

TEST(Tensor, Quantization) {
  const Tensor stored = Tensor::zeros(DType::qint8, {2, 3});
  EXPECT_FALSE(stored.quantization());
  const Tensor whole = stored.with_quantization(Quantization::per_tensor(0.5, 3));
  EXPECT_EQ(whole.transpose().quantization()->zero_points.at<int64_t>({0}), 3);
  const Tensor channels = whole.with_quantization(Quantization::per_channel({1, 2}, {0, 0}, 0));
  EXPECT_EQ(channels.quantization()->axis, 0);
  EXPECT_ERROR(channels.transpose(), invalid_argument, "quant.");
  EXPECT_ERROR(stored.with_quantization(Quantization::per_channel({1, 2}, {0, 0}, 1)),
               invalid_argument, "needs 3 scales");
}

TEST(Tensor, SparseKindsCheckWhatTheyAreGiven) {
  const Tensor values = iota<float>({2});
  EXPECT_ERROR(Tensor::sparse_coo(Tensor::adopt(Longs{0, 4}, {1, 2}), values, {4}),
               invalid_argument, "outside shape");
  EXPECT_ERROR(Tensor::sparse_coo(Tensor::adopt(Ints{0, -1}, {1, 2}), values, {1LL << 40}),
               invalid_argument, "outside shape");
  EXPECT_ERROR(Tensor::sparse_coo(iota<int64_t>({1, 3}), values, {4}), invalid_argument,
               "values must be float32 (3,)");
  EXPECT_ERROR(Tensor::sparse_coo(Tensor::adopt(Longs{1, 1, 2, 0}, {2, 2}), values, {4, 4}, true),
               invalid_argument, "coalesced");
  EXPECT_TRUE(Tensor::sparse_coo(Tensor::adopt(Longs{0, 1, 2, 0}, {2, 2}), values, {4, 4}, true));
  EXPECT_ERROR(Tensor::selected_rows(values, values, 4), invalid_argument, "int32 or int64");
  EXPECT_ERROR(Tensor::strings(std::vector<std::string>{"a"}, {2}), invalid_argument, "offsets");
}

TEST(Tensor, ToDenseAddsDuplicatesAndKeepsOtherBits) {
  const Tensor rows = vector_of(Longs{2, 0, 2});
  const auto dense = [&](DType dtype, std::string_view hex) {
    return to_hex(Tensor::selected_rows(rows, Tensor::dense(from_hex(hex), dtype, {3}), 3)
                      .to_dense()
                      .bytes()
                      .text());
  };
  EXPECT_EQ(dense(DType::float16, "003c 0080 0040"), "008000000042");   // 1 + 2, and -0.
  EXPECT_EQ(dense(DType::float16, "ff7b 0100 ff7b"), "01000000007c");   // Overflows.
  EXPECT_EQ(dense(DType::bfloat16, "8043 c1ff 803f"), "c1ff00008043");  // 256 + 1 rounds to even.
  EXPECT_EQ(dense(DType::boolean, "01 00 01"), "000001");
  EXPECT_ERROR(dense(DType::qint8, "01 00 01"), unsupported, "qint8");
  EXPECT_ERROR(Tensor::selected_rows(rows, iota<float>({3}), 1LL << 50).to_dense(), limit_exceeded,
               "max_allocation");
}

TEST(Tensor, GapsAreNotFilledWithBytesThatMeanNoZero) {
  const auto sparse = [](DType dtype) {
    return Tensor::selected_rows(iota<int64_t>({1}), Tensor::zeros(dtype, {1}), 3);
  };
  const auto around = [&](int64_t zero_point) {
    return sparse(DType::quint8)
        .with_quantization({Tensor::scalar(0.5), Tensor::scalar(zero_point), std::nullopt});
  };
  EXPECT_EQ(around(0).to_dense().count(), 3);
  EXPECT_ERROR(around(128).to_dense(), unsupported, "zero point");
  EXPECT_ERROR(sparse(DType::float8_e8m0fnu).to_dense(), unsupported, "float8_e8m0fnu");
}

TEST(Tensor, AnIndexThatIsOutOfRangeIsNamed) {
  EXPECT_ERROR(iota<float>({3}).select(0, 3), invalid_argument, "no index 3");
}

TEST(Tensor, DifferencesAreBitwiseAndSayWhere) {
  EXPECT_EQ(difference(Tensor::adopt(Ints{0, 1, 7, 3}, {2, 2}), iota<int32_t>({2, 2})),
            "7 against 2 at (1, 0)");
  EXPECT_EQ(difference(Tensor::scalar(0.0), Tensor::scalar(-0.0)), "0 against -0 at ()");
  EXPECT_EQ(difference(Tensor::scalar(0), iota<int32_t>({1})), "shape () against (1,)");
  EXPECT_EQ(difference(iota<int8_t>({1}), iota<int8_t>({1}).with_lod({{0}})),
            "attribute 'lod.0' is only in the second");
  EXPECT_FALSE(
      difference(iota<int8_t>({1}), iota<int8_t>({1}).with_attribute("hint.x", Tensor::scalar(1))));
}

TEST(Tensor, PreviewsShowValuesAndNoControlCharacters) {
  const auto shown = [](DType dtype, std::string_view hex) {
    const Buffer bytes = from_hex(hex);
    return preview(
        Tensor::dense(bytes, dtype, {static_cast<int64_t>(bytes.size() / dtype.width())}));
  };
  EXPECT_EQ(shown(DType::float8_e4m3fn, "7e 7f 01"), "[448, nan, 0.001953125]");
  EXPECT_EQ(shown(DType::float8_e5m2, "7b fc"), "[57344, -inf]");
  EXPECT_EQ(shown(DType::float8_e5m2fnuz, "7f 80"), "[57344, nan]");
  EXPECT_EQ(shown(DType::float8_e8m0fnu, "7f 81"), "[1, 4]");
  EXPECT_EQ(shown(DType::int4, "0f ff 07"), "[-1, -1, 7]");
  EXPECT_EQ(shown(DType::complex32, "003c00c0"), "[1-2j]");
  EXPECT_EQ(preview(iota<int64_t>({3, 3}).transpose(), 2), "[0, 3, ...]");
  EXPECT_EQ(preview(Tensor::strings(std::vector<std::string>{"é\x1b[2J\xc2\x9b\xff"}, {})),
            R"(['é\x1b[2J\xc2\x9b\xff'])");
}

TEST(Message, NamesAreDistinctAndOrdered) {
  Message message;
  for (int32_t index = 0; index < 100; ++index) {
    message.add(Tensor::scalar(index));
    EXPECT_ERROR(message.add("0", Tensor::scalar(0)), invalid_argument,
                 "two tensors are named '0'");
    EXPECT_EQ(message.at(std::to_string(index / 2)).at<int32_t>({}), index / 2);
  }
  EXPECT_EQ(message[42].name, "42");
  EXPECT_ERROR(message.at("100"), not_found, "'100'");
  EXPECT_ERROR(message.add("none", Tensor()), invalid_argument, "'none'");
}

}  // namespace
}  // namespace tensorwire::test
