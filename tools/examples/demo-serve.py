# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Usage: demo-serve.py DATASET OUT, with npuq on $PATH.

Trains a network, serves it, and sends it Fashion-MNIST's test images from several clients.
Meanwhile workers are killed, and one image crashes the model.
"""
from __future__ import annotations

import gzip
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from fashion_net import make_net
from numpy.typing import NDArray

import npuq

CLIENTS, THREADS_OF_A_CLIENT = 4, 4
KILLS = 10
BLANK = 6000
PATIENCE_SECONDS = 120
dataset, out = Path(sys.argv[1]), Path(sys.argv[2])


class Outcome(NamedTuple):
    image: int
    seconds: float
    answer: NDArray[Any] | npuq.RequestFailed


def load(part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    images, labels = (np.frombuffer(gzip.decompress((dataset / name).read_bytes()), np.uint8)
                      for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"))
    return images[16:].reshape(-1, 28, 28).copy(), labels[8:].astype(np.int64)


def train() -> torch.nn.Module:
    torch.manual_seed(0)
    net = make_net()
    optimiser = torch.optim.Adam(net.parameters(), 0.005)
    training_set = load("train")
    for first in range(0, len(training_set[0]), 100):
        images, labels = (torch.from_numpy(each[first:first + 100]) for each in training_set)
        optimiser.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(net(images), labels))
        optimiser.step()
    return net


def send_share(first: int) -> list[Outcome]:
    def classify(number: int) -> Outcome:
        start = time.perf_counter()
        try:
            reply = client.call({"image": images[number]}, PATIENCE_SECONDS, meta={"image": number})
            return Outcome(number, time.perf_counter() - start, reply["scores"].copy())
        except npuq.RequestFailed as failure:
            return Outcome(number, time.perf_counter() - start, failure)

    with npuq.Group(member="client") as group, ThreadPoolExecutor(THREADS_OF_A_CLIENT) as threads:
        client = group.client("classify")
        return list(threads.map(classify, range(first, len(images), CLIENTS)))


def worker_pids(group: npuq.Group) -> list[int]:
    return [member["pid"] for member in group.status()["members"]
            if member["name"].startswith("classify/")]


def serve_and_kill(group: npuq.Group) -> tuple[list[Outcome], float, int]:
    """Returns the outcomes, the seconds that they took, and the number of kills."""
    queue, kills = group.queue("classify"), 0
    group.client("classify").call({"image": images[0]}, PATIENCE_SECONDS)
    # Far enough apart that no sound image meets three.
    due = [(step + random.uniform(0.2, 0.8)) * len(images) / KILLS for step in range(KILLS)]
    with multiprocessing.get_context("fork").Pool(CLIENTS) as clients:
        start = time.perf_counter()
        shares = clients.map_async(send_share, range(CLIENTS), 1)
        while not shares.ready():
            shares.wait(0.01)
            sent = queue.stats()["dequeued"]
            if due and sent >= due[0] and abs(sent - BLANK) > 300 and (pids := worker_pids(group)):
                due = [later for later in due if later > sent + 100]
                with suppress(ProcessLookupError):
                    os.kill(random.choice(pids), signal.SIGKILL)
                    kills += 1
        seconds = time.perf_counter() - start
        return [outcome for share in shares.get() for outcome in share], seconds, kills


def report(outcomes: list[Outcome], seconds: float) -> None:
    answers = {each.image: each.answer for each in outcomes if isinstance(each.answer, np.ndarray)}
    failures = [each for each in outcomes if each.image not in answers]
    # A batch of another size may round differently.
    equal = sum(np.allclose(scores, expected[number], atol=1e-4)
                for number, scores in answers.items())
    right = sum(scores.argmax() == labels[number] for number, scores in answers.items())
    p50, p99 = np.percentile([1000 * each.seconds for each in outcomes], [50, 99])
    print(f"accuracy {right / len(answers):.1%}, {len(outcomes) / seconds:.0f} requests/s, "
          f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, on the CPU")
    print(f"{len(images)} requests had {len(outcomes)} outcomes: {equal} answers equal to the "
          f"model's own, and {len(failures)} failed")
    for failure in failures:
        print(f"image {failure.image}: {failure.answer}")
    if (equal != len(images) - 1 or [each.image for each in failures] != [BLANK]
            or getattr(failures[0].answer, "op_name") != "normalise"):
        sys.exit("Expected the model's answer to each image, but for the blank one's failure")


def show_failed_input(group: npuq.Group) -> None:
    paths = [group.collect(out)["path"] for _ in range(group.status()["records_pending"])]
    [path] = [each for each in paths if "last delivery" in npuq.load_dump(each).summary]
    print(f"\nOf {len(paths)} dumps, this has the input that failed:", flush=True)
    subprocess.run(["npuq", "dump", "show", path], check=True)


torch.set_num_threads(1)
print("Training for one epoch", flush=True)
trained = train()
torch.save(trained.state_dict(), out / "weights.pt")
images, labels = load("t10k")
expected = trained(torch.from_numpy(images)).detach().numpy()
images[BLANK] = 0

os.environ["NPUQ_GROUP"] = f"demo-serve-{os.getpid()}"
with npuq.Group() as demo_group:
    server = subprocess.Popen([sys.executable, "-B", Path(__file__).with_name("fashion-serve.py"),
                               out / "weights.pt"])
    try:
        print(f"Sending {len(images)} images from {CLIENTS} clients; image {BLANK} is blank",
              flush=True)
        all_outcomes, total_seconds, kill_count = serve_and_kill(demo_group)
        redelivered = demo_group.queue("classify").stats()["redelivered"]
        print(f"\nKilled {kill_count} workers at random; {redelivered} deliveries were repeats")
        report(all_outcomes, total_seconds)
        show_failed_input(demo_group)
    finally:
        server.terminate()
        server.wait()
        npuq.remove_group()
