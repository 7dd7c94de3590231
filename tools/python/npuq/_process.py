# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What has to happen when the process forks or ends."""
from __future__ import annotations

import atexit
import os
import sys
from functools import cache
from types import ModuleType

from . import _core

os.register_at_fork(after_in_child=_core.forget_parents_pipes)


@cache
def _finish_dumps_at_exit(util: ModuleType) -> None:
    """Of this process and its workers, which multiprocessing ends with os._exit()."""
    def register(core: ModuleType) -> None:
        # Below 0, so that it comes after the process has ended its own workers.
        util.Finalize(None, core.finish_dumps, exitpriority=-100)

    register(_core)
    util.register_after_fork(_core, register)


def follow_multiprocessing() -> bool:
    """Whether it is in use. Importing it would slow down every other stage's start."""
    util = sys.modules.get("multiprocessing.util")
    if util:
        _finish_dumps_at_exit(util)
    return bool(util)


@atexit.register
def _finish_dumps_of_workers() -> None:
    """The end of a pool's with block kills its workers, and so leaves their dumps to the parent."""
    if follow_multiprocessing():
        _core.finish_dumps()
