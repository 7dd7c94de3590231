# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Checks npuq dump against numpy, on files that npuq did not write. The argument picks a check."""

import csv
import itertools
import json
import math
import struct
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(5)
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NC1HWC0_C04": 12,
           "HWCN": 16, "C1HWNCoC0": 25, "NDHWC": 27, "FRACTAL_ZZ": 28, "FRACTAL_NZ": 29,
           "NCDHW": 30, "DHWCN": 31, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33}
NATIVE = {1: "f4", 2: "f2", 3: "i1", 4: "u1", 5: "i2", 6: "u2", 7: "i4", 8: "i8", 9: "u4", 10: "u8",
          11: "?", 12: "f8", 16: "c8", 17: "c16", 18: "i1", 19: "i2", 20: "i4", 21: "u1", 22: "u2"}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def dims(shape):
    return field(1, b"".join(varint(int(size)) for size in shape))


def write_dump(folder, name, dtype, shape, payload, layout="ND", original=None, groups=0):
    output = field(1, dtype) + field(2, FORMATS[layout]) + field(3, dims(shape))
    if original:
        output += field(4, field(1, name.encode()) + field(4, FORMATS[original[0]]))
        output += field(7, dims(original[1]))
    header = field(1, b"2.0") + field(3, output + field(6, len(payload)) + field(8, groups))
    folder.mkdir(exist_ok=True)
    path = folder / f"Op.{name}.1.1.1700000000000000"
    path.write_bytes(struct.pack("<Q", len(header)) + header + payload)


