# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The tensors among a PyTorch module's arguments, and the JSON that makes the call again."""
from __future__ import annotations

import dataclasses
from collections import namedtuple
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._core import Message

# By name, so that checking this package's types needs no PyTorch.
torch: Any = import_module("torch")

_PLAIN = (type(None), bool, int, float, str)
_MOST_DIMENSIONS = 8


def _readable(tensor: Any) -> Any:
    """None for a tensor that is no plain block of numbers."""
    if isinstance(tensor, torch.Tensor):
        if tensor.layout is not torch.strided or tensor.is_nested:
            return None
        if tensor.is_quantized:
            tensor = tensor.dequantize()
    return tensor.flatten() if tensor.ndim > _MOST_DIMENSIONS else tensor


def _fields(value: Any) -> dict[str, Any] | None:
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def tensors_in(value: Any) -> list[object]:
    """In the order in which they are written."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        return [_readable(value)]
    if not isinstance(value, (tuple, list)):
        value = (value if isinstance(value, Mapping) else _fields(value) or {}).values()
    return [tensor for each in value if not isinstance(each, _PLAIN) for tensor in tensors_in(each)]


def autocast_types(tensors: Sequence[object]) -> dict[str, str]:
    """What autocast now casts to, on the CPU and on the tensors' kinds of device."""
    if hasattr(torch, "get_autocast_dtype"):
        devices = {"cpu", *(each.device.type for each in tensors if isinstance(each, torch.Tensor))}
        types = {each: torch.get_autocast_dtype(each) for each in devices
                 if torch.amp.is_autocast_available(each) and torch.is_autocast_enabled(each)}
    else:  # Before 2.4, each kind of device has its own calls.
        types = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
    return {device: str(dtype).removeprefix("torch.") for device, dtype in types.items()}


def dtype_named(name: str) -> Any:
    if not isinstance(vars(torch).get(name), torch.dtype):
        raise ValueError(f"this PyTorch has no type {name}")
    return getattr(torch, name)


class Encoder:
    """A tensor becomes its place in tensors, where it stands once however often it is given."""

    def __init__(self) -> None:
        self.tensors: list[object] = []
        self._places: dict[int, int] = {}

    def _place(self, value: Any, readable: object) -> int:
        place = self._places.setdefault(id(value), len(self.tensors))
        if place == len(self.tensors):
            self.tensors.append(readable)
        return place

    def _tensor(self, value: Any) -> Any:
        readable = _readable(value)
        if readable is None or value.is_quantized:
            return {"kind": "other", "type": "sparse, nested or quantized tensor"}
        return {"kind": "tensor", "input": self._place(value, readable),
                "dtype": str(value.dtype).removeprefix("torch."), "shape": value.shape,
                "strides": value.stride(), "on_cpu": value.is_cpu}

    def encode(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        if isinstance(value, tuple):
            return {"kind": "tuple", "items": [self.encode(each) for each in value],
                    "fields": getattr(value, "_fields", None)}
        if isinstance(value, (np.ndarray, np.generic)):
            return {"kind": "array", "input": self._place(value, _readable(np.asarray(value))),
                    "dtype": value.dtype.str, "shape": value.shape}
        is_mapping = isinstance(value, (Mapping, Message))
        items = {key: value[key] for key in value.keys()} if is_mapping else _fields(value)
        if items is None:
            return {"kind": "other", "type": type(value).__name__}
        return {"kind": "dict" if is_mapping else "object",
                "items": [[self.encode(key), self.encode(each)] for key, each in items.items()]}


class Decoder:
    """Raises ValueError for what the dump cannot give back. Nothing in it names code to run."""

    def __init__(self, inputs: Sequence[bytearray | None], device: Any) -> None:
        self._inputs, self._device = inputs, device
        self._made: dict[int, Any] = {}

    def _tensor(self, data: bytearray, described: Mapping[str, Any]) -> Any:
        dtype, shape, strides = (described[key] for key in ("dtype", "shape", "strides"))
        # The layout chooses the kernel, and with it the last bits of the result.
        tensor = torch.empty_strided(shape, strides, dtype=dtype_named(dtype),
                                     device="cpu" if described["on_cpu"] else self._device)
        if data:
            once = tuple(slice(None if stride else 1) for stride in strides)
            tensor[once].copy_(torch.frombuffer(data, dtype=tensor.dtype).reshape(shape)[once])
        return tensor

    def _input(self, described: Mapping[str, Any]) -> Any:
        place = described["input"]
        data = self._inputs[place] if place < len(self._inputs) else None
        if data is None and 0 in described["shape"]:
            data = bytearray()
        if data is None:
            raise ValueError(f"the model's input {place} is missing")
        if place not in self._made:
            self._made[place] = (
                self._tensor(data, described) if described["kind"] == "tensor" else
                np.frombuffer(data, described["dtype"]).reshape(described["shape"]))
        return self._made[place]

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(each) for each in value]
        if not isinstance(value, dict):
            return value
        if value["kind"] in ("tensor", "array"):
            return self._input(value)
        if value["kind"] == "other":
            raise ValueError(f"the model was given a {value['type']}, which a dump cannot keep")
        items = self.decode(value["items"])
        if value["kind"] != "tuple":
            return dict(items) if value["kind"] == "dict" else SimpleNamespace(**dict(items))
        packed = torch.nn.utils.rnn.PackedSequence
        if value["fields"] == list(packed._fields):
            return packed(*items)
        make: Any = namedtuple
        return make("Arguments", value["fields"])(*items) if value["fields"] else tuple(items)
