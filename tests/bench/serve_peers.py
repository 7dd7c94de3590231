# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Usage: serve_peers.py CONTENDER BYTES|resnet|kill. Prints one figure of serve_bench.c.

A request is an array whose ends have its number, and the reply is their sum. pyzmq uses REQ and REP
over ipc://, and is spared the type and shape. "exit" is how long a killed process takes to close a
pipe, before which no member can know of its death.
"""
import collections
import contextlib
import importlib
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time

import numpy as np

import npuq

WARM_UP, SECONDS = 0.2, 0.6
BATCH, BATCHES, KILLS = 8, 6, 9
contender, work = sys.argv[1:]
os.environ["NPUQ_GROUP"] = f"serve-bench-{os.getpid()}"


@contextlib.contextmanager
def running(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    try:
        yield process
    finally:
        process.terminate()
        process.join()


@contextlib.contextmanager
def served(handler, **options):
    try:
        with running(lambda: npuq.serve("q", handler, **options)), npuq.Group() as group:
            yield group.client("q")
    finally:
        npuq.remove_group()


def sum_of_ends(array):
    return (array.item(0) + array.item(-1)).to_bytes(8, "little")


def call_rate(call):
    array, number = np.zeros(int(work) // 4, np.int32), 0
    ends = memoryview(array)
    for seconds in WARM_UP, SECONDS:
        first, start = number, time.perf_counter()
        while time.perf_counter() - start < seconds:
            for number in range(number + 1, number + 9):
                ends[0] = ends[-1] = number
                if int.from_bytes(call(array), "little") != 2 * number:
                    sys.exit(f"{contender}: reply {number} is wrong")
    return (number - first) / (time.perf_counter() - start)


def npuq_calls():
    with served(lambda requests: [sum_of_ends(request.array) for request in requests],
                workers=2 if contender == "npuq-two-workers" else 1) as client:
        return call_rate(lambda array: client.call(array).array.tobytes())


def zmq_calls():
    import zmq

    def open_socket(kind):
        socket = zmq.Context().socket(kind)
        socket.sndbuf = socket.rcvbuf = 4 << 20
        return socket

    def answer():
        socket = open_socket(zmq.REP)
        socket.bind(address)
        while True:
            socket.send(sum_of_ends(np.frombuffer(socket.recv(copy=copy), np.int32)))

    copy = contender == "pyzmq-copy"
    with tempfile.TemporaryDirectory() as folder:
        address = f"ipc://{folder}/socket"
        with running(answer):
            socket = open_socket(zmq.REQ)
            socket.connect(address)
            return call_rate(lambda array: (socket.send(array, copy=copy), socket.recv())[1])


def load_resnet():
    import torch
    import torchvision

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    net = torchvision.models.resnet18().eval()
    return lambda images: net(torch.from_numpy(images)).numpy()


def resnet_rate():
    images = np.random.default_rng(0).random((BATCH, 3, 224, 224), np.float32)
    model = load_resnet()
    expected = model(images)

    def rate(next_batch):
        for count in 2, BATCHES:
            start = time.perf_counter()
            if not all(np.allclose(next_batch(), expected, atol=1e-3) for _ in range(count)):
                sys.exit(f"{contender}: the scores are wrong")
        return BATCH * BATCHES / (time.perf_counter() - start)

    if contender == "alone":
        return rate(lambda: model(images))
    with served(lambda requests: model(np.stack([each.array for each in requests])),
                workers=1) as client:
        sent = collections.deque([[client.submit(image) for image in images]])

        def next_batch():
            sent.append([client.submit(image) for image in images])
            return [future.result().array for future in sent.popleft()]
        return rate(next_batch)


def load_if_wanted():
    if contender.endswith("resnet"):
        model = load_resnet()
        model(np.zeros((BATCH, 3, 224, 224), np.float32))
        return model


def redelivery_ms():
    reader, writer = os.pipe()

    def stay_at_first(requests):
        if requests[0].deliveries == 1:
            os.write(writer, os.getpid().to_bytes(4, "little"))
            signal.pause()
        return requests

    def setup():
        model = load_if_wanted()
        os.write(writer, b"!")
        return model

    times = []
    with served(stay_at_first, setup=setup) as client:
        os.read(reader, 1)
        for number in range(KILLS):
            os.read(reader, 1)
            future = client.submit(np.array(number))
            pid = int.from_bytes(os.read(reader, 4), "little")
            time.sleep(0.05)
            start = time.perf_counter()
            os.kill(pid, signal.SIGKILL)
            if future.result().array != number:
                sys.exit(f"{contender}: reply {number} is wrong")
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def exit_ms():
    def stay():
        model = load_if_wanted()  # noqa: F841
        os.write(writer, b"!")
        signal.pause()

    times = []
    for _ in range(KILLS):
        reader, writer = os.pipe()
        with running(stay) as process:
            os.close(writer)
            os.read(reader, 1)
            time.sleep(0.05)
            start = time.perf_counter()
            process.kill()
            os.read(reader, 1)
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


if work == "resnet":
    print(resnet_rate())
elif work == "kill":
    if contender.endswith("resnet"):
        importlib.import_module("torchvision")
    print(redelivery_ms() if contender.startswith("npuq") else exit_ms())
else:
    print(npuq_calls() if contender.startswith("npuq") else zmq_calls())
