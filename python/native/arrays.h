// NumPy arrays, through NumPy's C interface.
#pragma once

#include <tensorwire/tensor.h>

#include "core/delivery.h"
#include "python/native/interpreter.h"

namespace tensorwire::python {

/// Text that names the Python type that a tensor came from. A NumPy array has none.
inline constexpr std::string_view kOriginHint = "hint.python";
inline constexpr std::string_view kScalarOrigin = "numpy.scalar";

void import_numpy();

/// Whether `value` is a `numpy.ndarray`, of no subclass, whose elements are not strings or objects.
bool is_numeric_array(nb::handle value);

/// A view of such an array; no tensor if its byte order, alignment or strides allow none.
Tensor view_of_array(nb::handle array);
/// That view or else a copy, also of an array of S, U, or objects that are `bytes` and `str`. No
/// tensor for any other value.
Tensor tensor_of_array(nb::handle value);
/// Of a NumPy scalar that is no string, with its origin. No tensor for any other value.
Tensor tensor_of_scalar(nb::handle value);
/// The element of an array with no axes; any other array as it is.
nb::object scalar_of(nb::object array);

/// The bytes from the lowest to the highest element of an array that is not empty.
std::span<const std::byte> span_of(const tw_array& array);

/// The bytes of all arrays and attributes when packed.
size_t stored_size(const Tensor& tensor);

/// Whether NumPy itself has `dtype`.
bool numpy_has(DType dtype);

/// Makes views of arrays. Those of one storage in a row share the object that keeps it alive.
class ArrayMaker {
 public:
  /// As in NumPy's own broadcasts, a view whose elements overlap is read-only. Not so in torch.
  explicit ArrayMaker(bool for_torch = false) : for_torch_(for_torch) {}

  /// `dtype` is a `numpy.dtype` of the array's width; without one, `numpy_has` the array's own.
  nb::object operator()(const Array& array, nb::handle dtype = {});

 private:
  bool for_torch_;
  nb::object owner_;
  std::span<const std::byte> owned_;
};

/// An array of `bytes`, and of `str` where the tensor's hints say so.
nb::object objects_of_strings(const Tensor& strings);
/// That, or an S or U array if the tensor was one. Its memory is charged to `budget`.
nb::object array_of_strings(const Tensor& strings, Delivery& budget);

}  // namespace tensorwire::python
