#include "python/native/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <forward_list>

#include "backends/npy/elements.h"
#include "core/record.h"

namespace tensorwire::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes are passed without conversion");

constexpr Imported kNameOfDType("tensorwire._numpy", "name_of_dtype");

constexpr std::string_view kIsTextHint = "hint.python.is_text";

struct Builtin {
  DType::Id id;
  int number;
};

constexpr std::array<Builtin, 16> kBuiltins = {{
    {DType::float32, NPY_FLOAT},
    {DType::float64, NPY_DOUBLE},
    {DType::float16, NPY_HALF},
    {DType::int64, NPY_LONG},
    {DType::int32, NPY_INT},
    {DType::uint8, NPY_UBYTE},
    {DType::boolean, NPY_BOOL},
    {DType::int8, NPY_BYTE},
    {DType::int16, NPY_SHORT},
    {DType::uint16, NPY_USHORT},
    {DType::uint32, NPY_UINT},
    {DType::uint64, NPY_ULONG},
    {DType::complex64, NPY_CFLOAT},
    {DType::complex128, NPY_CDOUBLE},
    {DType::int64, NPY_LONGLONG},
    {DType::uint64, NPY_ULONGLONG},
}};

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

Dims shape_of(PyArrayObject* array) {
  return std::span<const int64_t>(PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array)));
}

DType dtype_of_array(PyArrayObject* array) {
  const auto* builtin = std::ranges::find(kBuiltins, PyArray_TYPE(array), &Builtin::number);
  if (builtin != kBuiltins.end()) return builtin->id;
  const nb::object name = kNameOfDType(nb::handle(&PyArray_DESCR(array)->ob_base));
  const DType dtype = DType::find(utf8_of(name).value()).value();
  if (std::cmp_not_equal(dtype.width(), PyArray_ITEMSIZE(array))) {
    fail(ErrorCode::unsupported, "its elements are not as wide as those of {}", dtype.name());
  }
  return dtype;
}

// A view, whatever the byte order; no tensor if the alignment or the strides allow none.
Tensor view_of_bits(nb::handle array) {
  PyArrayObject* source = as_array(array);
  const DType dtype = dtype_of_array(source);
  const Dims shape = shape_of(source);
  const auto width = static_cast<int64_t>(dtype.width());
  if (!is_aligned(PyArray_DATA(source), dtype.alignment())) return {};
  std::array<int64_t, TW_MAX_RANK> strides;
  const bool row_major = PyArray_IS_C_CONTIGUOUS(source);
  for (size_t axis = 0; !row_major && axis < shape.size(); ++axis) {
    const int64_t step = shape[axis] > 1 ? PyArray_STRIDES(source)[axis] : 0;
    if (step % width != 0) return {};
    strides[axis] = step / width;
  }
  Buffer storage;
  const Draft draft = Draft::make(storage, PyArray_DATA(source), dtype, shape,
                                  row_major ? nullptr : strides.data());
  if (draft.count != 0) {
    const std::span<const std::byte> memory = span_of(draft);
    storage = hold(array, memory.data(), memory.size(), PyArray_ISWRITEABLE(source));
  }
  return assemble(draft);
}

// A row-major copy in the other byte order.
Tensor swapped(const Tensor& bits) {
  const Unlocked unlocked(bits.byte_size());
  const bool dense = bits.kind() == Kind::dense;
  Tensor result = dense ? Tensor::uninitialized(bits.dtype(), bits.shape()) : bits.clone();
  const Buffer to = result.bytes();
  if (!to.empty()) {
    npy::swap_bytes(bits.dtype(), dense ? bits.arrays()[0].data : to.data(), to.mutable_data(),
                    to.size());
  }
  return result;
}

