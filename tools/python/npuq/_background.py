# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Work that the library does on a thread of the package's."""
from __future__ import annotations

import atexit
import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Lock, Thread
from typing import Generic, TypeVar

from . import _core
from ._handle import Closing

_Result = TypeVar("_Result")


def _register_for_exit(function: Callable[[], None]) -> Callable[[], None]:
    """Returns what cancels it."""
    util = sys.modules.get("multiprocessing.util")
    if not util:
        atexit.register(function)
        return partial(atexit.unregister, function)
    # Its workers skip atexit. Below 0 comes after a process has waited for its own workers.
    cancel: Callable[[], None] = util.Finalize(None, function, exitpriority=-1).cancel
    return cancel


class Task(Generic[_Result]):
    """A call on a thread of its own. Ctrl-C ends a wait for it, though it cannot end the call."""

    def __init__(self, call: Callable[[], _Result]) -> None:
        self.ended = Event()
        self._error: Exception | None = None
        Thread(target=self._run, args=(call,), name="npuq", daemon=True).start()

    def _run(self, call: Callable[[], _Result]) -> None:
        try:
            self._result = call()
        except Exception as error:
            # Its frames would keep handles open.
            self._error = error.with_traceback(None)
        self.ended.set()

    def result(self) -> _Result:
        self.ended.wait()
        if self._error:
            raise self._error
        return self._result


class Background(Closing):
    """Runs a router or an endpoint until it is closed, whether or not anything refers to it."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self._pid = os.getpid()
        self._stopping = False
        # Whoever has the first is next to have the second.
        self._next, self._turn = Lock(), Lock()
        self._task = Task(self._work)
        self._cancel_exit = _register_for_exit(self.close)

    def _work(self) -> None:
        try:
            while not self._stopping:
                with self._next:
                    self._turn.acquire()
                try:
                    _core.work_until_interrupted(self._handle)
                finally:
                    self._turn.release()
        except OSError as error:
            # Nobody may be in wait().
            print(f"npuq: the {type(self).__name__.lower()} has stopped: {error.strerror}",
                  file=sys.stderr)
            raise
        finally:
            self._finish()

    def _finish(self) -> None:
        """The last thing that its thread does."""

    def _open_handle(self) -> _core.Handle:
        """A forked child has neither the thread nor any use of the locks."""
        if not self._handle or self._pid != os.getpid():
            raise OSError(errno.EBADF, f"the {type(self).__name__.lower()} is closed")
        return self._handle

    @contextmanager
    def _paused(self) -> Iterator[None]:
        handle = self._open_handle()
        with self._next:
            _core.interrupt(handle)
            with self._turn:
                yield

    def wait(self) -> None:
        """Returns when another thread closes it, and raises if a failure has stopped it."""
        if self._handle:
            self._open_handle()
        self._task.result()

    def close(self) -> None:
        """Stops it. Messages stay in their queues."""
        self._cancel_exit()
        handle, self._stopping = self._handle, True
        try:
            if handle and self._pid == os.getpid():
                _core.interrupt(handle)
                self._task.ended.wait()
        finally:
            super().close()
