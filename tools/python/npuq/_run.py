# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Runs of a model, and their operators."""
from __future__ import annotations

from collections.abc import Iterable

from . import _core
from ._core import Message
from ._handle import Closing


class Run(Closing):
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


class Op(Closing):
    """An open operator. If the process dies now, its messages are kept in a record."""

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle

    def trigger(self, error_code: int = 0, note: str | None = None) -> None:
        """Queues a record with a copy of the operator's messages as they are now."""
        _core.trigger(self._handle, error_code, note)
