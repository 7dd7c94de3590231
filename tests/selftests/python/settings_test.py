# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Status, dump settings, and collecting."""
import json
import signal
import threading

import pytest

import npuq


def run_operator(group, trigger=False):
    message = group.copy([1.0, 2.0])
    with group.run("model", {"add": "Add"}) as run, run.op("add", outputs=[message]) as op:
        if trigger:
            op.trigger(5, "a note")


def dumps_in(folder):
    return list(folder.rglob("Add.add.*"))


@pytest.fixture(autouse=True)
def dumps_end_with_the_test():
    yield
    npuq.configure_dumps(None)


def test_status_and_statistics_are_those_of_the_command(group, queue, status):
    for number in range(3):
        queue.send(number)
    queue.recv()
    assert group.status().keys() == status().keys()
    assert (queue.stats()["enqueued"], queue.stats()["length"]) == (3, 2)
    assert queue.stats().items() <= status()["queues"][0].items()
    assert len(group.status()["members"]) == 1


@pytest.mark.parametrize("form", ["file", "whole", "inner"])
def test_settings_turn_dumps_on_and_off(group, tmp_path, form):
    inner = {"dump_path": str(tmp_path / "dumps"), "dump_list": [{}]}
    (tmp_path / "acl.json").write_text(json.dumps({"dump": inner}))
    before = npuq.flush_dumps()["written"]
    npuq.configure_dumps({"file": tmp_path / "acl.json", "whole": {"dump": inner},
                          "inner": {**inner, "dump_path": tmp_path / "dumps"}}[form])
    run_operator(group)
    npuq.configure_dumps(None)
    run_operator(group)
    assert npuq.flush_dumps()["written"] == before + 1
    dump, = dumps_in(tmp_path)
    assert npuq.load_dump(dump).outputs[0].array.tolist() == [1, 2]


def test_refused_settings_name_the_key(tmp_path):
    with pytest.raises(OSError, match="dump_mode"):
        npuq.configure_dumps({"dump_path": tmp_path, "dump_list": [{}], "dump_mode": "some"})
    with pytest.raises(FileNotFoundError, match="absent.json"):
        npuq.configure_dumps(tmp_path / "absent.json")


def test_settings_applied_to_a_group_reach_its_other_members(group, tmp_path, command, capfd):
    group.apply_dump_config({"dump_path": tmp_path, "dump_list": [{}], "colour": "blue"})
    assert "colour" in capfd.readouterr().err
    assert json.loads(command("config", "show", "--json").stdout)["kind"] == "data"
    with npuq.Group() as other:
        run_operator(other)
        group.apply_dump_config(None)
        run_operator(other)
    npuq.flush_dumps()
    assert len(dumps_in(tmp_path)) == 1


def test_collect_waits_for_a_record_and_writes_it(group, tmp_path):
    with pytest.raises(BlockingIOError):
        group.collect(tmp_path, timeout=0)
    with pytest.raises(TimeoutError):
        group.collect(tmp_path, timeout=0.01)
    with pytest.raises(ValueError, match="'brief', 'norm' or 'detail'"):
        group.collect(tmp_path, level="all")
    stage = threading.Timer(0.05, run_operator, (group, True))
    stage.start()
    collected = group.collect(tmp_path, level="detail")
    stage.join()
    assert (collected["op_name"], collected["error_code"]) == ("add", 5)
    assert collected["path"].startswith(str(tmp_path))
    assert "a note" in npuq.load_dump(collected["path"]).summary
    assert group.status()["records_pending"] == 0


def test_a_signal_ends_the_wait_for_a_record(group, tmp_path):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        group.collect(tmp_path)
    signal.signal(signal.SIGALRM, previous)
