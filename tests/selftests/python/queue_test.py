# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Messages, arrays, flow info and waits."""
import asyncio
import ctypes
import errno
import gc
import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npuq

TYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 q f2 f4 f8 c8 c16".split()


def fails_with(code, call, *args, **options):
    with pytest.raises(OSError) as caught:
        call(*args, **options)
    return caught.value.errno == code


def test_type_shape_and_values_arrive(queue):
    grid = np.arange(24).reshape(2, 3, 4)
    odd = [grid.T, grid[:, ::2], np.float32(3), np.zeros((0, 3)), np.ones((1,) * 8), [[1, 2]]]
    for sent in [grid.astype(code) for code in TYPES] + odd:
        queue.send(sent)
        np.testing.assert_array_equal(queue.recv().array, np.asarray(sent), strict=True)


def test_bytes_arrive_as_uint8(queue):
    for sent in b"a\0b\0", bytearray(b"xy"), memoryview(b"z"), b"":
        queue.send(sent)
        assert queue.recv().array.tobytes() == sent


def test_what_is_no_tensor_is_refused(group, queue, status):
    for bad in np.array(["text"]), np.array([None]), np.zeros(2, ">f4"), "text":
        with pytest.raises(TypeError, match="booleans or numbers"):
            queue.send(bad)
    with pytest.raises(ValueError, match="at most 8 dimensions"):
        group.alloc((1,) * 9)
    with pytest.raises(ValueError, match="at least 0 seconds"):
        queue.recv(-1)
    with pytest.raises(TypeError):
        group.alloc((2.5, 1))
    with pytest.raises(OverflowError):
        group.queue("deep", depth=1 << 32)
    assert fails_with(errno.EINVAL, group.alloc, (2, -1))
    assert fails_with(errno.EMSGSIZE, group.alloc, 5 << 20)
    assert fails_with(errno.ENOENT, npuq.Group, "absent", create=False)
    assert fails_with(errno.EEXIST, group.queue, "q", depth=5)
    assert status()["mbufs_in_use"] == 0


def test_a_message_is_not_copied(group, queue):
    message = group.alloc((3, 5), np.float16)
    address = message.array.ctypes.data
    queue.send(message)
    assert fails_with(errno.EBADF, lambda: message.array)
    assert fails_with(errno.EBADF, queue.send, message)
    received = queue.recv()
    assert received.array.ctypes.data == address
    assert received.tensor == ("FLOAT16", "ND", (3, 5))


def test_an_array_is_copied_and_may_be_reused(queue):
    array = np.ones(4)
    queue.send(array)
    array[:] = 2
    assert queue.recv().array.sum() == 4


def test_a_view_keeps_its_mbuf_and_group(group, status):
    with npuq.Group() as second, second.queue("q") as queue:
        queue.send(np.arange(1000))
        with queue.recv() as message:
            view = message.array[10:].reshape(-1, 10).T
    for _ in range(50):
        group.copy(np.zeros(1000, int))
    assert view.sum() == sum(range(10, 1000))
    assert (status()["mbufs_in_use"], len(status()["members"])) == (1, 2)
    del view
    assert (status()["mbufs_in_use"], len(status()["members"])) == (0, 1)


def test_a_view_that_outlives_the_sending_stays_valid_and_turns_read_only(group, queue, status):
    message = group.alloc(1000, int)
    array = message.array
    array[:] = 7
    queue.send(message)
    assert queue.recv().array.ctypes.data == array.ctypes.data
    for _ in range(50):
        group.copy(np.zeros(1000, int))
    assert (array == 7).all()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    del array
    assert status()["mbufs_in_use"] == 0


def test_a_failed_send_loses_and_leaks_nothing(group, queue, status):
    for number in range(4):
        queue.send(number)
    message = group.copy([9])
    for array in None, message.array:
        assert fails_with(errno.EAGAIN, queue.send, message, 0)
    assert fails_with(errno.ETIMEDOUT, queue.send, [1], 0.001)
    assert status()["mbufs_in_use"] == 5
    array[0] = 4
    queue.recv()
    queue.send(message)
    assert [queue.recv().array.item() for _ in range(4)] == [1, 2, 3, 4]


