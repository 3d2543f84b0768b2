"""A TCP connection that never touches a descriptor it has lost.

A daemon closes every descriptor and opens its own under the same numbers, at any moment. An ordinary socket
would go on to write to, read from and close whatever now has its number. gevent and eventlet patch
nothing that is used here to connect or to wait.
"""

from __future__ import annotations

import _socket
import errno
import io
import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol, TypeVar

from ..._system.files import renumbered
from ..._system.threads import unpatched

_T = TypeVar("_T")
_select = unpatched(select)
_CONNECT_TIMEOUT = 5.0
_TIMEOUT = 10.0
_RECHECK = 0.25
_HIGH_NUMBER = 200  # below 256, the lowest usual limit


class Stream(Protocol):
    """A connection, with or without TLS."""

    def write(self, data: bytes) -> None: ...

    def read(self, size: int) -> bytes: ...


class StreamFailed(ConnectionError):
    """TLS has failed, or the host has closed the descriptor. Neither is an answer of the server's."""


class Tcp(_socket.socket):
    """Checks its descriptor before each use. It never blocks in a read or write, which would outlast that."""

    _identity: object = None

    @classmethod
    def open(cls, host: str, port: int) -> Tcp:
        failure = OSError("the host has no address")
        for family, kind, protocol, _, address in _socket.getaddrinfo(host, port, 0, _socket.SOCK_STREAM):
            try:
                number = renumbered(_socket.socket(family, kind, protocol).detach(), _HIGH_NUMBER)
                return cls(family, kind, protocol, number)._connect(address)
            except OSError as error:
                failure = error
        raise failure

    @classmethod
    def adopt(cls, number: int) -> Tcp:
        """Take over a descriptor that is connected already."""
        return cls(fileno=renumbered(number, _HIGH_NUMBER))._connect(None)

    def begin_exchange(self) -> None:
        """Give all that follows one time limit, which a server cannot stretch by dripping its answer."""
        self._deadline = monotonic() + _TIMEOUT

    def write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[self._when_ready(self.send, left, writing=True) :]

    def read(self, size: int) -> bytes:
        return self._when_ready(self.recv, size, writing=False)

    def is_reusable(self) -> bool:
        """An idle connection has something to read only if the server has hung up."""
        return self._pid == os.getpid() and self._is_ours() and not self._wait(0, writing=False)

    def close(self) -> None:
        if self._is_ours():
            super().close()
        else:
            self.detach()

    def __del__(self) -> None:
        """Takes the place of the socket's own finalizer, which closes without looking."""
        try:  # noqa: SIM105  (at exit, this module's names may be gone)
            self.close()
        except Exception:
            pass

    def _connect(self, address: Any) -> Tcp:
        self._identity, self._pid = _identity(self.fileno()), os.getpid()
        try:
            self.setblocking(False)
            self.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            with suppress(BlockingIOError):
                if address is not None:
                    self.connect(address)
            self._wait_until(monotonic() + _CONNECT_TIMEOUT, writing=True)
            if code := self.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
                if sys.platform == "win32":  # `strerror` does not know Winsock's codes
                    raise OSError(code, errno.errorcode.get(code, "failed"))
                raise OSError(code, os.strerror(code))
        except OSError:
            self.close()
            raise
        self.begin_exchange()
        return self

    def _when_ready(self, operation: Callable[[Any], _T], argument: object, *, writing: bool) -> _T:
        while True:
            self._wait_until(self._deadline, writing=writing)
            with suppress(BlockingIOError):
                return operation(argument)

    def _wait_until(self, deadline: float, *, writing: bool) -> None:
        ready = False
        while self._is_ours():
            if ready:
                return
            if monotonic() >= deadline:
                raise TimeoutError(errno.ETIMEDOUT, "timed out")
            ready = self._wait(_RECHECK, writing=writing)
        self.detach()
        raise StreamFailed("the program closed the connection's descriptor")

    def _wait(self, seconds: float, *, writing: bool) -> bool:
        if sys.platform == "win32":
            return any(_select.select([] if writing else [self], [self] if writing else [], [self], seconds))
        poll = _select.poll()
        poll.register(self, _select.POLLOUT if writing else _select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _is_ours(self) -> bool:
        return self._identity is not None and _identity(self.fileno()) == self._identity


def _identity(number: int) -> object:
    if sys.platform == "win32":  # where a socket is no descriptor, and is not closed along with them
        return True
    try:
        status = os.fstat(number)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Reader(io.RawIOBase):
    """A stream in the shape that `io.BufferedReader` reads lines from."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
