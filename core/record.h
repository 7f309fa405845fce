// Building tensors from descriptions that are already checked.
#pragma once

#include <tensorwire/tensor.h>

#include <span>
#include <string_view>
#include <vector>

#include "core/layout.h"

namespace tensorwire {

inline constexpr std::string_view kHintPrefix = "hint.";
inline constexpr std::string_view kCoalesced = "hint.coalesced";
inline constexpr std::string_view kRequiresGrad = "hint.requires_grad";
/// Of a tensor's arrays, and of its attributes.
inline constexpr size_t kMaxArrays = 255;

/// An array that has passed `complete`, and borrows everything it points to.
struct Draft : tw_array {
  const Buffer* storage;

  static Draft of(const Array& array) { return {array, &array.storage}; }

  /// `strides` may be null for row-major. Does not check that `storage` holds the elements.
  static Draft make(const Buffer& storage, const void* first, DType dtype, Dims shape,
                    const int64_t* strides = nullptr) {
    Draft array;
    array.rank = static_cast<uint32_t>(shape.size());
    array.dtype = dtype.abi();
    array.data = first;
    array.shape = shape.data();
    array.strides = strides;
    array.storage = &storage;
    complete(array);
    return array;
  }
};

/// Hands out memory for tensor records from shared blocks, so that a message of many tensors takes
/// few allocations. A block holds descriptions alone: one tensor never pins another's elements.
class TENSORWIRE_API Arena {
 public:
  explicit Arena(size_t tensors = 0) : expected_(tensors) {}

  Buffer take(size_t size) {
    if (size > block_.size() - used_) grow(size);
    used_ += size;
    expected_ -= expected_ > 0 ? 1 : 0;
    return block_.slice(used_ - size, size);
  }

 private:
  void grow(size_t size);

  Buffer block_;
  size_t used_ = 0;
  size_t expected_;
};

/// The last `attributes` of `arrays` are the attributes. Dense and strided are told apart here.
TENSORWIRE_API Tensor assemble(Kind kind, DType dtype, Dims shape, std::span<const Draft> arrays,
                               size_t attributes = 0, Arena* arena = nullptr);

/// A dense or strided tensor of one array.
inline Tensor assemble(const Draft& array, Arena* arena = nullptr) {
  return assemble(Kind::dense, DType(array.dtype), {array.shape, array.rank}, {&array, 1}, 0,
                  arena);
}

std::vector<Draft> drafts_of(std::span<const Array> arrays);

/// `tensor` with other arrays, and the shape that goes with them.
Tensor with_arrays(const Tensor& tensor, Dims shape, std::vector<Draft> arrays);

/// Refuses a tensor of a standard kind whose arrays do not fit its shape, or whose indices, offsets
/// or bools are out of range, with an error of `code`.
TENSORWIRE_API void validate(const Tensor& tensor, ErrorCode code);

/// Whether `validate` has anything to check in a tensor that the public interface built.
inline bool has_constraints(const Tensor& tensor) {
  return !tensor.kind().is_plain() || tensor.dtype() == DType::boolean ||
         !tensor.attributes().empty();
}

}  // namespace tensorwire
