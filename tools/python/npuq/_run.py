# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Runs of a model, and their operators."""
from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar, Union

from . import _core
from ._core import Message
from ._handle import Closing
from ._message import TensorLike
from ._process import follow_multiprocessing

Operands = Union[TensorLike, Iterable[Union[TensorLike, None]], Mapping[str, TensorLike]]

_MODEL_SUFFIXES = (".om", ".dbg", ".json")
_MOST_NOTE_BYTES = 1 << 16

_Output = TypeVar("_Output")


def _listed(operands: Any) -> tuple[object, ...]:
    """One tensor is not a list of its rows."""
    if isinstance(operands, (list, tuple)):
        return tuple(operands)
    if isinstance(operands, (Message, bytes)) or hasattr(operands, "shape"):
        return (operands,)
    return tuple(operands.values() if isinstance(operands, Mapping) else operands)


def _is_message(operand: object) -> bool:
    return isinstance(operand, Message)


def _is_fault(error: BaseException) -> bool:
    clean_exit = isinstance(error, SystemExit) and not error.code
    return not clean_exit and not isinstance(error, GeneratorExit)


def _describe(error: BaseException) -> str:
    """The exception itself comes first, since a record that is short of room keeps the start."""
    # Importing it takes longer than most operators.
    import traceback

    lines = traceback.format_exception_only(type(error), error)
    lines += traceback.format_exception(type(error), error, error.__traceback__)
    text = "".join(lines).replace("\0", r"\0").encode(errors="backslashreplace")
    if len(text) > _MOST_NOTE_BYTES:
        text = text[:_MOST_NOTE_BYTES // 2] + b"\n...\n" + text[-_MOST_NOTE_BYTES // 2:]
    return text.decode(errors="ignore")


class Run(Closing):
    """From Group.run(). Operators belong to the step that is set when they begin."""

    def __init__(self, group: _core.Handle | None, model: str | os.PathLike[str],
                 operators: Mapping[str, str] | None, session: int, device: int,
                 deadline: float | None, max_open: int = 0) -> None:
        follow_multiprocessing()
        is_file = operators is None and (not isinstance(model, str) or os.sep in model
                                         or model.lower().endswith(_MODEL_SUFFIXES)
                                         or os.path.isfile(model))
        listed, file = (None, Path(model).stem) if is_file else (dict(operators or {}), None)
        self._handle = _core.open_run(group, os.fsencode(model), listed, file, session, device,
                                      deadline, max_open)
        # Where a model lists its operators, another name is more likely a slip than a new one.
        self._default_type = None if is_file or operators else "Operator"
        # A watcher reads an operator's outputs again after later ones.
        self._last_outputs: dict[str | None, list[object]] = {}
        self.step = 0

    def op(self, name: str, inputs: Operands = (), outputs: Operands = (), *,
           type: str | None = None) -> Op:
        """Begins an operator. With a type, or if the run lists none, the name may be a new one.

        Messages, and inputs that lie in one, cannot be sent until it is closed. Other inputs are
        copied. Op.output() adds the outputs that are known only later.
        """
        return self._begin(name, type or self._default_type, inputs, outputs)

    def whole_model(self, inputs: Operands = (), outputs: Operands = ()) -> Op:
        return self._begin(None, None, inputs, outputs)

    def _begin(self, name: str | None, kind: str | None, inputs: Operands, outputs: Operands) -> Op:
        given, results = _listed(inputs), _listed(outputs)
        early = tuple(takewhile(_is_message, results))
        # Only a message can be in the hands of a device that runs ahead of the program.
        synchronous = not early and not any(map(_is_message, given))
        op = self._open((name, kind, 0, self.step), None, given, early, synchronous)
        op._outputs += results[len(early):]
        return op

    def _open(self, subject: tuple[str | None, str | None, int, int], model: _core.Handle | None,
              inputs: tuple[object, ...], outputs: tuple[object, ...], synchronous: bool) -> Op:
        """subject is the name, the type, the task and the step."""
        dump_kind = _core.dump_kind(self._handle, subject)
        handle = _core.begin_op(self._handle, subject, model, inputs, outputs, synchronous)
        return Op(self, subject[0], handle, len(inputs) + len(outputs), dump_kind)


class Op(Closing):
    """An open operator. If the process dies now, a record keeps its inputs and its messages.

    So it does if an exception leaves its with block, and the operator is then not dumped.
    """

    def __init__(self, run: Run, name: str | None, handle: _core.Handle, operand_count: int,
                 dump_kind: int) -> None:
        self._run, self._name, self._handle, self._dump_kind = run, name, handle, dump_kind
        self._room = _core.MAX_TENSORS - operand_count
        self._outputs: list[object] = []

    def output(self, tensor: _Output) -> _Output:
        """Makes tensor the next output, and returns it. It is read, if at all, at the end."""
        self._outputs.append(tensor)
        return tensor

    def trigger(self, error_code: int = 0, note: str | None = None) -> None:
        """Queues a record with a copy of the operator's tensors."""
        _core.trigger(self._handle, error_code, note, False, None, 0, (),
                      tuple(self._outputs[:self._room]))

    def close(self) -> None:
        """Says that the operator has finished."""
        handle, self._handle = self._handle, None
        outputs, self._outputs = self._outputs, []
        if handle:
            held = _core.end_op(handle, tuple(outputs[:self._room]) if self._dump_kind else ())
            if self._dump_kind == _core.DUMP_WATCHER:
                self._run._last_outputs[self._name] = held

    def _fail(self, error: BaseException, layer: str | None = None, call: int = 0,
              layers_inputs: tuple[object, ...] = ()) -> None:
        handle, self._handle = self._handle, None
        self._outputs = []
        if not handle:
            return
        try:
            if _is_fault(error):
                _core.trigger(handle, 0, _describe(error), True, layer, call,
                              layers_inputs[:max(self._room - 1, 0)], ())
        except OSError as failure:
            warnings.warn(f"npuq: an exception left no record: {failure.strerror}", RuntimeWarning)
        finally:
            _core.cancel_op(handle)

    def __exit__(self, *exception: object) -> None:
        if isinstance(exception[1], BaseException):
            self._fail(exception[1])
        else:
            self.close()
