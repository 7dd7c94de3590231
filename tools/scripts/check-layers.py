#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Fails if a folder of runtime/ uses a later one, or if some of its files use each other.

Usage: check-layers.py MAP BUILD_FOLDER

MAP is the page that lists the folders in order, each indented by two spaces. A use is an #include,
or a symbol that an object in BUILD_FOLDER leaves undefined, so calls of the API count too.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RUNTIME = Path("runtime")

# core/ is freestanding: whoever compiles it, the module or a back end, supplies these.
SUPPLIED_TO_CORE = {"npuq_shm_wake", "npuq_shm_pause"}


class Use(NamedTuple):
    user: Path
    used: Path
    what: str


def folder_of(source: Path) -> str:
    return source.relative_to(RUNTIME).parts[0]


def symbols(build: Path, source: Path, which: str) -> list[str]:
    command = ["nm", "--extern-only", "--format=just-symbols", which]
    command.append(str(build / "obj" / source.with_suffix(".o")))
    return subprocess.check_output(command, text=True).split()


def calls(build: Path, sources: list[Path]) -> Iterator[Use]:
    homes = {name: each for each in sources for name in symbols(build, each, "--defined-only")}
    for source in sources:
        supplied = SUPPLIED_TO_CORE if folder_of(source) == "core" else set()
        for name in symbols(build, source, "--undefined-only"):
            if name in homes and name not in supplied:
                yield Use(source, homes[name], name)


def includes(files: list[Path]) -> Iterator[Use]:
    for file in files:
        for name in re.findall(r'^#include "(\w+/.+)"', file.read_text(), re.MULTILINE):
            yield Use(file, RUNTIME / name, name)


def problems(order: list[str], build: Path) -> Iterator[str]:
    files = sorted(each for each in RUNTIME.glob("*/**/*.[ch]") if folder_of(each) != "include")
    if strays := {folder_of(each) for each in files} ^ set(order):
        yield f"the map and runtime/ disagree on: {', '.join(sorted(strays))}"
        return

    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for use in [*includes(files), *calls(build, [each for each in files if each.suffix == ".c"])]:
        if order.index(folder_of(use.used)) > order.index(folder_of(use.user)):
            yield f"{use.user} uses {use.what}, but {folder_of(use.used)}/ comes later"
        # Within core/, every step of the protocol may have to wake a sleeper or free an mbuf.
        elif use.used.suffix == ".c" and folder_of(use.user) != "core":
            graph.add(str(use.user), str(use.used))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield "these files call each other: " + " -> ".join(reversed(error.args[1]))


def main() -> None:
    page, build = map(Path, sys.argv[1:])
    order = re.findall(r"^  (\w+)/ ", page.read_text(), re.MULTILINE)
    sys.exit("\n".join(problems(order, build)) or None)


if __name__ == "__main__":
    main()
