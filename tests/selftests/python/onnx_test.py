# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""ONNX models as the reference for a device. Debian has no ONNX Runtime; see check-frameworks."""
import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import npuq

needs_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs ONNX Runtime")
RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.normal(size=(4, 3, 1, 1)).astype("f4")
SHAPE, RESULT = [1, 3, 2, 5], [1, 4, 2, 5]


def make_model(weights=WEIGHTS, activation="Relu"):
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("Conv", ["image", "weights"], ["a"], "/stem/conv.0/Conv"),
         helper.make_node(activation, ["a"], ["b"], "/stem/Act"),
         helper.make_node("Constant", [], ["two"], value_float=2.0),
         helper.make_node("Mul", ["two", "b"], ["result"])], "net",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", *SHAPE[1:]])],
        [helper.make_tensor_value_info("result", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "weights")])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def convolve(image):
    return np.einsum("oi,nihw->nohw", WEIGHTS[..., 0, 0], image)


@pytest.fixture
def model_file(tmp_path):
    (tmp_path / "net.onnx").write_bytes(make_model().SerializeToString())
    return tmp_path / "net.onnx"


@pytest.fixture
def reference(python_environment):
    def run(*args, python=sys.executable, **how):
        return subprocess.run(["npuq", "dump", "reference", *map(str, args)], text=True,
                              capture_output=True, **how,
                              env={**python_environment(), "NPUQ_PYTHON": python})
    return run


@needs_runtime
def test_nodes_are_written_in_order_under_the_compilers_names(model_file, tmp_path):
    image = RANDOM.normal(size=SHAPE).astype("f4")
    results = npuq.onnx.dump(model_file, {"image": image}, tmp_path / "out")
    dumps = [npuq.load_dump(path)
             for path in sorted((tmp_path / "out").iterdir(), key=lambda path: path.suffix)]
    assert [(dump.op_type, dump.op_name, len(dump.inputs)) for dump in dumps] == [
        ("Data", "image", 0), ("Conv", "/stem/conv.0/Conv", 1), ("Relu", "/stem/Act", 1),
        ("Mul", "Mul_1", 0)]
    np.testing.assert_allclose(dumps[1].outputs[0].array, convolve(image), atol=1e-5)
    np.testing.assert_array_equal(dumps[3].outputs[0].array, results["result"], strict=True)


@needs_runtime
@pytest.mark.parametrize("fault, node", [({"weights": WEIGHTS[::-1].copy()}, "/stem/conv.0/Conv"),
                                         ({"activation": "Tanh"}, "/stem/Act")])
def test_a_planted_fault_is_found_at_its_node(tmp_path, fault, node):
    feeds = {"image": RANDOM.normal(size=SHAPE).astype("f4")}
    for folder, changes in ("good", {}), ("same", {}), ("bad", fault):
        npuq.onnx.dump(make_model(**changes), feeds, tmp_path / folder)
    assert npuq.compare(tmp_path / "same", tmp_path / "good")
    comparison = npuq.compare(tmp_path / "bad", tmp_path / "good")
    assert not comparison and comparison["culprit"]["op_name"] == node


def blocked(array):
    """From NCHW to NC1HWC0."""
    padded = np.zeros((1, 16, *array.shape[2:]), "f2")
    padded[:, :array.shape[1]] = array
    return padded.transpose(0, 2, 3, 1)[:, None]