def test_a_chain_of_plain_bytes_from_c(queue):
    library, mbufs = ctypes.CDLL("libnpuq.so.1"), [ctypes.c_void_p(), ctypes.c_void_p()]
    c_group, c_queue, no_wait = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int64(0)
    library.npuq_group_open(None, None, ctypes.byref(c_group))
    library.npuq_queue_open(c_group, b"q", None, ctypes.byref(c_queue))
    for size, mbuf in enumerate(mbufs, 3):
        library.npuq_mbuf_alloc(c_group, ctypes.c_size_t(size), no_wait, ctypes.byref(mbuf))
    library.npuq_mbuf_append(*mbufs)
    assert library.npuq_enqueue(c_queue, mbufs[0], no_wait) == 0
    library.npuq_queue_close(c_queue)
    library.npuq_group_close(c_group)
    message = queue.recv(0)
    assert message.tensor is None
    assert [(part.dtype, part.shape) for part in message.arrays] == [("u1", (3,)), ("u1", (4,))]
    with pytest.raises(ValueError, match="chain"):
        message.array


def test_flow_info_travels_and_is_copied(group, queue):
    message = group.copy([1])
    with npuq.Flow(message) as flow:
        flow.start_time, flow.seg, flow.user_data = 2**63 + 1, True, b"frame"
    with pytest.raises(KeyError), npuq.Flow(message) as flow:
        flow.start_time = 5
        raise KeyError
    with pytest.raises(ValueError, match="64 bytes"), npuq.Flow(message) as flow:
        flow.user_data = bytes(65)
    queue.send([0])
    queue.send(message)
    queue.recv()
    derived = group.alloc((2, 2), np.float32)
    derived.copy_flow_from(queue.recv())
    flow = npuq.Flow(derived)
    assert (flow.start_time, flow.end_time, flow.seg, flow.eos) == (2**63 + 1, 0, True, False)
    assert flow.user_data == b"frame".ljust(64, b"\0")
    assert (derived.transaction_id, derived.array.shape) == (2, (2, 2))


def test_iteration_ends_with_the_sequence_and_keeps_its_last_data(group, queue):
    last = group.copy(3)
    with npuq.Flow(last) as flow:
        flow.eos = True
    queue.send(1)
    queue.send_eos()
    queue.send(2)
    queue.send(last)
    assert [[message.array.item() for message in queue] for _ in range(2)] == [[1], [2, 3]]


def test_policies_reach_the_queue(group):
    latest = group.queue("latest", depth=1, overwrite=True)
    latest.send(1)
    latest.send(2)
    assert latest.recv().array == 2
    reader = group.queue("pipe", hangup=True)
    with npuq.Group() as other:
        writer = other.queue("pipe")
        writer.send(1)
    assert reader.recv().array == 1
    with pytest.raises(BrokenPipeError):
        reader.recv(20)


def test_a_timeout_is_not_cut_short(queue):
    with pytest.raises(BlockingIOError):
        queue.recv(0)
    start = time.monotonic()
    with pytest.raises(TimeoutError, match="queue 'q'"):
        queue.recv(0.25)
    assert time.monotonic() - start >= 0.25


def test_every_wait_lets_other_threads_run(group, queue):
    def produce():
        for number in range(200):
            queue.send(np.full(1 << 20 if number < 20 else 1, number, np.uint8), 20)

    with ThreadPoolExecutor() as pool:
        producer = pool.submit(produce)
        assert [queue.recv(20).array[-1] for _ in range(200)] == list(range(200))
        producer.result()


def test_closing_ends_another_threads_wait(group, queue):
    threading.Timer(0.05, group.close).start()
    assert fails_with(errno.EBADF, queue.recv, 20)
    assert fails_with(errno.EBADF, group.alloc, 1)


@pytest.mark.parametrize("receiver", ["waiter", "another thread"])
def test_ctrl_c_ends_a_wait(queue, receiver):
    def interrupt():
        thread = threading.main_thread() if receiver == "waiter" else threading.current_thread()
        signal.pthread_kill(thread.ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, interrupt).start()
        queue.recv(60)
    assert time.monotonic() - start < 60
    signal.signal(signal.SIGINT, before)