Tensor strings_of_objects(nb::handle array) {
  const nb::object packed = checked(PyArray_FROM_OTF(array.ptr(), NPY_OBJECT, NPY_ARRAY_CARRAY_RO));
  const std::span items(static_cast<PyObject**>(PyArray_DATA(as_array(packed))),
                        static_cast<size_t>(PyArray_SIZE(as_array(packed))));
  std::vector<std::string_view> values;
  values.reserve(items.size());
  std::forward_list<std::string> with_surrogates;
  size_t texts = 0;
  for (PyObject* stored : items) {
    PyObject* item = stored != nullptr ? stored : Py_None;
    if (PyBytes_Check(item)) {
      values.emplace_back(PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item));
      continue;
    }
    if (!PyUnicode_Check(item)) {
      fail(ErrorCode::unsupported, "an object array can hold str and bytes, but element {} is {}",
           values.size(), type_name_of(item));
    }
    const auto text = utf8_of(item);
    values.push_back(text ? *text : with_surrogates.emplace_front(encode_text(item, kAnyText)));
    ++texts;
  }
  Tensor strings = Tensor::strings(values, shape_of(as_array(packed)));
  if (texts == 0) return strings;
  static const Tensor all_text = Tensor::dense(Buffer::copy("\1").read_only(), DType::boolean, {1});
  if (texts == items.size()) return strings.with_attribute(kIsTextHint, all_text);
  const Tensor is_text = Tensor::uninitialized(DType::boolean, {std::ssize(items)});
  std::ranges::transform(items, is_text.mutable_values<bool>().begin(),
                         [](PyObject* item) { return PyUnicode_Check(item); });
  return strings.with_attribute(kIsTextHint, is_text);
}

// Not without the GIL: the strings are read twice, and must not grow in between.
Tensor strings_of_fixed(PyArrayObject* array) {
  const npy::Descr descr{DType::string, static_cast<size_t>(PyArray_ITEMSIZE(array)),
                         PyArray_TYPE(array) == NPY_UNICODE, !PyArray_ISNOTSWAPPED(array)};
  return npy::unpad_strings(descr, PyArray_DATA(array), shape_of(array),
                            PyArray_IS_C_CONTIGUOUS(array) ? nullptr : PyArray_STRIDES(array));
}

