# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""numpy arrays between the processes of an inference pipeline, without copies.

Times are in seconds. A timeout of None waits for ever, 0 tries once (BlockingIOError), and any
other ends in TimeoutError. The library's failures are OSErrors with its errno and its sentence.
"""
from importlib import import_module
from types import ModuleType

from . import _core
from ._channel import Channel, generate_key
from ._client import Client
from ._compare import Comparison, compare
from ._core import GroupRemoved, Lease, Message, RequestFailed
from ._dump import Dump, Tensor, load_dump
from ._dump_config import configure_dumps, flush_dumps
from ._group import Group, remove_group
from ._message import Flow
from ._queue import Queue
from ._route import Router
from ._run import Op, Run
from ._serve import serve
from ._worker import Worker, current_worker

__all__ = [
    "Channel",
    "Client",
    "Comparison",
    "Dump",
    "Flow",
    "Group",
    "GroupRemoved",
    "Lease",
    "Message",
    "Op",
    "Queue",
    "RequestFailed",
    "Router",
    "Run",
    "Tensor",
    "Worker",
    "compare",
    "configure_dumps",
    "current_worker",
    "flush_dumps",
    "generate_key",
    "load_dump",
    "remove_group",
    "serve",
]
__version__ = _core.version


def __getattr__(name: str) -> ModuleType:
    """npuq.torch and npuq.onnx are imported on first use, since they need their frameworks."""
    if name not in ("onnx", "torch"):
        raise AttributeError(f"module 'npuq' has no attribute '{name}'")
    return import_module(f"npuq.{name}")
