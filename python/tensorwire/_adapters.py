"""Hands each value that the native walk does not know to its framework, and back."""

import importlib
import importlib.util
import math
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache, reduce
from operator import getitem
from typing import Any

import numpy as np

from tensorwire import _dlpack, _native, _numpy
from tensorwire._errors import make_error, unsupported
from tensorwire._hints import COALESCED, ORIGIN, essential_attributes, with_origin
from tensorwire._native import Tensor
from tensorwire._types import SelectedRows, SparseCoo, SparseCsr

Extension = tuple[str, object]

_RECORDS = (SelectedRows, SparseCoo, SparseCsr)
_BYTES_PER_OBJECT = sys.getsizeof("")

# An extension is a value that a tree holds as a name, and content of a plainer type.
_CONTENTS: dict[str, type] = {
    "bytearray": bytes,
    "Counter": dict,
    "numpy.bytes_": bytes,
    "numpy.str_": str,
    "torch.Size": tuple,
    "torch.device": str,
    "torch.dtype": str,
    "torch.version": str,
}
_EXTENSIONS: dict[str, type] = {
    "bytearray": bytearray,
    "Counter": Counter,
    "numpy.bytes_": np.bytes_,
    "numpy.str_": np.str_,
}


def _require(framework: str) -> None:
    if sys.modules.get(framework) is None and importlib.util.find_spec(framework) is None:
        raise unsupported(f"it needs {framework}; install that, or load with framework='numpy'")


@cache
def adapter(framework: str) -> Any:
    """The module for "torch" or "scipy"."""
    _require(framework)
    return importlib.import_module(f"tensorwire._{framework}")


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _part(array: object) -> Tensor:
    if type(array) is np.ndarray:
        return Tensor(array)
    if isinstance(array, list | tuple | range):
        return Tensor(np.array(array, None if np.size(array) else np.int64))
    described = describe(array)
    if not isinstance(described, Tensor):
        raise unsupported(f"{type(array).__name__} is no tensor")
    return described


def _describe_parts(value: SelectedRows | SparseCoo | SparseCsr) -> Tensor:
    values = _part(value.values)
    if isinstance(value, SelectedRows):
        tensor = _native.selected_rows(_part(value.rows), values, value.height)
    elif isinstance(value, SparseCoo):
        tensor = _native.sparse_coo(
            _part(value.indices), values, value.shape, bool(value.coalesced)
        )
    else:
        arrays = (_part(value.crow_indices), _part(value.col_indices), values)
        tensor = Tensor.from_arrays("sparse_csr", values.dtype, value.shape, arrays)
    return with_origin(tensor, "torch.parts") if _is_torch(value.values) else tensor


def _describe_extension(value: object) -> Extension | None:
    for name, kind in _EXTENSIONS.items():
        if type(value) is kind:
            # str() would strip the NULs at the end of a NumPy string.
            return name, str.__str__(value) if isinstance(value, str) else _CONTENTS[name](value)
    found: Extension | None = None
    if sys.modules.get("torch") is not None:
        found = adapter("torch").describe_extension(value)
    return found


def describe(value: Any, memo: dict[object, Any] | None = None) -> Tensor | Extension:
    """`value` as a tensor or an extension, or else a refusal. A tree's values share one `memo`."""
    tensor: Tensor | None
    if _is_torch(value):
        tensor = adapter("torch").describe(value, {} if memo is None else memo)
        return tensor
    if isinstance(value, np.ndarray):
        return _numpy.tensor_of(value)
    if isinstance(value, _RECORDS):
        return _describe_parts(value)
    if isinstance(value, Tensor):
        return with_origin(value.without_attributes(ORIGIN + ".tree"), "tensorwire")
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        tensor = adapter("scipy").describe(value)
        return tensor
    if (found := _describe_extension(value) or _dlpack.describe(value)) is not None:
        return found
    plain = (dict, list, tuple, str, bytes, int, float)
    advice = "".join(f"; make it a plain {t.__name__}" for t in plain if isinstance(value, t))
    raise unsupported(f"{type(value).__name__} is not a type that a tree can hold{advice}")


def describe_target(value: Any) -> Tensor | Extension | None:
    """The memory to fill; nothing if `fill` must do it; an extension if it is to be left alone."""
    tensor: Tensor | None
    if _is_torch(value):
        tensor = adapter("torch").describe_target(value)
        return tensor
    if isinstance(value, np.generic):
        return "", None
    if type(value) in (np.ndarray, np.memmap):
        return None
    if not isinstance(describe(value), Tensor):
        return "", None
    raise unsupported(f"{type(value).__name__} cannot be filled; pass an array or a torch tensor")


def claim(target: Any, tensor: Tensor, claims: dict[object, Tensor]) -> None:
    """Refuses other values for a torch target that is tied to one in `claims`."""
    if not _is_torch(target):
        return
    torch = adapter("torch")
    place = torch.place_of(torch.values_of(target))
    # A tensor of another kind than its target is refused later.
    if place is None or not tensor.arrays:
        return
    array = tensor.arrays[-1]
    first = claims.setdefault(place, array)
    if first is not array and not np.array_equal(_numpy.bits_of(first), _numpy.bits_of(array)):
        raise make_error(
            "its target shares memory with that of an earlier tensor, which has other values",
            "invalid_argument",
        )


