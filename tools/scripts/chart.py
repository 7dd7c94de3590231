#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Draws each row of the performance page that has a target, so the two cannot disagree."""
import argparse
import re
from pathlib import Path
from typing import Iterator, NamedTuple

from matplotlib import pyplot, rcParams  # type: ignore[import]

TARGET = re.compile(r"at (least|most) ([\d.]+)")
MET, MISSED = "#2166ac", "#d6604d"


class Row(NamedTuple):
    section: str
    work: str
    # How many times better than its target.
    margin: float


def rows_of(page: Path) -> Iterator[Row]:
    section = ""
    for number, line in enumerate(page.read_text().splitlines(), 1):
        if line.startswith("## "):
            section = line[3:]
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        target = TARGET.search(cells[-1]) if cells else None
        if not target:
            continue
        margin = float(cells[-2]) / float(target[2])
        if target[1] == "most":
            margin = 1 / margin
        if (margin < 1) != ("missed" in cells[-1]):
            raise SystemExit(f"{page}:{number}: the verdict does not follow from the ratio")
        yield Row(section, cells[0].replace("`", ""), margin)


def draw(rows: list[Row], chart: Path) -> None:
    # Text stays text, and the same page gives the same file.
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "npuq", "font.size": 9})
    sections = {row.section: [r for r in rows if r.section == row.section] for row in rows}
    figure, plots = pyplot.subplots(
        len(sections), sharex=True, layout="constrained",
        figsize=(8.5, 0.17 * len(rows) + 0.35 * len(sections)),
        height_ratios=[len(its) for its in sections.values()])
    for plot, (section, its) in zip(plots, sections.items()):
        plot.barh(range(len(its)), [row.margin - 1 for row in its], left=1,
                  tick_label=[row.work for row in its],
                  color=[MISSED if row.margin < 1 else MET for row in its])
        plot.set(xscale="log", ylim=(len(its) - 0.5, -0.5))
        plot.set_title(section, loc="left", size=9, weight="bold")
        plot.axvline(1, color="black", linewidth=0.8)
        plot.minorticks_off()
    plots[-1].xaxis.set_major_formatter("{x:g}")
    plots[-1].set_xlabel("times the target: missed to the left of 1, met to the right")
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    draw(list(rows_of(arguments.page)), arguments.chart)


if __name__ == "__main__":
    main()
