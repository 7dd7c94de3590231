# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Tensors of other frameworks, in and out. What a release lacks is skipped."""
import ctypes
import gc

import numpy as np
import pytest

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi))


class Versioned(ctypes.Structure):
    _fields_ = [("major", ctypes.c_uint32), ("minor", ctypes.c_uint32),
                ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p),
                ("flags", ctypes.c_uint64), ("data", ctypes.c_void_p),
                ("device", ctypes.c_int32 * 2), ("rank", ctypes.c_int32), ("code", ctypes.c_uint8),
                ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)]


def fields_of(capsule):
    return Versioned.from_address(capsule_pointer(capsule, b"dltensor_versioned"))


class Foreign:
    """Has nothing but the protocol."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def test_numpy_goes_in_and_out_through_the_protocol(queue, status):
    queue.send({"a": Foreign(GRID), "b": Foreign(GRID.T[::-1]), "c": GRID.__dlpack__()})
    with queue.recv(0) as message:
        arrays = [np.from_dlpack(message.dlpack(name)) for name in message]
        assert arrays[0].ctypes.data == message["a"].ctypes.data
        message.dlpack("a").__dlpack__()
    for array, sent in zip(arrays, (GRID, GRID.T[::-1], GRID)):
        np.testing.assert_array_equal(array, sent, strict=True)
    assert status()["mbufs_in_use"] == 1
    del array, arrays
    assert status()["mbufs_in_use"] == 0


@pytest.mark.parametrize("name, code, bits", [
    ("bfloat16", 4, 16), ("float8_e4m3fn", 10, 8), ("float8_e5m2", 12, 8),
    ("float8_e8m0fnu", 14, 8), ("bool", 6, 8), ("complex64", 5, 64), ("uint16", 1, 16)])
def test_a_versioned_capsule_keeps_the_type(group, queue, name, code, bits):
    message = group.alloc((2, 3), name)
    exported = message.dlpack()
    capsule = exported.__dlpack__(max_version=(1, 0))
    fields = fields_of(capsule)
    assert (fields.major, fields.flags, fields.code, fields.bits) == (1, 0, code, bits)
    assert group.copy(capsule).tensor == group.copy(Foreign(exported)).tensor == message.tensor
    queue.send(message)
    sent, copied = (exported.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, True))
    assert (fields_of(sent).flags, fields_of(copied).flags) == (1, 2)
    assert fields_of(sent).data == fields.data != fields_of(copied).data


@pytest.mark.parametrize("field, value, error, cause", [
    ("major", 2, BufferError, "reads DLPack 1, not 2"), ("code", 11, TypeError, "code 11"),
    ("lanes", 2, TypeError, "2 x 32 bits"), ("rank", 9, ValueError, "at most 8 dimensions"),
    ("device", (2, 0), BufferError, "host's memory"), ("data", 0, BufferError, "host's memory")])
def test_a_capsule_that_cannot_be_read_is_refused(group, field, value, error, cause):
    capsule = group.copy(GRID).dlpack().__dlpack__(max_version=(1, 0))
    setattr(fields_of(capsule), field, value)
    with pytest.raises(error, match=cause):
        group.copy(capsule)


@pytest.mark.parametrize("name", """uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 float8_e4m3fn float8_e5m2""".split())
def test_a_pytorch_tensor_keeps_its_type(torch, group, queue, name):
    if not hasattr(torch, name):
        pytest.skip(f"PyTorch {torch.__version__} has no {name}")
    sent = torch.from_numpy(GRID).to(getattr(torch, name))
    queue.send({"whole": sent, "strided": sent.permute(2, 0, 1)[1::2]})
    with queue.recv(0) as message:
        whole, strided = (torch.from_dlpack(message.dlpack(name)) for name in message)
        assert whole.data_ptr() == message["whole"].ctypes.data
    gc.collect()
    assert whole.dtype == sent.dtype and whole.tolist() == sent.tolist()
    assert strided.tolist() == sent.permute(2, 0, 1)[1::2].tolist()
    assert group.alloc(sent.shape, sent.dtype).tensor == group.copy(sent).tensor


def test_what_pytorch_will_not_export_arrives_too(torch, queue):
    waves = torch.tensor([1 + 2j, 3 - 4j])
    tensors = {"mask": (torch.from_numpy(GRID) > 5)[:, ::2], "conjugate": waves.conj(),
               "negated": waves.conj().imag, "learned": torch.ones(2, requires_grad=True) * 3,
               "scalar": torch.tensor(2), "empty": torch.zeros(0, 4)}
    queue.send(tensors, meta={"best": tensors["scalar"]})
    message = queue.recv(0)
    assert {name: array.tolist() for name, array in message.items()} == {
        name: tensor.tolist() for name, tensor in tensors.items()}
    assert (message["mask"].dtype, message.meta) == (bool, {"best": 2})
    with pytest.raises(TypeError, match=r"float32\[2\] and int64\[2\]"):
        queue.send([torch.ones(2), torch.arange(2)])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_ml_dtypes_gives_numpy_the_types_that_it_lacks(queue, name):
    sent = GRID.astype(getattr(pytest.importorskip("ml_dtypes"), name)).T
    queue.send({"x": sent})
    np.testing.assert_array_equal(queue.recv(0)["x"], sent, strict=True)
