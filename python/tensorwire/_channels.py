"""Whole trees over TCP, TLS and Unix sockets, blocking and for asyncio."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakValueDictionary

from tensorwire import _native
from tensorwire._errors import Error, make_error
from tensorwire._io import Framework
from tensorwire._native import ChannelOptions, Incoming, Limits, Outgoing, Registry

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future
    from socket import socket

    from _typeshed import StrOrBytesPath
    from typing_extensions import Self


@dataclass(frozen=True)
class Tls:
    """Mutual TLS 1.3, from PEM files. Each side accepts only certificates that `authority` signed.

    `server_name` is what the listener's certificate must name; by default the host in the address.
    """

    certificate: StrOrBytesPath
    private_key: StrOrBytesPath
    authority: StrOrBytesPath
    server_name: str = ""


class Closing:
    """Closes itself at the end of a `with` or `async with` block."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _ChannelBase(Closing):
    def __init__(self, channel: _native.Channel) -> None:
        self._channel = channel

    @classmethod
    def from_socket(cls, connected: socket, *, registry: Registry | None = None) -> Self:
        """Takes over a connected stream socket, which is left detached."""
        if hasattr(connected, "cipher"):
            raise Error("an ssl socket would lose its encryption; connect with tls= instead")
        return cls(_native.Channel.adopt(connected, registry))

    @property
    def peer(self) -> str:
        """The other end's address."""
        return self._channel.peer()

    @property
    def closed(self) -> bool:
        return not self._channel.is_open()

    def close(self) -> None:
        """Pending operations fail with "closed".

        What has been sent is still delivered, by a socket that lingers for up to 10 s.
        """
        self._channel.close()


@contextlib.contextmanager
def _until_closed() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if error.code != "closed":
            raise


class Channel(_ChannelBase):
    """One end of a connection, for any thread. Iterating receives until the peer closes.

    A failure in the middle of a message closes the channel. Timeouts are in seconds.
    """

    @classmethod
    def connect(
        cls,
        address: str,
        *,
        registry: Registry | None = None,
        tls: Tls | None = None,
        await_listener: bool = False,
        timeout: float | None = None,
    ) -> Channel:
        """Connects to "tcp://HOST:PORT" or "unix://PATH".

        With `await_listener`, it tries again while nothing listens there.
        """
        options = ChannelOptions(tls, await_listener=await_listener)
        return cls(_native.Channel.connect(address, registry, options, timeout))

    def send(
        self,
        tree: Any,
        *,
        checksum: bool = True,
        compress: bool = False,
        base: Any = None,
        timeout: float | None = None,
    ) -> None:
        """Returns when the tensors may be changed again. The options are those of `dumps`."""
        self._channel.send(Outgoing(tree, checksum, compress, base), timeout)

    def receive(
        self,
        *,
        framework: Framework | None = None,
        base: Any = None,
        into: Any = None,
        only: str | Iterable[str] | None = None,
        limits: Limits | None = None,
        as_message: bool = False,
        timeout: float | None = None,
    ) -> Any:
        """The next tree, in writable memory. The options are those of `loads`."""
        incoming = Incoming(framework, base, into, only, False, limits, as_message)
        return self._channel.receive(incoming, timeout)

    def __iter__(self) -> Iterator[Any]:
        with _until_closed():
            while True:
                yield self.receive()


class _Watch:
    """Waits for the operations of one event loop. They share a descriptor, as there may be many."""

    # A watch lasts while it is in use. It keeps its loop, and so the loop's id, alive.
    _by_loop: ClassVar[WeakValueDictionary[int, _Watch]] = WeakValueDictionary()

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.bell = _native.Bell()
        self._loop = loop
        self._waiting: dict[int, Future[None]] = {}

    @classmethod
    def current(cls) -> _Watch:
        import asyncio  # It takes longer to import than all of this package.

        loop = asyncio.get_running_loop()
        if (watch := cls._by_loop.get(id(loop))) is None:
            watch = cls._by_loop[id(loop)] = cls(loop)
        return watch

    def _wake(self) -> None:
        for ticket in self.bell.take():
            if (ended := self._waiting.get(ticket)) is not None and not ended.done():
                ended.set_result(None)

    async def finish(self, operation: _native.Operation) -> None:
        """Waits for the end of `operation`. Even if it is cancelled, that has then ended."""
        if operation.done():
            return
        try:
            if not self._waiting:
                self._loop.add_reader(self.bell.fileno(), self._wake)
            ended = self._waiting[operation.ticket()] = self._loop.create_future()
            await ended
        except BaseException:
            operation.cancel()
            raise
        finally:
            self._waiting.pop(operation.ticket(), None)
            if not self._waiting:
                self._loop.remove_reader(self.bell.fileno())


