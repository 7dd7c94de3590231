# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""How waits look from outside, and what may end or hold up one."""
import asyncio
import errno
import json
import os
import signal
import sys
import threading
import time

import pytest

BLOCKED_STAGE = """
import asyncio, npuq, signal, sys, threading
queue = npuq.Group(member=sys.argv[1]).queue("q")
signal.signal(signal.SIGALRM, lambda *_: None)
def in_slices():
    while True:
        try:
            queue.send(0, 0.01)
        except TimeoutError:
            pass
"""
WAYS_TO_BLOCK = {
    "plain": "queue.send(0)",
    "thread": "threading.Thread(target=queue.send, args=[0]).start()",
    "timer": "signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01); queue.send(0)",
    "slices": "in_slices()",
    "asyncio": "asyncio.run(queue.send_async(0))",
}


def test_a_blocked_stage_is_stuck_however_it_waits(queue, status, python):
    for number in range(5):
        queue.send(number)
        if not number:
            queue.recv()
    for name, code in WAYS_TO_BLOCK.items():
        python("-c", BLOCKED_STAGE + code, name)
    unseen, deadline = set(WAYS_TO_BLOCK), time.monotonic() + 60
    while unseen and time.monotonic() < deadline:
        time.sleep(0.1)
        unseen -= {member["name"] for member in status()["members"]
                   if member["activity"].endswith(" s") and "room in 'q'" in member["activity"]}
    assert not unseen
    assert status()["queues"][0]["stuck"]


def test_a_long_wait_is_one_span(group, command, python_environment, tmp_path):
    code = ("import npuq, threading; q = npuq.Group().queue('q');"
            "threading.Timer(0.35, q.send, [0]).start(); q.recv()")
    trace = tmp_path / "trace.json"
    preload = "LD_PRELOAD=" + python_environment()["LD_PRELOAD"]
    command("trace", "-o", trace, "--", "env", preload, sys.executable, "-c", code)
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [span["args"]["outcome"] for span in spans] == ["ok", "ok"]


def test_a_wait_passes_signals_on_to_the_programs_descriptor(queue):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    handler = signal.signal(signal.SIGALRM, lambda *_: queue.send(5))
    before = signal.set_wakeup_fd(writer)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    queue.recv(20)
    signal.signal(signal.SIGALRM, handler)
    assert signal.set_wakeup_fd(before) == writer
    assert os.read(reader, 8) == bytes([signal.SIGALRM])


def test_closing_ends_a_tasks_wait(group, queue):
    async def main():
        threading.Timer(0.05, group.close).start()
        await asyncio.wait_for(queue.recv_async(), 20)

    with pytest.raises(OSError) as caught:
        asyncio.run(main())
    assert caught.value.errno == errno.EBADF


def stop_with_the_lock(group, process):
    while True:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        try:
            group.alloc(1 << 20, timeout=0)
        except BlockingIOError as error:
            assert error.errno == errno.ENOLCK
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.001)


def test_a_member_stopped_with_the_lock_holds_up_only_allocation(group, queue, status, python):
    message = group.copy([7])
    array = message.array
    other = python("-c", "import npuq\ng = npuq.Group(); print(flush=True)\n"
                   "while True: g.alloc(1 << 20)")
    other.stdout.readline()
    stop_with_the_lock(group, other)
    queue.send(message, 0)
    assert queue.recv(0).array == array == 7
    with pytest.raises(TimeoutError, match=f"pid {other.pid} is stopped"):
        group.alloc(1 << 20, timeout=0.01)
    assert status()["stopped_lock_holder"]
    threading.Timer(0.05, other.kill).start()
    asyncio.run(group.alloc_async(1 << 20))


@pytest.mark.parametrize("leased", [True, False], ids=["leased", "new-meta"])
def test_a_task_sleeps_until_there_is_memory_for_its_copy(group, queue, monkeypatch, leased):
    queue.send(bytes(1 << 20), meta={"n": 1})
    lease = queue.lease() if leased else None
    message = lease.message if leased else queue.recv()
    if not leased:
        message.meta["n"] = 2
    ballast, out, tries = [], group.queue("out"), []
    with pytest.raises(BlockingIOError):
        while True:
            ballast.append(group.alloc(1 << 19, timeout=0))
    send = out.send
    monkeypatch.setattr(out, "send", lambda *args: tries.append(1) or send(*args))

    async def main():
        task = asyncio.create_task(out.send_async(message))
        for _ in range(100):
            await asyncio.sleep(0)
        assert not task.done()
        ballast.clear()
        await asyncio.wait_for(task, 20)

    asyncio.run(main())
    assert len(tries) == 1 and out.recv(0).meta == {"n": 1 if leased else 2}
    if leased:
        assert message.array.size == 1 << 20