def npuq(*arguments, status=0):
    run = subprocess.run(["npuq", "dump", *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == status and not run.stderr, run.stdout + run.stderr
    return run.stdout


def minifloat(code, exponent_bits, mantissa_bits, bias):
    exponent, mantissa = divmod(code % (1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    size = (bool(exponent) + mantissa / (1 << mantissa_bits)) * 2.0 ** (max(exponent, 1) - bias)
    return -size if code >> exponent_bits + mantissa_bits else size


# By dump number: the bits of a code, and the value of each.
CODED = {
    28: (4, lambda code: code - 16 * (code > 7)),
    29: (1, float),
    30: (2, lambda code: code - 4 * (code > 1)),
    31: (2, float),
    34: (8, lambda code: np.uint16(code << 8).view("f2")),
    35: (8, lambda code: math.nan if code & 127 == 127 else minifloat(code, 4, 3, 7)),
    36: (8, lambda code: math.nan if code == 255 else 2.0 ** (code - 127)),
    37: (6, lambda code: minifloat(code, 3, 2, 3)),
    38: (6, lambda code: minifloat(code, 2, 3, 1)),
    39: (4, lambda code: minifloat(code, 2, 1, 1)),
    40: (4, lambda code: minifloat(code, 1, 2, 1)),
    # The codes for 1 to 1.875 and their negatives; tensor_test.c has the rest.
    33: (8, lambda code: (-1) ** (code >> 7) * (1 + code % 8 / 8) if code & 120 == 8 else math.nan),
}
BF16, COMPLEX32 = 27, 32
TYPES = [*NATIVE, *CODED, BF16, COMPLEX32]


def random_payload(dtype, count):
    """Finite values, as bytes and as the array that an export should hold."""
    if dtype in CODED:
        bits, decode = CODED[dtype]
        table = np.array([decode(code) for code in range(1 << bits)], "f4")
        codes = RANDOM.choice(np.flatnonzero(np.isfinite(table)), count)
        stream = (codes[:, None] >> np.arange(bits) & 1).astype("u1")
        return np.packbits(stream,
                           bitorder="big" if bits == 1 else "little").tobytes(), table[codes]
    if dtype == BF16:
        codes = RANDOM.standard_normal(count, "f4").view("u4") >> 16
        return codes.astype("u2").tobytes(), (codes << 16).view("f4")
    if dtype == COMPLEX32:
        parts = RANDOM.standard_normal(2 * count).astype("f2")
        return parts.tobytes(), parts.astype("f4").view("c8")
    native = np.dtype(NATIVE[dtype])
    if native.kind in "iu":
        limits = np.iinfo(native)
        values = RANDOM.integers(limits.min, limits.max, count, native, endpoint=True)
    elif native.kind == "c":
        values = RANDOM.standard_normal(2 * count).view("c16").astype(native)
    else:
        values = RANDOM.standard_normal(count)
        values = values > 0 if native.kind == "b" else values.astype(native)
    return values.tobytes(), values


def blocks(size, block):
    return -(-size // block)


def tiled(layout, shape, c0):
    *batch, rows, columns = (1, *shape) if len(shape) == 1 else shape
    m1, k1 = blocks(rows, 16), blocks(columns, c0)
    b, m, k = np.indices((math.prod(batch), rows, columns))
    if layout == "FRACTAL_NZ":
        return (*batch, k1, m1, 16, c0), ((b * k1 + k // c0) * m1 * 16 + m) * c0 + k % c0
    return (*batch, m1, k1, 16, c0), (
        (((b * m1 + m // 16) * k1 + k // c0) * 16 + m % 16) * c0 + k % c0)


def places(layout, letters, shape, c0, groups):
    """The device's shape, and where in it each original element lies."""
    if letters == "ND":
        return tiled(layout, shape, c0)
    size = dict.fromkeys("NCDHW", 1) | dict(zip(letters, shape))
    at = dict.fromkeys("NCDHW", 0) | dict(zip(letters, np.indices(shape)))
    (N, C, D, H, W), (n, c, d, h, w) = size.values(), at.values()
    c1 = blocks(C, c0)
    if layout.startswith("NC1HWC0"):
        device, index = (N, c1, H, W, c0), (n, c // c0, h, w, c % c0)
    elif layout == "NDC1HWC0":
        device, index = (N, D, c1, H, W, c0), (n, d, c // c0, h, w, c % c0)
    elif layout == "C1HWNCoC0":
        device, index = (c1, H, W, N, c0, c0), (c // c0, h, w, n, c % c0, c % c0)
    elif layout.startswith("FRACTAL_Z"):
        kernels = N // groups
        shared = min(groups, math.lcm(math.lcm(C, c0) // C, math.lcm(kernels, 16) // kernels))
        c1, n1, group = blocks(shared * C, c0), blocks(shared * kernels, 16), n // kernels
        c, n = group % shared * C + c, group % shared * kernels + n % kernels
        device = (blocks(groups, shared) * D * c1 * H * W, n1, 16, c0)
        index = ((((group // shared * D + d) * c1 + c // c0) * H + h) * W + w, n // 16, n % 16,
                 c % c0)
    else:
        device, index = [size[x] for x in layout], [at[x] for x in layout]
    return device, np.ravel_multi_index(index, device)


LAYOUTS = [
    *[(layout, letters, 1) for layout in ("NC1HWC0", "NC1HWC0_C04", "FRACTAL_Z", "C1HWNCoC0")
      for letters in ("NCHW", "NHWC", "HWCN")],
    *[(layout, letters, 1) for layout in ("NDC1HWC0", "FRACTAL_Z_3D")
      for letters in ("NCDHW", "NDHWC", "DHWCN")],
    *[("FRACTAL_Z", letters, groups) for letters in ("NCHW", "HWCN") for groups in (2, 5, 20)],
    ("FRACTAL_NZ", "ND", 1), ("FRACTAL_ZZ", "ND", 1),
    ("NCHW", "NHWC", 1), ("NHWC", "NCHW", 1), ("NCHW", "HWCN", 1), ("NDHWC", "NCDHW", 1),
]


def random_shape(letters, groups):
    if letters == "ND":
        return (*RANDOM.integers(1, 4, RANDOM.integers(3)),
                *RANDOM.integers(1, 50, RANDOM.integers(1, 3)))
    limits = {"N": 20 if groups == 1 else 10, "C": 40 if groups == 1 else 10, "D": 3, "H": 6,
              "W": 6}
    return tuple(RANDOM.integers(1, limits[x]) * (groups if x == "N" else 1) for x in letters)


def write_random(folder, name, dtype, layout, letters, groups, shape):
    """The padding is as random as the rest. Returns the original."""
    c0 = 4 if layout.endswith("C04") else 32 if dtype in (3, 4) else 16
    device, index = places(layout, letters, shape, c0, groups)
    payload, values = random_payload(dtype, math.prod(device))
    write_dump(folder, name, dtype, device, payload, layout, (letters, shape), groups)
    return values[index].reshape(shape)


def write_every_kind(folder):
    originals = {}
    for dtype, (layout, letters, groups) in itertools.product(TYPES, LAYOUTS):
        name = f"{dtype}_{layout}_{letters}_{groups}"
        originals[name] = write_random(folder, name, dtype, layout, letters, groups,
                                       random_shape(letters, groups))
    return originals


def as_doubles(array):
    real = array.astype("c16").ravel().view("f8") if array.dtype.kind == "c" else array
    return real.astype("f8").ravel()


def check_exports_and_statistics(work):
    originals = write_every_kind(work / "dumps")
    npuq("export", work / "dumps", "--out", work / "out")
    exports = {path.name.split(".")[1]: path for path in (work / "out").iterdir()}
    for name, original in originals.items():
        got = np.load(exports[name])
        assert got.dtype == original.dtype and np.array_equal(got, original), name
        assert exports[name].name.endswith(f".output.0.{'x'.join(map(str, got.shape))}.npy"), name
    reports = json.loads(npuq("stats", work / "dumps", "--json"))["dumps"]
    assert len(reports) == len(originals)
    for report in reports:
        values, got = as_doubles(originals[report["op_name"]]), report["tensors"][0]["stats"]
        assert (got["count"], float(got["min"]), float(got["max"])) == (
            values.size, values.min(), values.max()), report
        precision = 2e-7 if originals[report["op_name"]].dtype.kind in "fc" else 1e-12
        assert abs(got["mean"] - values.mean()) <= precision * np.abs(values).mean(), report
        assert math.isclose(got["l2norm"], np.linalg.norm(values), rel_tol=precision), report


def weights(values):
    if values.max() > values.min():
        values = (values - values.min()) / (values.max() - values.min())
    values = np.maximum(values, 2.0**-23)
    return values / values.sum()


def assert_metrics(row, tested, reference):
    a, b = as_doubles(tested), as_doubles(reference)
    counted = np.abs(b) > 2.0**-52
    error, relative = np.abs(a - b), np.abs(a[counted] / b[counted] - 1)
    p, q = weights(a), weights(b)
    expected = {
        "max_absolute_error": error.max(), "mean_absolute_error": error.mean(),
        "root_mean_square_error": math.sqrt(np.mean(error**2)),
        "accumulated_relative_error": relative.sum(), "max_relative_error": relative.max(initial=0),
        "mean_relative_error": relative.sum() / a.size, "kl_divergence": np.sum(p * np.log(p / q)),
        "relative_distance": np.linalg.norm(error) / np.linalg.norm(b),
        "deviation": a.std(), "reference_deviation": b.std(), "mean": a.mean(),
        "reference_mean": b.mean(),
    }
    if a.any() and a.size > 1:
        expected["cosine"] = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    for name, value in expected.items():
        assert math.isclose(row["metrics"][name], value, rel_tol=1e-8, abs_tol=1e-9), (
            name, value, row)


def check_metrics(work):
    originals, references = write_every_kind(work / "a"), {}
    (work / "b").mkdir()
    for number, (name, original) in enumerate(originals.items()):
        references[name] = (original + RANDOM.standard_normal(original.shape)).astype(
            "c16" if original.dtype.kind == "c" else "f8", order="F" if number % 2 else "C")
        np.save(work / "b" / f"{name}.0.1700000000000000.npy", references[name])
    rows = json.loads(npuq("compare", work / "a", work / "b", "--json", status=1))["rows"]
    assert len(rows) == len(originals)
    for row in rows:
        assert_metrics(row, originals[row["op_name"]], references[row["op_name"]])


def check_large_tensors(work):
    """They span several slabs, whose ends fall in the middle of rows."""
    shape = (1, 35, 211, 301)
    a = write_random(work / "a", "big", 2, "NC1HWC0", "NCHW", 1, shape)
    b = write_random(work / "b", "big", 1, "NHWC", "NCHW", 1, shape)
    assert_metrics(json.loads(npuq("compare", work / "a", work / "b", "--json",
                                   status=1))["rows"][0], a, b)
    npuq("export", work / "a", "--out", work / "out")
    assert np.array_equal(np.load(next((work / "out").iterdir())), a)


def check_raw_and_long_names(work):
    name = "n" * 225
    payload, values = random_payload(2, 2 * 16)
    write_dump(work / "a", name, 2, (1, 1, 1, 2, 16), payload, "NC1HWC0", ("NCHW", (1, 3, 1, 2)))
    npuq("export", work / "a", "--out", work / "out", "--raw")
    whole = f"Op.{name}.1.1.1700000000000000.output.0.npy"
    short = uuid.uuid3(uuid.NAMESPACE_DNS, whole).hex + ".npy"
    assert np.array_equal(np.load(work / "out" / short), values.reshape(1, 1, 1, 2, 16))
    assert (work / "out" / "mapping.csv").read_text() == f"{short},{whole}\n"
    npuq("export", work / "a", "--out", work / "again")
    npuq("compare", work / "a", work / "again")


def check_sample_comparison(work, samples):
    npuq("compare", samples / "a", samples / "b", "--raw", "--csv", work / "got.csv", status=1)
    assert (work / "got.csv").read_bytes().count(b"\r\n") == 13
    with open(work / "got.csv") as ours, open(samples / "expected" / "compare_a_b.csv") as theirs:
        for got, expected in zip(csv.reader(ours), csv.reader(theirs), strict=True):
            # CANN's tool forgets what it knew of a pair that it did not compare.
            columns = [0, 2, 5, *range(10, 20)] if expected[1] == "NaN" else range(20)
            for i in columns:
                assert got[i] == expected[i] or math.isclose(float(got[i]), float(expected[i]),
                                                             rel_tol=1e-6), got


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[f"check_{sys.argv[1]}"](Path(scratch), *map(Path, sys.argv[2:]))
