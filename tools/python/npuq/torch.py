# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A PyTorch model's layers as operators: watched, dumped, and replayed after a fault."""
from __future__ import annotations

import itertools
import json
import os
import re
import threading
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from . import _core
from ._arguments import Decoder, dtype_named, tensors_in, torch
from ._group import Group
from ._layers import Call, StandIns, class_name, hides_layers, layers_of
from ._watch import Watch, warn_of_hidden_layers
from ._writer import Writer, check_unused

__all__ = ["Inputs", "Watch", "dump", "replay", "watch"]

_OPERATOR_LINE = re.compile(r"^operator: (.*) \(.*\), stream \d+, task (\d+)", re.MULTILINE)


def watch(model: Any, group: Group | None = None, *, name: str | None = None,
          deadline: float | None = None, device: int = 0) -> Watch:
    """From here on a fault in model leaves a record, and dump settings can choose its layers.

    group is by default the worker's, inside serve(), and else Group(). name is the model's in
    records and settings, by default its class's. A call that outlasts deadline leaves a record.
    """
    return Watch(model, group, name, deadline, device)


def dump(model: Any, args: Any, folder: str | os.PathLike[str],
         kwargs: Mapping[str, Any] | None = None, *, name: str | None = None) -> Any:
    """Calls model without gradients, writes each layer's tensors, and returns its result.

    args is a tuple of arguments, or the only one. folder must be new or empty.
    """
    caller = threading.get_ident()

    def dump_call(layer: str, kind: str, calls: itertools.count[int], inner: Call, /,
                  *given: Any, **keywords: Any) -> Any:
        if threading.get_ident() != caller:
            return inner(*given, **keywords)
        call, inputs = next(calls), writer.take_snapshots(tensors_in((given, keywords)))
        result = inner(*given, **keywords)
        outputs = writer.take_snapshots(tensors_in(result))
        if inputs or outputs:
            writer.write(layer, kind, call, inputs, outputs)
        return result

    layers = list(layers_of(model))
    check_unused(folder)
    with Writer(folder) as writer, StandIns() as stand_ins, torch.no_grad():
        for layer, module in layers:
            if hides_layers(module):
                warn_of_hidden_layers(layer or class_name(module))
            names = (layer, class_name(module)) if layer else (name or class_name(model), "Model")
            stand_ins.add(module, partial(partial, dump_call, *names, itertools.count()))
        return model(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))


class Inputs(tuple[Any, ...]):
    """A layer's positional arguments. layer(*inputs, **inputs.kwargs) calls it as it was called."""

    layer: str | None
    kwargs: dict[str, Any]

    def __new__(cls, layer: str | None, args: Any, kwargs: dict[str, Any]) -> Inputs:
        inputs = super().__new__(cls, args)
        inputs.layer, inputs.kwargs = layer, kwargs
        return inputs


class _Reached(GeneratorExit):
    """Of this kind, it passes a model's own handlers, and is no fault to a watch."""


def _read_call(path: str | os.PathLike[str],
               device: Any) -> tuple[Inputs, list[Call], str | None, int]:
    """The model's arguments, what sets its modes, and which call of which layer failed."""
    summary, tensors = _core.read_dump_bytes(os.fsencode(path))
    failed = _OPERATOR_LINE.search(summary.decode(errors="replace"))
    ours = [(role, data) for role, of_model, data in tensors if of_model or not failed]
    described = next((data for role, data in ours if role == "space"), None)
    if not described:
        raise ValueError("it has no call of a watched model")
    call = json.loads(described)
    decoder = Decoder([data for role, data in ours if role == "input"], device)
    inputs = Inputs(call["layer"], decoder.decode(call["args"]),
                    {key: decoder.decode(value) for key, value in call["kwargs"].items()})
    modes: list[Call] = [partial(torch.autocast, kind, dtype_named(dtype))
                         for kind, dtype in call["autocast"].items()
                         if kind in ("cpu", torch.device(device).type)]
    modes.append(partial(torch.set_grad_enabled, call["grad"]))
    return (inputs, modes, failed[1], int(failed[2])) if failed else (inputs, [], None, 0)


def replay(model: Any, path: str | os.PathLike[str]) -> Inputs:
    """Runs model on the input in an exception dump, up to the failing layer, and gives its inputs.

    That layer does not run. If the fault was in none, the inputs are the model's own.
    """
    layers = dict(layers_of(model))
    device = next((each.device for each in model.parameters()), "cpu")
    try:
        given, modes, failed, call = _read_call(path, device)
    except (ValueError, LookupError, TypeError, RuntimeError) as error:
        raise ValueError(f"cannot replay {os.fspath(path)}: {error}") from error
    if failed is None:
        return given
    for name in given.layer, failed:
        if name not in layers:
            raise ValueError(f"cannot replay {os.fspath(path)}: the model has no layer {name}")
    caller, calls = threading.get_ident(), itertools.count()

    def stop_at_call(inner: Call, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == caller and next(calls) == call:
            raise _Reached(Inputs(failed, args, kwargs))
        return inner(*args, **kwargs)

    random_state = torch.get_rng_state()
    try:
        with StandIns() as stand_ins, ExitStack() as entered:
            for mode in modes:
                entered.enter_context(mode())
            stand_ins.add(layers[failed], partial(partial, stop_at_call))
            layers[given.layer](*given, **given.kwargs)
    except _Reached as reached:
        if not torch.equal(random_state, torch.get_rng_state()):
            warnings.warn(f"npuq: the model draws random numbers before {failed}, as dropout does "
                          "in training, so these may not be the inputs that it had",
                          RuntimeWarning, stacklevel=2)
        inputs: Inputs = reached.args[0]
        return inputs
    raise ValueError(f"cannot replay {os.fspath(path)}: the model did not call {failed} again")