def test_a_handler_that_returns_does_not_end_a_wait(queue):
    before = signal.signal(signal.SIGALRM, lambda *_: queue.send(5))
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    assert queue.recv(20).array == 5
    signal.signal(signal.SIGALRM, before)


def test_asyncio_waits_for_messages_room_and_memory(queue):
    async def produce(size):
        for number in range(30):
            await queue.send_async(np.full(size, number, np.uint8))

    async def consume():
        return [int((await queue.recv_async()).array[-1]) for _ in range(15)]

    async def main(size):
        first, _, second = await asyncio.wait_for(
            asyncio.gather(consume(), produce(size), consume()), 20)
        assert sorted(first + second) == list(range(30))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(queue.recv_async(), 0.01)

    for size in 1, 3 << 19:
        asyncio.run(main(size))


def in_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def succeeded(child):
    child.join()
    return child.exitcode == 0


def test_a_forked_child_is_refused_the_parents_handles_and_opens_its_own(group, queue):
    message = group.copy([1])

    def work():
        assert fails_with(errno.EBADF, queue.send, [2])
        assert fails_with(errno.EBADF, lambda: message.array)
        message.close()
        npuq.Group().queue("q").send(3)

    assert succeeded(in_forked_child(work))
    assert (queue.recv(0).array, message.array) == (3, [1])


def test_a_forked_child_has_its_own_copy_of_each_inherited_array(group):
    # Several to a page, none at all, and many pages.
    sizes = [3, 100, 100, 0, 5000, 300000, 1]
    arrays = [group.copy(np.full(size, i, np.uint8)).array[::-1] for i, size in enumerate(sizes)]
    changed = multiprocessing.get_context("fork").Event()

    def check(offset):
        assert [set(array) for array in arrays] == [
            {i + offset} if size else set() for i, size in enumerate(sizes)]

    def add(offset):
        for array in arrays:
            array += offset

    def work():
        assert changed.wait(20)
        with npuq.Group() as own:
            check(0)
            add(10)
            own.queue("q").send(arrays[0])
            assert succeeded(in_forked_child(lambda: check(10)))
            arrays.clear()

    child = in_forked_child(work)
    add(100)
    changed.set()
    assert succeeded(child)
    check(100)
    assert group.queue("q").recv(0).array.tolist() == [10, 10, 10]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="collections no longer start within C")
def test_a_message_closed_while_its_view_is_made_stays_alive(group):
    message = group.copy(np.arange(5))
    thresholds, kept = gc.get_threshold(), []

    def close(phase, info):
        message.close()

    gc.collect()
    gc.disable()
    try:
        # With no list to reuse, the next one starts a collection.
        kept.extend([] for _ in range(200))
        gc.set_threshold(1)
        gc.callbacks.append(close)
        gc.enable()
        arrays = message.arrays
    finally:
        gc.callbacks.remove(close)
        gc.set_threshold(*thresholds)
    with pytest.raises(OSError):
        message.array
    assert arrays[0].tolist() == [0, 1, 2, 3, 4]


def test_a_member_is_named_by_its_argument_the_variable_or_its_script(group, status, python,
                                                                      monkeypatch, tmp_path):
    script = tmp_path / ("\xe9" * 40 + ".py")
    script.write_text("import npuq, time; g = npuq.Group(); print(flush=True); time.sleep(60)")
    python(script).stdout.readline()
    monkeypatch.setenv("NPUQ_MEMBER", "camera 3")
    with npuq.Group(), npuq.Group(member="detector"):
        names = [member["name"] for member in status()["members"]]
    assert sorted(names) == ["camera 3", "detector", "pytest", "\xe9" * 31]
    assert fails_with(errno.ENAMETOOLONG, npuq.Group, member="x" * 64)


def test_a_removed_group_gives_what_it_has_and_then_raises(group):
    with npuq.Group("removed", size=1 << 20) as removed:
        queue = removed.queue("q")
        queue.send(b"kept")
        npuq.remove_group("removed")
        with pytest.raises(npuq.GroupRemoved, match="'removed' was removed") as raised:
            queue.send(b"refused")
        assert raised.value.errno == errno.EIDRM
        assert bytes(queue.recv().array) == b"kept"
        with pytest.raises(npuq.GroupRemoved):
            queue.recv()
