#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Gives the command files at and past each documented limit, with memory and time capped."""
import json
import os
import resource
import struct
import subprocess
import sys

MIB = 1 << 20
CPU_SECONDS = 10
# What the command takes before it reads anything.
BASE_MIB = 32
CONFIG = ["config", "check"]
MODEL = ["dbg", "show"]
DUMP = ["dump", "show"]
STATS = ["dump", "stats"]


def varint(value):
    return bytes([value & 0x7F | 0x80]) + varint(value >> 7) if value > 0x7F else bytes([value])


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def config(**settings):
    return json.dumps({"dump": {"dump_path": "dumps", **settings}}).encode()


def layers(size):
    names = [f"{number:07}" for number in range((size - 200) // 11)]
    return config(dump_list=[{"model_name": "m", "layer": names}]).ljust(size)


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def steps(count):
    return config(dump_list=[{}], dump_step="|".join(map(str, range(count))))


def operators(count):
    tensor = {"dtype": "FLOAT", "shape": [4]}
    ops = [{"name": f"op{n}", "inputs": [tensor], "outputs": [tensor]} for n in range(count)]
    return json.dumps({"name": "m", "operators": ops}, indent=2).encode()


def subgraphs(depth):
    graphs = [{"name": f"g{n}", "nodes": [{"name": f"n{n}", "subgraphs": [f"g{(n + 1) % depth}"]}]}
              for n in range(depth)]
    return json.dumps({"name": "m", "graphs": graphs, "tasks": []}).encode()


def om(graph):
    table = struct.pack("<7Q", 2, 0, 0, len(graph), 2, len(graph), 0)
    header = (b"IMOD" + struct.pack("<II", 256, 0x20000000)).ljust(184, b"\0")
    return (header + struct.pack("<Q", len(table) + len(graph))).ljust(256, b"\0") + table + graph


def dbg(count):
    with open("model.json", "wb") as file:
        file.write(operators(count))
    subprocess.run(["npuq", "dbg", "build", "model.json", "-o", "model.dbg"], check=True,
                   stdout=subprocess.DEVNULL)
    with open("model.dbg", "rb") as file:
        return file.read()


def dbg_claiming(count, length):
    return b"\0\0\0\0ZZZZ" + struct.pack("<II1sIII", 0, 1, b"m", 1, length, count)


def legacy(size):
    """One tensor of zeros, which are a hole in the file."""
    tensor = b"\x2a" + varint(size)
    start = field(1, b"1.0") + b"\x1a" + varint(len(tensor) + size) + tensor
    return start, len(start) + size


def statistics(lines, columns=7):
    spare = "," * (columns - 7)
    rows = (f"Input,{n},4,DT_FLOAT,ND,1,1{spare}\n" for n in range(lines - 1))
    heading = f"Input/Output,Index,Data Size,Data Type,Format,Shape,Max Value{spare}\n"
    return (heading + "".join(rows)).encode()


def calls(count):
    tensor = '{"dtype": "torch.float32", "shape": [2, 3], "Max": 1, "Min": 0}'
    each = (f'"Torch.add.{n}.forward": {{"output": [{tensor}]}}' for n in range(count))
    return ('{"task": "statistics", "data": {' + ", ".join(each) + "}}").encode()


def dump(header):
    return struct.pack("<Q", len(header)) + header


def npy(shape, fortran=False):
    text = repr({"descr": "<f4", "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + bytes(4 << 9)


os.chdir(os.environ["TMPDIR"])
VERSION = field(1, b"2.0")
# Name, command, contents or their start and size, MiB allowed, and None for success or else a part
# of the refusal.
CASES = [
    ("configuration of 10 MiB", CONFIG, layers(10 * MIB), 160, None),
    ("configuration past 10 MiB", CONFIG, layers(10 * MIB + 1), 16, "10 MiB"),
    ("configuration 10 deep", CONFIG, nested(10), 0, None),
    ("configuration 11 deep", CONFIG, nested(11), 0, "deep"),
    ("configuration a million deep", CONFIG, nested(1000000), 16, "depth"),
    ("configuration with 100 steps", CONFIG, steps(100), 0, None),
    ("configuration with 101 steps", CONFIG, steps(101), 0, "100"),
    ("JSON model of 50,000 operators", MODEL, operators(50000), 160, None),
    ("JSON model a million deep", MODEL, nested(1000000), 16, "depth"),
    ("JSON model with a circle of 100,000 sub-graphs", MODEL, subgraphs(100000), 256, "root"),
    (".om of a million empty nodes", MODEL, om(field(7, field(6, b"") * 1000000)), 256, "entries"),
    (".om that claims a field of 1 TiB", MODEL, om(b"\x3a" + varint(1 << 40)), 0, "offset"),
    (".dbg of 200,000 operators", MODEL, dbg(200000), 96, None),
    (".dbg that claims a record of 4 GiB", MODEL, dbg_claiming(1, 2**32 - 1), 0, "offset"),
    (".dbg that claims 4 billion operators", MODEL, dbg_claiming(2**32 - 1, 4), 0, "offset"),
    ("legacy dump of 2 GiB", DUMP, legacy(2047 * MIB), 2 * 2048 + 16, None),
    ("legacy dump past 2 GiB", DUMP, legacy(2048 * MIB), 2049, "legacy"),
    ("statistics of 65,536 lines", STATS, statistics(65536), 96, None),
    ("statistics of 65,537 lines", STATS, statistics(65537), 16, "lines"),
    ("statistics of 32 columns", STATS, statistics(2, 32), 0, None),
    ("statistics of 33 columns", STATS, statistics(2, 33), 0, "columns"),
    ("statistics past 16 MiB", STATS, statistics(2).ljust(16 * MIB + 1), 17, "16 MiB"),
    ("msprobe's statistics of 100,000 calls", STATS, calls(100000), 320, None),
    ("msprobe's statistics a million deep", STATS,
     b'{"task": 0, "data": ' + b"[" * 1000000, 16, "depth"),
    ("msprobe's statistics past 1 GiB", STATS, (calls(1), 1024 * MIB + 1), 1025, "1 GiB"),
    ("dump header of 16 MiB", DUMP, dump(VERSION + field(6, b"x" * (16 * MIB - 10))), 96, None),
    ("dump header past 16 MiB", DUMP, dump(VERSION + field(6, b"x" * 16 * MIB)), 17, "limit"),
    ("dump header of 8 million empty tensors", DUMP,
     dump(VERSION + field(3, b"") * 8000000), 160, "entries"),
    (".npy that claims 4 EiB", DUMP, npy((1 << 30, 1 << 30), True), 0, "shape"),
    (".npy in Fortran order of 8 dimensions", DUMP, npy((2,) * 8, True), 0, None),
    (".npy in Fortran order of 9 dimensions", DUMP, npy((2,) * 9, True), 0, "Fortran"),
    (".npy of 10,000 dimensions", DUMP, npy((1,) * 10000), 0, "shape"),
]


def holds(command, contents, mib, refusal):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, ((BASE_MIB + mib) * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    with open("input", "wb") as file:
        start, size = contents if isinstance(contents, tuple) else (contents, len(contents))
        file.write(start)
        file.truncate(size)
    result = subprocess.run(["npuq", *command, "input"], preexec_fn=cap, text=True,
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if result.returncode == (0 if refusal is None else 1) and (refusal or "") in result.stderr:
        return True
    print(f"# status {result.returncode}: {result.stderr[:200]!r}")
    return False


print(f"1..{len(CASES)}")
verdicts = []
for name, *case in CASES:
    verdicts.append(holds(*case))
    print(f"{'ok' if verdicts[-1] else 'not ok'} {len(verdicts)} {name}", flush=True)
sys.exit(not all(verdicts))
