"""JAX, TensorFlow, Paddle and any other producer of DLPack tensors."""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorwire import _native, _numpy
from tensorwire._errors import unsupported
from tensorwire._hints import with_origin
from tensorwire._native import Tensor

_HOST = 1
_VERSION = (1, 1)

# The frameworks that a tensor returns to, each with the classes that it calls tensors.
FRAMEWORKS = {"jax": ("Array",), "tensorflow": ("Tensor", "Variable"), "paddle": ("Tensor",)}


def _framework_of(value: object) -> str | None:
    for name, classes in FRAMEWORKS.items():
        module = sys.modules.get(name)
        if module and isinstance(value, tuple(getattr(module, each) for each in classes)):
            return name
    return None


def _export(value: Any) -> Tensor:
    """nanobind would call `__dlpack__` too, but hides what it raises."""
    if value.__dlpack_device__()[0] != _HOST:
        capsule = value.__dlpack__(max_version=_VERSION, dl_device=(_HOST, 0), copy=True)
        return _native.tensor_of_dlpack(capsule)
    try:
        capsule = value.__dlpack__(max_version=_VERSION)
    except TypeError:  # It is older than DLPack 1.
        capsule = value.__dlpack__()
    return _native.tensor_of_dlpack(capsule)


def describe(value: Any) -> Tensor | None:
    """Nothing if `value` is no tensor. Each framework makes its own copy to the host."""
    framework = _framework_of(value)
    if framework == "paddle":
        return with_origin(_export(value.detach().cpu()), framework)
    if framework == "tensorflow" and value.dtype.name == "string":
        # NumPy would give a lone string a fixed width, and so lose the NULs at its end.
        return with_origin(_numpy.tensor_of(np.asarray(value.numpy(), object)), framework)
    if framework is not None:
        # Their DLPack lacks strings and some narrow dtypes; this is a view too.
        return with_origin(_numpy.tensor_of(np.asarray(value)), framework)
    return _export(value) if hasattr(value, "__dlpack__") else None


def restore(array: NDArray[Any], framework: str) -> Any:
    """A copy on the CPU."""
    module = importlib.import_module(framework)
    if framework == "tensorflow":
        with module.device("CPU"):
            return module.convert_to_tensor(array.copy())
    if framework == "paddle":
        name = array.dtype.name
        bits = array if array.dtype.isbuiltin == 1 else array.view(f"i{array.itemsize}")
        result = module.to_tensor(bits.copy(), place=module.CPUPlace())
        return result if bits is array else result.view(name)
    result = module.device_put(array.copy(), module.devices("cpu")[0])
    if result.dtype != array.dtype:
        raise unsupported(
            f"JAX would narrow {array.dtype}; set jax_enable_x64, or load with framework='numpy'"
        )
    return result
