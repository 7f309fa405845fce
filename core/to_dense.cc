#include <tensorwire/tensor.h>

#include <vector>

#include "core/numbers.h"
#include "core/record.h"

namespace tensorwire {

Tensor Tensor::to_dense(const Limits& limits) const {
  if (!kind().is_plain() && kind() != Kind::sparse_coo && kind() != Kind::selected_rows) {
    fail(ErrorCode::unsupported, "a {} tensor has no dense form here", kind().name());
  }
  if (kind() == Kind::dense) return *this;
  const size_t size = packed_size(dtype(), shape());
  if (size > limits.max_allocation) {
    fail(ErrorCode::limit_exceeded, "dense {} {} would take {} bytes, past max_allocation of {}",
         dtype().name(), to_string(shape()), size, limits.max_allocation);
  }
  if (kind() == Kind::strided) return contiguous();

  if (dtype() == DType::float8_e8m0fnu) {
    fail(ErrorCode::unsupported, "{} has no zero to fill the gaps with", dtype().name());
  }
  if (const std::optional<Quantization> found = quantization();
      found &&
      found->zero_points.bytes().text().find_first_not_of('\0') != std::string_view::npos) {
    fail(ErrorCode::unsupported, "the gaps cannot be filled with a zero point other than 0");
  }

  // Selected rows are COO with one sparse axis.
  const Tensor packed = contiguous();
  validate(packed, ErrorCode::invalid_argument);
  const Array& indices = packed.arrays()[0];
  const Array& values = packed.arrays()[1];
  require_host(values);
  const auto entries = static_cast<size_t>(values.shape[0]);
  const size_t axes = rank() + 1 - values.rank;
  const auto index = [&](size_t at) -> int64_t {
    return indices.dtype->width == 4 ? static_cast<const int32_t*>(indices.data)[at]
                                     : static_cast<const int64_t*>(indices.data)[at];
  };

  Tensor result = zeros(dtype(), shape());
  std::byte* const cells = result.bytes().mutable_data();
  const size_t cell_size = entries == 0 ? 0 : values.byte_size() / entries;
  std::vector<bool> filled(cell_size == 0 ? 0 : size / cell_size);
  for (size_t entry = 0; entry < entries && cell_size != 0; ++entry) {
    size_t cell = 0;
    for (size_t axis = 0; axis < axes; ++axis) {
      cell = (cell * static_cast<size_t>(shape()[axis])) +
             static_cast<size_t>(index((axis * entries) + entry));
    }
    // The first entry is copied, not added to zero, so that it keeps its bits.
    const std::byte* value = values.first() + (entry * cell_size);
    if (filled[cell]) {
      accumulate(dtype(), cells + (cell * cell_size), value, cell_size / dtype().width());
    } else {
      std::memcpy(cells + (cell * cell_size), value, cell_size);
    }
    filled[cell] = true;
  }
  for (const Array& each : attributes()) {
    if (each.name != kCoalesced) result = result.with_attribute(each.name, attribute(each.name));
  }
  return result;
}

}  // namespace tensorwire
