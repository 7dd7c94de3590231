# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Roles, batches, and exclusive readers and writers."""
import errno
import threading
import time

import numpy as np
import pytest


def numbers(messages):
    return [int(message.array) for message in messages]


def test_a_producer_counts_before_its_first_message(group, python):
    queue = group.queue("q", hangup=True)
    stage = python("-c", "import npuq, time; queue = npuq.Group().queue('q', role='producer')\n"
                         "print(flush=True); time.sleep(60)")
    stage.stdout.readline()
    with group.queue("q") as quick:
        quick.send(1)
    assert queue.recv(0).array == 1
    with pytest.raises(TimeoutError):
        queue.recv(0.01)
    stage.kill()
    with pytest.raises(BrokenPipeError):
        queue.recv(30)


def test_a_consumer_counts_before_its_first_message(group):
    queue = group.queue("q", hangup=True)
    group.queue("q", role="consumer").close()
    with pytest.raises(BrokenPipeError):
        queue.send(1)


def test_a_wrong_role_is_refused(group):
    for options in {"role": "reader"}, {"exclusive": True}:
        with pytest.raises(ValueError, match="'producer' or 'consumer'"):
            group.queue("q", **options)


def test_a_queue_is_removed_once_it_is_closed(group, queue):
    with pytest.raises(OSError) as error:
        group.remove_queue("q")
    assert error.value.errno == errno.EBUSY
    queue.close()
    group.remove_queue("q")
    assert group.status()["queues"] == []


def test_a_batch_is_sent_whole_and_in_order(group, queue):
    batch = [group.copy(number) if number % 7 else number for number in range(600)]
    received = []

    def consume():
        while len(received) < 600:
            received.extend(numbers(queue.recv_batch(3, 30)))

    consumer = threading.Thread(target=consume)
    consumer.start()
    assert queue.send_batch(iter(batch)) == 600
    consumer.join()
    assert (received, group.status()["mbufs_in_use"]) == (list(range(600)), 0)


def test_what_a_timeout_leaves_of_a_batch_is_the_callers(group, queue):
    batch = [group.copy(number) for number in range(6)]
    assert (queue.send_batch([]), queue.send_batch(batch, 0.01)) == (0, 4)
    with pytest.raises(BlockingIOError):
        queue.send_batch(batch[4:], 0)
    assert numbers(queue.recv_batch(3) + queue.recv_batch(1000) + batch[4:]) == [0, 1, 2, 3, 4, 5]
    with pytest.raises(BlockingIOError):
        queue.recv_batch(2, 0)
    with pytest.raises(ValueError):
        queue.recv_batch(0)


def test_a_bad_item_ends_a_batch(group, queue):
    first, last = group.copy(1), group.copy(2)
    with pytest.raises(OSError, match="has been sent"):
        queue.send_batch([first, first, last])
    assert numbers(queue.recv_batch(4) + [last]) == [1, 2]


def test_a_batch_may_be_larger_than_the_group(group, queue):
    frame = np.ones(1 << 20, np.uint8)
    consumer = threading.Thread(target=lambda: [queue.recv(30).close() for _ in range(10)])
    consumer.start()
    assert queue.send_batch([frame] * 10, 30) == 10
    consumer.join()


def test_a_killed_stage_resumes_with_nothing_lost_or_repeated(group, python):
    code = """import npuq, os, sys
group = npuq.Group()
source = group.queue("in", role="consumer", exclusive=True)
results = group.queue("out", role="producer", exclusive=True)
source.consume(results.writer_position)
while True:
    position, message = source.read_ahead()
    if sys.argv[1] == f"before {position}":
        os.kill(os.getpid(), 9)
    results.send_at(message.array * 10, position)
    if sys.argv[1] == f"after {position}":
        os.kill(os.getpid(), 9)
    source.consume(position)
    if position == 5:
        break"""
    group.queue("in").send_batch(range(1, 6))
    ends = [python("-c", code, kill).wait() for kill in ("before 2", "after 3", "never")]
    assert ends == [-9, -9, 0]
    assert numbers(group.queue("out").recv_batch(10)) == [10, 20, 30, 40, 50]


def test_there_is_one_exclusive_member_and_only_it_has_a_position(group, queue):
    with group.queue("q", role="producer", exclusive=True):
        with pytest.raises(OSError) as error:
            group.queue("q", role="producer", exclusive=True)
        assert error.value.errno == errno.EBUSY
    for call in lambda: queue.send_at(1, 1), queue.read_ahead:
        with pytest.raises(PermissionError):
            call()


@pytest.mark.parametrize("end", ["consume", "close", "forget"])
def test_an_array_that_was_read_ahead_outlasts_its_message(group, queue, end):
    reader = group.queue("q", role="consumer", exclusive=True)
    queue.send_batch([np.full(1000, 1), np.full(1000, 2)])
    (_, first), (position, second) = reader.read_ahead(), reader.read_ahead()
    array = first.array
    assert position == 2 and not array.flags.writeable
    if end == "consume":
        with pytest.raises(OSError):
            reader.consume(3)
        reader.consume(1)
        assert second.array[0] == 2
    else:
        reader = reader.close() if end == "close" else None
        assert queue.recv(0).array[0] == 1
    others = [group.copy(np.full(1000, 9)) for _ in range(20)]
    assert others and (array == 1).all()
    with pytest.raises(OSError, match="closed"):
        first.array


def test_a_second_thread_is_refused_an_exclusive_queue(group, queue):
    reader = group.queue("q", role="consumer", exclusive=True)
    waiter = threading.Thread(target=reader.read_ahead, args=(30,))
    waiter.start()
    with pytest.raises(RuntimeError, match="one thread at a time"):
        while waiter.is_alive():
            with pytest.raises(OSError):
                reader.consume(1)
            time.sleep(0.001)
    queue.send(1)
    waiter.join()
    reader.consume(1)
    assert reader.stats()["length"] == 0