// An axis of length 1 travels without its stride, from which torch tells a memory format. It is put
// just outside the axes that follow it, or if none is longer, level with the last that is.
void fill_byte_strides(const Array& array, int64_t* strides) {
  const int64_t width = array.dtype->width;
  int64_t outside = width;
  size_t end = array.rank;
  while (end > 1 && array.shape[end - 1] <= 1) --end;
  for (size_t axis = end; axis-- > 0;) {
    const int64_t length = array.shape[axis];
    strides[axis] = length > 1 ? array.strides[axis] * width : outside;
    outside = std::max(outside, std::abs(strides[axis]) * length);
  }
  for (size_t axis = end; axis < array.rank; ++axis) strides[axis] = std::abs(strides[end - 1]);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_numeric_array(nb::handle value) {
  if (!PyArray_CheckExact(value.ptr())) return false;
  const int number = PyArray_TYPE(as_array(value));
  return number != NPY_OBJECT && number != NPY_STRING && number != NPY_UNICODE &&
         number != NPY_VSTRING;
}

Tensor view_of_array(nb::handle array) {
  return PyArray_ISNOTSWAPPED(as_array(array)) ? view_of_bits(array) : Tensor();
}

Tensor tensor_of_array(nb::handle value) {
  if (!PyArray_CheckExact(value.ptr())) return {};
  switch (PyArray_TYPE(as_array(value))) {
    case NPY_OBJECT:
      return strings_of_objects(value);
    case NPY_STRING:
    case NPY_UNICODE:
      return strings_of_fixed(as_array(value));
    case NPY_VSTRING:
      return {};
    default:
      break;
  }
  if (Tensor bits = view_of_bits(value)) {
    return PyArray_ISNOTSWAPPED(as_array(value)) ? std::move(bits) : swapped(bits);
  }
  const nb::object native = value.attr("dtype").attr("newbyteorder")("=");
  return view_of_array(value.attr("astype")(native));
}

Tensor tensor_of_scalar(nb::handle value) {
  if (!PyArray_IsScalar(value.ptr(), Generic) || PyArray_IsScalar(value.ptr(), Character))
    return {};
  static const Tensor origin = Tensor::dense(Buffer::copy(kScalarOrigin).read_only(), DType::uint8,
                                             {std::ssize(kScalarOrigin)});
  return tensor_of_array(checked(PyArray_FromScalar(value.ptr(), nullptr)))
      .with_attribute(kOriginHint, origin);
}

nb::object scalar_of(nb::object array) {
  return checked(PyArray_Return(as_array(array.release())));
}

std::span<const std::byte> span_of(const tw_array& array) {
  const Extent extent = extent_of(array);
  const uintptr_t behind = reinterpret_cast<uintptr_t>(array.data) - extent.begin;
  return {static_cast<const std::byte*>(array.data) - behind, extent.size()};
}

size_t stored_size(const Tensor& tensor) {
  size_t size = tensor.byte_size();
  for (const Array& attribute : tensor.attributes()) size += attribute.byte_size();
  return size;
}

bool numpy_has(DType dtype) {
  return std::ranges::find(kBuiltins, dtype.id(), &Builtin::id) != kBuiltins.end();
}

nb::object ArrayMaker::operator()(const Array& array, nb::handle dtype) {
  std::array<int64_t, TW_MAX_RANK> strides;
  const bool row_major = array.is_row_major();
  if (!row_major) fill_byte_strides(array, strides.data());
  const bool writable =
      array.storage.writable() && (row_major || for_torch_ || !may_overlap_itself(array));
  auto* descriptor =
      dtype.is_valid()
          ? reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr())
          : PyArray_DescrFromType(
                std::ranges::find(kBuiltins, array.element_type().id(), &Builtin::id)->number);
  const bool empty = array.count == 0;
  nb::object result = checked(
      PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(array.rank), array.shape,
                           row_major ? nullptr : strides.data(), const_cast<void*>(array.data),
                           writable && !empty ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (empty) return result;
  if (owned_.data() != array.storage.data() || owned_.size() != array.storage.size()) {
    owner_ = owner_of(array.storage);
    owned_ = array.storage.bytes();
  }
  if (PyArray_SetBaseObject(as_array(result), owner_.inc_ref().ptr()) < 0) throw nb::python_error();
  return result;
}

nb::object objects_of_strings(const Tensor& strings) {
  const Strings values = strings.as_strings();
  const Tensor flags = strings.attribute(kIsTextHint);
  const Tensor fixed = strings.attribute(npy::kFixedWidthHint);
  const bool was_unicode = fixed && fixed.dtype() == DType::int64 && fixed.count() == 2 &&
                           fixed.values<int64_t>()[0] == 'U';
  const std::span<const bool> is_text = flags ? flags.values<bool>() : std::span(&was_unicode, 1);
  if (is_text.size() != 1 && is_text.size() != values.size()) {
    fail(ErrorCode::bad_data, "{} flags do not match {} strings", is_text.size(), values.size());
  }
  nb::object result = checked(
      PyArray_SimpleNew(static_cast<int>(strings.rank()), strings.shape().data(), NPY_OBJECT));
  auto** items = static_cast<PyObject**>(PyArray_DATA(as_array(result)));
  for (size_t index = 0; index < values.size(); ++index) {
    const std::string_view value = values[index];
    nb::object item = is_text[is_text.size() == 1 ? 0 : index]
                          ? decode_text(value, kAnyText)
                          : nb::bytes(value.data(), value.size());
    Py_XSETREF(items[index], item.release().ptr());
  }
  return result;
}

nb::object array_of_strings(const Tensor& strings, Delivery& budget) {
  const Strings values = strings.as_strings();
  if (!strings.attribute(npy::kFixedWidthHint)) {
    budget.charge(strings.byte_size() + (values.size() * sizeof(PyASCIIObject)));
    return objects_of_strings(strings);
  }
  npy::Descr descr = npy::Descr::of(strings);
  // NumPy would widen items of no bytes by itself, and leave them uninitialised.
  descr.item_size = std::max(descr.item_size, descr.unicode ? sizeof(Py_UCS4) : 1);
  const size_t size = checked_multiply(descr.item_size, values.size());
  budget.charge(size);
  nb::object array =
      checked(PyArray_New(&PyArray_Type, static_cast<int>(strings.rank()), strings.shape().data(),
                          descr.unicode ? NPY_UNICODE : NPY_STRING, nullptr, nullptr,
                          static_cast<int>(descr.item_size), 0, nullptr));
  const Unlocked unlocked(size);
  npy::pad_strings(descr, values, 0, values.size(), PyArray_DATA(as_array(array)));
  return array;
}

}  // namespace tensorwire::python
