# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What the extension module calls for metadata, failures, and tensors that are not numpy's."""
from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_DLPACK_VERSION = (1, 1)
_HOST = (1, 0)
_FAILURE_TEXT_SIZE = 4095
_PLAIN = {bool, int, float, complex}


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's numbers, and any framework's arrays
        return value.tolist()
    raise TypeError(f"metadata is JSON, which has no {type(value).__name__}")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_json).encode
decode_meta = json.JSONDecoder().decode


def encode_meta(meta: Mapping[str, Any]) -> str:
    if not isinstance(meta, (dict, Mapping)):
        raise TypeError(f"metadata is a dict, not {type(meta).__name__}")
    return _encode(meta)


def explain_failure(why: str | BaseException) -> bytes:
    """An exception's own line comes first, and then as much of its traceback's end as fits."""
    import traceback

    def encode(text: str) -> bytes:
        return text.replace("\0", "\\0").encode(errors="backslashreplace")

    if not isinstance(why, BaseException):
        return encode(str(why))
    line = encode(f"{type(why).__name__}: {why}")[:_FAILURE_TEXT_SIZE // 2] + b"\n"
    whole = encode("".join(traceback.format_exception(type(why), why, why.__traceback__)))
    return line + whole[len(line) - _FAILURE_TEXT_SIZE:]


def _from_torch(torch: Any, tensor: Any) -> tuple[Any, Any]:
    # DLPack cannot say that the values are yet to be conjugated or negated.
    if not tensor.is_cpu or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    dtype = tensor.dtype
    # Releases have had these types for years before they would export them.
    if dtype is torch.bool or (tensor.element_size() == 1 and dtype.is_floating_point):
        return torch.to_dlpack(tensor.detach().view(torch.uint8)), dtype
    return torch.to_dlpack(tensor), None


def _kinds(items: list[Any] | tuple[Any, ...]) -> Iterator[str]:
    """The type of each array among the items, and "number" for Python's own."""
    if set(map(type, items)) <= _PLAIN:
        yield from ["number"] * bool(items)
        return
    for item in items:
        if isinstance(item, (list, tuple)):
            yield from _kinds(item)
        elif hasattr(item, "dtype"):
            yield f"{str(item.dtype).removeprefix('torch.')}{list(item.shape) or ''}"
        else:
            yield "number" if type(item) in _PLAIN else type(item).__name__


def as_tensor(data: Any) -> tuple[Any, Any]:
    """An array or a DLPack capsule, and the type that its bytes really have or None."""
    torch = sys.modules.get("torch")
    if isinstance(data, getattr(torch, "Tensor", ())):
        return _from_torch(torch, data)
    if hasattr(data, "__dlpack__"):
        try:
            return data.__dlpack__(max_version=_DLPACK_VERSION, dl_device=_HOST), None
        except TypeError:  # The protocol's own way to find a producer from before version 1.
            return data.__dlpack__(), None
    if isinstance(data, (list, tuple)):
        kinds = list(dict.fromkeys(_kinds(data)))
        if len(kinds) > 1:
            raise TypeError(f"a list of {kinds[0]} and {kinds[1]} is not one tensor; "
                            "name each in a dict")
    return np.asarray(data), None
