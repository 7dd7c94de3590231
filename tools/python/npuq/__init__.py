# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""numpy arrays between the processes of an inference pipeline, without copies.

Times are in seconds. A timeout of None waits for ever, 0 tries once (BlockingIOError), and any
other ends in TimeoutError. The library's failures are OSErrors with its errno and its sentence.
"""
from __future__ import annotations

import atexit
import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._core import GroupRemoved, Message

__all__ = ["Dump", "Flow", "Group", "GroupRemoved", "Message", "Op", "Queue", "Run", "Tensor",
           "load_dump", "remove_group"]
__version__ = _core.version

_MEMBER_NAME_LENGTH = 63
# No descriptor tells when a stopped member lets go of the group's lock.
_LOCK_RETRY_SECONDS = 0.02

_Result = TypeVar("_Result")
_Self = TypeVar("_Self", bound="_Closing")

os.register_at_fork(after_in_child=_core.forget_parents_pipes)


class _Closing:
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


def _as_array(data: ArrayLike) -> NDArray[Any]:
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    return np.asarray(data, order="C")


def _script_name() -> str:
    """Empty, which leaves the choice to the library, for an interpreter without a script."""
    main = sys.modules.get("__main__")
    module = getattr(getattr(main, "__spec__", None), "name", "").removesuffix("__main__")
    script = Path(getattr(main, "__file__", None) or "")
    name = module.rstrip(".") or (script.parent if script.stem == "__main__" else script).name
    return os.fsencode(name)[:_MEMBER_NAME_LENGTH].decode(errors="ignore")


@cache
def _finish_dumps_at_exit(util: ModuleType) -> None:
    """Of this process and its workers, which multiprocessing ends with os._exit()."""
    def register(core: ModuleType) -> None:
        # Below 0, so that it comes after the process has ended its own workers.
        util.Finalize(None, core.finish_dumps, exitpriority=-100)

    register(_core)
    util.register_after_fork(_core, register)


def _follow_multiprocessing() -> bool:
    """Whether it is in use. Importing it would slow down every other stage's start."""
    util = sys.modules.get("multiprocessing.util")
    if util:
        _finish_dumps_at_exit(util)
    return bool(util)


@atexit.register
def _finish_dumps_of_workers() -> None:
    """The end of a pool's with block kills its workers, and so leaves their dumps to the parent."""
    if _follow_multiprocessing():
        _core.finish_dumps()


class _Awaitable(_Closing):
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


