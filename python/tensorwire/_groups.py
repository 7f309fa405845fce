"""All-to-all among threads, processes and machines."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire import _adapters, _native
from tensorwire._channels import Closing, Tls
from tensorwire._errors import Error, make_error, unsupported
from tensorwire._hints import ORIGIN
from tensorwire._io import Framework
from tensorwire._native import (
    ChannelOptions,
    GroupOptions,
    Incoming,
    Limits,
    Outgoing,
    Registry,
    Tensor,
)


class Group(Closing):
    """One rank of a group. All ranks make the same calls in the same order.

    Every call returns: a rank that fails tells the others, and a timeout names the ranks that are
    late. After any failure, every later call fails too.

    Attributes:
        rank: This rank, from 0.
        size: The number of ranks.
    """

    def __init__(self, group: _native.Group) -> None:
        self._group: _native.Group | None = group
        self._in_call = threading.Lock()
        self.rank: int = group.rank()
        self.size: int = group.size()

    @classmethod
    def join(
        cls,
        address: str,
        rank: int,
        size: int,
        *,
        timeout: float | None = None,
        registry: Registry | None = None,
        checksum: bool | None = None,
        compress: bool = False,
        limits: Limits | None = None,
        tls: Tls | None = None,
        insecure: bool = False,
    ) -> Group:
        """Meets the other ranks at `address`, where rank 0 listens. They may start in any order.

        `timeout` is for joining and for each all-to-all: five minutes unless set. Checksums are on.
        An address beyond loopback needs `tls` or `insecure`, as for a `Listener`.
        """
        options = GroupOptions(timeout, checksum, compress, limits)
        channels = ChannelOptions(tls, insecure)
        return cls(_native.Group.join(address, rank, size, registry, options, channels))

    @classmethod
    def in_process(
        cls, size: int, *, timeout: float | None = None, registry: Registry | None = None
    ) -> list[Group]:
        """Every rank of a group of threads, in order."""
        options = GroupOptions(timeout, None, False, None)
        return [cls(rank) for rank in _native.Group.in_process(size, registry, options)]

    @classmethod
    def from_torch(
        cls,
        process_group: Any = None,
        *,
        registry: Registry | None = None,
        checksum: bool | None = None,
        compress: bool = False,
        limits: Limits | None = None,
    ) -> Group:
        """Runs over a `torch.distributed` process group, by default the world, with its timeout."""
        from tensorwire._distributed import Exchange

        exchange = Exchange(process_group)
        options = GroupOptions(None, checksum, compress, limits)
        return cls(_native.Group.over(exchange, exchange.rank, exchange.size, registry, options))

    @contextlib.contextmanager
    def _call(self) -> Iterator[_native.Group]:
        if (group := self._group) is None:
            raise make_error("the group is closed", "closed")
        if not self._in_call.acquire(blocking=False):
            raise Error("a rank makes one call at a time, and another thread is in one")
        try:
            yield group
        except BaseException as error:
            # The other ranks would otherwise wait for this one. A failed group ignores it.
            if isinstance(error, Error):
                group.abort(error.code, str(error))
            else:
                code = "out_of_memory" if isinstance(error, MemoryError) else "cancelled"
                group.abort(code, ascii(error))
            raise
        finally:
            self._in_call.release()

    def all_to_all(
        self,
        parts: Sequence[Any],
        *,
        framework: Framework | None = None,
        as_message: bool = False,
        timeout: float | None = None,
    ) -> list[Any]:
        """Sends the tree `parts[r]` to rank r, and returns what each rank sent to this one."""
        with self._call() as group:
            if not isinstance(parts, list | tuple):
                raise Error(f"all_to_all takes a list of trees, not {type(parts).__name__}")
            outgoing = [Outgoing(part, None, False, None) for part in parts]
            incoming = Incoming(framework, None, None, None, False, None, as_message)
            return group.all_to_all(outgoing, incoming, timeout)

    def all_to_all_tensor(
        self, tensor: Any, *, into: Any = None, timeout: float | None = None
    ) -> Any:
        """Row s of the result on rank r is row r of `tensor` on rank s.

        `tensor` has `size` rows, and the same dtype and shape on every rank. The result is `into`,
        which may be `tensor` itself, or else a new tensor of the same framework.

        A quantized tensor has the same scales on every rank, not along axis 0, and takes no `into`.
        """
        with self._call() as group:
            source = _adapters.describe(tensor) if _is_array_like(tensor) else None
            if not isinstance(source, Tensor) or source.kind not in ("dense", "strided"):
                given = (
                    f"a {source.kind} one" if isinstance(source, Tensor) else type(tensor).__name__
                )
                raise unsupported(
                    f"all_to_all_tensor takes a dense array or tensor, not {given}; "
                    "all_to_all takes a list of any trees"
                )
            quantized = source.quantization is not None
            if quantized and into is not None:
                raise unsupported("a quantized tensor cannot fill a target; leave out `into`")
            target = None if into is None else _memory_of(into)
            result = group.transpose(source.without_attributes("hint."), target, timeout)
            if into is not None:
                return into if target is not None else _adapters.fill(into, result)
            origin = source.attribute(ORIGIN)
            name = "" if origin is None else origin.tobytes().decode()
            if not quantized:  # There the rest of the name tells which dtype torch had packed.
                name = name.partition(".")[0]
            return _adapters.Restorer("", result.nbytes).restore(result, name)

    def close(self) -> None:
        """Leaves the group. Ranks that make a further call fail."""
        self._group = None


def _is_array_like(value: object) -> bool:
    return hasattr(value, "shape") or hasattr(value, "__dlpack__")


def _memory_of(target: Any) -> Tensor | None:
    """Nothing if the target has to be filled from a copy."""
    if type(target) is np.ndarray:
        return _native.view_of_array(target)
    if _is_array_like(target):
        described = _adapters.describe_target(target)
        if not isinstance(described, tuple):
            return described
    raise unsupported(f"{type(target).__name__} cannot be filled; pass an array or a torch tensor")
