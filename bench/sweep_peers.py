"""What a Python user would do in place of tensorwire, for each cell of the sweep."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
import safetensors.torch
import torch
from isal import isal_zlib

from bench.python_bench import ARRAY_CODECS, STATE_CODECS, Codec

Tree = dict[str, Any]


def _numpy_dumps(tree: Tree) -> bytes:
    return bytes(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in tree.items()}))


def _torch_dumps(tree: Tree) -> bytes:
    return bytes(safetensors.torch.save({k: v.contiguous() for k, v in tree.items()}))


def _npz_dumps(tree: Tree) -> memoryview:
    np.savez(sink := io.BytesIO(), **tree)
    return sink.getbuffer()


def _npy_dumps(tree: Tree) -> memoryview:
    np.save(sink := io.BytesIO(), *tree.values())
    return sink.getbuffer()


def _numpy_loads(blob: bytes) -> Any:
    return np.load(io.BytesIO(blob), allow_pickle=True)  # NumPy pickles an array of objects.


def codecs(first: Any, format: str, bytes_needed: bool) -> dict[str, Codec]:
    """Those that hold a tree of values like `first`. A foreign format has only its owner."""
    is_torch = isinstance(first, torch.Tensor)
    is_array = isinstance(first, np.ndarray)
    is_dense = is_array or (is_torch and not first.is_sparse)
    real = is_dense and (not first.is_complex() if is_torch else first.dtype.kind in "uif")
    found: dict[str, Codec] = {}
    native = format in ("wire", "protobuf", "iobuf")
    if native:
        found["pickle 5"] = ARRAY_CODECS["pickle 5"]
    if native and is_torch:
        found["torch.save"] = STATE_CODECS["torch.save"]
    may_view = native and is_array and real and not bytes_needed
    if may_view and first.dtype.isnative and min(first.strides) > 0:
        found["Arrow IPC"] = ARRAY_CODECS["Arrow IPC"]
    if real and (native or format == "safetensors"):
        found["safetensors"] = (
            (_torch_dumps, safetensors.torch.load)
            if is_torch
            else (_numpy_dumps, safetensors.numpy.load)
        )
    if is_array and format == "npz":
        found["NumPy"] = (_npz_dumps, lambda blob: dict(_numpy_loads(blob)))
    if is_array and format == "npy":
        found["NumPy"] = (_npy_dumps, _numpy_loads)
    return found


def summed(codec: Codec) -> Codec:
    """With ISA-L's CRC-32 on both sides."""

    def dumps(tree: Tree) -> tuple[Any, int]:
        return (blob := codec[0](tree)), isal_zlib.crc32(blob)

    def loads(sent: tuple[Any, int]) -> Any:
        if isal_zlib.crc32(sent[0]) != sent[1]:
            raise ValueError("the checksum does not match")
        return codec[1](sent[0])

    return dumps, loads


def compressed(codec: Codec, name: str) -> Codec:
    """With Arrow's binding of zstd or LZ4, at level 1."""
    compressor = pa.Codec(name, 1)

    def dumps(tree: Tree) -> bytes:
        blob = codec[0](tree)
        return b"".join((len(blob).to_bytes(8, "little"), compressor.compress(blob)))

    def loads(blob: bytes) -> Any:
        size = int.from_bytes(blob[:8], "little")
        return codec[1](compressor.decompress(memoryview(blob)[8:], size, asbytes=True))

    return dumps, loads


def against(base: Tree) -> Codec:
    """The indices and the values that differ from `base`. It cannot tell a wrong base."""

    def dumps(tree: Tree) -> bytes:
        where = {name: np.flatnonzero(array != base[name]) for name, array in tree.items()}
        return pickle.dumps({name: (at, tree[name].flat[at]) for name, at in where.items()}, 5)

    def loads(blob: bytes) -> Tree:
        tree = {name: array.copy() for name, array in base.items()}
        for name, (at, values) in pickle.loads(blob).items():
            tree[name].put(at, values)
        return tree

    return dumps, loads


def write_synced(path: Path, blob: Any) -> None:
    """With the promise that `tw.save` makes: the path holds the old file, or all of the new."""
    with open(aside := path.with_suffix(".new"), "wb") as file:
        file.write(blob)
        file.flush()
        os.fsync(file.fileno())
    aside.replace(path)
    os.fsync(folder := os.open(path.parent, os.O_RDONLY))
    os.close(folder)


def in_memory(codec: Codec, tree: Tree) -> object:
    return codec[1](codec[0](tree))


def through_file(path: Path, codec: Codec, tree: Tree) -> object:
    sent = codec[0](tree)
    blob, checksum = sent if isinstance(sent, tuple) else (sent, None)
    write_synced(path, blob)
    return codec[1](path.read_bytes() if checksum is None else (path.read_bytes(), checksum))


# What a user runs in place of `tensorwire convert`, by the extensions of its two arguments.
CONVERT = """
import os, sys, numpy, safetensors.numpy
source, target = sys.argv[1:]
tree = dict((numpy.load if source.endswith("npz") else safetensors.numpy.load_file)(source))
numpy.savez(target, **tree) if target.endswith("npz") else safetensors.numpy.save_file(tree, target)
os.fsync(os.open(target, os.O_RDONLY))
"""
