#pragma once

#include <vector>

#include "core/delivery.h"
#include "python/native/arrays.h"
#include "python/native/tree.h"

namespace tensorwire::python {

/// The bytes of an attribute, or nothing.
std::string_view attribute_text(const Tensor& tensor, std::string_view name);

/// Turns the tensors of a decoded message into Python objects. Its arguments must outlive it.
class Values {
 public:
  Values(const Message& message, Framework framework, const Targets& targets,
         const DecodeOptions& options);

  /// Of the tensor at `index`, for which it is called once.
  nb::object make(size_t index);
  /// A copy of a dense uint8 tensor's values.
  nb::object make_bytes(size_t index);
  /// Writes to the targets that `make` has met and that are not direct.
  void fill_targets() const;
  /// Refuses what `fill_targets` would, and writes nothing.
  void check_fills() const;

 private:
  bool goes_to_torch(std::string_view origin) const;
  bool needs_writable(std::string_view name, const Tensor& tensor) const;
  void check_targets(const DecodeOptions& options) const;
  void make_writable();
  nb::handle target_of(std::string_view name) const;
  void for_each_unfilled(const Imported& function) const;
  nb::object convert(const Tensor& tensor);
  nb::object convert_directly(const Tensor& tensor, std::string_view origin);

  const Message& message_;
  Framework framework_;
  const Targets& targets_;
  Delivery budget_;             // Many names may share one part, so each copy counts.
  std::vector<Tensor> copies_;  // By index, where a tensor was replaced; empty if none was.
  std::vector<size_t> unfilled_;
  ArrayMaker arrays_;
  ArrayMaker torch_arrays_{/*for_torch=*/true};
  nb::object torch_from_numpy_;
  nb::object restorer_;
  nb::object claims_;  // For the adapters: what is to fill each target that is not direct.
};

}  // namespace tensorwire::python
