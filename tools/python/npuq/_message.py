# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What may be sent, and a message's flow info."""
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Union

from numpy.typing import ArrayLike

from . import _core
from ._core import Message


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


TensorLike = Union[ArrayLike, SupportsDLPack, Message]
Data = Union[TensorLike, Mapping[str, TensorLike]]
Meta = Union[Mapping[str, Any], None]
Shape = Union[int, Sequence[int]]
# numpy's dtypes, PyTorch's, or a name.
DType = Any
Shapes = Union[Shape, Mapping[str, tuple[Shape, DType]]]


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
