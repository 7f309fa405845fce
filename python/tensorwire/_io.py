"""Trees to and from bytes and files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tensorwire import _native
from tensorwire._errors import NoSuchTensor, make_error
from tensorwire._native import Incoming, Limits, Outgoing, Registry

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

    from tensorwire._types import TensorInfo

Framework = Literal["numpy", "torch"]


def dumps(
    tree: Any,
    *,
    format: str = "wire",
    registry: Registry | None = None,
    checksum: bool = False,
    compress: bool = False,
    base: Any = None,
) -> bytes:
    """Encodes a tree: nested dicts, lists and tuples of tensors, numbers, strings, bytes and None.

    Args:
        tree: The tree, or a `Message` that holds one.
        format: One of `formats()`.
        registry: Chooses codecs and filters. By default, the file that TENSORWIRE_REGISTRY names,
            or else the standard registry.
        checksum: Adds a CRC32C to each block of data.
        compress: Compresses each tensor, losslessly, in the way that suits its dtype.
        base: A tree that the reader has too. Only what differs from it is written.
    """
    return _native.dumps(Outgoing(tree, checksum or None, compress, base), format, registry)


def dump_frames(
    tree: Any,
    *,
    format: str = "wire",
    registry: Registry | None = None,
    checksum: bool = False,
    compress: bool = False,
    base: Any = None,
) -> list[memoryview]:
    """The bytes of `dumps` as read-only pieces, of which the large ones are the tensors' memory.

    Do not change the tensors while the frames are in use.
    """
    return _native.dump_frames(Outgoing(tree, checksum or None, compress, base), format, registry)


def loads(
    data: ReadableBuffer | Sequence[ReadableBuffer],
    *,
    format: str = "wire",
    registry: Registry | None = None,
    framework: Framework | None = None,
    base: Any = None,
    into: Any = None,
    only: str | Iterable[str] | None = None,
    copy: bool = False,
    limits: Limits | None = None,
    as_message: bool = False,
) -> Any:
    """Decodes a tree. A message that holds none gives a dict of its tensors by name.

    Tensors are views of `data`. If it is read-only, so are the NumPy arrays, and torch gets copies.

    Args:
        data: A bytes-like object, or a list of them.
        format: One of `formats()`.
        registry: As for `dumps`.
        framework: Gives every tensor to this framework, in place of the one that it left from.
        base: The tree that `data` was encoded against.
        into: A tree of arrays and torch tensors to fill. The result holds them in their places.
        only: Names or shell patterns of the tensors to read; "model" also selects "model/...".
            The others are left out of dicts, and are None in lists and tuples.
        copy: Gives tensors writable memory of their own.
        limits: What `data` may ask for.
        as_message: Returns a `Message`, with the payload and the metadata.
    """
    incoming = Incoming(framework, base, into, only, copy, limits, as_message)
    return _native.loads(data, incoming, format, registry)


def save(
    path: StrOrBytesPath,
    tree: Any,
    *,
    format: str | None = None,
    registry: Registry | None = None,
    checksum: bool | None = None,
    compress: bool = False,
    base: Any = None,
) -> None:
    """Writes a file, which keeps its old content until all of the new is on disk.

    The options are those of `dumps`, except that the format follows the extension and checksums
    are on wherever the format has them.
    """
    _native.save(path, Outgoing(tree, checksum, compress, base), format, registry)


def load(
    path: StrOrBytesPath,
    *,
    format: str | None = None,
    registry: Registry | None = None,
    framework: Framework | None = None,
    base: Any = None,
    into: Any = None,
    only: str | Iterable[str] | None = None,
    copy: bool = False,
    limits: Limits | None = None,
    as_message: bool = False,
) -> Any:
    """Maps a file and decodes it. Tensors are writable views, and writes never reach the file.

    The options are those of `loads`, except that the format follows the extension.
    """
    incoming = Incoming(framework, base, into, only, copy, limits, as_message)
    return _native.load(path, incoming, format, registry)


class File(Mapping[str, Any]):
    """A mapped file, as a mapping from names to tensors, each of which is read when asked for.

    Attributes:
        tensors: What the header says of each tensor, by name.
        metadata: The message's metadata.
    """

    def __init__(self, file: _native.File, framework: Framework | None, limits: Limits | None):
        self._file: _native.File | None = file
        self._framework = framework
        self._limits = limits
        self._incoming = Incoming(framework, None, None, None, False, limits, False)
        self.tensors: dict[str, TensorInfo] = {info.name: info for info in file.tensors()}
        self.metadata: dict[str, str] = file.metadata()

    def _opened(self) -> _native.File:
        if self._file is None:
            raise make_error("the file is closed", "closed")
        return self._file

    def __getitem__(self, name: str) -> Any:
        if name not in self.tensors:
            raise NoSuchTensor(f"there is no tensor {name!r}")
        return self._opened().tensor(name, self._incoming)

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def read(
        self,
        *,
        base: Any = None,
        into: Any = None,
        only: str | Iterable[str] | None = None,
        copy: bool = False,
        as_message: bool = False,
    ) -> Any:
        """The tree, as from `load`."""
        incoming = Incoming(self._framework, base, into, only, copy, self._limits, as_message)
        return self._opened().read(incoming)

    def verify(self) -> None:
        """Checks the whole file, with every checksum that it has."""
        self._opened().verify()

    def close(self) -> None:
        """Tensors that have been read stay valid."""
        self._file = None

    def __enter__(self) -> File:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open(
    path: StrOrBytesPath,
    *,
    format: str | None = None,
    registry: Registry | None = None,
    framework: Framework | None = None,
    limits: Limits | None = None,
) -> File:
    """Lists a file without reading its tensors. The options are those of `load`."""
    return File(_native.File(path, format, registry, limits), framework, limits)
