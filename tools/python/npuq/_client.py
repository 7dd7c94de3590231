# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Calls to a queue's workers."""
from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core
from ._core import Message
from ._handle import Closing
from ._message import Data, Meta

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._futures import Futures


class Client(Closing):
    """From Group.client(). Threads may share it.

    A call ends in its reply, in RequestFailed, or in TimeoutError, which cancels it.
    """

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self._futures: list[Futures] = []

    def call(self, data: Data, timeout: float | None = None, *, meta: Meta = None) -> Message:
        """Sends what Queue.send() takes, and waits for the reply."""
        return _core.call(self._handle, data, meta, timeout)

    def submit(self, data: Data, timeout: float | None = None, *,
               meta: Meta = None) -> Future[Message]:
        """Waits only for room to send. The timeout is for the whole call, which can be cancelled.

        A thread completes the futures, and runs their callbacks.
        """
        return self._get_futures().submit(data, meta, timeout)

    async def call_async(self, data: Data, timeout: float | None = None, *,
                         meta: Meta = None) -> Message:
        """call() for asyncio. Cancelling the task cancels the call."""
        return await self._get_futures().call_async(data, meta, timeout)

    def close(self) -> None:
        """Cancels its calls, which fail with EBADF."""
        super().close()
        while self._futures:
            self._futures.pop().close()

    def _get_futures(self) -> Futures:
        if not self._futures:
            # Importing it takes longer than most clients need to start.
            from ._futures import Futures

            # Threads that race all go on with the first.
            self._futures.append(Futures(self._handle))
        return self._futures[0]
