# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Starting, watching and restarting a queue's workers."""
from __future__ import annotations

import math
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from . import _core
from ._group import Group
from ._worker import Handler, Report, Service, Stage, run_worker

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD)
_MOST_WORKERS = 250
_MOST_IN_A_BATCH = 1024
_LONGEST_NAME = 120
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10
# A worker that has lived this long did not die of starting.
_SETTLED_SECONDS = 1
# In which someone else may create a removed group again, with settings of their own.
_REJOIN_SECONDS = 1


def serve(name: str, handler: Handler, workers: int = 2, max_batch: int = 8,
          max_wait: float = 0.005, deadline: float | None = None,
          setup: Callable[[], object] | None = None, group: Group | str | None = None, *,
          output: str | None = None, max_deliveries: int = 0) -> None:
    """Serves the queue name from forked processes, until SIGTERM or SIGINT. In the main thread.

    Each worker calls setup() once, and then handler(requests) with up to max_batch read-only
    messages, gathered for at most max_wait. That returns a result for each: what Queue.send()
    takes, or None. It goes to the caller, or for a message that was only sent, to the queue output.

    If the handler raises on a batch, it is given those requests one by one. A worker that dies,
    or takes longer than deadline over a batch, is replaced, and its requests are delivered again,
    up to max_deliveries times; 0 leaves the queue's setting, which at first is 3.

    The first signal lets the requests that were accepted finish. A second kills the workers.
    """
    if not 1 <= workers <= _MOST_WORKERS or not 1 <= max_batch <= _MOST_IN_A_BATCH:
        raise ValueError(f"there are 1 to {_MOST_WORKERS} workers, with batches of 1 to "
                         f"{_MOST_IN_A_BATCH}, not {workers} with {max_batch}")
    if not max_wait >= 0 or not (deadline is None or deadline > 0):
        raise ValueError("max_wait is at least 0 seconds, and deadline is None or above 0")
    if len(name.encode()) > _LONGEST_NAME or output == name:
        raise ValueError(f"a served queue's name has up to {_LONGEST_NAME} bytes, and is not that "
                         "of its output")
    if not callable(handler) or not (setup is None or callable(setup)):
        raise TypeError("handler and setup are functions")
    service = Service(name, handler, max_batch, max_wait, deadline, setup,
                      group.name if isinstance(group, Group) else group, output, max_deliveries)
    with _Signals.caught() as signals:
        while not signals.stops:
            with Group(service.group) as membership:
                _Supervisor(service, membership, workers, signals).run()
            if not signals.stops:
                _warn(f"the group of '{name}' was removed; serving a new one")
                time.sleep(_REJOIN_SECONDS)


def _warn(text: str) -> None:
    with suppress(OSError):
        print("npuq:", text, file=sys.stderr, flush=True)


def _flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


class _Signals:
    """Counts requests to stop, and ends a sleep at any of _SIGNALS."""

    def __init__(self) -> None:
        self.stops = 0
        self.pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    @classmethod
    @contextmanager
    def caught(cls) -> Iterator[_Signals]:
        signals = cls()
        handlers = [signal.signal(number, signals._handle) for number in _SIGNALS]
        wakeup_fd = signal.set_wakeup_fd(signals.pipe[1], warn_on_full_buffer=False)
        try:
            yield signals
        finally:
            signal.set_wakeup_fd(wakeup_fd)
            for number, handler in zip(_SIGNALS, handlers):
                signal.signal(number, handler or signal.SIG_DFL)
            signals.close()

    def _handle(self, number: int, frame: object) -> None:
        self.stops += number != signal.SIGCHLD

    def sleep(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self.pipe[0], select.POLLIN)
        if poller.poll(1000 * min(max(seconds, 0), 3600)):
            os.read(self.pipe[0], 4096)

    def close(self) -> None:
        for fd in self.pipe:
            os.close(fd)

    def leave_to_parent(self) -> None:
        signal.set_wakeup_fd(-1)
        self.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # A terminal sends it to them all. Programs that a worker starts would inherit SIG_IGN.
        signal.signal(signal.SIGINT, lambda number, frame: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGCHLD])


