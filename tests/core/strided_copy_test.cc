// The copy kernels against a loop over indices, at every SIMD level that this machine has.
#include <hwy/targets.h>
#include <rapidcheck.h>

#include <cstring>

#include "core/copy.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

void append_elements(const Array& array, size_t axis, const std::byte* first, std::string& out) {
  const int64_t width = array.dtype->width;
  if (axis == array.rank) {
    out.append(reinterpret_cast<const char*>(first), array.dtype->width);
    return;
  }
  for (int64_t index = 0; index < array.shape[axis]; ++index) {
    append_elements(array, axis + 1, first + (index * array.strides[axis] * width), out);
  }
}

std::string by_index(const Tensor& tensor) {
  std::string out;
  if (tensor.count() != 0) append_elements(tensor.arrays()[0], 0, tensor.arrays()[0].first(), out);
  return out;
}

std::vector<DType> one_of_each_width() {
  return {DType::uint8,     DType::int16, DType::define("test.three", 3, 1),
          DType::float32,   DType::int64, DType::define("test.ten", 10, 2),
          DType::complex128};
}

// The kernel under test must give what the loop does: whole, in part, and in reverse.
bool copies_exactly(const Tensor& view, RandomTensors& random) {
  const std::string expected = by_index(view);
  const size_t width = view.dtype().width();
  const auto begin = static_cast<size_t>(random.number(0, view.count()));
  const auto end = static_cast<size_t>(random.number(static_cast<int64_t>(begin), view.count()));
  std::string part((end - begin) * width, '\0');
  pack_range(view.arrays()[0], begin * width, end * width, part.data());
  return view.contiguous().bytes().text() == expected &&
         part == expected.substr(begin * width, part.size());
}

TEST(StridedCopy, AnyViewOfAnyWidth) {
  const auto property = [] {
    RandomTensors random(*rc::gen::resize(100, rc::gen::arbitrary<uint64_t>()));
    const auto shape = *rc::gen::container<std::vector<int64_t>>(*rc::gen::inRange<size_t>(0, 4),
                                                                 rc::gen::inRange<int64_t>(0, 45));
    RC_ASSERT(copies_exactly(random.view(*rc::gen::elementOf(one_of_each_width()), shape), random));
  };
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(rc::check(hwy::TargetName(target), property));
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(StridedCopy, TransposesAroundEveryTileEdge) {
  RandomTensors random(1);
  for (const DType dtype : one_of_each_width()) {
    for (const int64_t rows : {2, 3, 4, 5, 7, 15, 16, 17, 65, 259, 2048}) {
      for (const int64_t columns : {2, 3, 4, 5, 15, 33, 129, 343}) {
        if (rows * columns > 100000) continue;
        ASSERT_TRUE(copies_exactly(random.dense(dtype, {rows, columns}).transpose(), random))
            << dtype.name() << " " << rows << " x " << columns;
      }
    }
  }
}

TEST(StridedCopy, PixelsWithChannelsReversedOrDropped) {
  RandomTensors random(4);
  for (const DType dtype : one_of_each_width()) {
    for (int64_t channels = 2; channels < 18; ++channels) {
      const Tensor pixels = random.dense(dtype, {random.number(33, 99), channels});
      for (const Tensor& view : {pixels.flip(1), pixels.slice(1, 1, channels).flip(1),
                                 pixels.slice(1, 0, channels, 2), pixels.slice(1, 1, channels)}) {
        ASSERT_TRUE(copies_exactly(view, random)) << dtype.name() << " " << channels;
      }
    }
  }
}

TEST(StridedCopy, LargeCopiesAreSharedBetweenThreads) {
  RandomTensors random(2);
  const Tensor values = random.dense(DType::int16, {900900});
  for (const Tensor& view :
       {values.reshape({900, 1001}).transpose(), values.reshape({300300, 3}).transpose(),
        values.reshape({3, 300300}).transpose(), values.flip(0), values.slice(0, 1, 900900, 2),
        values.reshape({10, 13, 7, 33, 30}).permute({3, 0, 4, 2, 1}),
        values.reshape({1001, 5, 2, 3, 30}).permute({0, 4, 3, 1, 2}),
        values.reshape({300, 1001, 3}).transpose(0, 1), values.reshape({2, 450450}).flip(0)}) {
    EXPECT_TRUE(copies_exactly(view, random)) << to_string(view.shape());
  }
}

TEST(StridedCopy, PermutationsThatArePrefetchedAreExact) {
  RandomTensors random(7);
  const Tensor view = random.dense(DType::int64, {3, 37, 41, 53, 3}).permute({4, 1, 3, 2, 0});
  EXPECT_TRUE(copies_exactly(view, random));
}

TEST(StridedCopy, CopiesThatBypassTheCacheAreExact) {
  const Tensor matrix = RandomTensors(3).dense(DType::int64, {1801, 1803});
  const Tensor transposed = matrix.transpose().contiguous();
  EXPECT_EQ(transposed.at<int64_t>({1802, 1799}), matrix.at<int64_t>({1799, 1802}));
  EXPECT_TRUE(same(transposed.transpose(), matrix));
  EXPECT_TRUE(matrix.flip(0).contiguous().flip(0).contiguous().clone().bytes().text() ==
              matrix.bytes().text());
}

TEST(StridedCopy, LargeTransposesWithRowsThatStartAnywhere) {
  RandomTensors random(5);
  const Tensor bytes = random.dense(DType::uint8, {4099, 1}).broadcast_to({4099, 6200}).clone();
  bytes.select(1, 6150).copy_from(random.dense(DType::uint8, {4099}));
  const Tensor transposed = bytes.transpose().contiguous();
  const std::string usual = by_index(bytes.select(1, 0));
  const std::string odd = by_index(bytes.select(1, 6150));
  for (int64_t row = 0; row < 6200; ++row) {
    ASSERT_TRUE(transposed.select(0, row).bytes().text() == (row == 6150 ? odd : usual)) << row;
  }
}

TEST(StridedCopy, ManyShortAxesInAnyOrder) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    RandomTensors random(seed);
    std::vector<int64_t> shape(6);
    for (int64_t& length : shape) length = random.number(2, 5);
    const Tensor view = random.view(one_of_each_width()[seed % 7], shape);
    ASSERT_TRUE(copies_exactly(view, random)) << seed;
  }
}

