// Views of dense and strided tensors.
#include <tensorwire/tensor.h>

#include <algorithm>
#include <numeric>
#include <string_view>

#include "core/record.h"

namespace tensorwire {
namespace {

// A layout being edited.
class View {
 public:
  explicit View(const Tensor& tensor)
      : shape(tensor.shape().to_vector()), strides(tensor.strides().to_vector()), tensor_(tensor) {
    const bool per_tensor = !tensor.attribute("quant.axis");
    for (const Array& attribute : tensor.attributes()) {
      const std::string_view name = attribute.name;
      if (!name.starts_with(kHintPrefix) && !(per_tensor && name.starts_with("quant."))) {
        fail(ErrorCode::invalid_argument, "attribute {} would not fit the view; remove it first",
             quote(name));
      }
    }
  }

  size_t checked(size_t axis) const {
    if (axis >= shape.size()) {
      fail(ErrorCode::invalid_argument, "shape {} has no axis {}", to_string(shape), axis);
    }
    return axis;
  }

  void narrow(size_t axis, int64_t begin, int64_t end, int64_t step) {
    if (begin < 0 || begin > end || end > shape[checked(axis)] || step < 1) {
      fail(ErrorCode::invalid_argument, "{}:{}:{} is no range of axis {} of shape {}", begin, end,
           step, axis, to_string(shape));
    }
    shape[axis] = begin == end ? 0 : ((end - begin - 1) / step) + 1;
    if (shape[axis] > 0) offset += begin * strides[axis];
    if (shape[axis] > 1) strides[axis] *= step;
  }

  Tensor finish() const {
    const Array& whole = tensor_.arrays()[0];
    Draft array = Draft::of(whole);
    array.rank = static_cast<uint32_t>(shape.size());
    array.shape = shape.data();
    array.strides = strides.data();
    if (whole.count != 0) array.data = whole.first() + (offset * int64_t{whole.dtype->width});
    complete(array);
    array.device_type = whole.device_type;
    array.device_id = whole.device_id;
    return with_arrays(tensor_, shape, {array});
  }

  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

 private:
  const Tensor& tensor_;
};

}  // namespace

Tensor Tensor::select(size_t axis, int64_t index) const {
  View view(*this);
  if (index < 0 || index >= view.shape[view.checked(axis)]) {
    fail(ErrorCode::invalid_argument, "axis {} of shape {} has no index {}", axis,
         to_string(shape()), index);
  }
  view.narrow(axis, index, index + 1, 1);
  view.shape.erase(view.shape.begin() + static_cast<ptrdiff_t>(axis));
  view.strides.erase(view.strides.begin() + static_cast<ptrdiff_t>(axis));
  return view.finish();
}

Tensor Tensor::slice(size_t axis, int64_t begin, int64_t end, int64_t step) const {
  View view(*this);
  view.narrow(axis, begin, end, step);
  return view.finish();
}

Tensor Tensor::flip(size_t axis) const {
  View view(*this);
  if (view.shape[view.checked(axis)] < 2) return *this;
  view.offset = (view.shape[axis] - 1) * view.strides[axis];
  view.strides[axis] = -view.strides[axis];
  return view.finish();
}

Tensor Tensor::permute(Dims axes) const {
  View view(*this);
  std::vector<int64_t> all(rank());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(axes, all)) {
    fail(ErrorCode::invalid_argument, "{} is no order of {} axes", to_string(axes), rank());
  }
  for (size_t axis = 0; axis < rank(); ++axis) {
    view.shape[axis] = shape()[static_cast<size_t>(axes[axis])];
    view.strides[axis] = strides()[static_cast<size_t>(axes[axis])];
  }
  return view.finish();
}

Tensor Tensor::transpose(size_t first, size_t second) const {
  View view(*this);
  std::swap(view.shape[view.checked(first)], view.shape[view.checked(second)]);
  std::swap(view.strides[first], view.strides[second]);
  return view.finish();
}

Tensor Tensor::broadcast_to(Dims shape) const {
  View view(*this);
  view.shape = shape.to_vector();
  view.strides.assign(shape.size(), 0);
  for (size_t axis = 0; axis < rank(); ++axis) {
    const size_t to = axis + shape.size() - rank();
    if (shape.size() < rank() || (this->shape()[axis] != 1 && this->shape()[axis] != shape[to])) {
      fail(ErrorCode::invalid_argument, "shape {} does not broadcast to {}",
           to_string(this->shape()), to_string(shape));
    }
    if (this->shape()[axis] != 1) view.strides[to] = strides()[axis];
  }
  return view.finish();
}

Tensor Tensor::reshape(Dims shape) const {
  View view(*this);
  if (packed_size(dtype(), shape) != bytes().size()) {
    fail(ErrorCode::invalid_argument, "shape {} cannot become {}", to_string(this->shape()),
         to_string(shape));
  }
  view.shape = shape.to_vector();
  view.strides.resize(shape.size());
  fill_row_major_strides(shape, view.strides.data());
  return view.finish();
}

}  // namespace tensorwire