def run_converted(group, tmp_path, spoil):
    """The model as the compiler leaves it: converted, fused and renamed, for two steps."""
    def port(array, original, name="", **more):
        return dict(dtype=array.dtype.name, format="NC1HWC0" if array.ndim == 5 else "NCHW",
                    shape=array.shape, size=array.nbytes, original_shape=original, **more,
                    **({"original_name": name, "original_format": "NCHW"} if name else {}))

    def operators(image):
        half, fused = image.astype("f2"), blocked(convolve(image).clip(0))
        fused = -fused if spoil else fused
        return [("trans_Cast_0", "Cast", [image], half, "image"),
                ("trans_TransData_1", "TransData", [half], blocked(half), "image"),
                ("/stem/conv.0/Conv/stem/Act", "Conv2D", [blocked(half), WEIGHTS], fused,
                 "/stem/Act"),
                ("Mul_1", "Muls", [fused], 2 * fused, "Mul_1")]

    file = tmp_path / "converted.json"
    file.write_text(json.dumps({"name": "converted", "operators": [{
        "name": name, "type": kind,
        "inputs": [port(each, RESULT if kind == "Muls" else SHAPE if each is not WEIGHTS else
                        each.shape, address_type="MODEL_IO" if kind == "Cast" else "WORK")
                   for each in inputs],
        "outputs": [port(output, SHAPE if origin == "image" else RESULT, origin)],
    } for name, kind, inputs, output, origin in operators(np.zeros(SHAPE, "f4"))]}))
    run, queue = group.run(file), group.queue("bare")

    def bare(array):
        (tmp_path / "bytes").write_bytes(array.tobytes())
        subprocess.run(["npuq", "send", "bare", tmp_path / "bytes"], check=True)
        return queue.recv(0)

    images = [RANDOM.normal(size=SHAPE).astype("f4") for _ in range(2)]
    for run.step, image in enumerate(images):
        for name, _, inputs, output, _ in operators(image):
            run.op(name, list(map(bare, inputs)), [bare(output)]).close()
    return images


@needs_runtime
@pytest.mark.parametrize("mode, spoil", [("all", False), ("output", False), ("all", True)])
def test_two_commands_check_a_converted_model(group, dumps, reference, model_file, tmp_path, mode,
                                              spoil):
    device = dumps({}, dump_mode=mode)
    images = run_converted(group, tmp_path, spoil)
    assert device.paths()
    made = reference(model_file, "--like", device.folder, "--out", tmp_path / "reference")
    assert made.returncode == 0 and "for 2 steps" in made.stdout, made.stderr
    for step, image in enumerate(images):
        data = npuq.load_dump(*tmp_path.glob(f"reference/*/0/converted/0/{step}/Data.image.*"))
        np.testing.assert_array_equal(data.outputs[0].array, image, strict=True)
    comparison = npuq.compare(device.folder, tmp_path / "reference")
    assert bool(comparison) != spoil, comparison
    assert not spoil or comparison["culprit"]["op_name"] == "/stem/conv.0/Conv/stem/Act"


@needs_runtime
def test_what_is_missing_is_named_and_nothing_is_written(group, dumps, reference, model_file,
                                                         tmp_path):
    device = dumps({"layer": ["Mul_1"]})
    run_converted(group, tmp_path, False)
    assert device.paths()
    (tmp_path / "text.onnx").write_text("not a model")
    for model, like, cause in [(model_file, device.folder, "no dump has the model's input 'image'"),
                               (model_file, tmp_path / "nowhere", "nowhere"),
                               (tmp_path / "text.onnx", device.folder, "text.onnx")]:
        refused = reference(model, "--like", like, "--out", tmp_path / "reference")
        assert refused.returncode == 1 and cause in refused.stderr
        assert "Traceback" not in refused.stderr and not os.path.exists(tmp_path / "reference")


def test_the_command_says_which_python_it_needs(reference, tmp_path):
    assert reference("net.onnx", "--like", "dumps").returncode == 2
    refused = reference("net.onnx", "--like", "dumps", "--out", "out", python="/missing/python")
    assert refused.returncode == 1 and "NPUQ_PYTHON" in refused.stderr
    (tmp_path / "numpy.py").write_text("raise SystemExit('the working folder was searched')")
    refused = reference("net.onnx", "--like", "dumps", "--out", "out", cwd=tmp_path)
    assert refused.returncode == 1 and refused.stderr.startswith("npuq: dumps: No such file")