class _Arrivals:
    """Waits for one thing at a time. A cancelled wait leaves its result or error to the next."""

    def __init__(self) -> None:
        import asyncio

        self._turn = asyncio.Lock()
        self._unclaimed: list[Any] = []

    async def _await_turn(self, timeout: float | None) -> float | None:
        """Returns what is left of `timeout`."""
        import asyncio

        if timeout is None or not self._turn.locked():
            await self._turn.acquire()
            return timeout
        end = time.monotonic() + timeout
        try:
            await asyncio.wait_for(self._turn.acquire(), timeout)
        except asyncio.TimeoutError:
            raise make_error("timed out behind an earlier call", "timeout") from None
        return max(end - time.monotonic(), 0)

    async def next(
        self,
        start: Callable[[float | None, _native.Bell], _native.Operation],
        timeout: float | None,
        incoming: Incoming | None = None,
    ) -> Any:
        timeout = await self._await_turn(timeout)
        try:
            if self._unclaimed:
                if isinstance(outcome := self._unclaimed.pop(), Error):
                    raise outcome
                return outcome
            watch = _Watch.current()
            operation = start(timeout, watch.bell)
            try:
                await watch.finish(operation)
            except BaseException:
                try:
                    self._unclaimed.append(operation.result(incoming))
                except Error as error:
                    # Any other error may be all that tells of a message that was dropped.
                    if error.code not in ("cancelled", "timeout"):
                        self._unclaimed.append(error)
                raise
            return operation.result(incoming)
        finally:
            self._turn.release()


class AsyncChannel(_ChannelBase):
    """A `Channel` for asyncio. A thread of the library moves the bytes, without the GIL.

    Cancelling between messages loses nothing; cancelling inside one closes the channel.
    """

    def __init__(self, channel: _native.Channel) -> None:
        super().__init__(channel)
        self._arrivals = _Arrivals()

    @classmethod
    async def connect(
        cls,
        address: str,
        *,
        registry: Registry | None = None,
        tls: Tls | None = None,
        await_listener: bool = False,
        timeout: float | None = None,
    ) -> AsyncChannel:
        """See `Channel.connect`."""
        options = ChannelOptions(tls, await_listener=await_listener)
        watch = _Watch.current()
        operation = _native.Channel.start_connect(address, registry, options, timeout, watch.bell)
        await watch.finish(operation)
        return cls(operation.result())

    async def send(
        self,
        tree: Any,
        *,
        checksum: bool = True,
        compress: bool = False,
        base: Any = None,
        timeout: float | None = None,
    ) -> None:
        """See `Channel.send`."""
        outgoing = Outgoing(tree, checksum, compress, base)
        watch = _Watch.current()
        operation = self._channel.start_send(outgoing, timeout, watch.bell)
        await watch.finish(operation)
        operation.result()

    async def receive(
        self,
        *,
        framework: Framework | None = None,
        base: Any = None,
        into: Any = None,
        only: str | Iterable[str] | None = None,
        limits: Limits | None = None,
        as_message: bool = False,
        timeout: float | None = None,
    ) -> Any:
        """See `Channel.receive`."""
        incoming = Incoming(framework, base, into, only, False, limits, as_message)
        start = partial(self._channel.start_receive, incoming)
        return await self._arrivals.next(start, timeout, incoming)

    async def __aiter__(self) -> AsyncIterator[Any]:
        with _until_closed():
            while True:
                yield await self.receive()


class _ListenerBase(Closing):
    def __init__(
        self,
        address: str,
        *,
        registry: Registry | None = None,
        tls: Tls | None = None,
        insecure: bool = False,
    ) -> None:
        """Listens at "tcp://HOST:PORT" or "unix://PATH".

        Beyond loopback it needs `tls`, or else `insecure`, which trusts anyone who can connect.
        """
        self._listener = _native.Listener(address, registry, ChannelOptions(tls, insecure))

    @property
    def address(self) -> str:
        """What to connect to, with the port that was chosen in place of 0."""
        return self._listener.address()

    def close(self) -> None:
        """Its channels stay open."""
        self._listener.close()


class Listener(_ListenerBase):
    """Accepts `Channel`s."""

    def accept(self, *, timeout: float | None = None) -> Channel:
        """The next connection."""
        return Channel(self._listener.accept(timeout))


class AsyncListener(_ListenerBase):
    """Accepts `AsyncChannel`s."""

    @cached_property
    def _arrivals(self) -> _Arrivals:
        return _Arrivals()

    async def accept(self, *, timeout: float | None = None) -> AsyncChannel:
        """The next connection."""
        return AsyncChannel(await self._arrivals.next(self._listener.start_accept, timeout))
