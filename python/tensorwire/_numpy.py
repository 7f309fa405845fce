"""NumPy arrays that the native module leaves alone: `StringDType` and the dtypes of ml_dtypes."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwire import _native
from tensorwire._dtypes import OF_ML_DTYPES
from tensorwire._errors import make_error, unsupported
from tensorwire._hints import essential_attributes, with_origin
from tensorwire._native import Tensor

_MISSING = "python.missing"

# The dtypes that ml_dtypes has under tensorwire's own names.
_SHARED = (
    "bfloat16 complex32 int4 uint4 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 "
    "float8_e5m2fnuz float8_e8m0fnu"
)
_FROM_ML_DTYPES = {name: name for name in _SHARED.split()} | OF_ML_DTYPES

_STRING_DTYPES: dict[str, dict[str, Any]] = {
    "numpy.StringDType": {},
    "numpy.StringDType.none": {"na_object": None},
    "numpy.StringDType.nan": {"na_object": np.nan},
}


@cache
def name_of_dtype(dtype: np.dtype[Any]) -> str:
    """For a dtype that is not one of NumPy's own numbers."""
    if dtype.type.__module__ == "ml_dtypes" and dtype.type.__name__ in _FROM_ML_DTYPES:
        return _FROM_ML_DTYPES[dtype.type.__name__]
    advice = {"M": "; view it as int64", "m": "; view it as int64", "V": "; pass a dict of fields"}
    raise unsupported(f"NumPy dtype {dtype} cannot be stored{advice.get(dtype.kind, '')}")


@cache
def _ml_dtype(name: str) -> np.dtype[Any] | None:
    if name not in _FROM_ML_DTYPES.values():
        return None
    try:
        import ml_dtypes
    except ImportError:
        raise unsupported(
            f"NumPy has no {name}; install ml_dtypes, or load with framework='torch'"
        ) from None
    scalar = getattr(ml_dtypes, name.removeprefix("ml_dtypes."), None)
    return None if scalar is None else np.dtype(scalar)


def _describe_string_dtype(array: NDArray[Any]) -> Tensor:
    objects = array.astype(object)
    dtype: Any = array.dtype
    for origin, settings in _STRING_DTYPES.items():
        if dtype != np.dtypes.StringDType(**settings):
            continue
        if not settings:
            return with_origin(Tensor(objects), origin)
        missing = np.array([not isinstance(each, str) for each in objects.flat], bool)
        objects[missing.reshape(objects.shape)] = ""
        tensor = with_origin(Tensor(objects), origin)
        return tensor.with_attribute(_MISSING, missing) if missing.any() else tensor
    raise unsupported(f"{dtype} cannot be stored; its na_object can be None or NaN, with coerce on")


def tensor_of(values: object) -> Tensor:
    """Of an array, or of anything that NumPy makes one from."""
    if isinstance(values, np.ndarray) and type(values) not in (np.ndarray, np.memmap):
        raise unsupported(f"{type(values).__name__} is more than an array; pass its plain arrays")
    array = np.asarray(values)
    return _describe_string_dtype(array) if array.dtype.kind == "T" else Tensor(array)


def bits_of(tensor: Tensor) -> NDArray[Any]:
    """A view of the elements as integers, or as raw bytes where none are as wide."""
    width = tensor.itemsize
    unsigned = tensor.dtype.startswith("qu")
    code = "V" if width not in (1, 2, 4, 8) else "u" if unsigned else "i"
    return _native.view_as_array(tensor, np.dtype(f"{code}{width}"))


def typed_array_of(tensor: Tensor) -> NDArray[Any] | None:
    """A view of a dense or strided tensor, if NumPy or ml_dtypes has its dtype."""
    array = _native.view_as_array(tensor)
    if array is None and (dtype := _ml_dtype(tensor.dtype)) is not None:
        return _native.view_as_array(tensor, dtype)
    return array


def array_of(tensor: Tensor) -> NDArray[Any]:
    """The stored values, whatever the attributes say of them."""
    if tensor.kind == "string":
        return _native.objects_of_strings(tensor)
    array = typed_array_of(tensor)
    return bits_of(tensor) if array is None else array


def restore_strings(tensor: Tensor, origin: str) -> NDArray[Any] | None:
    """As objects or `StringDType`; nothing if that would drop an attribute."""
    if essential_attributes(tensor.attribute_names) - {_MISSING}:
        return None
    objects = array_of(tensor)
    settings = _STRING_DTYPES.get(origin)
    if (missing := tensor.attribute(_MISSING)) is not None:
        objects[missing.astype(bool).reshape(objects.shape)] = (settings or {}).get("na_object")
    return objects if settings is None else objects.astype(np.dtypes.StringDType(**settings))


def values_for(target: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    """`tensor` as an array, if it fits `target`."""
    wanted = tensor_of(np.empty(0, target.dtype)).dtype
    if tensor.kind == "string":
        values = restore_strings(tensor, "")
    else:
        values = None if essential_attributes(tensor.attribute_names) else array_of(tensor)
    if values is None or (tensor.dtype, tensor.shape) != (wanted, target.shape):
        message = f"{tensor} does not fit a target that is {target.dtype} {target.shape}"
        raise make_error(message, "invalid_argument")
    axes = zip(target.strides, target.shape, strict=True)
    if not target.flags.writeable or any(step == 0 and length > 1 for step, length in axes):
        raise make_error("the target is read-only or a broadcast", "invalid_argument")
    if tensor.kind == "string" and (values.astype(target.dtype).astype(object) != values).any():
        raise make_error(f"its strings do not fit {target.dtype}", "invalid_argument")
    return values


def fill(target: NDArray[Any], tensor: Tensor) -> None:
    """For a target that holds strings, is big-endian or is misaligned."""
    target[...] = values_for(target, tensor)