// Large enough for bricks that are copied in vectors, and with lengths that they do not divide.
TEST(StridedCopy, LargePermutationsOfShortAndLongAxes) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (uint64_t seed = 0; seed < 120; ++seed) {
      RandomTensors random(seed);
      std::vector<int64_t> shape = {random.number(20, 150)};
      for (int64_t count = shape[0]; count < 17000; count *= shape.back()) {
        shape.push_back(random.number(2, seed % 3 == 0 ? 3 : 9));
      }
      Tensor view = random.dense(one_of_each_width()[seed % 5], shape);
      const auto any_axis = [&] {
        return static_cast<size_t>(random.number(0, std::ssize(shape) - 1));
      };
      for (size_t axis = 0; axis < shape.size(); ++axis) view = view.transpose(axis, any_axis());
      if (seed % 4 == 0) view = view.flip(any_axis());
      ASSERT_TRUE(copies_exactly(view, random)) << hwy::TargetName(target) << " " << seed;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(StridedCopy, PermutationsFillAViewAndNothingBetween) {
  RandomTensors random(6);
  const Tensor storage = Tensor::zeros(DType::uint8, {3, 9, 4, 425, 7});
  const Tensor target = storage.slice(2, 0, 3).slice(3, 1, 424);
  const Tensor source = random.dense(DType::uint8, {3, 9, 7, 423, 3}).transpose(2, 4);
  target.copy_from(source);
  EXPECT_TRUE(by_index(target) == by_index(source));
  target.copy_from(Tensor::zeros(DType::uint8, target.shape()));
  EXPECT_EQ(storage.bytes().text().find_first_not_of('\0'), std::string::npos);
}

TEST(StridedCopy, FillsAViewAndNothingBetween) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RandomTensors random(seed);
    const Tensor storage = Tensor::zeros(DType::int32, {40, 9, 40});
    Tensor target = storage.slice(0, 1, 39, random.number(1, 3))
                        .slice(2, random.number(0, 9), 40, random.number(1, 2));
    target = target.flip(static_cast<size_t>(random.number(0, 2)))
                 .transpose(static_cast<size_t>(random.number(0, 2)), 2);
    const Tensor source = random.view(DType::int32, target.shape());
    target.copy_from(source);
    ASSERT_EQ(by_index(target), by_index(source)) << seed;
    target.copy_from(Tensor::scalar(0).broadcast_to(target.shape()));
    ASSERT_EQ(storage.bytes().text().find_first_not_of('\0'), std::string::npos) << seed;
  }
}

TEST(StridedCopy, SourceMayOverlapTheTarget) {
  const Tensor square = iota<int32_t>({50, 50});
  square.copy_from(square.transpose());
  EXPECT_TRUE(same(square, iota<int32_t>({50, 50}).transpose()));
}

}  // namespace
}  // namespace tensorwire::test
