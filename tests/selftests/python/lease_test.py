# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Leases and calls, with the test itself as the worker."""
import asyncio
import concurrent.futures
import errno
import pickle
import threading
import time

import numpy as np
import pytest

import npuq

PATIENCE = 30


def is_empty(group):
    return group.status()["mbufs_in_use"] == 0


def wait_for_end_of_thread(name):
    deadline = time.monotonic() + PATIENCE
    while any(thread.name == name for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_result_goes_to_the_output_with_its_requests_id(group, queue):
    output = group.queue("out")
    queue.send({"x": np.arange(3)}, meta={"camera": 3})
    with queue.lease() as lease:
        request = lease.message
        view = request["x"]
        assert request.deliveries == 1 and request.meta == {"camera": 3}
        assert not view.flags.writeable
        lease.finish({"y": view * 2}, output, meta={"ok": True})
    result = output.recv(0)
    assert result["y"].tolist() == [0, 2, 4] and result.meta == {"ok": True}
    assert (result.transaction_id, result.deliveries, result.failure) == (1, 0, None)
    for _ in range(50):
        group.copy(np.full(3, 9))
    assert view.tolist() == [0, 1, 2]
    with pytest.raises(OSError):
        request["x"]
    with pytest.raises(OSError):
        lease.finish()


def test_a_full_output_leaves_the_lease_and_the_result(group, queue):
    output = group.queue("out", depth=1)
    output.send(b"first")
    queue.send(b"request")
    lease, result = queue.lease(), group.copy(b"result")
    with pytest.raises(TimeoutError):
        lease.finish(result, output, 0.01)
    assert lease.message.array.tobytes() == b"request"
    output.recv()
    lease.finish(result, output)
    assert output.recv(0).array.tobytes() == b"result"


def test_an_exception_sets_the_message_aside_until_it_is_retried(group, queue):
    queue.send(b"bad")
    with pytest.raises(KeyError), queue.lease():
        raise KeyError("no \0 image \udc80")
    failed = group.queue("q.failed")
    lease = failed.lease(0)
    failure = pickle.loads(pickle.dumps(lease.message.failure))
    assert failure.cause == "error" and str(failure).startswith("KeyError: 'no ")
    lease.give_back()
    assert group.retry("q") == 1
    assert queue.recv(0).array.tobytes() == b"bad"


def test_a_dropped_lease_is_delivered_again_but_not_for_ever(group, queue):
    queue.send(b"x")
    for delivery in 1, 2, 3:
        lease = queue.lease(0)
        assert lease.message.deliveries == delivery
        del lease
    assert group.queue("q.failed").recv(0).failure.cause == "left"


def test_a_batch_ends_at_its_size_its_time_or_the_stream(group):
    queue, sender = group.queue("q"), group.queue("q")
    for number in range(5):
        sender.send(np.array(number))
    sizes = []
    for max_wait in PATIENCE, 0.01:
        batch = queue.lease_batch(3, max_wait)
        sizes.append(len(batch))
        for lease in batch:
            lease.finish()
    sender.send(b"last")
    sender.send_eos()
    batch = queue.lease_batch(3, 0.01)
    assert sizes + [len(batch)] == [3, 2, 1]
    batch[0].finish()
    with pytest.raises(EOFError):
        queue.lease()
    with pytest.raises(BlockingIOError):
        queue.lease_batch(3, PATIENCE, timeout=0)


def test_threads_that_share_a_queue_all_reach_its_end(group):
    queue, seen, iterating = group.queue("q"), [], threading.Barrier(4)

    def consume():
        messages = iter(queue)
        next(messages)
        iterating.wait(PATIENCE)
        seen.extend(message.array.item() for message in messages)

    threads = [threading.Thread(target=consume, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
        queue.send(b"first")
    iterating.wait(PATIENCE)
    for number in range(100):
        queue.send(np.array(number))
    queue.send_eos()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    assert sorted(seen) == list(range(100))


def test_futures_end_in_a_reply_a_failure_a_timeout_or_cancelled(group):
    client, queue = group.client("q"), group.queue("q")
    slow, cancelled, bad, good = (client.submit(np.array(number), timeout)
                                  for number, timeout in enumerate([0.01, None, None, PATIENCE]))
    assert isinstance(slow.exception(PATIENCE), TimeoutError)
    assert cancelled.cancel()
    queue.lease(0).fail(ValueError("é" * 5000))
    with queue.lease(0) as lease:
        lease.finish(lease.message)
    assert not concurrent.futures.wait([slow, cancelled, bad, good], PATIENCE).not_done
    assert bad.exception().cause == "error" and str(bad.exception()).startswith("ValueError: éé")
    assert good.result().array == 3
    good.result().close()
    assert is_empty(group)


def test_closing_a_client_or_removing_its_group_ends_its_calls(group):
    client = group.client("q")
    future = client.submit(b"x")
    client.close()
    assert future.exception(PATIENCE).errno == errno.EBADF
    with pytest.raises(BlockingIOError):
        group.queue("q").lease(0)
    with npuq.Group(group.name + "-2", size=1 << 20) as other:
        future = other.client("q").submit(b"x")
        npuq.remove_group(other.name)
        assert isinstance(future.exception(PATIENCE), npuq.GroupRemoved)


def test_a_call_that_times_out_is_cancelled(group):
    with pytest.raises(TimeoutError, match="has no worker"):
        group.client("q").call(b"x", timeout=0.01)
    with pytest.raises(BlockingIOError):
        group.queue("q").lease(0)
    assert is_empty(group)


def echo_in_a_thread(group):
    def echo(leases):
        for lease in leases:
            lease.finish(lease.message)

    thread = threading.Thread(target=echo, args=(group.queue("q").leases(),), daemon=True)
    thread.start()
    return thread


def test_replies_that_are_kept_leave_the_group_its_room(group):
    thread, client = echo_in_a_thread(group), group.client("q")
    frames = [{"image": np.full(300_000, number, np.uint8)} for number in range(40)]
    futures = [client.submit(frame, PATIENCE, meta={"n": 1}) for frame in frames]
    replies = [future.result() for future in futures]
    replies += [client.call(frame, PATIENCE, meta={"n": 1}) for frame in frames]
    for number, reply in enumerate(replies):
        assert (reply["image"] == number % 40).all() and reply.meta == {"n": 1}
        assert reply.transaction_id == number + 1 and not reply.eos
        assert reply.tensor == ("UINT8", "ND", (300_000,))
    assert (client.call(replies[-1], PATIENCE)["image"] == 39).all()
    group.queue("q").send_eos()
    thread.join(PATIENCE)


def test_more_tasks_than_the_queue_holds_all_get_their_replies(group):
    group.queue("q", depth=4)
    client = group.client("q")

    async def main():
        with pytest.raises(TimeoutError):
            await client.call_async(b"nobody serves", timeout=0.01)
        tasks = [asyncio.ensure_future(client.call_async(np.array(number)))
                 for number in range(200)]
        await asyncio.sleep(0.05)
        tasks.pop(0).cancel()
        tasks.pop().cancel()
        thread = echo_in_a_thread(group)
        replies = await asyncio.wait_for(asyncio.gather(*tasks), PATIENCE)
        group.queue("q").send_eos()
        thread.join(PATIENCE)
        return [reply.array.item() for reply in replies]

    assert asyncio.run(main()) == list(range(1, 199))
    wait_for_end_of_thread("npuq-client")


def test_a_task_keeps_its_timeout_behind_those_that_wait_for_room(group):
    queue, client = group.queue("q", depth=1), group.client("q")

    async def main():
        sent, blocked = (asyncio.ensure_future(client.call_async(np.array(n))) for n in (0, 1))
        late = asyncio.ensure_future(client.call_async(b"late", timeout=0.05))
        assert (await asyncio.wait([late], timeout=PATIENCE))[0]
        assert isinstance(late.exception(), TimeoutError)
        blocked.cancel()
        await asyncio.wait([blocked])
        wait_for_end_of_thread("npuq-sender")
        with queue.lease(0) as lease:
            lease.finish(lease.message)
        assert (await sent).array == 0 and queue.stats()["enqueued"] == 1

    asyncio.run(main())
    queue.send(b"fills it")
    with pytest.raises(TimeoutError):
        client.submit(b"x", 0.01)


def test_many_members_that_keep_a_reply_leave_room_for_the_next(group):
    queue, kept = group.queue("q"), []
    for number in range(12):
        future = npuq.Group().client("q").submit(b"x")
        queue.lease(0).finish(np.full(400_000, number, np.uint8), timeout=PATIENCE)
        kept.append(future.result(PATIENCE))
    assert all((reply.array == number).all() for number, reply in enumerate(kept))


def test_a_worker_that_starts_late_passes_on_the_end_that_was_left(group):
    queue, output = group.queue("q"), group.queue("out")
    last = group.copy(b"last")
    with npuq.Flow(last) as flow:
        flow.eos = True
    queue.send(last)
    next(queue.leases(output))
    for lease in group.queue("q").leases(output):
        lease.finish(lease.message, output)
    assert not list(queue.leases(output))
    assert [message.eos for message in output.recv_batch(9, 0)] == [False, True]


def test_a_batch_leaves_room_for_its_results(group):
    queue = group.queue("q", depth=8)
    for _ in range(8):
        queue.send(np.zeros(400_000, np.uint8))
    assert len(queue.lease_batch(8)) == 2
