# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Writing a framework's operators as dumps, with no group and no settings."""
from __future__ import annotations

import errno
import os
import sys
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Union

from . import _core

Snapshots = tuple[Union[_core.Snapshot, None], ...]

_THREADS = 2
_MOST_WAITING_BYTES = 64 << 20


def check_unused(folder: str | os.PathLike[str]) -> None:
    """A comparison would pair the dumps of an earlier run, and so judge the wrong one."""
    if os.path.exists(folder) and os.listdir(folder):
        raise FileExistsError(errno.EEXIST, "dumps need a new or empty folder", os.fspath(folder))


def take_snapshots(tensors: Iterable[object]) -> Snapshots:
    return tuple(map(_core.take_snapshot, tensors))


class Writer:
    """Writes while the model goes on. The end of its with block waits, and raises any failure."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder = os.fsencode(os.path.abspath(folder))
        self._threads = ThreadPoolExecutor(_THREADS, "npuq-dump")
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._waiting_bytes = self._time_us = 0

    def write(self, name: str, kind: str, task: int, inputs: Snapshots, outputs: Snapshots) -> None:
        size = sum(map(sys.getsizeof, inputs + outputs))
        self._wait_for(_MOST_WAITING_BYTES - size)
        # Readers put dumps in order by their times.
        self._time_us = max(time.time_ns() // 1000, self._time_us + 1)
        self._waiting.append((self._threads.submit(_core.write_dump, self._folder, name, kind, task,
                                                   self._time_us, inputs, outputs), size))
        self._waiting_bytes += size

    def _wait_for(self, most_bytes: int) -> None:
        while self._waiting and (self._waiting_bytes > most_bytes or self._waiting[0][0].done()):
            written, size = self._waiting.popleft()
            self._waiting_bytes -= size
            written.result()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *error: object) -> None:
        with self._threads:
            self._wait_for(-1)
