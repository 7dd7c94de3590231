# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""numpy's side of the tensor and dump benchmarks. Each command prints the seconds that it took."""

import csv
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

EPSILON = 2.0**-52
Floats = NDArray[np.float32]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def figures_of(values: NDArray[np.generic]) -> list[object]:
    found: list[object] = [values.max(), values.min(), values.mean(dtype="f8")]
    if values.dtype.kind == "f":
        found += [np.count_nonzero(test) for test in
                  (np.isnan(values), values == -np.inf, values == np.inf)]
    return [*found, np.linalg.norm(values.astype("f4", copy=False))]


def stats(dtype: str, size: str, repeats: str) -> float:
    count = int(size) // np.dtype(dtype).itemsize
    values = np.resize((np.random.default_rng(1).standard_normal(65536) * 30).astype(dtype), count)
    return seconds(lambda: figures_of(values), int(repeats))


def layout(dtype: str, shape: str, axes: str, repeats: str) -> float:
    """The device's tensor has no padding, so one transposing copy restores the original."""
    stored = np.ones([int(size) for size in shape.split("x")], dtype)
    view = stored.transpose([int(axis) for axis in axes])
    restored = np.ones(view.shape, dtype)
    return seconds(lambda: np.copyto(restored, view), int(repeats))


def load_halves(path: Path) -> NDArray[np.float16]:
    """Skips the header: the script is told that the payload is one flat FLOAT16 tensor."""
    data = path.read_bytes()
    return np.frombuffer(data, "f2", offset=8 + struct.unpack_from("<Q", data)[0])


def load(path: Path) -> Floats:
    return load_halves(path).astype("f4")


def weights(values: Floats) -> Floats:
    low, high = values.min(), values.max()
    scaled = np.maximum((values - low) / (high - low) if high > low else values, 2.0**-23)
    return scaled / scaled.sum()


def metrics(a: Floats, b: Floats) -> list[float]:
    error = np.abs(a - b)
    relative = np.abs(np.divide(a, b, out=np.ones_like(a), where=np.abs(b) > EPSILON) - 1)
    distance, norm, total = np.linalg.norm(error), np.linalg.norm(b), relative.sum()
    p, q = weights(a), weights(b)
    return [a @ b / np.linalg.norm(a) / norm, error.max(), total, distance / norm,
            p @ np.log(p / q), a.mean(dtype="f8"), a.std(dtype="f8"), b.mean(dtype="f8"),
            b.std(dtype="f8"), error.mean(), distance / a.size**0.5, relative.max(), total / a.size]


def compare(tested: str, reference: str, table: str) -> float:
    def work() -> None:
        references = {path.name.split(".")[1]: path for path in Path(reference).iterdir()}
        with open(table, "w", newline="") as file:
            for path in sorted(Path(tested).iterdir()):
                name = path.name.split(".")[1]
                figures = metrics(load(path), load(references[name]))
                csv.writer(file).writerow([name, *(f"{figure:.6f}" for figure in figures)])

    return seconds(work)


def list_stats(dumps: str, listing: str) -> float:
    def work() -> None:
        with open(listing, "w") as file:
            for path in sorted(Path(dumps).iterdir()):
                print(path.name, *figures_of(load(path)), file=file)

    return seconds(work)


def export(dumps: str, folder: str) -> float:
    def work() -> None:
        Path(folder).mkdir()
        for path in Path(dumps).iterdir():
            np.save(f"{folder}/{path.name}.output.0.npy", load_halves(path))

    return seconds(work)


COMMANDS: dict[str, Callable[..., float]] = {
    "stats": stats, "layout": layout, "compare": compare, "list": list_stats, "export": export}

if __name__ == "__main__":
    print(COMMANDS[sys.argv[1]](*sys.argv[2:]))
