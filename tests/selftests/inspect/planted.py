# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Plants faults in the networks of networks.py, and counts what "npuq dump compare" makes of them.

Usage: planted.py FIRST_SEED SEEDS. It prints the rates, and fails if one misses its target.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from networks import KINDS, Fault, cnn, run_network, transformer

RANKED_FIRST = 0.95
# Fewer faults than this cannot show a rate, and may fall short of it by two standard deviations.
ENOUGH_FAULTS = 500


def save(folder, ops, dtype):
    """The arrays go to "all"; "outputs" has no inputs, as a framework's dump may not."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in "all", "outputs":
        (folder / name).mkdir(parents=True)
    for number, (kind, name, inputs, output) in enumerate(ops):
        stem = f"{kind}.{name}.{number}.0.{1700000000000000 + number}"
        for index, values in enumerate(inputs):
            np.save(folder / "all" / f"{stem}.input.{index}.npy", values.astype(dtype))
        file = f"{stem}.output.0.npy"
        np.save(folder / "all" / file, output.astype(dtype))
        os.link(folder / "all" / file, folder / "outputs" / file)


def compare(work, dumped):
    done = subprocess.run(["npuq", "dump", "compare", work / "run" / dumped,
                           work / "reference" / dumped, "--json"], capture_output=True, check=False)
    assert not done.stderr, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == (not result["passed"])
    return result


def try_run(work, network, seed, precision, fault, counts):
    ops = run_network(network, seed, precision, fault)
    save(work / "run", ops, "f2" if precision == "fp16" else "f4")
    result = compare(work, "all")
    found = {"sound runs": not fault, "faults": bool(fault)}
    if fault:
        found["faults that fail"] = not result["passed"]
        for column, each in ("first", result), ("first, by outputs", compare(work, "outputs")):
            found[column] = each["ranking"][0]["op_name"] == ops[fault.op][1]
    else:
        found["sound runs that pass"] = result["passed"]
    counts.update({(precision, network.__name__, key): value + 0 for key, value in found.items()})
    if precision == "fp16" and result["passed"] == bool(fault):
        print(f"{network.__name__}, seed {seed}, {fault}: {result['summary']}", file=sys.stderr)


def measure(work, seeds):
    counts = Counter()
    for seed in seeds:
        for network in cnn, transformer:
            reference = run_network(network, seed, "fp32")
            random = np.random.default_rng([seed, len(reference)])
            save(work / "reference", reference, "f4")
            try_run(work, network, seed, "bf16", None, counts)
            for precision in "fp16", "int8":
                try_run(work, network, seed, precision, None, counts)
                for kind in KINDS:
                    fault = Fault(int(random.integers(len(reference))), kind,
                                  10 ** random.uniform(-1, 0), int(random.integers(1 << 32)))
                    try_run(work, network, seed, precision, fault, counts)
    return counts


def check(counts):
    def total(precision, key):
        return sum(counts[precision, network, key] for network in ("cnn", "transformer"))

    assert total("fp16", "sound runs that pass") == total("fp16", "sound runs")
    assert total("fp16", "faults that fail") == total("fp16", "faults")
    for precision in "fp16", "int8":
        faults = total(precision, "faults")
        slack = 2 * (faults * RANKED_FIRST * (1 - RANKED_FIRST)) ** 0.5 * (faults < ENOUGH_FAULTS)
        assert total(precision, "first") >= RANKED_FIRST * faults - slack, precision


def main(first, count):
    with tempfile.TemporaryDirectory() as scratch:
        counts = measure(Path(scratch), range(first, first + count))
    for row in sorted({key[:2] for key in counts}):
        print(*row, ", ".join(f"{key[2]}: {n}" for key, n in counts.items() if key[:2] == row))
    check(counts)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
