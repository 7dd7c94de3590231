# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Queues."""
from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _core
from ._core import Message
from ._handle import Awaitable
from ._message import Data, Flow, Meta

if TYPE_CHECKING:
    from ._group import Group


class Queue(Awaitable):
    """From Group.queue(). Threads may share it."""

    def __init__(self, group: Group, handle: _core.Handle) -> None:
        super().__init__(handle)
        self._group = group

    def send(self, data: Data, timeout: float | None = None, *, meta: Meta = None) -> None:
        """Hands a message over without a copy, or sends a copy of what Group.copy() takes.

        A message is copied only to change its metadata. After a failure it is still the caller's.
        """
        _core.send(self._handle, data, meta, timeout)

    def send_eos(self, timeout: float | None = None) -> None:
        """Sends a message without data that ends the sequence."""
        with self._group.alloc(0, timeout=timeout) as message:
            with Flow(message) as flow:
                flow.eos = flow.null_data = True
            self.send(message, timeout)

    def recv(self, timeout: float | None = None) -> Message:
        return _core.recv(self._handle, timeout)

    def __iter__(self) -> Iterator[Message]:
        """Each message with data, up to the end of the sequence."""
        last = False
        while not last:
            message = self.recv()
            last = message.eos
            if not (last and Flow(message).null_data):
                yield message
            del message

    def fileno(self) -> int:
        """Polls readable when recv() may succeed. Call recv(0) until it fails to quiet it."""
        return _core.readable_fd(self._handle)

    async def recv_async(self) -> Message:
        return await self._when_ready(_core.readable_fd, lambda: self.recv(0))

    async def send_async(self, data: Data, *, meta: Meta = None) -> None:
        message = data
        if meta is not None or not isinstance(data, Message):
            message = await self._group.copy_async(data, meta=meta)
        await self._when_ready(_core.writable_fd, lambda: self.send(message, 0))
        if isinstance(data, Message):
            data.close()
