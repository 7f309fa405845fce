// `tensorwire.Tensor`, and the functions with which the adapters make and take apart tensors.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/record.h"
#include "python/native/arrays.h"
#include "python/native/calls.h"

namespace tensorwire::python {
namespace {

using namespace nb::literals;
using Numbers = std::vector<int64_t>;

constexpr Imported kTensorOf("tensorwire._numpy", "tensor_of");
constexpr Imported kArrayOf("tensorwire._numpy", "array_of");

DType dtype_named(std::string_view name) {
  if (const auto dtype = DType::find(name)) return *dtype;
  fail(ErrorCode::unsupported, "there is no dtype {}", quote(name));
}

const Array& only_array(const Tensor& tensor) {
  if (!tensor.kind().is_plain()) {
    fail(ErrorCode::invalid_argument, "a {} tensor is no single array; see to_dense()",
         tensor.kind().name());
  }
  return tensor.arrays()[0];
}

Tensor tensor_of(nb::handle values) {
  if (nb::isinstance<Tensor>(values)) return nb::cast<const Tensor&>(values);
  if (Tensor tensor = tensor_of_array(values)) return tensor;
  return nb::cast<Tensor>(kTensorOf(values));
}

Tensor reinterpret(const Tensor& tensor, DType dtype) {
  const Array& array = only_array(tensor);
  if (dtype.width() != array.dtype->width) {
    fail(ErrorCode::invalid_argument, "{} is not as wide as {}", dtype.name(), array.dtype->name);
  }
  return assemble(Draft::make(array.storage, array.data, dtype, array.dims(), array.strides));
}

nb::object view_as_array(const Tensor& tensor, nb::handle dtype, bool for_torch) {
  const Array& array = only_array(tensor);
  ArrayMaker make(for_torch);
  if (dtype.is_none()) {
    return numpy_has(tensor.dtype()) ? make(array) : nb::none();
  }
  if (nb::cast<size_t>(dtype.attr("itemsize")) != array.dtype->width) {
    fail(ErrorCode::invalid_argument, "the dtype is not as wide as {}", array.dtype->name);
  }
  return make(array, dtype);
}

Tensor view_of_memory(nb::handle owner, uintptr_t address, size_t size, std::string_view dtype,
                      const Numbers& shape, const Numbers& strides, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): torch gives its addresses as integers.
  const auto* data = reinterpret_cast<const void*>(address);
  return Tensor::strided(hold(owner, data, data != nullptr ? size : 0, true), dtype_named(dtype),
                         shape, strides, offset);
}

DType dtype_of_dlpack(nb::dlpack::dtype dtype) {
  constexpr std::array kFamilies = {"int", "uint", "float", "", "bfloat", "complex"};
  constexpr std::array kBytes = {
      "bool",          "ml_dtypes.float8_e3m4", "ml_dtypes.float8_e4m3", "float8_e4m3b11fnuz",
      "float8_e4m3fn", "float8_e4m3fnuz",       "float8_e5m2",           "float8_e5m2fnuz",
      "float8_e8m0fnu"};
  constexpr nb::dlpack::dtype kFloat4Pair{17, 4, 2};
  if (dtype == kFloat4Pair) return DType::float4_e2m1fn_x2;
  std::optional<DType> found;
  if (dtype.code < kFamilies.size()) {
    found = DType::find(fmt::format("{}{}", kFamilies.at(dtype.code), dtype.bits));
  } else if (dtype.code < kFamilies.size() + kBytes.size()) {
    found = DType::find(kBytes.at(dtype.code - kFamilies.size()));
  }
  if (!found || dtype.lanes != 1 || 8 * found->width() != dtype.bits) {
    fail(ErrorCode::unsupported, "no dtype matches DLPack's code {} with {} bits and {} lanes",
         dtype.code, dtype.bits, dtype.lanes);
  }
  return *found;
}

// nanobind reads a capsule of any version, though a new major one may have another layout.
void check_dlpack_version(nb::handle capsule) {
  constexpr const char* kVersioned = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kVersioned) == 0) return;
  const uint32_t major = *static_cast<uint32_t*>(PyCapsule_GetPointer(capsule.ptr(), kVersioned));
  if (major != 1) fail(ErrorCode::unsupported, "its DLPack version is {}, not 1", major);
}

// A read-only view; or a copy if the memory is misaligned, as DLPack allows.
Tensor tensor_of_dlpack(nb::handle capsule) {
  using Exported = nb::ndarray<nb::ro, nb::device::cpu>;
  check_dlpack_version(capsule);
  Exported array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) {
    fail(ErrorCode::unsupported, "its __dlpack__ gave no tensor in the host's memory");
  }
  const DType dtype = dtype_of_dlpack(array.dtype());
  const auto* first = static_cast<const std::byte*>(array.data());
  const size_t skew = reinterpret_cast<uintptr_t>(first) % dtype.alignment();
  Buffer storage;
  Draft draft =
      Draft::make(storage, first - skew, dtype,
                  std::span<const int64_t>(array.shape_ptr(), array.ndim()), array.stride_ptr());
  if (draft.count == 0) return assemble(draft);
  const std::span<const std::byte> memory = span_of(draft);
  if (skew != 0) {
    storage = Buffer::copy({memory.data() + skew, memory.size()});
    draft.data = storage.data() + (first - skew - memory.data());
    return assemble(draft);
  }
  // Left to itself, the array would take the GIL on whichever thread dropped it.
  const nb::capsule owner(new Exported(array),
                          [](void* held) noexcept { delete static_cast<Exported*>(held); });
  storage = hold(owner, memory.data(), memory.size(), false);
  return assemble(draft);
}

