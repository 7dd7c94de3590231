# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Queues."""
from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from . import _core
from ._core import Lease, Message
from ._handle import Awaitable
from ._message import Data, Flow, Meta

if TYPE_CHECKING:
    from ._group import Group


class Queue(Awaitable):
    """From Group.queue(). Threads may share it, unless it is exclusive."""

    def __init__(self, group: Group, open_handle: Callable[[], _core.Handle]) -> None:
        super().__init__(open_handle())
        self._group = group
        self._open_handle = open_handle
        # By thread. Each handle is told of an end of stream only once.
        self._loops: list[int] = []
        self._twins: WeakSet[Queue] = WeakSet()
        self._deadline: float | None = None

    def send(self, data: Data, timeout: float | None = None, *, meta: Meta = None) -> None:
        """Hands a message over without a copy, or sends a copy of what Group.copy() takes.

        A message is copied only to change its metadata. After a failure it is still the caller's.
        """
        _core.send(self._handle, data, meta, timeout)

    def send_batch(self, batch: Iterable[Data], timeout: float | None = None) -> int:
        """Sends each in turn, and returns how many: all, unless the timeout ends after the first.

        The messages that were not sent are still the caller's.
        """
        return _core.send_batch(self._handle, batch, timeout)

    def send_at(self, data: Data, position: int, timeout: float | None = None, *,
                meta: Meta = None) -> None:
        """For the exclusive producer. Sends, and in the same step stores writer_position."""
        _core.send_at(self._handle, data, meta, position, timeout)

    @property
    def writer_position(self) -> int:
        """What send_at() stored last, plus 1 for each exclusive send() since; 0 at first."""
        return int(self.stats()["writer_position"])

    def send_eos(self, timeout: float | None = None) -> None:
        """Sends a message without data that ends the sequence."""
        with self._group.alloc(0, timeout=timeout) as message:
            with Flow(message) as flow:
                flow.eos = flow.null_data = True
            self.send(message, timeout)

    def recv(self, timeout: float | None = None) -> Message:
        return _core.recv(self._handle, timeout)

    def recv_batch(self, most: int, timeout: float | None = None) -> list[Message]:
        """Waits for one message, and takes those that are there: up to most, or 256."""
        return _core.recv_batch(self._handle, most, timeout)

    def read_ahead(self, timeout: float | None = None) -> tuple[int, Message]:
        """For the exclusive consumer. The next message, read-only, and its position from 1.

        It stays in the queue until consume(). If this process dies first, the next one gets it.
        """
        return _core.read_ahead(self._handle, timeout)

    def consume(self, position: int) -> None:
        """Removes and closes the messages up to position. Their arrays stay valid."""
        _core.consume(self._handle, position)

    def __iter__(self) -> Iterator[Message]:
        """Each message with data, up to the end of the sequence."""
        with self._for_a_loop() as queue:
            last = False
            while not last:
                message = queue.recv()
                last = message.eos
                if not (last and Flow(message).null_data):
                    yield message
                del message

    @contextmanager
    def _for_a_loop(self) -> Iterator[Queue]:
        """Itself, or if another thread is looping over it, the same queue with its own handle."""
        thread = get_ident()
        self._loops.append(thread)
        try:
            if self._loops[0] == thread:
                yield self
            else:
                with self._twin() as twin:
                    yield twin
        finally:
            self._loops.remove(thread)

    def _twin(self) -> Queue:
        twin = self._group._adopt(Queue(self._group, self._open_handle))
        self._twins.add(twin)
        twin.configure_leases(self._deadline)
        return twin

    def close(self) -> None:
        """Ends its use. Arrays stay valid, and another thread's or task's wait fails with EBADF."""
        for twin in list(self._twins):
            twin.close()
        super().close()

    def configure_leases(self, deadline: float | None = None, max_deliveries: int = 0) -> None:
        """A lease that outlasts deadline fires a trigger.

        max_deliveries is for the whole queue. 0 leaves it as it is, which at first is 3.
        """
        _core.configure_leases(self._handle, deadline, max_deliveries, 0)
        self._deadline = deadline

    def lease(self, timeout: float | None = None) -> Lease:
        """Borrows the next message, which another worker gets if this one dies first.

        Raises EOFError once for each end of a stream.
        """
        return self.lease_batch(1, 0, timeout)[0]

    def lease_batch(self, most: int, max_wait: float = 0,
                    timeout: float | None = None) -> list[Lease]:
        """Up to most leases, waiting at most max_wait after the first. A redelivery comes alone."""
        leases = _core.lease_batch(self._handle, most, max_wait, timeout)
        if not leases:
            raise EOFError("the stream has ended")
        return leases

    def leases(self, output: Queue | None = None) -> Iterator[Lease]:
        """A lease on each message, up to the end of the stream.

        One of the workers then passes that end on to output, after all their results.
        """
        with self._for_a_loop() as queue:
            if output:
                _core.track_ends(queue._handle)
            while leases := _core.lease_batch(queue._handle, 1, 0, None):
                yield leases.pop()
            if output:
                _core.pass_end(output._handle, queue._handle, None)

    def stats(self) -> dict[str, Any]:
        """Its length and counts, under the names that they have in Group.status()."""
        return _core.queue_stats(self._handle)

    def fileno(self) -> int:
        """Polls readable when recv() may succeed. Call recv(0) until it fails to quiet it."""
        return _core.readable_fd(self._handle)

    async def recv_async(self) -> Message:
        return await self._when_ready(_core.readable_fd, lambda: self.recv(0))

    async def send_async(self, data: Data, *, meta: Meta = None) -> None:
        message, (is_taken, is_copied) = data, _core.how_sent(data)
        # Memory and room in the queue are told of by different descriptors.
        if meta is not None or is_copied:
            message = await self._group.copy_async(data, meta=meta)
        await self._when_ready(_core.writable_fd, lambda: self.send(message, 0))
        if is_taken and isinstance(data, Message):
            data.close()
