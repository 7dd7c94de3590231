# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What to dump."""
from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Union

from . import _core
from ._background import Task

Settings = Union[str, "os.PathLike[str]", Mapping[str, Any], None]


def encode_settings(settings: Settings) -> bytes | str | None:
    """A path as bytes, or JSON as a str."""
    if not isinstance(settings, Mapping):
        return None if settings is None else os.fsencode(settings)
    # The library would take a forgotten "dump" for a file that is about something else.
    whole = settings if any(key.lower() == "dump" for key in settings) else {"dump": {**settings}}
    return json.dumps({**whole}, default=os.fspath)


def configure_dumps(settings: Settings) -> None:
    """Has this process follow an acl.json, or a dict like its "dump" object. None undoes it."""
    _core.configure_dumps(encode_settings(settings))


def flush_dumps() -> dict[str, int]:
    """Returns once every ended operator's dump is on disk, with the counts of this process.

    Raises the error of the first dump that could not be written since the last flush.
    """
    return Task(_core.flush_dumps).result()
