# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Routes and routers."""
from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Union

from ._background import Background

Names = Union[str, Iterable[str]]


def as_names(queues: Names) -> tuple[str, ...]:
    return (queues,) if isinstance(queues, str) else tuple(queues)


class Route(NamedTuple):
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    hash: bool = False
    merge: bool = False
    gap_timeout: float | None = None
    stride: int = 0
    depth: int = 0


class Router(Background):
    """From Group.route() or Group.router(). A Group has one at a time."""
