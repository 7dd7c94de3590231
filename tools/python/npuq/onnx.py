# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""An ONNX model's nodes as dumps: the reference for those of a device that runs it converted."""
from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._dump import Dump, Tensor, load_dump
from ._writer import Writer, check_unused

__all__ = ["dump", "dump_like"]

_Array = NDArray[Any]
_Path = os.PathLike[str]
# Its name, its type, and the names of its inputs and of its outputs.
_Node = tuple[str, str, list[str], list[str]]

# What a compiler puts between a model's input and its first operator.
_CONVERSIONS = ("Cast", "TransData")
_TYPE_NAMES = {"float": "float32", "double": "float64"}


class _Model:
    """A session in which every node's outputs are the model's."""

    def __init__(self, model: str | _Path | Any) -> None:
        onnx, runtime = import_module("onnx"), import_module("onnxruntime")
        if isinstance(model, onnx.ModelProto):
            proto = onnx.ModelProto()
            proto.CopyFrom(model)
        else:
            proto = onnx.load(os.fspath(model))
        graph, unnamed = proto.graph, itertools.count()
        self.results = [each.name for each in graph.output]
        # As CANN's compiler names them.
        nodes = [(node.name or f"{node.op_type}_{next(unnamed)}", node) for node in graph.node]
        constants = {each.name for each in graph.initializer}
        self.nodes: list[_Node] = []
        for name, node in nodes:
            if node.op_type == "Constant" or (node.op_type == "Identity"
                                              and node.input[0] in constants):
                constants.update(node.output)
                continue
            # A compiler changes constants or drops them, which moves the inputs that follow.
            inputs: list[str] = list(itertools.takewhile(lambda value: value not in constants,
                                                         filter(None, node.input)))
            self.nodes.append((name, node.op_type, inputs, list(filter(None, node.output))))
        self.inputs_of = {name: inputs for name, _, inputs, _ in self.nodes}
        made = (value for *_, outputs in self.nodes for value in outputs)
        self.values = list(dict.fromkeys([*self.results, *made]))
        for value in self.values[len(self.results):]:
            graph.output.add().name = value
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = runtime.InferenceSession(proto.SerializeToString(), options,
                                                providers=["CPUExecutionProvider"])

    def dump(self, feeds: Mapping[str, ArrayLike], folder: str | _Path) -> dict[str, Any]:
        given = {name: np.asarray(value) for name, value in feeds.items()}
        values = {**given, **dict(zip(self.values, self.session.run(self.values, given)))}
        data: list[_Node] = [(each.name, "Data", [], [each.name])
                             for each in self.session.get_inputs()]
        with Writer(folder) as writer:
            for task, (name, kind, inputs, outputs) in enumerate([*data, *self.nodes]):
                writer.write(name, kind, task, writer.take_snapshots(map(values.get, inputs)),
                             writer.take_snapshots(map(values.get, outputs)))
        return {name: values[name] for name in self.results}


def dump(model: str | _Path | Any, feeds: Mapping[str, ArrayLike],
         folder: str | _Path) -> dict[str, Any]:
    """Runs a file or a ModelProto in ONNX Runtime, and writes each node's tensors.

    folder must be new or empty. Returns the model's outputs by name.
    """
    check_unused(folder)
    return _Model(model).dump(feeds, folder)


def _candidates(model: _Model, dumped: Dump) -> Iterator[tuple[str, Tensor]]:
    """The tensors that may be one of the graph's values, with its name; the least changed first."""
    if dumped.op_type == "Model":
        yield from zip((each.name for each in model.session.get_inputs()), dumped.inputs)
    for output in dumped.outputs:
        if dumped.op_type in _CONVERSIONS and dumped.inputs:
            yield output.original_name, dumped.inputs[0]
        yield output.original_name or dumped.op_name, output
    yield from zip(model.inputs_of.get(dumped.op_name, []), dumped.inputs)
    # Where only outputs are dumped, an input of the model is named after its consumer.
    data = re.fullmatch(r"(.*)_input(\d+)", dumped.op_name)
    if data and dumped.op_type == "Data":
        yield from zip(model.inputs_of.get(data[1], [])[int(data[2]):], dumped.outputs[:1])


def _as_feed(wanted: Any, tensor: Tensor) -> _Array | None:
    array = tensor.array
    if array is None or tensor.may_have_changed:
        return None
    if not wanted.shape and array.size == 1:
        array = array.reshape(())
    if wanted.shape and (len(wanted.shape) != array.ndim or any(
            isinstance(size, int) and size != has for size, has in zip(wanted.shape, array.shape))):
        return None
    name = wanted.type.removeprefix("tensor(").removesuffix(")")
    return array.astype(_TYPE_NAMES.get(name, name))


def _find_feeds(model: _Model, paths: list[Path]) -> dict[str, _Array]:
    wanted = {each.name: each for each in model.session.get_inputs()}
    feeds: dict[str, _Array] = {}
    # A conversion's output says which input it had, and the Data node before it has the bytes.
    data_nodes: dict[str, Tensor] = {}
    for dumped in map(load_dump, paths):
        if dumped.op_type == "Data" and dumped.outputs:
            data_nodes[dumped.op_name] = dumped.outputs[0]
        unconverted = data_nodes.get(f"{dumped.op_name}_input0")
        if unconverted and dumped.op_type in _CONVERSIONS and not dumped.inputs:
            dumped.inputs.append(unconverted)
        for name, tensor in _candidates(model, dumped):
            feed = _as_feed(wanted[name], tensor) if name in wanted and name not in feeds else None
            if feed is not None:
                feeds[name] = feed
        if len(feeds) == len(wanted):
            return feeds
    lacking = next(each for name, each in wanted.items() if name not in feeds)
    raise ValueError(f"{paths[0].parent}: no dump has the model's input '{lacking.name}' with the "
                     f"shape {lacking.shape}; dump the first operators too, with dump_mode all")


def dump_like(model: str | _Path | Any, dumps: str | _Path, folder: str | _Path) -> int:
    """As dump(), on the inputs in a device's dumps, for each of their steps. Returns how many."""
    check_unused(folder)
    steps: dict[Path, list[Path]] = {}
    root = Path(dumps) if os.path.isdir(dumps) else Path(dumps).parent
    for path in map(Path, _core.list_dumps(os.fsencode(dumps))):
        if "extra-info" not in path.parts:
            steps.setdefault(path.parent, []).append(root / path)
    if not steps:
        raise ValueError(f"{os.fspath(dumps)} has exception dumps only")
    loaded = _Model(model)
    # Nothing is written unless every step has its inputs.
    for paths in steps.values():
        _find_feeds(loaded, paths)
    for step, paths in steps.items():
        loaded.dump(_find_feeds(loaded, paths), Path(folder) / step)
    return len(steps)


def _main(model: str, dumps: str, folder: str) -> None:
    """What `npuq dump reference` runs."""
    try:
        steps = dump_like(model, dumps, folder)
    except ImportError as error:
        sys.exit(f"npuq: {sys.executable} has no {error.name}: install onnx and onnxruntime, "
                 "or set NPUQ_PYTHON")
    except Exception as error:  # ONNX Runtime's and protobuf's have no other base.
        sys.exit(_printable(f"npuq: {_explain(error, model)}"))
    print(_printable(f"Wrote the reference for {steps} step{'s' * (steps != 1)} to {folder}"))


def _explain(error: Exception, model: str) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, ValueError) else f"{model}: {error}"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.strip())
