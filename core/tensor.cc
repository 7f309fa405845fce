// Dense and strided tensors: making them, reaching their elements, and copying them.
#include <tensorwire/tensor.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "core/copy.h"
#include "core/record.h"

namespace tensorwire {
namespace {

bool has_cxx_type(DType dtype) {
  return dtype.id() <= DType::uint64 || dtype == DType::float32 || dtype == DType::float64 ||
         dtype == DType::complex64 || dtype == DType::complex128;
}

// `tensor` with row-major copies of some of its arrays and attributes.
template <class Predicate>
Tensor copy_arrays_if(const Tensor& tensor, Predicate needs_copy) {
  const std::span<const Array> all(tensor.arrays().data(),
                                   tensor.arrays().size() + tensor.attributes().size());
  if (std::ranges::none_of(all, needs_copy)) return tensor;
  boost::container::small_vector<Buffer, 4> copies(all.size());
  boost::container::small_vector<Draft, 4> drafts;
  for (const Array& array : all) {
    Buffer& copy = copies[drafts.size()];
    Draft& draft = drafts.emplace_back(Draft::of(array));
    if (!needs_copy(array)) continue;
    require_host(array);
    copy = Buffer::allocate(array.byte_size());
    pack(array, copy.mutable_data());
    draft = Draft::make(copy, copy.data(), array.element_type(), array.dims());
    draft.name = array.name;
  }
  return assemble(tensor.kind(), tensor.dtype(), tensor.shape(), {drafts.data(), drafts.size()},
                  tensor.attributes().size());
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller hands the buffer over.
Tensor Tensor::dense(Buffer bytes, DType dtype, Dims shape) {
  const Draft array = Draft::make(bytes, bytes.data(), dtype, shape);
  const size_t size = static_cast<size_t>(array.count) * dtype.width();
  if (size != bytes.size()) {
    fail(ErrorCode::invalid_argument, "{} {} takes {} bytes, not {}", dtype.name(),
         to_string(shape), size, bytes.size());
  }
  return assemble(array);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller hands the buffer over.
Tensor Tensor::strided(Buffer storage, DType dtype, Dims shape, Dims strides, int64_t offset,
                       Device device) {
  if (strides.size() != shape.size()) {
    fail(ErrorCode::invalid_argument, "strides {} do not match shape {}", to_string(strides),
         to_string(shape));
  }
  const auto skipped =
      static_cast<size_t>(checked_multiply(offset, static_cast<int64_t>(dtype.width())));
  const bool starts_inside = skipped < storage.size();
  Draft array = Draft::make(storage, starts_inside ? storage.data() + skipped : nullptr, dtype,
                            shape, strides.data());
  if (array.count != 0 && !(starts_inside && Extent::of(storage).contains(extent_of(array)))) {
    fail(ErrorCode::invalid_argument,
         "{} {} with strides {} and offset {} reaches outside its storage of {} bytes",
         dtype.name(), to_string(shape), to_string(strides), offset, storage.size());
  }
  array.device_type = device.type;
  array.device_id = device.id;
  return assemble(array);
}

Tensor Tensor::zeros(DType dtype, Dims shape) {
  return dense(Buffer::zeros(packed_size(dtype, shape)), dtype, shape);
}

Tensor Tensor::uninitialized(DType dtype, Dims shape) {
  return dense(Buffer::allocate(packed_size(dtype, shape)), dtype, shape);
}

int64_t Tensor::count() const { return element_count(shape()); }

size_t Tensor::byte_size() const {
  size_t size = 0;
  for (const Array& array : arrays()) size = checked_add(size, array.byte_size());
  return size;
}

Tensor Tensor::array(size_t index) const {
  if (index >= arrays().size()) {
    fail(ErrorCode::invalid_argument, "a {} tensor has no array {}", kind().name(), index);
  }
  return assemble(Draft::of(arrays()[index]));
}

const Array& Tensor::plain() const {
  if (!kind().is_plain()) {
    fail(ErrorCode::invalid_argument, "this needs a dense or strided tensor, not a {} one",
         kind().name());
  }
  return arrays()[0];
}

const Array& Tensor::typed(DType wanted, bool row_major) const {
  const Array& array = plain();
  require_host(array);
  if (wanted != dtype() &&
      (has_cxx_type(dtype()) || wanted.width() != dtype().width() || wanted == DType::boolean ||
       !is_aligned(array.data, wanted.alignment()))) {
    fail(ErrorCode::invalid_argument, "the tensor holds {}, not {}", dtype().name(), wanted.name());
  }
  if (row_major && !array.is_row_major()) {
    fail(ErrorCode::invalid_argument, "the tensor has strides {}; call contiguous() first",
         to_string(array.steps()));
  }
  return array;
}

Buffer Tensor::bytes() const { return typed(dtype(), true).buffer(); }

const void* Tensor::element(const Array& array, Dims index) {
  bool inside = index.size() == array.rank;
  int64_t offset = 0;
  for (size_t axis = 0; inside && axis < index.size(); ++axis) {
    inside = index[axis] >= 0 && index[axis] < array.shape[axis];
    if (inside) offset += index[axis] * array.strides[axis];
  }
  if (!inside) {
    fail(ErrorCode::invalid_argument, "index {} is outside shape {}", to_string(index),
         to_string(array.dims()));
  }
  return array.first() + (offset * int64_t{array.dtype->width});
}

Tensor Tensor::contiguous() const {
  if (kind() == Kind::dense) return *this;
  return copy_arrays_if(*this, [](const Array& array) { return !array.is_row_major(); });
}

Tensor Tensor::clone() const {
  return copy_arrays_if(*this, [](const Array&) { return true; });
}

Tensor Tensor::compact() const {
  constexpr size_t kWorthFreeing = 8192;
  if (!kind().is_plain() && kind() != Kind::string) return *this;
  const auto wasteful = [](const Array& array) {
    const size_t storage = array.storage.retained_size();
    return storage >= kWorthFreeing && storage / 2 >= array.byte_size();
  };
  return copy_arrays_if(*this, wasteful);
}

}  // namespace tensorwire
