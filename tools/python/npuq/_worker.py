# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What runs in each of serve()'s processes."""
from __future__ import annotations

import enum
import errno
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _core
from ._core import GroupRemoved, Lease, Message
from ._group import Group
from ._message import Data
from ._queue import Queue

Handler = Callable[[list[Message]], Iterable["Data | None"]]


@dataclass(frozen=True)
class Service:
    """serve()'s arguments."""

    name: str
    handler: Handler
    max_batch: int
    max_wait: float
    deadline: float | None
    setup: Callable[[], object] | None
    group: str | None
    output: str | None
    max_deliveries: int


@dataclass
class Worker:
    """number counts from 0, and a restart keeps it. state is what setup() returned."""

    number: int
    group: Group
    state: Any = None


class Stage(enum.IntEnum):
    STARTING = 0
    READY = 1
    HAS_WORKED = 2
    DRAINED = 3
    LOST_GROUP = 4


class Report:
    """What a worker tells its supervisor, in memory that they share."""

    def __init__(self) -> None:
        import mmap

        self._words = memoryview(mmap.mmap(-1, 8)).cast("I")

    @property
    def member(self) -> int:
        return self._words[0]

    @member.setter
    def member(self, member: int) -> None:
        self._words[0] = member

    @property
    def stage(self) -> Stage:
        return Stage(self._words[1])

    @stage.setter
    def stage(self, stage: Stage) -> None:
        self._words[1] = stage


_current: Worker | None = None


def current_worker() -> Worker | None:
    """In setup() and the handler of serve(), the worker that this process is. Else None."""
    return _current


class _Loop:
    def __init__(self, service: Service, worker: Worker, supervisor: int, report: Report) -> None:
        self._report = report
        self._service = service
        self._worker = worker
        self._supervisor = supervisor
        self._queue = self._open_queue()
        self._output = worker.group.queue(service.output) if service.output else None
        self._output_handle = self._output._handle if self._output else None
        # This reference keeps the member on the queue, and so its leases, once that is closed.
        self._handle = self._queue._handle
        self._draining = self._has_worked = False

    def _open_queue(self) -> Queue:
        queue = self._worker.group.queue(self._service.name)
        _core.configure_leases(queue._handle, self._service.deadline, self._service.max_deliveries,
                               self._supervisor)
        if self._service.output:
            _core.track_ends(queue._handle)
        return queue

    def begin_draining(self, *signal_and_frame: object) -> None:
        """Raises nothing, which could drop a lease. Closing ends the wait for the next batch."""
        self._draining = True
        self._queue.close()

    def let_child_be_terminated(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self.begin_draining:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def run(self) -> None:
        handle, most, max_wait = self._handle, self._service.max_batch, self._service.max_wait
        while True:
            try:
                leases = self._next_batch(handle, most, max_wait, None)
            except OSError as error:
                if error.errno == errno.EBADF and self._draining:
                    return
                raise
            self._work(leases)

    def drain(self) -> None:
        """Serves what was accepted before now, however many more requests keep coming."""
        with self._open_queue() as queue:
            accepted = queue.stats()["enqueued"]
            while (stats := queue.stats())["reader_position"] < accepted or stats["returned"]:
                try:
                    leases = self._next_batch(queue._handle, self._service.max_batch, 0, 0)
                except BlockingIOError:
                    return
                self._work(leases)
            # An end of stream may have been waiting for this worker.
            with suppress(BlockingIOError):
                if self._output:
                    self._next_batch(queue._handle, 1, 0, 0)[0].give_back()

    def _next_batch(self, queue: _core.Handle | None, most: int, max_wait: float,
                    timeout: float | None) -> list[Lease]:
        while not (leases := _core.lease_batch(queue, most, max_wait, timeout)):
            if self._output:
                _core.pass_end(self._output_handle, queue, None)
        return leases

    def _work(self, leases: list[Lease]) -> None:
        if not self._has_worked:
            self._has_worked = True
            self._report.stage = Stage.HAS_WORKED
        try:
            results = self._call_handler(leases)
        except Exception as error:
            self._after_error(leases, error)
            return
        if self._service.deadline is not None:
            # Waiting for room is no hang.
            for lease in leases:
                lease.renew(None)
        results.reverse()
        for lease in leases:
            try:
                _core.finish_from(lease, results, self._output_handle)
            except Exception as error:
                self._after_error([lease], error)

    def _call_handler(self, leases: list[Lease]) -> list[Data | None]:
        results = self._service.handler([lease.message for lease in leases])
        if results is None or isinstance(results, (dict, Message, bytes)):
            raise TypeError("the handler must return a list with a result for each request, not "
                            + type(results).__name__)
        listed = list(results)
        if len(listed) != len(leases):
            raise ValueError(f"the handler returned {len(listed)} results for {len(leases)} "
                             "requests")
        return listed

    @staticmethod
    def _after_error(leases: list[Lease], error: Exception) -> None:
        if isinstance(error, GroupRemoved):
            raise error
        if len(leases) == 1:
            leases[0].fail(error)
            return
        for lease in leases:
            lease.give_back()


def _serve(service: Service, number: int, supervisor: int, report: Report, drains: bool) -> None:
    global _current

    if service.group:
        os.environ["NPUQ_GROUP"] = service.group
    os.environ["NPUQ_WORKER"] = str(number)
    name = f"{service.name.encode()[:50].decode(errors='ignore')}/{number}"
    _current = Worker(number, Group(service.group, member=name))
    report.member = _core.member_id(_current.group._handle)
    loop = _Loop(service, _current, supervisor, report)
    signal.signal(signal.SIGTERM, loop.begin_draining)
    os.register_at_fork(after_in_child=loop.let_child_be_terminated)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    if service.setup:
        _current.state = service.setup()
    report.stage = Stage.READY
    if not drains:
        loop.run()
    loop.drain()
    report.stage = Stage.DRAINED


def run_worker(service: Service, number: int, supervisor: int, report: Report, drains: bool) -> int:
    """Returns the process's exit status. SIGTERM is blocked until it can be handled."""
    try:
        _serve(service, number, supervisor, report, drains)
    except GroupRemoved:
        report.stage = Stage.LOST_GROUP
    except SystemExit as stop:
        if isinstance(stop.code, int):
            return stop.code
        print(stop.code or "", file=sys.stderr)
        return 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0
