# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Comparing dumps. The command does it, in a process that Ctrl-C can end at any point."""
from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_COMMAND = Path(__file__).parent / "bin/npuq"
_EXIT_USAGE = 2


class Comparison(dict[str, Any]):
    """What "npuq dump compare --json" prints. It is true only if it has passed."""

    def __bool__(self) -> bool:
        return bool(self["passed"])

    def __repr__(self) -> str:
        return str(self["summary"]).rstrip()


def _as_arguments(options: Mapping[str, object]) -> Iterator[str]:
    for name, given in options.items():
        option = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield f"{option}={value}"


def compare(tested: str | os.PathLike[str], reference: str | os.PathLike[str],
            **options: object) -> Comparison:
    """Finds where the dumps in tested leave those in reference.

    The options are those of "npuq dump compare", as in tolerance=1e-3, html="report.html" or
    raw=True. A list repeats one.
    """
    # Importing it would slow down every stage's start.
    import subprocess

    for path in tested, reference:
        os.stat(path)
    command = subprocess.run([_COMMAND, "dump", "compare", "--json", *_as_arguments(options), "--",
                              tested, reference], capture_output=True, encoding="utf-8",
                             errors="replace")
    complaint = command.stderr.strip() or f"the comparison ended with status {command.returncode}"
    if command.returncode == _EXIT_USAGE:
        raise ValueError(complaint)
    if command.returncode < 0 or not command.stdout:
        raise OSError(complaint)
    comparison = Comparison(json.loads(command.stdout))
    # Such as a report that could not be written.
    if comparison and command.returncode:
        raise OSError(complaint)
    sys.stderr.write(command.stderr)
    return comparison