class _Place:
    """A worker's number, and the process that has it now."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.pid = 0
        self.report = Report()
        # When its process started, or is to. Infinite if there will be no other.
        self.start_time = 0.0
        self.failed_starts = 0
        self.is_overdue = False


class _Supervisor:
    def __init__(self, service: Service, group: Group, workers: int, signals: _Signals) -> None:
        self._service = service
        self._group = group
        self._signals = signals
        self._places = [_Place(number) for number in range(workers)]
        self._draining = self._lost_group = False
        self._queue = group.queue(service.name)
        # What is wrong with the settings is an exception here, and not a crash of every worker.
        self._queue.configure_leases(max_deliveries=service.max_deliveries)
        if service.output:
            group.queue(service.output).close()

    def run(self) -> None:
        """Until the workers have drained the queue, or the group is removed."""
        try:
            while self._signals.stops < 2 and not self._lost_group:
                if self._signals.stops and not self._draining:
                    self._begin_draining()
                seconds = min([self._tend(place) for place in self._places])
                if all(place.start_time == math.inf for place in self._places):
                    return
                self._signals.sleep(0 if self._lost_group else seconds)
        finally:
            for place in self._places:
                if place.pid:
                    os.kill(place.pid, signal.SIGKILL)
                    self._report_exit(place, os.waitpid(place.pid, 0)[1])

    def _has_requests(self) -> bool:
        stats = self._queue.stats()
        return bool(stats["length"] or stats["returned"])

    def _begin_draining(self) -> None:
        self._draining = True
        needs_workers = self._has_requests()
        for place in self._places:
            if place.pid:
                # Loading a model only to stop would take long.
                is_needed = needs_workers or place.report.stage != Stage.STARTING
                os.kill(place.pid, signal.SIGTERM if is_needed else signal.SIGKILL)
            elif place.failed_starts or not needs_workers:
                place.start_time = math.inf

    def _tend(self, place: _Place) -> float:
        """Returns the seconds until it next needs a look, unless a signal comes."""
        if place.pid:
            pid, status = os.waitpid(place.pid, os.WNOHANG)
            if pid:
                self._after_exit(place, status)
        if not place.pid and place.start_time <= time.monotonic():
            self._start(place)
        if not place.pid:
            return place.start_time - time.monotonic()
        if self._service.deadline is None or place.is_overdue:
            return math.inf
        left = _core.time_left(self._group._handle, place.report.member)
        if left == 0:
            place.is_overdue = True
            os.kill(place.pid, signal.SIGKILL)
        return left or self._service.deadline

    def _report_exit(self, place: _Place, status: int) -> None:
        place.pid = 0
        if place.report.member:
            _core.report_exit(self._group._handle, place.report.member, status)

    def _after_exit(self, place: _Place, status: int) -> None:
        pid, stage, now = place.pid, place.report.stage, time.monotonic()
        self._report_exit(place, status)
        self._lost_group |= stage == Stage.LOST_GROUP
        # Another member may still be returning the dead worker's leases.
        is_needed = not self._draining or (stage != Stage.STARTING and (
            self._queue.stats()["leased"] or self._has_requests()))
        if self._lost_group or not is_needed or (self._draining and stage == Stage.DRAINED):
            place.start_time = math.inf
            return
        has_started = stage in (Stage.HAS_WORKED, Stage.DRAINED) or (
            stage == Stage.READY and now - place.start_time > _SETTLED_SECONDS)
        place.failed_starts = 0 if has_started else place.failed_starts + 1
        pause = 0.0 if has_started else min(
            _FIRST_PAUSE_SECONDS * 2 ** min(place.failed_starts - 1, 32), _LONGEST_PAUSE_SECONDS)
        place.start_time = now + pause
        _warn(f"worker {place.number} of '{self._service.name}', pid {pid}, "
              f"{_describe_end(place, status)}{' in setup' if stage == Stage.STARTING else ''}; "
              f"starting another{f' in {pause:g} s' if pause else ''}")

    def _start(self, place: _Place) -> None:
        # The worker would join a new group, in which nobody watches it.
        self._lost_group |= _core.is_removed(self._group._handle)
        if self._lost_group:
            return
        place.report = Report()
        place.start_time = time.monotonic()
        place.is_overdue = False
        supervisor, parent = _core.member_id(self._group._handle), os.getpid()
        _flush_output()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            place.pid = os.fork()
            if not place.pid:
                self._become_worker(place, supervisor, parent)
        except OSError as error:
            _warn(f"cannot start worker {place.number} of '{self._service.name}': {error}")
            place.start_time += _SETTLED_SECONDS
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _become_worker(self, place: _Place, supervisor: int, parent: int) -> NoReturn:
        status = 1
        try:
            _core.die_with_parent()
            if os.getppid() == parent:
                self._signals.leave_to_parent()
                status = run_worker(self._service, place.number, supervisor, place.report,
                                    self._draining)
                _flush_output()
                _core.finish_dumps()
                _core.announce_exit()
        finally:
            os._exit(status)


def _describe_end(place: _Place, status: int) -> str:
    if place.is_overdue:
        return "passed its deadline"
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        return f"was killed by signal {number} ({signal.strsignal(number)})"
    return f"exited with status {os.WEXITSTATUS(status)}"
