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
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from . import _core
from ._core import Message
from ._message import Data, Meta

if TYPE_CHECKING:
    import asyncio

# How long the thread stays after the last call, and a task's wait for room keeps a thread.
_LINGER_SECONDS = 1
_SLICE_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 3600


class Futures:
    def __init__(self, client: _core.Handle | None) -> None:
        self._fd = _core.client_fd(client)
        self._client = client
        self._tags = itertools.count(1)
        self._futures: dict[int, Future[Message]] = {}
        self._calls: dict[int, _core.Handle] = {}
        self._turns: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()
        self._lock = threading.Lock()
        # Under the lock: a heap of times with their tags, and what wakes the thread if it runs.
        self._timeouts: list[tuple[float, int]] = []
        self._waker: socket.socket | None = None

    def submit(self, data: Data, meta: Meta, timeout: float | None) -> Future[Message]:
        tag, future = self._begin(timeout)
        try:
            self._send(tag, data, meta, timeout)
        except BaseException:
            future.cancel()
            self._calls.pop(tag, None)
            raise
        return future

    async def call_async(self, data: Data, meta: Meta, timeout: float | None) -> Message:
        import asyncio

        loop = asyncio.get_running_loop()
        tag, future = self._begin(timeout)
        try:
            # One at a time, so that calls keep their order and a thousand take only one thread.
            async with self._turns.setdefault(loop, asyncio.Lock()):
                sent = future.done() or self._try_to_send(tag, data, meta, 0)
                while not sent and not future.done():
                    sent = await loop.run_in_executor(None, self._try_to_send, tag, data, meta,
                                                      _SLICE_SECONDS)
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
        _core.submit(self._client, data, meta, self._calls, tag, timeout)
        if tag not in self._futures:
            self._calls.pop(tag, None)

    def _try_to_send(self, tag: int, data: Data, meta: Meta, timeout: float) -> bool:
        try:
            self._send(tag, data, meta, timeout)
        except (BlockingIOError, TimeoutError):
            self._calls.pop(tag, None)
            return False
        return True

    def _forget(self, tag: int, future: Future[Message]) -> None:
        self._futures.pop(tag, None)
        self._calls.pop(tag, None)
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
