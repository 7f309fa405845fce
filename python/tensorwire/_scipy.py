"""SciPy's sparse arrays and matrices. It is imported only once one is met."""

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse

from tensorwire import _native, _numpy
from tensorwire._errors import Error, unsupported
from tensorwire._hints import COALESCED, with_origin
from tensorwire._native import Tensor

_KINDS = {
    "scipy.coo_array": "sparse_coo",
    "scipy.coo_matrix": "sparse_coo",
    "scipy.csr_array": "sparse_csr",
    "scipy.csr_matrix": "sparse_csr",
}
_DTYPE_CODES = "?bBhHiIlLfdFD"


def _describe_coo(value: Any) -> Tensor:
    indices, values = Tensor(np.array(value.coords)), Tensor(value.data)
    try:
        return _native.sparse_coo(indices, values, value.shape, value.has_canonical_format)
    except Error:
        # SciPy also calls entries canonical that it has sorted by column.
        return _native.sparse_coo(indices, values, value.shape, False)


def describe(value: Any) -> Tensor:
    origin = f"scipy.{type(value).__name__}"
    if origin not in _KINDS:
        raise unsupported(f"{origin} cannot be stored; convert it with tocsr() or tocoo()")
    if _KINDS[origin] == "sparse_coo":
        return with_origin(_describe_coo(value), origin)
    if value.ndim != 2:
        raise unsupported("a CSR array needs two axes to be stored; convert it with tocoo()")
    values = Tensor(value.data[: value.nnz])
    arrays = (value.indptr, value.indices[: value.nnz], values)
    return with_origin(Tensor.from_arrays("sparse_csr", values.dtype, value.shape, arrays), origin)


@cache
def _empty(origin: str) -> Any:
    return getattr(scipy.sparse, origin.removeprefix("scipy."))((1, 1))


def restore(tensor: Tensor, origin: str) -> Any:
    """Nothing if `origin` is no type for `tensor`."""
    if _KINDS.get(origin) != tensor.kind:
        return None
    *indices, values = [np.ascontiguousarray(_numpy.array_of(each)) for each in tensor.arrays]
    shape = tensor.shape
    if (
        values.ndim != 1
        or values.dtype.char not in _DTYPE_CODES
        or (len(shape) != 2 and origin != "scipy.coo_array")
        or max(shape) >> (8 * indices[0].itemsize - 1)
    ):
        return None
    # As unpickling does. A constructor would check the indices again, and narrow them in a copy.
    empty = _empty(origin)
    result = object.__new__(type(empty))
    vars(result).update(vars(empty), _shape=shape, data=values)
    if len(indices) == 1:
        result.coords = tuple(indices[0])
        result.has_canonical_format = COALESCED in tensor.attribute_names
    else:
        result.indptr, result.indices = indices
    return result
