// The rules of the standard kinds, for tensors from any source.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>

#include "core/copy.h"
#include "core/kernels.h"
#include "core/packed.h"
#include "core/record.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

// Whether `holds(first, count)` is true of every stretch of `count` elements of `width` bytes.
template <class Predicate>
bool holds_throughout(size_t count, size_t width, Predicate holds) {
  const size_t stretch = kCopyTaskBytes / width;
  std::atomic<bool> all = true;
  parallel_for(
      divide_up(count, stretch),
      [&](size_t task) {
        if (!holds(task * stretch, std::min(stretch, count - (task * stretch)))) all = false;
      },
      count * width >= 2 * kParallelBytes);
  return all;
}

bool all_below(const std::byte* values, size_t count, size_t width, uint64_t bound) {
  return holds_throughout(count, width, [&](size_t first, size_t size) {
    return kernels::all_below(values + (first * width), size, width, bound);
  });
}

// The memory that a view reads, in any order: axes that repeat, overlap or abut become one run.
Packed memory_in_view(const Array& array) {
  if (array.is_row_major()) return Packed(array);
  std::multimap<int64_t, int64_t> lengths_by_stride;
  for (size_t axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] < 2) continue;
    lengths_by_stride.emplace(std::abs(array.strides[axis]), array.shape[axis]);
  }
  std::vector<int64_t> shape = {1};
  std::vector<int64_t> strides = {1};
  for (const auto& [stride, length] : lengths_by_stride) {
    if (shape.size() == 1 && stride <= shape[0]) {
      shape[0] += (length - 1) * stride;
    } else {
      shape.insert(shape.begin(), length);
      strides.insert(strides.begin(), stride);
    }
  }
  const size_t lowest = extent_of(array).begin - Extent::of(array.storage).begin;
  return Packed(Draft::make(array.storage, array.storage.data() + lowest, array.element_type(),
                            shape, strides.data()));
}

class Validator {
 public:
  Validator(const Tensor& tensor, ErrorCode code) : tensor_(tensor), code_(code) {}

  void run() const {
    if (tensor_.kind().is_plain()) {
      expect_arrays(1);
      expect_array("values", array(0), tensor_.dtype(), tensor_.shape());
    } else if (tensor_.kind() == Kind::sparse_coo) {
      check_sparse_coo();
    } else if (tensor_.kind() == Kind::selected_rows) {
      check_selected_rows();
    } else if (tensor_.kind() == Kind::string) {
      check_strings();
    }
    for (const Array& each : tensor_.arrays()) check_bools(each);
    const std::span<const Array> attributes = tensor_.attributes();
    for (const Array& each : attributes) {
      check_bools(each);
      const auto same_name = [&](const Array& other) {
        return std::string_view(other.name) == each.name;
      };
      if (std::ranges::count_if(attributes, same_name) > 1) {
        fail(code_, "it has attribute {} twice", quote(each.name));
      }
    }
  }

 private:
  const Array& array(size_t index) const { return tensor_.arrays()[index]; }

  void expect_arrays(size_t count) const {
    if (tensor_.arrays().size() != count) {
      fail(code_, "a {} tensor has {} arrays, not {}", tensor_.kind().name(), count,
           tensor_.arrays().size());
    }
  }

  void expect_array(const char* role, const Array& array, DType dtype, Dims shape) const {
    if (array.element_type() != dtype || array.dims() != shape) {
      fail(code_, "its {} must be {} {}, not {} {}", role, dtype.name(), to_string(shape),
           array.dtype->name, to_string(array.dims()));
    }
  }

  void expect_values(int64_t entries, size_t sparse_axes) const {
    std::vector<int64_t> shape = tensor_.shape().to_vector();
    shape.erase(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(sparse_axes));
    shape.insert(shape.begin(), entries);
    expect_array("values", array(1), tensor_.dtype(), shape);
  }