class Group(_Awaitable):
    """Membership of a group: the one named, or else $NPUQ_GROUP, or else the user's default.

    size and mode count only if the group is created; 0 means 256 MiB, and 0o600.
    member is its name in status, traces and records: by default $NPUQ_MEMBER, or the script's.
    """

    def __init__(self, name: str | None = None, *, size: int = 0, mode: int = 0,
                 create: bool = True, member: str | None = None) -> None:
        if not member:
            member = "" if os.environ.get("NPUQ_MEMBER") else _script_name()
        super().__init__(_core.open_group(name, size, mode, create, os.fsencode(member)))
        self._opened: WeakSet[_Closing] = WeakSet()

    def close(self) -> None:
        """Closes its queues and runs too. The process stays a member while it has messages."""
        for each in list(self._opened):
            each.close()
        super().close()

    def _adopt(self, opened: _Self) -> _Self:
        self._opened.add(opened)
        return opened

    def alloc(self, shape: int | Sequence[int], dtype: DTypeLike = np.uint8,
              timeout: float | None = None) -> Message:
        """A message to fill through its array, whose contents start as whatever was there."""
        return _core.alloc(self._handle, shape, dtype, timeout)

    def copy(self, data: ArrayLike, timeout: float | None = None) -> Message:
        """A message that holds a copy of an array, or of bytes."""
        array = _as_array(data)
        return _core.copy(self._handle, array, array.dtype, timeout)

    async def alloc_async(self, shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> Message:
        return await self._when_ready(_core.memory_fd, lambda: self.alloc(shape, dtype, 0))

    def queue(self, name: str, *, depth: int = 0, overwrite: bool = False,
              max_age: float | None = None, hangup: bool = False) -> Queue:
        """Opens a queue, creating it if it is missing. A depth of 0 takes any, or creates 256.

        overwrite and max_age make it drop messages. With hangup, BrokenPipeError tells that the
        other side has gone; the default is to wait for its restart.
        """
        handle = _core.open_queue(self._handle, name, depth, overwrite, max_age, hangup)
        return self._adopt(Queue(self, handle))

    def run(self, model: str | os.PathLike[str], operators: Mapping[str, str] | None = None, *,
            session: int = 0, device: int = 0, deadline: float | None = None) -> Run:
        """Starts a run of the .om, .dbg or JSON file model.

        With operators, which maps their names to their types, model is only a name.
        An operator that stays open for longer than deadline fires a trigger.
        """
        _follow_multiprocessing()
        listed, file = (None, Path(model).stem) if operators is None else (dict(operators), None)
        return self._adopt(Run(_core.open_run(self._handle, os.fsencode(model), listed, file,
                                              session, device, deadline)))


def remove_group(name: str | None = None) -> None:
    """Takes a group's name away. Its members' sends and waits then raise GroupRemoved."""
    _core.remove_group(name)


class Queue(_Awaitable):
    """From Group.queue(). Threads may share it."""

    def __init__(self, group: Group, handle: _core.Handle) -> None:
        super().__init__(handle)
        self._group = group

    def send(self, data: Message | ArrayLike, timeout: float | None = None) -> None:
        """Hands a message over without a copy, or sends a copy of anything else.

        After a failure the message is still the caller's.
        """
        if isinstance(data, Message):
            _core.send(self._handle, data, timeout)
        else:
            array = _as_array(data)
            _core.send_copy(self._handle, array, array.dtype, timeout)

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

    async def send_async(self, data: Message | ArrayLike) -> None:
        if isinstance(data, Message):
            message = data
        else:
            array = _as_array(data)
            message = await self._group.alloc_async(array.shape, array.dtype)
            message.array[...] = array
        await self._when_ready(_core.writable_fd, lambda: self.send(message, 0))


class Flow:
    """A message's flow info. As a context manager it stores changes, unless the block raises."""

    __slots__ = ("_message", "start_time", "end_time", "eos", "seg", "null_data", "user_data")

    def __init__(self, message: Message) -> None:
        self._message = message
        (self.start_time, self.end_time, self.eos, self.seg, self.null_data,
         self.user_data) = _core.get_flow(message)

    def __enter__(self) -> Flow:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if not kind:
            _core.set_flow(self._message, self.start_time, self.end_time, self.eos, self.seg,
                           self.null_data, self.user_data)


class Run(_Closing):
    """From Group.run(). Operators belong to the step that is set when they begin."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle
        self.step = 0

    def op(self, name: str, inputs: Iterable[Message] = (), outputs: Iterable[Message] = ()) -> Op:
        """Begins one of the model's operators. Its messages cannot be sent until it is closed."""
        return self._begin(name, tuple(inputs), outputs)

    def whole_model(self, inputs: Iterable[Message] = (), outputs: Iterable[Message] = ()) -> Op:
        return self._begin(None, tuple(inputs), outputs)

    def _begin(self, name: str | None, inputs: tuple[Message, ...],
               outputs: Iterable[Message]) -> Op:
        return Op(_core.begin_op(self._handle, name, self.step, (*inputs, *outputs), len(inputs)))


class Op(_Closing):
    """An open operator. If the process dies now, its messages are kept in a record."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle

    def trigger(self, error_code: int = 0, note: str | None = None) -> None:
        """Queues a record with a copy of the operator's messages as they are now."""
        _core.trigger(self._handle, error_code, note)


@dataclass(frozen=True, eq=False)
class Tensor:
    """array is None if the tensor is missing. dtype is the device's, and format the array's."""

    array: NDArray[Any] | None
    dtype: str
    format: str
    original_name: str
    may_have_changed: bool
    of_model: bool


@dataclass(frozen=True, eq=False)
class Dump:
    op_name: str
    op_type: str
    summary: str
    inputs: list[Tensor]
    outputs: list[Tensor]


def load_dump(path: str | os.PathLike[str], *, raw: bool = False) -> Dump:
    """Reads a dump file's tensors in their original layout, or with raw in the device's."""
    name, kind, summary, tensors = _core.load_dump(os.fsencode(path), raw)
    return Dump(name, kind, summary,
                [Tensor(*fields) for role, fields in tensors if role == "input"],
                [Tensor(*fields) for role, fields in tensors if role == "output"])
