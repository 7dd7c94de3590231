# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""A clean exit is not a death, whatever is still referenced."""
import pytest

START = """
import ctypes, os, signal, threading, time
import npuq
import multiprocessing

def hold():
    global group, message, op
    group = npuq.Group()
    message = group.copy({"x": b"data"})
    op = group.run("model", {"a": "A"}).op("a", inputs=[message]).__enter__()

def leak():
    hold()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((op, message.dlpack("x").__dlpack__())))

def in_thread(work, daemon):
    threading.Thread(target=work, daemon=daemon).start()

def in_worker(work):
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()

def keep_busy():
    hold()
    queue = group.queue("busy")
    def spin(op=op):
        while True:
            queue.send(bytes(100000))
            queue.recv().array.sum()
    in_thread(spin, True)
    in_thread(group.queue("idle").recv, True)
    time.sleep(0.05)

def die_later():
    leak()
    in_thread(lambda: (time.sleep(0.2), os.kill(os.getpid(), signal.SIGKILL)), False)
"""


@pytest.mark.parametrize("code, deaths", [
    ("leak()", 0), ("keep_busy()", 0), ("in_worker(hold)", 0), ("in_worker(keep_busy)", 0),
    ("leak(); os._exit(0)", 1), ("die_later()", 1), ("in_worker(die_later)", 1)])
def test_only_an_end_that_python_did_not_reach_is_a_death(group, python, status, code, deaths):
    assert python("-c", START + code).wait() in ((0, -9) if deaths else (0,))
    after = status()
    assert (after["members_died"], after["records_pending"]) == (deaths, deaths)
    assert len(after["members"]) == 1 and (deaths or not after["mbufs_lost"])
