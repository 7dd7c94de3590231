# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A client's calls that nobody is waiting in."""
from __future__ import annotations

import errno
import heapq
import itertools
import math
import select
import socket
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial

from . import _core
from ._core import Message
from ._message import Data, Meta

# How long the thread stays after the last call.
_LINGER_SECONDS = 1
_LONGEST_POLL_SECONDS = 3600
# It ends in TimeoutError, where 0 would in BlockingIOError.
_SHORTEST_WAIT_SECONDS = 1e-9


class Futures:
    def __init__(self, client: _core.Handle | None) -> None:
        self._fd = _core.client_fd(client)
        self._client = client
        self._tags = itertools.count(1)
        self._futures: dict[int, Future[Message]] = {}
        self._calls: dict[int, _core.Handle] = {}
        # Tasks' requests that wait for room, with the time at which they stop waiting.
        self._unsent: OrderedDict[int, tuple[Data, Meta, float]] = OrderedDict()
        self._lock = threading.Lock()
        # Under the lock: a heap of times with their tags, and what wakes the thread if it runs.
        self._timeouts: list[tuple[float, int]] = []
        self._waker: socket.socket | None = None
        self._has_sender = False

    def submit(self, data: Data, meta: Meta, timeout: float | None) -> Future[Message]:
        tag, future = self._begin(timeout)
        try:
            self._send(tag, data, meta, timeout)
        except BaseException as error:
            # A future that ends, as when its time is up, closes the call under this thread.
            if not future.cancel() and isinstance(error, OSError) and error.errno == errno.EBADF:
                raise future.exception() or error from None
            raise
        return future

    async def call_async(self, data: Data, meta: Meta, timeout: float | None) -> Message:
        import asyncio

        tag, future = self._begin(timeout)
        try:
            if self._has_sender or not self._try_to_send(tag, data, meta):
                self._send_later(tag, data, meta, timeout)
            return await asyncio.wrap_future(future)
        finally:
            future.cancel()

    def close(self) -> None:
        self._fail_all(OSError(errno.EBADF, "the client is closed"))
        with self._lock:
            self._wake()

    def _begin(self, timeout: float | None) -> tuple[int, Future[Message]]:
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"a time is None or at least 0 seconds, not {timeout!r}")
        tag = next(self._tags)
        self._calls[tag] = _core.new_call(self._client)
        future: Future[Message] = Future()
        future.add_done_callback(partial(self._forget, tag))
        with self._lock:
            self._futures[tag] = future
            if timeout is not None:
                heapq.heappush(self._timeouts, (time.monotonic() + timeout, tag))
                if self._timeouts[0][1] == tag:
                    self._wake()
            if not self._waker:
                self._waker, woken = socket.socketpair(type=socket.SOCK_STREAM |
                                                       socket.SOCK_NONBLOCK)
                threading.Thread(target=self._run, args=(woken,), name="npuq-client",
                                 daemon=True).start()
        return tag, future

    def _send(self, tag: int, data: Data, meta: Meta, timeout: float | None) -> None:
        _core.submit(self._calls.get(tag), data, meta, tag, timeout)

    def _try_to_send(self, tag: int, data: Data, meta: Meta) -> bool:
        try:
            self._send(tag, data, meta, 0)
        except BlockingIOError:
            return False
        except OSError as error:
            self._fail(tag, error)
        return True

    def _send_later(self, tag: int, data: Data, meta: Meta, timeout: float | None) -> None:
        """One at a time, so that calls keep their order and a thousand take only one thread."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._lock:
            self._unsent[tag] = data, meta, end
            if not self._has_sender:
                threading.Thread(target=self._run_sender, name="npuq-sender", daemon=True).start()
                self._has_sender = True

    def _run_sender(self) -> None:
        while True:
            with self._lock:
                try:
                    tag, (data, meta, end) = self._unsent.popitem(last=False)
                except KeyError:
                    self._has_sender = False
                    return
            try:
                self._send(tag, data, meta, max(end - time.monotonic(), _SHORTEST_WAIT_SECONDS))
            except Exception as error:
                self._fail(tag, error)

    def _forget(self, tag: int, future: Future[Message]) -> None:
        self._futures.pop(tag, None)
        self._unsent.pop(tag, None)
        with suppress(KeyError):
            self._calls.pop(tag).close()
        # Until then concurrent.futures.wait() does not count it as done.
        if future.cancelled():
            future.set_running_or_notify_cancel()

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            if self._waker:
                self._waker.send(b"!")

    def _fail(self, tag: int, error: BaseException) -> None:
        with suppress(KeyError, InvalidStateError):
            self._futures[tag].set_exception(error)

    def _fail_all(self, error: BaseException) -> None:
        for tag in list(self._futures):
            self._fail(tag, error)

    def _complete(self, tag: int) -> None:
        try:
            reply = _core.outcome(self._calls.pop(tag))
        except Exception as error:
            self._fail(tag, error)
            return
        with suppress(KeyError, InvalidStateError):
            self._futures[tag].set_result(reply)

    def _expire(self) -> float:
        """Returns the seconds until the next timeout."""
        while True:
            with self._lock:
                if len(self._timeouts) > 2 * len(self._futures):
                    self._timeouts = sorted(each for each in self._timeouts
                                            if each[1] in self._futures)
                left = self._timeouts[0][0] - time.monotonic() if self._timeouts else math.inf
                if left > 0:
                    return left
                tag = heapq.heappop(self._timeouts)[1]
            self._fail(tag, TimeoutError(errno.ETIMEDOUT, "no reply has come, and the time is up"))

    def _run(self, woken: socket.socket) -> None:
        poller = select.poll()
        poller.register(self._fd, select.POLLIN)
        poller.register(woken, select.POLLIN)
        idle = False
        while True:
            try:
                while tag := _core.next_outcome(self._client):
                    self._complete(tag)
                    self._expire()
            except OSError as error:
                self._fail_all(error)
                idle = True
            with self._lock:
                if idle and not self._futures and self._waker:
                    self._waker.close()
                    self._waker = None
                    woken.close()
                    return
            longest = _LONGEST_POLL_SECONDS if self._futures else _LINGER_SECONDS
            idle = not poller.poll(1000 * min(self._expire(), longest))
            with suppress(BlockingIOError):
                woken.recv(4096)
