# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Standing in for the calls of a PyTorch model's layers.

PyTorch's hooks will not do: they cost several times as much, turn off fused kernels, and in older
releases see neither keywords nor exceptions. So each module gets an attribute that hides the method
through which it is called, its own hooks included.
"""
from __future__ import annotations

from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from ._arguments import torch

Call = Callable[..., Any]


def _call_through_attribute(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    stand_in = module.__dict__.get("_call_impl")
    return stand_in(*args, **kwargs) if stand_in else _own_call(module, *args, **kwargs)


# Before 2.1, PyTorch calls the method without looking for such an attribute.
_own_call = torch.nn.Module._call_impl
_IGNORES_ATTRIBUTE = torch.nn.Module.__call__ is _own_call
if _IGNORES_ATTRIBUTE:
    torch.nn.Module.__call__ = _call_through_attribute


def is_compiled_wrapper(module: Any) -> bool:
    return type(module).__name__ == "OptimizedModule"


def class_name(module: Any) -> str:
    if is_compiled_wrapper(module):
        return class_name(module._orig_mod)
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", "ScriptModule"))
    return type(module).__name__


def call_attribute(module: Any) -> str:
    return "_compiled_call_impl" if vars(module).get("_compiled_call_impl") else "_call_impl"


def hides_layers(module: Any) -> bool:
    """Whether it runs its layers without calling them, or calls copies of them."""
    return (isinstance(module, (torch.jit.ScriptModule, torch.nn.DataParallel))
            or is_compiled_wrapper(module) or call_attribute(module) != "_call_impl")


def layers_of(model: Any) -> Iterator[tuple[str | None, Any]]:
    """The model itself, which has no name, and then each layer under the first of its names."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
    seen, left = set(), [("", model)]
    while left:
        name, module = left.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield name or None, module
        if not hides_layers(module):
            left += [(f"{name}.{own}" if name else own, child)
                     for own, child in module.named_children()][::-1]


class StandIns:
    """The end of its with block puts back what was there."""

    def __init__(self) -> None:
        self._hidden: list[tuple[Any, str, Call | None]] = []

    def add(self, module: Any, make: Callable[[Call], Call], attribute: str | None = None) -> None:
        attribute = attribute or call_attribute(module)
        before = vars(module).get(attribute)
        own = MethodType(_own_call, module) if _IGNORES_ATTRIBUTE else getattr(module, attribute)
        self._hidden.append((module, attribute, before))
        vars(module)[attribute] = make(before or own)

    def remove(self) -> None:
        while self._hidden:
            module, attribute, before = self._hidden.pop()
            if before is None:
                vars(module).pop(attribute, None)
            else:
                vars(module)[attribute] = before

    def __enter__(self) -> StandIns:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
