// Rows of a listing, for formats that have no codecs and no filters.
#pragma once

#include <tensorwire/listing.h>

namespace tensorwire {

inline TensorInfo describe_stored(std::string_view name, Kind kind, DType dtype, Dims shape,
                                  uint64_t size) {
  TensorInfo info;
  info.name = name;
  info.kind = kind.name();
  info.dtype = dtype.name();
  info.shape = shape.to_vector();
  info.raw_size = info.stored_size = size;
  return info;
}

inline TensorInfo describe_stored(std::string_view name, const Tensor& tensor) {
  return describe_stored(name, tensor.kind(), tensor.dtype(), tensor.shape(), tensor.byte_size());
}

}  // namespace tensorwire
