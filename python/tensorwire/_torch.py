"""torch tensors. It is imported only once one is met or asked for."""

from typing import Any

import numpy as np
import torch

from tensorwire import _native
from tensorwire._errors import make_error, unsupported
from tensorwire._hints import COALESCED, REQUIRES_GRAD, TRUE, essential_attributes, with_origin
from tensorwire._native import Tensor

_DTYPES = {
    name: dtype
    for name in _native.dtype_names()
    if isinstance(dtype := vars(torch).get(name.removeprefix("torch.")), torch.dtype)
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}

from_numpy = torch.from_numpy  # The native module calls it for plain tensors.

_QUANTIZATION = {"quant.scale", "quant.zero_point", "quant.axis"}
_INTEGERS = {"qint8": torch.int8, "quint8": torch.uint8, "qint32": torch.int32}
# The bits of an element, for the dtypes that torch packs. They travel as quint8.
_PACKED = {torch.quint4x2: 4, torch.quint2x4: 2}


def _view(value: Any) -> Tensor:
    """Of a strided tensor on the CPU, without its lazy bits."""
    if value.dtype not in _NAMES:
        raise unsupported(f"{value.dtype} cannot be stored")
    storage = value.untyped_storage()
    return _native.view_of_memory(
        storage,
        storage.data_ptr(),
        storage.nbytes(),
        _NAMES[value.dtype],
        value.shape,
        value.stride(),
        value.storage_offset(),
    )


def _is_misaligned(value: Any) -> bool:
    """As the tensors of a mapped safetensors file may be."""
    return value.layout is torch.strided and bool(value.data_ptr() % value.element_size())


def _is_lazy(value: Any) -> bool:
    return bool(value.is_conj() or value.is_neg())


def _is_plain(value: Any) -> bool:
    """Whether its storage holds exactly its values."""
    return value.layout is torch.strided and not value.is_quantized and not _is_lazy(value)


def _dense(value: Any) -> Tensor:
    if _is_misaligned(value):
        value = value.detach().clone()
    return _view(value.detach().resolve_conj().resolve_neg() if _is_lazy(value) else value)


def _shifts(dtype: Any) -> Any:
    return torch.arange(0, 8, _PACKED[dtype], dtype=torch.uint8)


def _describe_quantized(value: Any) -> Tensor:
    if value.dtype in _PACKED:
        fields = value.int_repr().reshape(-1, 1) >> _shifts(value.dtype)
        integers = fields.flatten()[: value.numel()] & (2 ** _PACKED[value.dtype] - 1)
        tensor = Tensor(integers.reshape(value.shape).numpy(), "quint8")
    else:
        tensor = _view(value)
    if value.qscheme() == torch.per_tensor_affine:
        return tensor.with_quantization(np.array(value.q_scale()), np.array(value.q_zero_point()))
    scales, zero_points = value.q_per_channel_scales(), value.q_per_channel_zero_points()
    return tensor.with_quantization(_view(scales), _view(zero_points), value.q_per_channel_axis())


def _parts_of(value: Any) -> list[Any]:
    """The strided tensors that share its memory, in the order of its kind's arrays."""
    if value.layout is torch.strided:
        return [value]
    value = value.detach()
    if value.layout is torch.sparse_coo:
        return [value._indices(), value._values()]
    if value.layout is torch.sparse_csr:
        return [value.crow_indices(), value.col_indices(), value.values()]
    raise unsupported(f"layout {value.layout} cannot be stored; convert it to COO, CSR or dense")


def values_of(value: Any) -> Any:
    return _parts_of(value)[-1]


def _describe_sparse(value: Any) -> Tensor:
    arrays = [_dense(part) for part in _parts_of(value)]
    if value.layout is torch.sparse_coo:
        return _native.sparse_coo(arrays[0], arrays[1], value.shape, value.is_coalesced())
    return Tensor.from_arrays("sparse_csr", arrays[2].dtype, value.shape, arrays)


def _origin_of(value: Any) -> str:
    if type(value) is torch.Tensor and not value.is_nested:
        return "torch"
    if type(value) is torch.nn.Parameter:
        return "torch.Parameter"
    kind = "a nested tensor" if value.is_nested else type(value).__name__
    raise unsupported(f"{kind} is more than a tensor; pass its plain tensors")


