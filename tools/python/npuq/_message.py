# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Messages' data and flow info."""
from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._core import Message


def as_array(data: ArrayLike) -> NDArray[Any]:
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    return np.asarray(data, order="C")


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
