# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What the objects that own a handle of the library's have in common."""
from __future__ import annotations

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from . import _core

# No descriptor tells when a stopped member lets go of the group's lock.
_LOCK_RETRY_SECONDS = 0.02

_Result = TypeVar("_Result")
_Self = TypeVar("_Self", bound="Closing")


class Closing:
    _handle: _core.Handle | None = None

    def close(self) -> None:
        """Ends its use."""
        handle, self._handle = self._handle, None
        if handle:
            handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Awaitable(Closing):
    """What asyncio's tasks can wait on."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self._wakers: set[Callable[[], object]] = set()

    def close(self) -> None:
        """Ends its use. Arrays stay valid, and another thread's or task's wait fails with EBADF."""
        super().close()
        for wake in list(self._wakers):
            with suppress(RuntimeError):  # Its loop has been closed.
                wake()

    async def _when_ready(self, get_fd: Callable[[_core.Handle | None], int],
                          attempt: Callable[[], _Result]) -> _Result:
        # Importing it takes longer than most stages need to start.
        import asyncio

        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        wake = partial(loop.call_soon_threadsafe, ready.set)
        self._wakers.add(wake)
        try:
            while True:
                fd = get_fd(self._handle)
                try:
                    return attempt()
                except BlockingIOError as error:
                    locked_out = error.errno == errno.ENOLCK
                if locked_out:
                    await asyncio.sleep(_LOCK_RETRY_SECONDS)
                    continue
                # A loop keeps one reader for each descriptor, and several tasks may be waiting.
                own = os.dup(fd)
                try:
                    loop.add_reader(own, ready.set)
                    await ready.wait()
                finally:
                    loop.remove_reader(own)
                    os.close(own)
                ready.clear()
        finally:
            self._wakers.remove(wake)
