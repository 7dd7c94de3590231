# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What has to happen when the process forks or ends."""
from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType

from . import _core

os.register_at_fork(after_in_child=_core.forget_parents_pipes)


@cache
def _call_at_exit(util: ModuleType, function: Callable[[], None], priority: int) -> None:
    """Of this process and its workers, which multiprocessing ends with os._exit()."""
    def register(core: ModuleType) -> None:
        util.Finalize(None, function, exitpriority=priority)

    register(_core)
    util.register_after_fork(_core, register)


def _announce_exit_of_worker() -> None:
    """Unless it has yet to wait for threads, in which it might still die."""
    threading = sys.modules["threading"]
    others = set(threading.enumerate()) - {threading.current_thread()}
    if sys.modules["multiprocessing"].parent_process() and all(each.daemon for each in others):
        _core.announce_exit()


def _expect_exit() -> None:
    """Keeps a worker's end from counting as a death. An interpreter's own end sees to that."""
    util = sys.modules.get("multiprocessing.util")
    if util:
        _call_at_exit(util, _announce_exit_of_worker, -200)


# For a worker that imports npuq itself, and for those that inherit it.
_expect_exit()
os.register_at_fork(before=_expect_exit)


def follow_multiprocessing() -> bool:
    """Whether it is in use. Importing it would slow down every other stage's start."""
    util = sys.modules.get("multiprocessing.util")
    if util:
        # Below 0, so that it comes after the process has ended its own workers.
        _call_at_exit(util, _core.finish_dumps, -100)
    return bool(util)


@atexit.register
def _finish_dumps_of_workers() -> None:
    """The end of a pool's with block kills its workers, and so leaves their dumps to the parent."""
    if follow_multiprocessing():
        _core.finish_dumps()
