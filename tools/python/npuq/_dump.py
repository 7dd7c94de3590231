# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Dump files."""
from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import _core


@dataclass(frozen=True, eq=False)
class Tensor:
    """array is None if the tensor is missing. dtype is the device's, and format the array's."""

    array: NDArray[Any] | None
    dtype: str
    format: str
    original_name: str
    may_have_changed: bool
    of_model: bool
    # Its name in the message that held it, or "".
    name: str = ""


@dataclass(frozen=True, eq=False)
class Dump:
    op_name: str
    op_type: str
    summary: str
    inputs: list[Tensor]
    outputs: list[Tensor]


def load_dump(path: str | os.PathLike[str], *, raw: bool = False) -> Dump:
    """Reads a dump file's tensors in their original layout, or with raw in the device's."""
    name, kind, summary, tensors = _core.load_dump(os.fsencode(path), raw)
    return Dump(name, kind, summary,
                [Tensor(*fields) for role, fields in tensors if role == "input"],
                [Tensor(*fields) for role, fields in tensors if role == "output"])
