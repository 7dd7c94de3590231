# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Operator brackets, and dumps as arrays."""
import errno
import json
from pathlib import Path

import numpy as np
import pytest

import npuq


@pytest.fixture
def collect(command, tmp_path):
    def only_dump():
        command("collect", "--once", "--out", tmp_path)
        path, = tmp_path.glob("extra-info/data-dump/*/*")
        return path
    return only_dump


def test_a_killed_stage_leaves_its_arrays(group, python, collect):
    stage = python("-c", """if True:
        import npuq, numpy, os
        group = npuq.Group()
        run = group.run("preprocess", {"resize": "Resize"}, device=3)
        run.step = 12
        with run.op("resize", [group.copy(numpy.eye(3))], [group.alloc((2, 2), "f2")]):
            os.kill(os.getpid(), 9)
        """)
    assert stage.wait() == -9
    dump = npuq.load_dump(collect())
    assert (dump.op_name, dump.op_type) == ("resize", "Resize")
    assert all(part in dump.summary for part in ("cause: death", "device 3", "step 12"))
    np.testing.assert_array_equal(dump.inputs[0].array, np.eye(3), strict=True)
    assert not dump.inputs[0].may_have_changed
    assert (dump.outputs[0].dtype, dump.outputs[0].array.shape) == ("FLOAT16", (2, 2))


def test_an_operator_holds_its_messages_until_it_ends(group, queue):
    message, run = group.copy([1]), group.run("model", {"op": "Type"})
    with pytest.raises(FileNotFoundError, match="no operator 'other'"):
        run.op("other", [message])
    with pytest.raises(TypeError):
        run.op("op", [object()])
    with pytest.raises(OSError, match="at most 64"):
        run.op("op", [message] * 65)
    with pytest.raises(TypeError):
        group.run("model", {"op": 1})
    with pytest.raises(KeyError), run.op("op", [message]):
        with pytest.raises(OSError) as refused:
            queue.send(message)
        raise KeyError
    assert refused.value.errno == errno.EBUSY
    queue.send(message)
    assert queue.recv().array == [1]


def test_a_trigger_copies_a_whole_models_tensors(group, collect):
    message = group.copy([1, 2])
    with group.run("net", {}).whole_model([message]) as op:
        op.trigger(7, "not a number")
        message.array[:] = 0
    dump = npuq.load_dump(collect())
    assert (dump.op_name, dump.op_type, list(dump.inputs[0].array)) == ("net", "Model", [1, 2])
    assert "error code: 7" in dump.summary and "note: not a number" in dump.summary


def test_layouts_are_restored_types_widened_and_gaps_shown(group, command, collect, tmp_path):
    def port(dtype, layout, shape, size, original):
        return dict(dtype=dtype, format=layout, shape=shape, size=size, original_shape=original)

    model = tmp_path / "model.json"
    model.write_text(json.dumps({"name": "net", "operators": [{
        "name": "conv", "type": "Conv2D",
        "inputs": [port("FLOAT16", "NC1HWC0", [1, 1, 2, 5, 16], 320, [1, 3, 2, 5]),
                   port("BF16", "ND", [2], 4, [2])],
        "outputs": [port("FLOAT", "ND", [1], 4, [1])]}]}))
    device = np.arange(160, dtype="f2").reshape(1, 1, 2, 5, 16)
    queue = group.queue("bare")
    for name, data in ("a", device.tobytes()), ("b", bytes.fromhex("c03f00c0")):
        (tmp_path / name).write_bytes(data)
        command("send", "bare", tmp_path / name)
    with group.run(model).op("conv", [queue.recv(0), queue.recv(0)]) as op:
        op.trigger()
    path = collect()
    dump = npuq.load_dump(path)
    np.testing.assert_array_equal(dump.inputs[0].array, device[0, ..., :3].transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(npuq.load_dump(path, raw=True).inputs[0].array, device)
    assert (dump.inputs[0].format, dump.inputs[1].dtype) == ("NCHW", "BF16")
    assert list(dump.inputs[1].array) == [1.5, -2]
    assert dump.outputs[0].array is None


def test_a_file_that_is_no_dump_is_named():
    with pytest.raises(OSError, match=Path(__file__).name) as refused:
        npuq.load_dump(__file__)
    assert refused.value.errno == errno.EBADMSG


WORKERS = """
import concurrent.futures, multiprocessing, os, sys
import npuq

def start():
    global run, message
    group = npuq.Group()
    run, message = group.run("model", {"op": "Type"}), group.alloc(500000)

def work(step):
    run.step = step
    run.op("op", outputs=[message]).close()

if __name__ == "__main__":
    context, ending = multiprocessing.get_context(sys.argv[1]), sys.argv[2]
    if ending == "executor":
        with concurrent.futures.ProcessPoolExecutor(2, context, start) as executor:
            list(executor.map(work, range(60), chunksize=30))
    else:
        with context.Pool(2, start) as pool:
            pool.map(work, range(60), 30)
            if ending == "join":
                pool.close()
                pool.join()
    # The parent's own exit would make up for what its workers left.
    if ending != "terminate":
        os._exit(0)
"""


@pytest.mark.parametrize("method, ending", [("fork", "join"), ("forkserver", "executor"),
                                            ("spawn", "join"), ("fork", "terminate")])
def test_workers_leave_no_dump_unwritten(group, python, tmp_path, monkeypatch, method, ending):
    settings, script = tmp_path / "acl.json", tmp_path / "workers.py"
    settings.write_text(json.dumps({"dump": {"dump_path": str(tmp_path), "dump_list": [{}]}}))
    script.write_text(WORKERS)
    monkeypatch.setenv("NPUQ_DUMP_CONFIG", str(settings))
    assert python(script, method, ending).wait() == 0
    assert len(list(tmp_path.rglob("Type.op.*"))) == 60