std::string describe(const Tensor& tensor) {
  std::string text = fmt::format("<tensorwire.Tensor {} {} {}", tensor.kind().name(),
                                 tensor.dtype().name(), to_string(tensor.shape()));
  for (const Array& attribute : tensor.attributes()) text.append(" ").append(attribute.name);
  return text + ">";
}

void bind_class(nb::module_& module) {
  const auto unlocked = nb::call_guard<Unlocked>();
  nb::class_<Tensor>(
      module, "Tensor",
      "A tensor as tensorwire holds it: a kind, a dtype, a shape, arrays and\n"
      "attributes. Loading gives one where no framework has a type that holds it all.")
      .def(
          "__init__",
          [](Tensor* self, nb::handle values, const std::optional<std::string_view>& dtype) {
            Tensor tensor = tensor_of(values);
            new (self) Tensor(dtype ? reinterpret(tensor, dtype_named(*dtype)) : std::move(tensor));
          },
          "values"_a, "dtype"_a = nb::none(),
          "A view of a NumPy array. `dtype` reads its bits as another dtype of the same width.")
      .def_static(
          "from_arrays",
          [](std::string_view kind, std::string_view dtype, const Numbers& shape,
             const nb::sequence& arrays) {
            std::vector<Tensor> parts;
            for (const nb::handle each : arrays) parts.push_back(tensor_of(each));
            return Tensor::from_arrays(Kind::define(kind), dtype_named(dtype), shape, parts);
          },
          "kind"_a, "dtype"_a, "shape"_a, "arrays"_a, "A tensor of any kind, a plugin's included.")
      .def_prop_ro("kind", [](const Tensor& self) { return self.kind().name(); })
      .def_prop_ro("dtype", [](const Tensor& self) { return self.dtype().name(); })
      .def_prop_ro("shape", [](const Tensor& self) { return tuple_of(self.shape()); })
      .def_prop_ro("nbytes", stored_size, "Of all arrays and attributes when packed.")
      .def_prop_ro("itemsize", [](const Tensor& self) { return self.dtype().width(); })
      .def_prop_ro(
          "arrays",
          [](const Tensor& self) {
            std::vector<Tensor> all;
            while (all.size() < self.arrays().size()) all.push_back(self.array(all.size()));
            return all;
          },
          "The arrays that the kind defines, each as a dense or strided tensor.")
      .def_prop_ro("attribute_names",
                   [](const Tensor& self) {
                     nb::list names;
                     for (const Array& each : self.attributes()) names.append(each.name);
                     return names;
                   })
      .def(
          "attribute",
          [](const Tensor& self, std::string_view name) {
            const Tensor value = self.attribute(name);
            return value ? kArrayOf(value) : nb::none();
          },
          "name"_a, "The named vector, or None.")
      .def(
          "with_attribute",
          [](const Tensor& self, std::string_view name, nb::handle value) {
            return self.with_attribute(name, tensor_of(value));
          },
          "name"_a, "value"_a)
      .def("without_attributes", &Tensor::without_attributes, "prefix"_a = "")
      .def_prop_ro("lod", &Tensor::lod, "Levels of offsets that group the rows into sequences.")
      .def("with_lod", &Tensor::with_lod, "lod"_a)
      .def_prop_ro(
          "quantization",
          [](const Tensor& self) -> nb::object {
            const auto found = self.quantization();
            if (!found) return nb::none();
            return nb::make_tuple(kArrayOf(found->scales.clone()),
                                  kArrayOf(found->zero_points.clone()), found->axis);
          },
          "The scales, the zero points and the axis (None for the whole tensor); or None.")
      .def(
          "with_quantization",
          [](const Tensor& self, nb::handle scales, nb::handle zeros, std::optional<int64_t> axis) {
            return self.with_quantization({tensor_of(scales), tensor_of(zeros), axis});
          },
          "scales"_a, "zero_points"_a, "axis"_a = nb::none())
      .def("clone", &Tensor::clone, unlocked, "A row-major, writable copy.")
      .def(
          "to_dense", [](const Tensor& self) { return self.to_dense(); }, unlocked,
          "Row-major values, with duplicate sparse entries added up.")
      .def(
          "numpy", [](nb::handle self) { return kArrayOf(self); },
          "A view of the stored values. A dtype that NumPy lacks comes as integers of its width.")
      .def(
          "__array__",
          [](nb::handle self, nb::handle dtype, nb::handle copy) {
            return kArrayOf(self).attr("__array__")(dtype, "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", describe);
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_class(module);
  module.def("define_dtype",
             [](std::string_view name, size_t width) { DType::define(name, width, width); });
  module.def("dtype_names", [] {
    nb::list names;
    for (const DType dtype : DType::all()) names.append(dtype.name());
    return names;
  });
  module.def("view_as_array", view_as_array, "tensor"_a, "dtype"_a = nb::none(),
             "for_torch"_a = false);
  module.def("view_of_array", [](nb::handle array) {
    Tensor view = is_numeric_array(array) ? view_of_array(array) : Tensor();
    return view ? nb::cast(std::move(view)) : nb::none();
  });
  module.def("view_of_memory", view_of_memory);
  module.def("tensor_of_dlpack", tensor_of_dlpack);
  module.def("sparse_coo",
             [](const Tensor& indices, const Tensor& values, const Numbers& shape, bool coalesced) {
               const Unlocked unlocked(indices.byte_size());
               return Tensor::sparse_coo(indices, values, shape, coalesced);
             });
  module.def("selected_rows", &Tensor::selected_rows);
  module.def("objects_of_strings", objects_of_strings);
}

}  // namespace tensorwire::python
