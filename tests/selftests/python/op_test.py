# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Operators on plain arrays: undeclared names, late outputs, and exceptions."""
import errno
import signal

import numpy as np
import pytest

import npuq


def test_arrays_and_a_new_name_outlive_a_kill(group, python, records):
    stage = python("-c", """if True:
        import npuq, numpy, os
        frame = numpy.arange(12, dtype="u2").reshape(3, 4)
        with npuq.Group().run("preprocess").op("flip", [frame[::-1], b"ab"], type="Flip"):
            frame[:] = 0
            os.kill(os.getpid(), 9)
        """)
    assert stage.wait() == -9
    dump, = map(npuq.load_dump, records())
    assert (dump.op_name, dump.op_type) == ("flip", "Flip")
    np.testing.assert_array_equal(dump.inputs[0].array,
                                  np.arange(12, dtype="u2").reshape(3, 4)[::-1], strict=True)
    assert dump.inputs[1].array.tobytes() == b"ab"


def test_one_array_is_not_a_list_of_rows(group, records):
    with group.run("m").op("op", np.eye(3)) as op:
        op.trigger()
    dump, = map(npuq.load_dump, records())
    assert [each.array.shape for each in dump.inputs] == [(3, 3)]


def test_a_listed_model_takes_a_new_name_only_with_a_type(group):
    run = group.run("m", {"known": "Type"})
    with pytest.raises(FileNotFoundError, match="no operator 'knwon'"):
        run.op("knwon")
    run.op("new", type="Type").close()
    with pytest.raises(FileNotFoundError, match="missing.om"):
        group.run("missing.om")


def test_a_view_of_a_message_is_pinned_and_not_copied(group, queue, status, records):
    message = group.copy({"a": np.arange(5), "b": np.arange(24.0).reshape(2, 3, 4)})
    run = group.run("m")
    before = status()["mbufs_in_use"]
    with run.op("op", [message["b"][1]]) as op:
        assert status()["mbufs_in_use"] == before
        with pytest.raises(OSError) as refused:
            queue.send(message)
        op.trigger()
    assert refused.value.errno == errno.EBUSY
    queue.send(message)
    dump, = map(npuq.load_dump, records())
    assert len(dump.inputs) == 1
    np.testing.assert_array_equal(dump.inputs[0].array, np.arange(12.0, 24).reshape(3, 4))


def test_outputs_may_come_last_and_overwrite_an_input(group, dumps):
    settings = dumps({"layer": ["double"]})
    run, values = group.run("m"), np.arange(4.0)
    for name in "double", "other":
        with run.op(name, [values], [values[::2]]) as op:
            values *= 2
            assert op.output(values) is values
    dump, = settings.written()
    assert [list(each.array) for each in dump.inputs + dump.outputs] == [
        [0, 1, 2, 3], [0, 4], [0, 2, 4, 6]]
    assert not any(each.may_have_changed for each in dump.inputs + dump.outputs)


@pytest.mark.parametrize("error", [RuntimeError("launch\0failed \udcff"), KeyboardInterrupt(),
                                   SystemExit(3), ValueError("long " * 100000)])
def test_an_exception_leaves_a_record_and_no_result(group, dumps, records, error):
    def launch_kernel():
        raise error

    settings = dumps({})
    with pytest.raises(type(error)) as raised:
        with group.run("m").op("dense", [np.arange(4.0)], [group.alloc(3)]):
            launch_kernel()
    assert raised.value is error
    assert settings.written() == []
    dump, = map(npuq.load_dump, records())
    assert all(part in dump.summary for part in (
        "cause: exception", f"note: {type(error).__name__}", "output 0: unfinished"))
    assert "in launch_kernel" in dump.summary or isinstance(error, ValueError)
    assert list(dump.inputs[0].array) == [0, 1, 2, 3] and dump.outputs[0].may_have_changed


def test_ctrl_c_leaves_a_record(group, python, records):
    stage = python("-c", """if True:
        import npuq, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with npuq.Group().run("m").op("wait", [[1, 2]]):
            print(flush=True)
            while True:
                time.sleep(0.01)
        """)
    stage.stdout.readline()
    stage.send_signal(signal.SIGINT)
    assert stage.wait() == -signal.SIGINT
    dump, = map(npuq.load_dump, records())
    assert "KeyboardInterrupt" in dump.summary and list(dump.inputs[0].array) == [1, 2]


def test_what_is_left_unfinished_without_a_fault_leaves_nothing(group, dumps, records):
    def stage():
        with run.op("generator", [[1]]):
            yield

    settings, run = dumps({}), group.run("m")
    next(stage())
    run.op("dropped", [[1]])
    with pytest.raises(SystemExit), run.op("exit", [[1]]):
        raise SystemExit
    assert settings.written() == [] and records() == []


def test_a_full_group_stops_no_operator(group, status):
    run = group.run("m")
    with pytest.warns(RuntimeWarning, match="no room"), run.op("op", [np.zeros(5 << 20, "u1")]):
        pass
    with pytest.warns(RuntimeWarning, match="left no record"):
        for _ in range(65):
            with pytest.raises(KeyError), run.op("op"):
                raise KeyError
    assert status()["records_pending"] == 64