def _on_host(value: Any, copies: dict[object, Any]) -> Any:
    """An aligned copy on the CPU. Tensors that are tied get one copy, and so stay tied."""
    if value.is_meta:
        raise unsupported("a tensor on the meta device has no values")
    value = value.detach()
    if not _is_plain(value) or not value.data_ptr():
        return value.cpu()
    # A view with its axes in the order of its memory, and flat if that has no gaps.
    axes = sorted(range(value.ndim), key=value.stride, reverse=True)
    ordered = value.permute(axes)
    block = ordered.view(-1) if ordered.is_contiguous() else ordered
    key = (block.device, block.data_ptr(), block.dtype, block.shape, block.stride())
    if key not in copies:
        copies[key] = block.to("cpu", copy=True)
    return copies[key].view(ordered.shape).permute([axes.index(axis) for axis in range(len(axes))])


def describe(value: Any, memo: dict[object, Any]) -> Tensor:
    origin = _origin_of(value)
    requires_grad = value.requires_grad
    if not value.is_cpu or _is_misaligned(value):
        value = _on_host(value, memo)
    if value.layout is not torch.strided:
        tensor = _describe_sparse(value)
    elif value.is_quantized:
        tensor = _describe_quantized(value)
        origin = str(value.dtype) if value.dtype in _PACKED else origin
    else:
        tensor = _dense(value)
    tensor = with_origin(tensor, origin)
    return tensor.with_attribute(REQUIRES_GRAD, TRUE) if requires_grad else tensor


def describe_target(value: Any) -> Tensor | None:
    """Its memory, unless it takes torch itself to write there."""
    _origin_of(value)
    if value.is_meta:
        raise unsupported("a tensor on the meta device has no memory to fill")
    if value.is_quantized:
        raise unsupported(
            "a quantized tensor cannot be filled, since a state dict holds a copy of it or of its "
            "scale; use model.load_state_dict(tw.load(...))"
        )
    if not value.is_cpu or not _is_plain(value) or _is_misaligned(value):
        return None
    # Autograd then refuses a backward pass that would need the old values.
    torch.autograd.graph.increment_version(value)
    return _view(value)


def place_of(value: Any) -> object:
    """What is equal for tensors that are tied; nothing for one that is not plain, or is empty."""
    if not _is_plain(value) or not value.numel():
        return None
    return value.device, value.data_ptr(), value.dtype, value.shape, value.stride()


def _require_same_indices(target: Any, source: Any) -> None:
    """They are never written, since torch shares them with the tensors that they were made from."""
    for ours, theirs in zip(_parts_of(target)[:-1], _parts_of(source)[:-1], strict=True):
        if not torch.equal(ours.cpu().long(), theirs.long()):
            raise make_error(
                "its indices are not those of its sparse target; leave it out of into and take it "
                "from the result, or use model.load_state_dict(tw.load(...))",
                "invalid_argument",
            )


def values_for(target: Any, tensor: Tensor) -> Any:
    """The values of `tensor` in torch, if it fits `target`."""
    source = restore(tensor.clone(), "torch")
    wanted = (target.layout, target.dtype, target.shape)
    if source is None or (source.layout, source.dtype, source.shape) != wanted:
        raise make_error(
            f"{tensor} does not fit a target that is {target.layout} {target.dtype} "
            f"{tuple(target.shape)}",
            "invalid_argument",
        )
    _require_same_indices(target, source)
    ours = values_of(target)
    axes = zip(ours.stride(), ours.shape, strict=True)
    if ours.numel() and any(step == 0 and length > 1 for step, length in axes):
        raise make_error("the target is a broadcast", "invalid_argument")
    return values_of(source)


def fill(target: Any, tensor: Tensor) -> None:
    values = values_for(target, tensor)
    # Unlike no_grad, this mode can also write to tensors that were made in it.
    with torch.inference_mode():
        values_of(target).copy_(values)


def restore_dense(tensor: Tensor) -> Any:
    """A view of writable memory, whatever the attributes say of it."""
    if (array := _native.view_as_array(tensor, None, True)) is not None:
        return torch.from_numpy(array)
    if tensor.dtype not in _DTYPES:
        raise unsupported(f"torch has no {tensor.dtype}")
    bits = torch.from_numpy(_native.view_as_array(tensor, np.dtype(f"i{tensor.itemsize}"), True))
    return bits.view(_INTEGERS.get(tensor.dtype, _DTYPES[tensor.dtype]))


