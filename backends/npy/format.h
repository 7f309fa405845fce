// One .npy array, for the two formats that are made of them.
#pragma once

#include <tensorwire/listing.h>
#include <tensorwire/npy.h>

#include <string>

#include "backends/npy/elements.h"
#include "backends/npy/header.h"
#include "core/delivery.h"
#include "core/output.h"

namespace tensorwire::npy {

/// A tensor that NumPy can hold, ready to be written any number of times.
class ArrayWriter {
 public:
  explicit ArrayWriter(const Tensor& tensor);

  uint64_t size() const { return header_.size() + element_bytes_; }
  void write(Output& out) const;

 private:
  Tensor tensor_;  // Transposed if it is written in Fortran order.
  Descr descr_;
  uint64_t element_bytes_;
  std::string header_;
};

/// An array whose header has been read, and whose elements are all there.
class ArrayReader {
 public:
  /// The array starts at `begin`, and may end before `end`.
  ArrayReader(ChainReader& input, uint64_t begin, uint64_t end, const Limits& limits);

  uint64_t end() const { return offset_ + size_; }
  TensorInfo describe(std::string_view name) const;
  /// If `own`, the input is one buffer from `delivery`, which the tensor may keep and change.
  Tensor read(std::string_view name, Delivery& delivery, bool own = false);

 private:
  Tensor read_strings(std::string_view name, Delivery& delivery);
  Buffer read_numbers(std::string_view name, Delivery& delivery, bool own);
  std::vector<int64_t> fortran_strides(int64_t unit) const;

  ChainReader& input_;
  Header header_;
  Descr descr_;
  uint64_t offset_;
  uint64_t size_;
};

void write(const Message& message, const EncodeOptions& options, Output& out);
Listing list(const BufferChain& bytes, const Limits& limits);

}  // namespace tensorwire::npy

namespace tensorwire::npz {

void write(const Message& message, const EncodeOptions& options, Output& out);

}  // namespace tensorwire::npz
