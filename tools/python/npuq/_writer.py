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
_Dump = tuple[str, str, int, int, Snapshots, Snapshots]

_THREADS = 2
# Handing work to a thread costs as much as a small file does.
_BATCH_BYTES = 1 << 20
_BATCH_DUMPS = 8
_MOST_WAITING_BYTES = 64 << 20


def check_unused(folder: str | os.PathLike[str]) -> None:
    """A comparison would pair the dumps of an earlier run, and so judge the wrong one."""
    if os.path.exists(folder) and os.listdir(folder):
        raise FileExistsError(errno.EEXIST, "dumps need a new or empty folder", os.fspath(folder))


def _write_all(folder: bytes, batch: list[_Dump]) -> None:
    for each in batch:
        _core.write_dump(folder, *each)


class Writer:
    """Writes while the model goes on. The end of its with block waits, and raises any failure."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder = os.fsencode(os.path.abspath(folder))
        self._threads = ThreadPoolExecutor(_THREADS, "npuq-dump")
        self._batch: list[_Dump] = []
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._batch_bytes = self._waiting_bytes = self._time_us = 0
        self._last: _core.Snapshot | None = None

    def take_snapshots(self, tensors: Iterable[object]) -> Snapshots:
        snapshots = []
        for tensor in tensors:
            self._last = _core.take_snapshot(tensor, self._last)
            snapshots.append(self._last)
        return tuple(snapshots)

    def write(self, name: str, kind: str, task: int, inputs: Snapshots, outputs: Snapshots) -> None:
        # Readers put dumps in order by their times.
        self._time_us = max(time.time_ns() // 1000, self._time_us + 1)
        self._batch.append((name, kind, task, self._time_us, inputs, outputs))
        self._batch_bytes += sum(map(sys.getsizeof, inputs + outputs))
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) == _BATCH_DUMPS:
            self._submit()

    def _submit(self) -> None:
        batch, size, self._batch, self._batch_bytes = self._batch, self._batch_bytes, [], 0
        self._wait_for(_MOST_WAITING_BYTES - size)
        self._waiting.append((self._threads.submit(_write_all, self._folder, batch), size))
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
            self._submit()
            self._wait_for(-1)