  // Returns array 0, row-major.
  Tensor expect_indices(const char* role, size_t rank) const {
    expect_arrays(2);
    const DType dtype = array(0).element_type();
    if ((dtype != DType::int32 && dtype != DType::int64) || array(0).rank != rank) {
      fail(code_, "its {} must be int32 or int64 of rank {}, not {} {}", role, rank, dtype.name(),
           to_string(array(0).dims()));
    }
    require_host(array(0));
    return tensor_.array(0).contiguous();
  }

  void check_sparse_coo() const {
    const Tensor packed = expect_indices("indices", 2);
    const auto axes = static_cast<size_t>(packed.shape()[0]);
    const auto entries = static_cast<size_t>(packed.shape()[1]);
    if (axes > tensor_.rank()) {
      fail(code_, "indices of shape {} have more axes than shape {}; they go (axes, entries)",
           to_string(packed.shape()), to_string(tensor_.shape()));
    }
    expect_values(packed.shape()[1], axes);
    const std::byte* indices = packed.arrays()[0].first();
    const size_t width = packed.dtype().width();
    for (size_t axis = 0; axis < axes && entries > 0; ++axis) {
      if (!all_below(indices + (axis * entries * width), entries, width,
                     static_cast<uint64_t>(tensor_.shape()[axis]))) {
        fail(code_, "an index of axis {} is outside shape {}", axis, to_string(tensor_.shape()));
      }
    }
    if (entries < 2 || !tensor_.attribute(kCoalesced)) return;
    if (axes == 0 || !holds_throughout(entries - 1, width * axes, [&](size_t first, size_t pairs) {
          return kernels::columns_increase(indices + (first * width), axes, entries, pairs, width);
        })) {
      fail(code_, "it is marked coalesced, but its indices are not sorted and distinct");
    }
  }

  void check_selected_rows() const {
    const Tensor rows = expect_indices("row ids", 1);
    if (tensor_.rank() == 0) fail(code_, "selected rows need at least one axis");
    expect_values(rows.count(), 1);
    if (!all_below(rows.arrays()[0].first(), static_cast<size_t>(rows.count()),
                   rows.dtype().width(), static_cast<uint64_t>(tensor_.shape()[0]))) {
      fail(code_, "a row id is outside height {}", tensor_.shape()[0]);
    }
  }

  void check_strings() const {
    expect_arrays(2);
    if (tensor_.dtype() != DType::string) fail(code_, "a string tensor must have dtype string");
    const int64_t count = tensor_.count();
    expect_array("offsets", array(0), DType::int64, {checked_add(count, 1)});
    expect_array("bytes", array(1), DType::uint8, {array(1).count});
    for (const Array& each : tensor_.arrays()) {
      require_host(each);
      if (!each.is_row_major()) fail(code_, "the arrays of a string tensor cannot be strided");
    }
    const auto* offsets = static_cast<const int64_t*>(array(0).data);
    if (offsets[0] != 0 || offsets[count] != array(1).count ||
        !holds_throughout(static_cast<size_t>(count), sizeof *offsets,
                          [&](size_t first, size_t size) {
                            return kernels::never_decreases(offsets + first, size + 1);
                          })) {
      fail(code_, "its offsets must run from 0 to {} and never decrease", array(1).count);
    }
  }

  void check_bools(const Array& array) const {
    if (array.element_type() != DType::boolean || array.count == 0) return;
    require_host(array);
    constexpr size_t kAtOnce = size_t{8} << 20;
    const Packed memory = memory_in_view(array);
    for (size_t begin = 0; begin < memory.size(); begin += kAtOnce) {
      const Buffer bytes = memory.range(begin, std::min(begin + kAtOnce, memory.size()));
      if (!all_below(bytes.data(), bytes.size(), 1, 2))
        fail(code_, "a bool is neither 0 nor 1; view its bytes as uint8 and compare them with 0");
    }
  }

  const Tensor& tensor_;
  ErrorCode code_;
};

}  // namespace

void validate(const Tensor& tensor, ErrorCode code) { Validator(tensor, code).run(); }

}  // namespace tensorwire
