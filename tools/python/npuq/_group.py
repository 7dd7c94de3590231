# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Groups, from which everything else is opened."""
from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar
from weakref import WeakSet

import numpy as np

from . import _core
from ._channel import Channel
from ._client import Client
from ._core import Message
from ._dump_config import Settings, encode_settings
from ._handle import Awaitable, Closing
from ._message import Data, DType, Meta, Shapes
from ._queue import Queue
from ._route import Names, Route, Router, as_names
from ._run import Run

_MEMBER_NAME_LENGTH = 63

_Opened = TypeVar("_Opened", bound=Closing)


def _optional_path(path: str | os.PathLike[str] | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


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
        self.name = name or os.environ.get("NPUQ_GROUP") or "default"
        self._opened: WeakSet[Closing] = WeakSet()

    def close(self) -> None:
        """Closes all that it has opened too. The process stays a member while it has messages."""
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
              max_age: float | None = None, hangup: bool = False,
              role: Literal["producer", "consumer"] | None = None,
              exclusive: bool = False) -> Queue:
        """Opens a queue, creating it if it is missing. A depth of 0 takes any, or creates 256.

        overwrite and max_age make it drop messages. With hangup, BrokenPipeError tells that the
        other side has gone; the default is to wait for its restart.

        With a role it counts as on that side from now, and not only from its first message. If it
        is exclusive it is the only one there, with a position that survives a kill.
        """
        return self._adopt(Queue(self, lambda: _core.open_queue(
            self._handle, name, depth, overwrite, max_age, hangup, role, exclusive)))

    def client(self, name: str) -> Client:
        """For calls to the workers of a queue, such as those of serve(). They may start later."""
        return self._adopt(Client(_core.open_client(self._handle, name)))

    def retry(self, name: str, most: int = 2 ** 32, timeout: float | None = None) -> int:
        """Sends the messages in the queue name + ".failed" back, and returns how many."""
        return _core.retry(self._handle, name, most, timeout)

    def remove_queue(self, name: str) -> None:
        """Removes a queue that nobody has open, with its messages."""
        _core.remove_queue(self._handle, name)

    def run(self, model: str | os.PathLike[str], operators: Mapping[str, str] | None = None, *,
            session: int = 0, device: int = 0, deadline: float | None = None) -> Run:
        """Starts a run of the .om, .dbg or JSON file model.

        Any other model is only a name, as it is with operators, which maps their names to types.
        An operator that stays open for longer than deadline fires a trigger.
        """
        return self._adopt(Run(self._handle, model, operators, session, device, deadline))

    def status(self) -> dict[str, Any]:
        """Its queues, members and memory, as "npuq status --json" prints them."""
        return _core.group_status(self._handle)

    def route(self, sources: Names, destinations: Names, *, hash: bool = False,
              merge: bool = False, gap_timeout: float | None = 1, stride: int = 0,
              depth: int = 0) -> Router:
        """Forwards messages on a thread, until the router that it returns is closed.

        Each goes to every destination, or with hash to one. With merge the sources are taken in
        order of their ids, which rise by stride; a missing one is waited for until gap_timeout.
        depth is for the queues that it has to create.
        """
        route = Route(as_names(sources), as_names(destinations), hash, merge, gap_timeout, stride,
                      depth)
        return self._adopt(Router(_core.open_router(self._handle, route)))

    def bind(self, sources: Names, destinations: Names, *, hash: bool = False, merge: bool = False,
             gap_timeout: float | None = 1, stride: int = 0, depth: int = 0) -> None:
        """Adds routes as route() does, but they last until unbind(). Any router serves them."""
        route = Route(as_names(sources), as_names(destinations), hash, merge, gap_timeout, stride,
                      depth)
        _core.bind_route(self._handle, route)

    def unbind(self, sources: Names, destinations: Names = ()) -> None:
        """Removes the routes between these, or without destinations all those of the sources."""
        _core.unbind_route(self._handle, Route(as_names(sources), as_names(destinations)))

    def router(self) -> Router:
        """Serves the bound routes that no other router does, on a thread, until it is closed."""
        return self._adopt(Router(_core.open_router(self._handle, None)))

    def routes(self, source: str | None = None,
               destination: str | None = None) -> list[dict[str, Any]]:
        """The routes and their state, as "npuq route query --json" lists them."""
        return _core.query_routes(self._handle, source, destination)

    def channel(self, queues: Names, url: str, *, role: Literal["sender", "receiver"],
                key: str | os.PathLike[str] | None = None, plaintext: bool = False, tag: int = 0,
                rank: int = 0, peer_rank: int = 0, window: int = 0, silence: float = 10,
                name: str | None = None, senders: int = 0) -> Channel:
        """Carries queues to or from another host, on a thread, until it is closed.

        A receiver listens at url, such as "tcp://10.0.0.2:7000", and senders connect to it. Both
        have a copy of the file key, or else both say plaintext. The rest is as in "npuq channel".
        """
        if role not in ("sender", "receiver"):
            raise ValueError(f"a channel's role is 'sender' or 'receiver', not {role!r}")
        endpoint = _core.open_endpoint(self._handle, _optional_path(key), plaintext, rank, silence)
        return self._adopt(Channel(endpoint, as_names(queues), url, role == "sender", tag,
                                   peer_rank, window, name, senders))

    def apply_dump_config(self, settings: Settings) -> None:
        """Has every member follow settings like those of configure_dumps(). None undoes it."""
        _core.apply_dump_config(self._handle, encode_settings(settings))

    def collect(self, folder: str | os.PathLike[str] | None = None, *,
                level: Literal["brief", "norm", "detail"] | None = None,
                timeout: float | None = None) -> dict[str, Any]:
        """Waits for a record and writes its dump. Returns what "npuq collect --json" prints.

        folder and level default to the dump settings', or else to the current one and "norm".
        """
        return _core.collect(self._handle, _optional_path(folder), level, timeout)


def remove_group(name: str | None = None) -> None:
    """Takes a group's name away. Its members' sends and waits then raise GroupRemoved."""
    _core.remove_group(name)
