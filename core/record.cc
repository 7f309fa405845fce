#include "core/record.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace tensorwire {
namespace {

void destroy_record(detail::Owner* owner) noexcept {
  auto* record = static_cast<detail::TensorRecord*>(owner);
  std::destroy_n(static_cast<const Array*>(record->arrays),
                 record->array_count + record->attribute_count);
  const Buffer home = std::move(record->home);
}

int64_t* copy_dims(const int64_t* dims, size_t rank, int64_t*& next) {
  // The empty statement keeps this from becoming a call to memcpy, which ranks are too small for.
  for (size_t axis = 0; axis < rank; ++axis) {
    next[axis] = dims[axis];
    asm("");
  }
  return std::exchange(next, next + rank);
}

[[gnu::always_inline]] inline Tensor build(Kind kind, DType dtype, Dims shape,
                                           std::span<const Draft> arrays, size_t attributes,
                                           Arena* arena) {
  // Usually the tensor's shape is that of its first array, and is then kept once.
  const bool one_shape =
      !arrays.empty() && arrays[0].shape == shape.data() && arrays[0].rank == shape.size();
  size_t numbers = one_shape ? 0 : shape.size();
  size_t text = 0;
  for (const Draft& draft : arrays) numbers += 2 * size_t{draft.rank};
  for (const Draft& draft : arrays.last(attributes)) text += std::strlen(draft.name) + 1;
  const size_t size = sizeof(detail::TensorRecord) + (arrays.size() * sizeof(Array)) +
                      (numbers * sizeof(int64_t)) + text + padding_to(text, alignof(Array));
  Buffer home = arena != nullptr ? arena->take(size) : Buffer::allocate(size);

  auto* record = new (home.mutable_data()) detail::TensorRecord(destroy_record, size);
  record->home = std::move(home);
  auto* slots = reinterpret_cast<Array*>(record + 1);
  auto* next_number = reinterpret_cast<int64_t*>(slots + arrays.size());
  auto* next_text = reinterpret_cast<char*>(next_number + numbers);
  const size_t own_arrays = arrays.size() - attributes;
  for (size_t index = 0; index < arrays.size(); ++index) {
    const Draft& draft = arrays[index];
    auto* array = new (slots + index) Array{draft, *draft.storage};
    array->shape = copy_dims(draft.shape, draft.rank, next_number);
    if (array->is_row_major()) {
      fill_row_major_strides(array->dims(), next_number);
      array->strides = std::exchange(next_number, next_number + draft.rank);
    } else {
      array->strides = copy_dims(draft.strides, draft.rank, next_number);
    }
    array->name = index < own_arrays ? nullptr : next_text;
    if (index >= own_arrays) next_text = stpcpy(next_text, draft.name) + 1;
  }
  if (kind.is_plain() && own_arrays > 0) kind = slots->is_row_major() ? Kind::dense : Kind::strided;
  static_cast<tw_tensor&>(*record) = {
      sizeof(tw_tensor),
      static_cast<uint32_t>(shape.size()),
      kind.abi(),
      dtype.abi(),
      one_shape ? slots->shape : copy_dims(shape.data(), shape.size(), next_number),
      slots,
      sizeof(Array),
      static_cast<uint32_t>(own_arrays),
      static_cast<uint32_t>(attributes)};
  return Tensor(record);
}

}  // namespace

void Arena::grow(size_t size) {
  // One tensor keeps its whole block alive, so only a very long message gets huge pages.
  constexpr size_t kMostPerBlock = 256;
  constexpr size_t kVeryMany = 65536;
  constexpr size_t kHugePage = size_t{2} << 20;
  block_ = Buffer::allocate(expected_ >= kVeryMany
                                ? std::max(size, kHugePage)
                                : size * std::clamp<size_t>(expected_, 1, kMostPerBlock));
  used_ = 0;
}

Tensor assemble(Kind kind, DType dtype, Dims shape, std::span<const Draft> arrays,
                size_t attributes, Arena* arena) {
  // The usual tensor gets a copy of the code without its loops.
  if (arrays.size() == 1 && attributes == 0)
    return build(kind, dtype, shape, arrays.first(1), 0, arena);
  return build(kind, dtype, shape, arrays, attributes, arena);
}

std::vector<Draft> drafts_of(std::span<const Array> arrays) {
  std::vector<Draft> drafts;
  drafts.reserve(arrays.size());
  for (const Array& array : arrays) drafts.push_back(Draft::of(array));
  return drafts;
}

Tensor with_arrays(const Tensor& tensor, Dims shape, std::vector<Draft> arrays) {
  for (const Array& attribute : tensor.attributes()) arrays.push_back(Draft::of(attribute));
  return assemble(tensor.kind(), tensor.dtype(), shape, arrays, tensor.attributes().size());
}

}  // namespace tensorwire