def is_sparse(target: Any) -> bool:
    return _is_torch(target) and bool(target.is_sparse or target.is_sparse_csr)


def require_no_state(tree: Any, keys: list[object]) -> None:
    """Refuses an input that has a module's state where `into` has None."""
    try:
        state = reduce(getitem, keys, tree)
    except (LookupError, TypeError):
        return
    if state is not None:
        path = "".join(f"[{key!r}]" for key in keys)
        raise unsupported(
            f"into{path}: it is None, so filling would not give the module the state that the "
            "input has; use model.load_state_dict(tw.load(...))"
        )


def check_fill(target: Any, tensor: Tensor) -> None:
    """Refuses what `fill` would, and writes nothing."""
    (adapter("torch") if _is_torch(target) else _numpy).values_for(target, tensor)


def fill(target: Any, tensor: Tensor) -> Any:
    """Writes to a target whose memory the decoder cannot fill itself, and returns it."""
    if _is_torch(target):
        adapter("torch").fill(target, tensor)
    else:
        _numpy.fill(target, tensor)
    return target


def restore_extension(name: str, content: Any) -> object:
    if name not in _CONTENTS:
        raise unsupported(f"the tree holds a {name!r}, which this release does not know")
    if type(content) is not _CONTENTS[name]:
        raise make_error(f"the tree holds a malformed {name}", "bad_data")
    if name in _EXTENSIONS:
        return _EXTENSIONS[name](content)
    try:
        return adapter("torch").restore_extension(name, content)
    except (TypeError, RuntimeError) as error:
        raise make_error(f"the tree holds a malformed {name}", "bad_data") from error


class Restorer:
    """Gives the tensors of one message their Python types."""

    def __init__(self, framework: str, budget: int) -> None:
        self._framework = framework
        self._budget = budget
        self._parameters: dict[object, object] = {}

    def restore(self, tensor: Tensor, origin: str) -> Any:
        """The tensor itself, if no other type holds all of it."""
        if self._framework == "torch" or (origin.startswith("torch") and not self._framework):
            result = self._to_torch(tensor, origin)
        elif origin == "tensorwire" and not self._framework:
            result = None
        else:
            result = self._to_numpy(tensor, origin)
        return tensor if result is None else result

    def _charge(self, size: int) -> None:
        """Counts a copy. Many names may share one part, so the input's size is no bound."""
        if size > self._budget:
            raise make_error(f"a copy of {size} bytes is past max_allocation", "limit_exceeded")
        self._budget -= size

    def _to_torch(self, tensor: Tensor, origin: str) -> Any:
        kind = tensor.kind
        if kind == "string":
            return self._to_numpy(tensor, origin)
        torch = adapter("torch")
        if origin == "torch.parts" or kind == "selected_rows":
            return _restore_parts(tensor, torch.restore_dense)
        if kind.startswith("sparse") or tensor.dtype.startswith("q"):
            self._charge(tensor.nbytes)
        result = torch.restore(tensor, origin)
        if origin != "torch.Parameter" or kind not in ("dense", "strided") or result is None:
            return result
        # Tied parameters are one object, so that they also share a gradient.
        key = (result.data_ptr() or id(result), result.dtype, result.shape, result.stride())
        return self._parameters.setdefault((*key, result.requires_grad), result)

    def _to_numpy(self, tensor: Tensor, origin: str) -> Any:
        if tensor.kind == "string":
            self._charge(tensor.nbytes + math.prod(tensor.shape) * _BYTES_PER_OBJECT)
            array = _numpy.restore_strings(tensor, origin)
        elif essential_attributes(tensor.attribute_names):
            return None
        elif tensor.kind in ("dense", "strided"):
            array = _numpy.typed_array_of(tensor)
        elif origin.startswith("scipy") and not self._framework:
            self._charge(tensor.nbytes)
            return adapter("scipy").restore(tensor, origin)
        else:
            return _restore_parts(tensor, _typed_or_raw)
        if array is not None and origin in _dlpack.FRAMEWORKS and not self._framework:
            _require(origin)
            self._charge(tensor.nbytes)
            return _dlpack.restore(array, origin)
        return array[()] if array is not None and origin == "numpy.scalar" else array


def _typed_or_raw(tensor: Tensor) -> Any:
    array = _numpy.typed_array_of(tensor)
    return tensor if array is None else array


def _restore_parts(tensor: Tensor, restore: Callable[[Tensor], Any]) -> Any:
    attributes = tensor.attribute_names
    if essential_attributes(attributes):
        return None
    if tensor.kind == "selected_rows":
        rows, values = map(restore, tensor.arrays)
        return SelectedRows(rows, values, tensor.shape[0])
    if tensor.kind == "sparse_coo":
        indices, values = map(restore, tensor.arrays)
        return SparseCoo(indices, values, tensor.shape, COALESCED in attributes)
    if tensor.kind == "sparse_csr":
        crow_indices, col_indices, values = map(restore, tensor.arrays)
        return SparseCsr(crow_indices, col_indices, values, tensor.shape)
    return None
