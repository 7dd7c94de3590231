# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Groups, from which everything else is opened."""
from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

import numpy as np

from . import _core
from ._core import Message
from ._handle import Awaitable, Closing
from ._message import Data, DType, Meta, Shapes
from ._process import follow_multiprocessing
from ._queue import Queue
from ._run import Run

_MEMBER_NAME_LENGTH = 63

_Opened = TypeVar("_Opened", bound=Closing)


def _script_name() -> str:
    """Empty, which leaves the choice to the library, for an interpreter without a script."""
    main = sys.modules.get("__main__")
    module = getattr(getattr(main, "__spec__", None), "name", "").removesuffix("__main__")
    script = Path(getattr(main, "__file__", None) or "")
    name = module.rstrip(".") or (script.parent if script.stem == "__main__" else script).name
    return os.fsencode(name)[:_MEMBER_NAME_LENGTH].decode(errors="ignore")


class Group(Awaitable):
    """Membership of a group: the one named, or else $NPUQ_GROUP, or else the user's default.

    size and mode count only if the group is created; 0 means 256 MiB, and 0o600.
    member is its name in status, traces and records: by default $NPUQ_MEMBER, or the script's.
    """

    def __init__(self, name: str | None = None, *, size: int = 0, mode: int = 0,
                 create: bool = True, member: str | None = None) -> None:
        if not member:
            member = "" if os.environ.get("NPUQ_MEMBER") else _script_name()
        super().__init__(_core.open_group(name, size, mode, create, os.fsencode(member)))
        self._opened: WeakSet[Closing] = WeakSet()

    def close(self) -> None:
        """Closes its queues and runs too. The process stays a member while it has messages."""
        for each in list(self._opened):
            each.close()
        super().close()

    def _adopt(self, opened: _Opened) -> _Opened:
        self._opened.add(opened)
        return opened

    def alloc(self, shape: Shapes, dtype: DType = np.uint8, timeout: float | None = None, *,
              meta: Meta = None) -> Message:
        """A message to fill through its arrays, whose contents start as whatever was there.

        For named tensors, shape maps each name to (shape, dtype).
        """
        return _core.alloc(self._handle, shape, dtype, meta, timeout)

    def copy(self, data: Data, timeout: float | None = None, *, meta: Meta = None) -> Message:
        """A message with a copy of an array, bytes, anything with DLPack, or a dict of those."""
        return _core.copy(self._handle, data, meta, timeout)

    async def alloc_async(self, shape: Shapes, dtype: DType = np.uint8, *,
                          meta: Meta = None) -> Message:
        return await self._when_ready(_core.memory_fd,
                                      lambda: self.alloc(shape, dtype, 0, meta=meta))

    async def copy_async(self, data: Data, *, meta: Meta = None) -> Message:
        return await self._when_ready(_core.memory_fd, lambda: self.copy(data, 0, meta=meta))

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
        follow_multiprocessing()
        listed, file = (None, Path(model).stem) if operators is None else (dict(operators), None)
        return self._adopt(Run(_core.open_run(self._handle, os.fsencode(model), listed, file,
                                              session, device, deadline)))


def remove_group(name: str | None = None) -> None:
    """Takes a group's name away. Its members' sends and waits then raise GroupRemoved."""
    _core.remove_group(name)
