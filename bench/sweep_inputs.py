"""The tensors of the Python sweep: every kind and layout, in odd shapes drawn from a seed."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse
import tensorwire as tw
import torch

DTYPES = ("u1", "f2", "f4", "i8", "c16")


def scale(draw: random.Random, least: int, most: int) -> int:
    """Each order of magnitude is as likely as the others."""
    return round(math.exp(draw.uniform(math.log(least), math.log(max(least, most)))))


def prime_up_to(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, math.isqrt(number) + 1)):
        number -= 1
    return number


def shape_of(draw: random.Random, count: int, rank: int) -> list[int]:
    """From long and thin to square, with about `count` elements."""
    lengths = []
    for left in range(rank, 1, -1):
        length = scale(draw, min(2, count), min(count, round(count ** (1.5 / left))))
        lengths.append(prime_up_to(length) if draw.random() < 0.5 else length)
        count //= lengths[-1]
    return draw.sample([*lengths, count], rank)


@cache
def _noise(dtype: str) -> Any:
    """Like weights, pixels or ids, and longer than a compressor's window."""
    size = (8 << 20) // np.dtype(dtype).itemsize
    normal = np.random.default_rng(0).standard_normal(2 * size, np.float32)
    if dtype == "c16":
        return normal.view("c8").astype(dtype)
    return (normal[:size] if dtype[0] == "f" else 30 * abs(normal[:size])).astype(dtype)


@dataclass
class Maker:
    """Makes a tensor of about `count` elements."""

    draw: random.Random
    count: int
    dtype: str

    def values(self, *shape: int) -> Any:
        noise, size = _noise(self.dtype), math.prod(shape)
        start = self.draw.randrange(max(1, len(noise) - size))
        stretch = noise[start : start + size]
        return (stretch.copy() if len(stretch) == size else np.resize(noise, size)).reshape(shape)

    def block(self, rank: int) -> Any:
        return self.values(*shape_of(self.draw, self.count, rank))

    def ids(self, below: int, *shape: int) -> Any:
        return np.random.default_rng(self.draw.getrandbits(32)).integers(below, size=shape)

    def stepped(self) -> Any:
        step = self.draw.choice((2, 3))
        return self.values(self.count * step)[::step]

    def cropped(self) -> Any:
        rows, columns = shape_of(self.draw, self.count, 2)
        return self.values(rows, columns + 3)[:, 1:-2]

    def broadcast(self) -> Any:
        rows, columns = shape_of(self.draw, self.count, 2)
        return np.lib.stride_tricks.as_strided(
            row := self.values(columns), (rows, columns), (0, row.itemsize)
        )

    def strings(self, dtype: Any) -> Any:
        size = self.count * np.dtype(self.dtype).itemsize
        length = scale(self.draw, 1, min(size, 1 << 20))
        text = (self.ids(26, size + length) + ord("a")).astype("u1").tobytes().decode()
        return np.array([text[at : at + length] for at in range(0, size, length + 8)], dtype)

    def entries(self) -> tuple[Any, Any, tuple[int, int]]:
        entries = self.count * np.dtype(self.dtype).itemsize // 20 + 1
        side = 4 * math.isqrt(entries)
        return self.ids(side, 2, entries), self.values(entries), (side, side)

    def scipy_coo(self) -> Any:
        indices, values, shape = self.entries()
        wide = values.astype("f4") if self.dtype == "f2" else values  # SciPy has no float16.
        return scipy.sparse.coo_array((wide, tuple(indices)), shape)

    def torch_coo(self) -> Any:
        indices, values, shape = self.entries()
        parts = map(torch.from_numpy, (indices, values))
        return torch.sparse_coo_tensor(*parts, shape, check_invariants=False)

    def selected_rows(self) -> tw.SelectedRows:
        values = self.block(2)
        return tw.SelectedRows(self.ids(1 << 30, len(values)), values, 1 << 30)


Layout = Callable[[Maker], Any]

# Both NumPy and torch have these.
VIEWS: dict[str, Layout] = {
    "dense": lambda make: make.block(2),
    "transposed": lambda make: make.block(2).T,
    "5-D permuted": lambda make: make.block(5).transpose(make.draw.sample(range(5), 5)),
    "stepped": Maker.stepped,
    "cropped": Maker.cropped,
    "broadcast": Maker.broadcast,
    "RGBA to planes": lambda make: make.values(make.count // 3 + 1, 4)[:, :3].T,
}


def _in_torch(layout: Layout) -> Layout:
    return lambda make: torch.from_numpy(layout(make))


LAYOUTS: dict[str, Layout] = {
    **VIEWS,
    **{f"torch, {name}": _in_torch(layout) for name, layout in VIEWS.items()},
    "torch, bfloat16": lambda make: torch.from_numpy(make.block(2).real).bfloat16(),
    "torch, COO": Maker.torch_coo,
    "scalar": lambda make: make.values(1)[0],
    "reversed": lambda make: np.flip(make.block(3), make.draw.randrange(3)),
    "RGB to BGR": lambda make: make.values(make.count // 3 + 1, 3)[:, ::-1],
    "big-endian": lambda make: make.block(2).astype(">" + make.dtype),
    "object strings": lambda make: make.strings(object),
    "S strings": lambda make: make.strings("S"),
    "U strings": lambda make: make.strings("U"),
    "SciPy COO": Maker.scipy_coo,
    "SciPy CSR": lambda make: make.scipy_coo().tocsr(),
    "selected rows": Maker.selected_rows,
}


def size_of(value: Any) -> int:
    """The bytes of its elements, indices and offsets."""
    if isinstance(value, tw.SelectedRows):
        return size_of(value.rows) + size_of(value.values)
    if scipy.sparse.issparse(value):
        indices = value.coords if value.format == "coo" else (value.indices, value.indptr)
        return sum(map(size_of, (value.data, *indices)))
    if isinstance(value, torch.Tensor) and value.is_sparse:
        return size_of(value._indices()) + size_of(value._values())
    if value.dtype == object:
        return int(value.nbytes + sum(map(len, value)))
    return int(value.nbytes)
