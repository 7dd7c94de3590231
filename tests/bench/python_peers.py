# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Usage: python_peers.py CONTENDER BYTES. Prints the arrays a second that reach another process.

The sender fills each array with its number. The receiver checks one element in every 4 KiB, and the
last. pyzmq is spared the type and shape, which its receiver is simply told. fill-alone fills and
checks in one process, and sends nothing.
"""
import itertools
import multiprocessing
import sys
import tempfile
import time

import numpy as np
import zmq

import npuq

WARM_UP, SECONDS = 0.15, 0.4
PAGE = 1024
contender, size = sys.argv[1], int(sys.argv[2])
count = size // 4
# The same for all. pyzmq does best with few large arrays in flight, which stay in cache.
depth = 4 if size > 65536 else 256


def npuq_sender():
    group = npuq.Group("python-bench")
    queue = group.queue("q", depth=depth)
    array = np.empty(count, np.int32)

    def in_place(number):
        message = group.alloc(count, np.int32)
        message.array.fill(number)
        queue.send(message)

    def copying(number):
        array.fill(number)
        queue.send(array)
    return copying if contender == "npuq-copy" else in_place


def npuq_receiver():
    queue = npuq.Group("python-bench").queue("q", depth=depth)
    return lambda: queue.recv().array


def zmq_socket():
    socket = zmq.Context().socket(zmq.PAIR)
    socket.hwm = depth
    if size > 65536:
        socket.sndbuf = socket.rcvbuf = 4 << 20
    return socket


def zmq_sender():
    socket = zmq_socket()
    socket.connect(address)
    # Without a copy an array must rest until it has left, so more take turns than can be waiting.
    copy = contender == "pyzmq-copy"
    arrays = [np.empty(count, np.int32) for _ in range(1 if copy else depth + 4)]

    def send(number):
        array = arrays[number % len(arrays)]
        array.fill(number)
        socket.send(array, copy=copy)
    return send


def zmq_receiver():
    socket = zmq_socket()
    socket.bind(address)
    copy = contender == "pyzmq-copy"
    return lambda: np.frombuffer(socket.recv(copy=copy), np.int32)


def standard_sender():
    return lambda number: standard_queue.put(np.full(count, number, np.int32))


def produce(send):
    for number in range(1 << 31):
        send(number)


def rate(receive):
    number = 0
    for seconds in WARM_UP, SECONDS:
        first, start = number, time.perf_counter()
        while time.perf_counter() - start < seconds:
            for number in range(number, number + 8):
                array = receive()
                if array.item(count - 1) != number or (
                        count > PAGE and (array[::PAGE] != number).any()):
                    sys.exit(f"{contender}: array {number} is wrong")
            number += 1
    return (number - first) / (time.perf_counter() - start)


def fill_alone():
    array, numbers = np.empty(count, np.int32), itertools.count()
    return lambda: array.fill(next(numbers)) or array


if contender == "fill-alone":
    print(rate(fill_alone()))
    sys.exit()
with tempfile.TemporaryDirectory() as folder:
    address, standard_queue = f"ipc://{folder}/socket", multiprocessing.Queue(depth)
    sender, receiver = {
        "npuq": (npuq_sender, npuq_receiver),
        "pyzmq": (zmq_sender, zmq_receiver),
        "multiprocessing": (standard_sender, lambda: standard_queue.get),
    }[contender.split("-")[0]]
    producer = multiprocessing.get_context("fork").Process(target=lambda: produce(sender()))
    producer.start()
    try:
        print(rate(receiver()))
    finally:
        producer.kill()
        producer.join()
        if sender is npuq_sender:
            npuq.remove_group("python-bench")
