# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A PyTorch model whose layers are operators. The extension module's Layer calls in here."""
from __future__ import annotations

import itertools
import json
import os
import traceback
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from . import _core
from ._arguments import Encoder, autocast_types, tensors_in, torch
from ._group import Group
from ._handle import Closing
from ._layers import (StandIns, call_attribute, class_name, hides_layers, is_compiled_wrapper,
                      layers_of)
from ._run import Op, Run
from ._worker import current_worker

# Enough for 16 threads that are each 8 layers deep. Beyond it a record names an outer layer.
_MOST_OPEN = 128
# A record also holds the call's description and a traceback.
_MOST_MODEL_INPUTS = _core.MAX_TENSORS - 2
_MOST_LAYER_INPUTS = _core.MAX_TENSORS // 2
# What activation checkpointing raises in a layer once it has the tensors that it came for.
_END_OF_RECOMPUTING = "_StopRecomputationError"

_Keywords = Mapping[str, Any]
_Method = TypeVar("_Method")

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)


def _uncompiled(method: _Method) -> _Method:
    """A compiled function that falls back on calling a layer would otherwise compile this too."""
    disable = getattr(getattr(torch, "compiler", None), "disable", None)
    method = disable(method) if disable else method
    return method


def _comes_from(error: BaseException | None, earlier: BaseException) -> bool:
    seen = set()
    while error is not None and error is not earlier and id(error) not in seen:
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return error is earlier


def _passes_on(error: BaseException, earlier: BaseException) -> bool:
    """Whether the layer that raises error has caught earlier, and is not just its fallback."""
    caught_in = earlier.__traceback__ and earlier.__traceback__.tb_frame
    return error is earlier or (_comes_from(error, earlier) and any(
        frame is caught_in for frame, _ in traceback.walk_tb(error.__traceback__)))


def warn_of_hidden_layers(name: str) -> None:
    warnings.warn(f"npuq: {name} is compiled, scripted or replicated, so its layers cannot be "
                  "seen; it counts as one operator, with its inputs", stacklevel=3)


def _call_unwatched(layer: _core.Layer, /, *args: Any, **kwargs: Any) -> Any:
    return layer.inner(*args, **kwargs)


def _follow_compiling(parent: Any, name: str, child: Any) -> None:
    """torch.compile(model) may never call the model, so the module that it makes is watched too."""
    layer = vars(child).get("_call_impl") if is_compiled_wrapper(parent) else None
    if isinstance(layer, _core.Layer):
        warn_of_hidden_layers(layer.name or class_name(child))
        layer.watch._stand_in(parent, None, 0)


@cache
def _start_following_compiling() -> None:
    if hasattr(torch, "compile"):
        _core.set_traced_call(_call_unwatched)
        torch.nn.modules.module.register_module_module_registration_hook(_follow_compiling)


class _Failure(NamedTuple):
    """The innermost layer that an exception came through."""

    error: BaseException
    layer: str
    call: int
    arguments: object


def _op_of(model: _core.Pass) -> Op:
    return Op(model.run, None, model.op, model.operand_count, model.dump_kind)


class Watch(Closing):
    """From npuq.torch.watch(). It lasts until it is closed, whether or not it is kept."""

    def __init__(self, model: Any, group: Group | None, name: str | None, deadline: float | None,
                 device: int) -> None:
        layers = list(layers_of(model))
        for each, module in layers:
            if isinstance(vars(module).get(call_attribute(module)), _core.Layer):
                raise ValueError(f"{each or class_name(module)} is watched already")
            if hides_layers(module):
                warn_of_hidden_layers(each or class_name(module))
        self._name, self._deadline, self._device = name or class_name(model), deadline, device
        self._types = {each: class_name(module) for each, module in layers if each}
        self._group_name = group.name if group else None
        self._open(group)
        self._closed, self._reopening = False, Lock()
        self._steps = itertools.count()
        self._current: ContextVar[object] = ContextVar("npuq pass")
        self._stand_ins = StandIns()
        for index, (each, module) in enumerate(layers):
            self._stand_in(module, each, index)
        if hasattr(torch.nn.Module, "compile"):
            self._stand_ins.add_method(model, "compile", self._compile_in_place)
        _start_following_compiling()

    def _open(self, group: Group | None) -> None:
        worker = current_worker()
        group = group or (worker.group if worker else Group(self._group_name))
        self._run = group._adopt(Run(group._handle, self._name, self._types, 0, self._device,
                                     self._deadline, _MOST_OPEN))
        self._pid = os.getpid()

    def _stand_in(self, module: Any, name: str | None, index: int) -> None:
        self._stand_ins.add(module, lambda inner: _core.Layer(
            self, self._current, self._steps, module, call_attribute(module), inner, name, index,
            len(self._types) + 1))
        self._stand_ins.keep_from_copies(module)

    def _compile_in_place(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in for model.compile(), whose result is watched too."""
        result = type(model).compile(model, *args, **kwargs)
        if call_attribute(model) != "_call_impl":
            warn_of_hidden_layers(class_name(model))
            self._stand_in(model, None, 0)
        return result

    def close(self) -> None:
        """Leaves the model as it was."""
        self._closed = True
        self._stand_ins.remove()
        self._run.close()

    remove = close

    @_uncompiled
    def describe_call(self, layer: _core.Layer, args: tuple[Any, ...], kwargs: _Keywords | None
                      ) -> tuple[Run, _core.Handle | None, tuple[object, ...], bytes] | None:
        if self._closed or torch.jit.is_tracing() or _is_compiling():
            return None
        if self._pid != os.getpid():
            with self._reopening:
                if self._pid != os.getpid():
                    self._open(None)
        encoder = Encoder()
        call = {"layer": layer.name, "grad": torch.is_grad_enabled(),
                "args": encoder.encode(list(args)),
                "kwargs": {key: encoder.encode(value) for key, value in (kwargs or {}).items()},
                "autocast": autocast_types(encoder.tensors)}
        return (self._run, self._run._handle, tuple(encoder.tensors[:_MOST_MODEL_INPUTS]),
                _to_json(call).encode())

    @_uncompiled
    def give_up(self, error: Exception) -> None:
        warnings.warn(f"npuq: a call in {self._name} is not watched: {error}", RuntimeWarning)

    @_uncompiled
    def enter_layer(self, model: _core.Pass, layer: _core.Layer, call: int, args: tuple[Any, ...],
                    kwargs: _Keywords | None) -> Op:
        run: Run = model.run
        return run._open((layer.name, None, call, model.step), model.op,
                         tuple(tensors_in((args, kwargs))[:_MOST_LAYER_INPUTS]), (), True)

    @_uncompiled
    def leave(self, ended: Op | _core.Pass, result: Any) -> None:
        op = ended if isinstance(ended, Op) else _op_of(ended)
        op._outputs = tensors_in(result)
        op.close()

    @_uncompiled
    def note_failure(self, model: _core.Pass, error: BaseException, layer: _core.Layer, call: int,
                     args: tuple[Any, ...], kwargs: _Keywords | None) -> None:
        """Only an exception that leaves the model is a fault."""
        if layer.name and not (model.failure and _passes_on(error, model.failure.error)):
            model.failure = _Failure(error, layer.name, call, (args, kwargs))

    @_uncompiled
    def fail(self, model: _core.Pass, error: BaseException) -> None:
        op, failure = _op_of(model), model.failure
        if type(error).__name__ == _END_OF_RECOMPUTING:
            op._fail(GeneratorExit())
        elif failure and _comes_from(error, failure.error):
            op._fail(error, failure.layer, failure.call, tuple(tensors_in(failure.arguments)))
        else:
            op._fail(error)