def _restore_packed(integers: Any, dtype: Any, scales: Any, zeros: Any, axis: int | None) -> Any:
    shape, shifts = integers.shape, _shifts(dtype)
    if axis is None:
        result = torch._empty_affine_quantized(
            shape, scale=scales.item(), zero_point=zeros.item(), dtype=dtype
        )
    else:
        result = torch._empty_per_channel_affine_quantized(
            shape, scales=scales, zero_points=zeros, axis=axis, dtype=dtype
        )
    fields = torch.nn.functional.pad(integers.flatten(), (0, -integers.numel() % len(shifts)))
    packed = (fields.reshape(-1, len(shifts)) << shifts).sum(1, dtype=torch.uint8)
    memory = torch.empty(0, dtype=torch.uint8).set_(result.untyped_storage())
    memory.zero_()[: len(packed)] = packed
    return result


def _restore_quantized(tensor: Tensor, origin: str) -> Any:
    if tensor.quantization is None or tensor.dtype not in _INTEGERS:
        return None
    *vectors, axis = tensor.quantization
    scales, zeros = map(torch.from_numpy, vectors)
    integers = restore_dense(tensor)
    for dtype in _PACKED:
        if origin == str(dtype):
            return _restore_packed(integers, dtype, scales, zeros, axis)
    if axis is None:
        return torch._make_per_tensor_quantized_tensor(integers, scales.item(), zeros.item())
    return torch._make_per_channel_quantized_tensor(integers, scales, zeros, axis)


def _restore_csr(tensor: Tensor) -> Any:
    crow, col, values = (restore_dense(array).contiguous() for array in tensor.arrays)
    try:
        return torch.sparse_csr_tensor(crow, col, values, tensor.shape, check_invariants=True)
    except RuntimeError as error:
        if "sorted and distinct" not in str(error):
            raise
        raise unsupported(
            "torch needs the columns of each CSR row sorted and distinct; call SciPy's "
            "sum_duplicates() or tocoo() before saving, or load with framework='numpy'"
        ) from None


def restore(tensor: Tensor, origin: str) -> Any:
    """Nothing if torch has no type that holds all of `tensor`, whose memory is writable."""
    kind, attributes = tensor.kind, tensor.attribute_names
    essential = essential_attributes(attributes)
    if essential or tensor.dtype[0] == "q":
        fits = essential <= _QUANTIZATION and kind in ("dense", "strided")
        return _restore_quantized(tensor, origin) if fits else None
    if kind in ("dense", "strided"):
        result = restore_dense(tensor)
    elif kind == "sparse_coo":
        indices, values = map(restore_dense, tensor.arrays)
        result = torch.sparse_coo_tensor(
            indices.long(),
            values,
            tensor.shape,
            is_coalesced=COALESCED in attributes,
            check_invariants=False,  # Decoding has checked the same.
        )
    elif kind == "sparse_csr":
        result = _restore_csr(tensor)
    else:
        return None
    requires_grad = REQUIRES_GRAD in attributes
    if origin == "torch.Parameter":
        return torch.nn.Parameter(result, requires_grad)
    return result.requires_grad_() if requires_grad else result


def describe_extension(value: object) -> tuple[str, object] | None:
    """Of the other values that state dicts and checkpoints hold."""
    if isinstance(value, torch.Size):
        return "torch.Size", tuple(value)
    if isinstance(value, torch.dtype):
        return "torch.dtype", str(value).removeprefix("torch.")
    if isinstance(value, torch.device):
        return "torch.device", str(value)
    if isinstance(value, torch.torch_version.TorchVersion):
        return "torch.version", str(value)
    return None


def restore_extension(name: str, content: Any) -> object:
    if name == "torch.Size":
        return torch.Size(content)
    if name == "torch.device":
        return torch.device(content)
    if name == "torch.version":
        return torch.torch_version.TorchVersion(content)
    if not isinstance(dtype := vars(torch).get(content), torch.dtype):
        raise unsupported(f"torch has no dtype {content!r}")
    return dtype
