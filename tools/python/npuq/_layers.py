# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Standing in for the calls of a PyTorch model's layers.

PyTorch's hooks will not do: they cost several times as much, turn off fused kernels, and in older
releases see neither keywords nor exceptions. So each module gets an attribute that hides the method
through which it is called, its own hooks included.
"""
from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType
from typing import Any, Optional

from ._arguments import torch

Call = Callable[..., Any]
# What a module had under each attribute that is now a stand-in.
_Hidden = dict[str, Optional[Call]]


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


class Method:
    """Stands in for a module's method. A copy of it is the method of the module's copy."""

    def __init__(self, module: Any, attribute: str, call: Call) -> None:
        self._module, self._attribute, self._call = module, attribute, call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._module, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._module, self._attribute)


def _put_back(attributes: dict[str, Any], hidden: _Hidden) -> dict[str, Any]:
    for attribute in hidden.keys() & attributes.keys():
        if hidden[attribute] is None:
            del attributes[attribute]
        else:
            attributes[attribute] = hidden[attribute]
    return attributes


def _reduce(hidden: _Hidden, module: Any, protocol: int) -> tuple[Any, ...]:
    def cleaned(part: Any) -> Any:
        has_stand_ins = isinstance(part, dict) and "__reduce_ex__" in part
        return _put_back(part.copy(), hidden) if has_stand_ins else part

    own: Call = type(module).__reduce_ex__
    make, args, *rest = own(module, protocol)
    return make, tuple(map(cleaned, args)), *map(cleaned, rest)


def _deepcopy(hidden: _Hidden, module: Any, memo: dict[int, Any]) -> Any:
    if _IGNORES_ATTRIBUTE and isinstance(module, torch.fx.GraphModule):
        # Those releases take no notice of the memo.
        bare = object.__new__(type(module))
        vars(bare).update(_put_back(vars(module).copy(), hidden))
        return bare.__deepcopy__({})
    memo.update((id(vars(module)[each]), vars(module)[each]) for each in hidden)
    copy = type(module).__deepcopy__(module, memo)
    _put_back(vars(copy), hidden)
    return copy


def _replicate(hidden: _Hidden, module: Any) -> Any:
    replica = type(module)._replicate_for_data_parallel(module)
    _put_back(vars(replica), hidden)
    return replica


_COPIERS: dict[str, Call] = {"__reduce_ex__": _reduce, "__deepcopy__": _deepcopy,
                             "_replicate_for_data_parallel": _replicate}


class StandIns:
    """The end of its with block puts back what was there."""

    def __init__(self) -> None:
        # By the module's id, since a subclass may not be hashable.
        self._hidden: dict[int, tuple[Any, _Hidden]] = {}

    def _set(self, module: Any, attribute: str, stand_in: Call) -> None:
        _, hidden = self._hidden.setdefault(id(module), (module, {}))
        hidden.setdefault(attribute, vars(module).get(attribute))
        vars(module)[attribute] = stand_in

    def add(self, module: Any, make: Callable[[Call], Call]) -> None:
        """make() is given the module's own call, and gives what stands in for it."""
        attribute = call_attribute(module)
        own = MethodType(_own_call, module) if _IGNORES_ATTRIBUTE else getattr(module, attribute)
        self._set(module, attribute, make(vars(module).get(attribute) or own))

    def add_method(self, module: Any, attribute: str, call: Call) -> None:
        """If its class has such a method. call() is given the module first."""
        if hasattr(type(module), attribute):
            self._set(module, attribute, Method(module, attribute, call))

    def keep_from_copies(self, module: Any) -> None:
        """A copy that shared the module's stand-ins would run the module, and not itself."""
        _, hidden = self._hidden[id(module)]
        for attribute, copier in _COPIERS.items():
            self.add_method(module, attribute, partial(copier, hidden))

    def remove(self) -> None:
        while self._hidden:
            _, (module, hidden) = self._hidden.popitem()
            _put_back(vars(module), hidden)

    def __enter__(self) -> StandIns:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
