# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""serve(), in a process of its own."""
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import npuq

PATIENCE = 60
SERVER = """
import multiprocessing, os, signal, sys, time, numpy as np, npuq
folder, options = sys.argv[1], eval(sys.argv[2])

def setup():
    with open(f"{folder}/starts", "a") as starts:
        print(npuq.current_worker().number, os.getpid(), file=starts)
    if os.path.exists(f"{folder}/no-model"):
        raise RuntimeError("no model")
    return npuq.current_worker().group.run("net", {"conv": "Conv2D"})

def answer(request, batch):
    act = request.meta.get("act")
    if act == "raise":
        raise ValueError("not a picture")
    if act == "fork":
        ready = multiprocessing.get_context("fork").Event()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: (ready.set(), time.sleep(30)))
        child.start()
        ready.wait()
        child.terminate()
        child.join()
        return np.array(child.exitcode)
    if act == "exit":
        sys.exit(7)
    with npuq.current_worker().state.op("conv"):
        if act == "crash":
            os.kill(os.getpid(), signal.SIGUSR1)
        if act == "hang":
            time.sleep(1000)
        if act == "wait" and request.deliveries == 1:
            open(f"{folder}/waiting", "w").write(str(os.getpid()))
            while not os.path.exists(f"{folder}/go"):
                time.sleep(0.01)
    if act == "garbage":
        return object()
    return {"x": request["x"], "about": np.array([batch, request.deliveries])}

npuq.serve("q", lambda requests: [answer(each, len(requests)) for each in requests], setup=setup,
           **options)
print("stopped")
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def text_of(path):
    return path.read_text() if path.exists() else ""


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def serve(group, python, tmp_path):
    return lambda **options: python("-c", SERVER, tmp_path, repr(options))


@pytest.fixture
def starts(tmp_path):
    return lambda: [tuple(map(int, line.split()))
                    for line in text_of(tmp_path / "starts").splitlines()]


def submit(client, acts):
    return [client.submit({"x": np.array(number)}, PATIENCE, meta={"act": act})
            for number, act in enumerate(acts)]


def test_one_bad_request_takes_no_other_with_it(group, serve):
    acts = [None, "raise", None, None, "crash", None, "garbage", "exit"]
    futures = submit(group.client("q"), acts)
    serve(workers=1)
    for number, act in enumerate(acts):
        assert act or futures[number].result()["x"] == number
    raised, crashed, garbage, left = (futures[number].exception() for number in (1, 4, 6, 7))
    assert raised.cause == "error" and str(raised).startswith("ValueError: not a picture\n")
    assert "in answer" in str(raised) and garbage.cause == "error"
    assert (crashed.cause, crashed.signal, crashed.deliveries) == ("death", signal.SIGUSR1, 3)
    assert (crashed.op_name, crashed.op_type) == ("conv", "Conv2D")
    assert "'conv'" in str(crashed) and left.cause == "left"
    assert group.queue("q.failed").recv(0)["x"] == 4
    assert group.queue("q").stats()["failed"] == 4


def test_the_input_that_kills_workers_is_dumped_with_its_name(group, serve, tmp_path):
    serve(workers=1, max_deliveries=1)
    with pytest.raises(npuq.RequestFailed):
        group.client("q").call({"x": np.arange(5)}, PATIENCE, meta={"act": "crash"})
    dumps = [npuq.load_dump(group.collect(tmp_path, timeout=0)["path"]) for _ in range(2)]
    assert dumps[1].op_name == "conv" and "last delivery from queue q" in dumps[1].summary
    assert dumps[1].inputs[0].array.tolist() == list(range(5))
    assert dumps[1].inputs[0].name == "x"


def test_a_killed_workers_batch_is_answered_and_its_number_is_kept(group, serve, starts, tmp_path):
    futures = submit(group.client("q"), ["wait"] + [None] * 7)
    serve(max_wait=1)
    pid = int(wait_until(lambda: text_of(tmp_path / "waiting")))
    os.kill(pid, signal.SIGKILL)
    assert [future.result()["x"] for future in futures] == list(range(8))
    assert futures[0].result()["about"].tolist() == [1, 2]
    wait_until(lambda: len(starts()) == 3)
    assert (starts()[2][0], pid) in starts()


def test_a_worker_that_hangs_is_replaced(group, serve):
    serve(workers=1, deadline=0.5, max_deliveries=2)
    client = group.client("q")
    failure = submit(client, ["hang"])[0].exception()
    assert (failure.cause, failure.op_name, failure.deliveries) == ("deadline", "conv", 2)
    assert client.call({"x": np.array(5)}, PATIENCE)["x"] == 5


def test_waiting_for_a_slow_reader_is_no_hang(group, serve, starts):
    output, queue = group.queue("out", depth=1), group.queue("q")
    for number in range(4):
        queue.send({"x": np.array(number)})
    serve(output="out", deadline=1)
    wait_until(lambda: output.stats()["length"] and len(starts()) == 2)
    queue.send_eos()
    time.sleep(1.5)
    assert sorted(message["x"].item() for message in output) == list(range(4))
    assert len(starts()) == 2 and not output.stats()["length"]


def test_each_end_of_stream_stands_once_between_the_results(group, serve):
    output, queue = group.queue("out"), group.queue("q")
    for stream, act in enumerate(["crash", None, "crash"]):
        queue.send({"x": np.array(stream)})
        last = group.copy({"x": np.array(stream)}, meta={"act": act})
        with npuq.Flow(last) as flow:
            flow.eos = True
        queue.send(last)
    server = serve(output="out", max_deliveries=1, max_batch=1)
    results = [output.recv(PATIENCE) for _ in range(7)]
    order = ["end" if each.eos else each["x"] for each in results]
    assert order == [0, "end", 1, 1, "end", 2, "end"]
    server.terminate()
    assert server.wait(PATIENCE) == 0 and not output.stats()["length"]


def test_a_setup_that_fails_is_tried_ever_less_often(group, serve, starts, tmp_path):
    (tmp_path / "no-model").touch()
    began = time.monotonic()
    serve(workers=1)
    wait_until(lambda: len(starts()) >= 5)
    assert time.monotonic() - began >= 0.1 + 0.2 + 0.4 + 0.8
    (tmp_path / "no-model").unlink()
    assert group.client("q").call({"x": np.array(1)}, PATIENCE)["about"][1] == 1


def test_sigterm_lets_the_accepted_requests_finish(group, serve, starts, tmp_path):
    futures = submit(group.client("q"), ["wait"] + [None] * 20 + ["crash", None])
    server = serve(workers=1, max_batch=2)
    wait_until(lambda: text_of(tmp_path / "waiting"))
    server.terminate()
    time.sleep(0.1)
    (tmp_path / "go").touch()
    assert server.communicate(timeout=PATIENCE)[0] == "stopped\n" and not server.returncode
    assert [bool(future.exception()) for future in futures] == [False] * 21 + [True, False]
    assert group.status()["members_died"] == 3


def test_sigterm_does_not_wait_for_room_in_the_failed_queue(group, serve):
    group.queue("q.failed", depth=1).send(b"fills it")
    queue = group.queue("q")
    queue.send({"x": np.array(1)}, meta={"act": "raise"})
    server = serve(workers=1)
    wait_until(lambda: queue.stats()["returned"])
    server.terminate()
    assert server.wait(PATIENCE) == 0


def test_a_handler_can_terminate_its_children(group, serve):
    serve(workers=1)
    assert submit(group.client("q"), ["fork"])[0].result().array == -signal.SIGTERM


def test_a_second_signal_stops_it_at_once(group, serve, tmp_path):
    future = submit(group.client("q"), ["wait"])[0]
    server = serve(workers=1)
    wait_until(lambda: text_of(tmp_path / "waiting"))
    server.terminate()
    server.send_signal(signal.SIGINT)
    assert server.wait(PATIENCE) == 0
    serve(workers=1)
    assert future.result()["about"][1] == 2


def test_no_worker_outlives_a_killed_server(serve, starts):
    server = serve()
    wait_until(lambda: len(starts()) == 2)
    server.kill()
    wait_until(lambda: not any(is_running(pid) for _, pid in starts()))


def test_it_moves_to_the_next_group_of_that_name(serve, starts):
    serve(workers=1)
    wait_until(starts)
    npuq.remove_group()
    with npuq.Group(size=4 << 20) as group:
        assert group.client("q").call({"x": np.array(1)}, PATIENCE)["x"] == 1


def test_it_watches_the_next_group_even_if_no_worker_saw_the_last_one_go(serve, starts, tmp_path):
    (tmp_path / "no-model").touch()
    serve(workers=1, deadline=0.2, max_deliveries=1)
    wait_until(lambda: len(starts()) >= 3 and not is_running(starts()[-1][1]))
    npuq.remove_group()
    (tmp_path / "no-model").unlink()
    with npuq.Group(size=4 << 20) as group:
        assert submit(group.client("q"), ["hang"])[0].exception().cause == "deadline"


def test_bad_arguments_start_nothing(group):
    for options in {"workers": 0}, {"max_batch": 0}, {"max_wait": -1}, {"deadline": 0}:
        with pytest.raises(ValueError):
            npuq.serve("q", list, **options)
    for name in "q" * 121, "out":
        with pytest.raises(ValueError):
            npuq.serve(name, list, output="out")
    with pytest.raises(OSError, match="255"):
        npuq.serve("q", list, max_deliveries=256)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert npuq.current_worker() is None
