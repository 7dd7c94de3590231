# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Named tensors and metadata."""
import asyncio
import ctypes
import errno
import json
import os
import types

import numpy as np
import pytest

import npuq

IMAGE = np.arange(105, dtype=np.uint8).reshape(5, 7, 3)
BOXES = np.linspace(0, 1, 8, dtype=np.float32).reshape(2, 4)
SAMPLE = {"image": IMAGE, "boxes": BOXES, "count": np.int64(2), "none": np.zeros((0, 4))}
META = {"camera": 3, "place": "東門\0", "large": 2 ** 70, "nested": {"a": [1.5, None, True]}}


def assert_holds(message, tensors, meta):
    assert (message.keys(), list(message), len(message)) == ([*tensors], [*tensors], len(tensors))
    for name, array in tensors.items():
        np.testing.assert_array_equal(message[name], array, strict=True)
        assert message[name].ctypes.data % 64 == 0
    assert message.meta == meta


def test_names_and_metadata_arrive(queue):
    queue.send(SAMPLE, meta=META)
    message = queue.recv(0)
    assert_holds(message, SAMPLE, META)
    assert "image" in message and "label" not in message and message.get("label", 1) == 1
    assert message.get("boxes") is message["boxes"] is message.values()[1] is message.items()[1][1]
    with pytest.raises(KeyError, match="label"):
        message["label"]
    with pytest.raises(ValueError, match="4 tensors"):
        message.array


def test_many_tensors_from_any_mapping(queue):
    many = {f"layer.{number}": np.full(number, number) for number in range(100)}
    queue.send(types.MappingProxyType(many), meta=types.MappingProxyType(META))
    assert_holds(queue.recv(0), many, META)


def test_a_message_is_filled_in_place_and_its_arrays_outlast_the_send(group, queue, status):
    message = group.alloc({"image": ((5, 7, 3), "uint8"), "boxes": [(2, 4), np.float32]}, meta=META)
    image, boxes = message.values()
    image[:], boxes[:] = IMAGE, BOXES
    queue.send(message)
    assert not image.flags.writeable and not boxes.flags.writeable
    with queue.recv(0) as received:
        assert received["boxes"].ctypes.data == boxes.ctypes.data
        assert_holds(received, {"image": IMAGE, "boxes": BOXES}, META)
    for _ in range(100):
        queue.send({"image": ~IMAGE, "boxes": -BOXES}, meta=META)
        queue.recv(0)
    np.testing.assert_array_equal(boxes, BOXES)
    del image, boxes
    assert status()["mbufs_in_use"] == 0


def test_metadata_goes_with_a_lone_tensor_with_bytes_or_alone(queue):
    for data in IMAGE, b"jpeg", {}:
        queue.send(data, meta={"score": np.float32(0.5), "ids": np.arange(2)})
    lone, raw, empty = (queue.recv(0) for _ in range(3))
    meta = {"score": 0.5, "ids": [0, 1]}
    assert_holds(lone, {"": IMAGE}, meta)
    assert lone.array is lone[""] and lone.tensor == ("UINT8", "ND", IMAGE.shape)
    assert (raw.array.tobytes(), raw.meta) == (b"jpeg", meta)
    assert_holds(empty, {}, meta)
    assert empty


def test_a_message_is_forwarded_in_place_unless_its_metadata_changes(group, queue):
    message = group.copy(SAMPLE, meta=META)
    address = message["image"].ctypes.data
    assert message.meta == META
    queue.send(message)
    message = queue.recv(0)
    assert message["image"].ctypes.data == address
    message.meta["camera"] = 4
    queue.send(message)
    message = queue.recv(0)
    assert_holds(message, SAMPLE, {**META, "camera": 4})
    queue.send(message, meta={})
    with pytest.raises(OSError, match="has been sent"):
        message.keys()
    message = queue.recv(0)
    assert_holds(message, SAMPLE, {})
    assert message.transaction_id == 1


def test_a_failed_send_leaves_the_message_and_leaks_nothing(group, status):
    full = group.queue("full", depth=1)
    full.send(b"")
    message = group.copy(SAMPLE, meta=META)
    for data, meta in (message, None), (message, {}), (SAMPLE, META):
        with pytest.raises(BlockingIOError):
            full.send(data, 0, meta=meta)
    assert_holds(message, SAMPLE, META)
    assert message["image"].flags.writeable and status()["mbufs_in_use"] == 2


def test_asyncio_sends_the_same(group, queue):
    async def send():
        await queue.send_async(SAMPLE, meta=META)
        await queue.send_async(await group.alloc_async({"a": (0, "f4")}), meta=META)

    asyncio.run(send())
    assert_holds(queue.recv(0), SAMPLE, META)
    assert_holds(queue.recv(0), {"a": np.zeros(0, "f4")}, META)


def test_any_strides_arrive_in_c_order(queue):
    random = np.random.default_rng(1)
    for _ in range(500):
        shape = random.integers(1, 5, random.integers(1, 6))
        array = random.integers(0, 100, shape).astype(random.choice("u1 f2 f4 i8 c16".split()))
        array = array[tuple(slice(None, None, random.choice([1, 1, 2, -1])) for _ in shape)]
        if random.random() < 0.5:
            array = array.transpose(random.permutation(len(shape)))
        if random.random() < 0.2:
            array = np.broadcast_to(array[..., None], (*array.shape, 3))
        queue.send(array)
        np.testing.assert_array_equal(queue.recv(0).array, array, strict=True)


@pytest.mark.parametrize("data, meta, error, cause", [
    ([IMAGE, IMAGE.astype("f4")], None, TypeError, "not one tensor; name each in a dict"),
    ((BOXES, BOXES[:1]), None, TypeError, r"float32\[2, 4\] and float32\[1, 4\]"),
    ([[np.int64(1)], [np.uint64(1)]], None, TypeError, "int64 and uint64"),
    ({"a": [BOXES[0], [1, 2, 3, 4]]}, None, TypeError, "tensor 'a': .* and number"),
    ({"a": {"b": IMAGE}}, None, TypeError, "tensor 'a': a tensor holds booleans or numbers"),
    ({"a": "text"}, None, TypeError, "tensor 'a'"),
    ({1: IMAGE}, None, TypeError, "name is a str"),
    ({"a\0b": IMAGE}, None, ValueError, "null"),
    ({"": IMAGE, "a": IMAGE}, None, OSError, "needs a name"),
    (IMAGE, [1], TypeError, "metadata is a dict"),
    (IMAGE, {"a": object()}, TypeError, "JSON, which has no object"),
    (IMAGE, {"a": float("nan")}, ValueError, "JSON"),
    (IMAGE, {"a": "x" * 2 ** 20}, OSError, "metadata has at most"),
])
def test_what_would_not_arrive_as_it_is_is_refused(queue, status, data, meta, error, cause):
    with pytest.raises(error, match=cause):
        queue.send(data, meta=meta)
    assert status()["mbufs_in_use"] == 0


def test_a_list_of_like_things_is_one_tensor(queue):
    for data in [BOXES, BOXES], [[1, 2.5], [3, 4]], [], [np.float32(1)] * 2:
        queue.send(data)
        np.testing.assert_array_equal(queue.recv(0).array, np.array(data), strict=True)


def test_alloc_wants_a_shape_and_a_type_for_each_name(group):
    for wrong in (2, 3), (2, 3, 4), 5, IMAGE:
        with pytest.raises(TypeError, match=r"tensor 'a': expected \(shape, dtype\)"):
            group.alloc({"a": wrong})


def test_a_damaged_description_is_an_error(group):
    def damaged(distance, byte):
        message = group.copy({"a": IMAGE}, meta={"b": 1})
        end = message["a"].ctypes.data + IMAGE.size + 8 + 3 * 8 + len('a\0{"b": 1}\0') + 12
        ctypes.memset(end - distance, byte, 1)
        group.queue("d").send(message)
        return group.queue("d").recv(0)

    for read in lambda: damaged(1, 0).keys(), lambda: damaged(14, 0xff).meta:
        with pytest.raises(OSError) as caught:
            read()
        assert caught.value.errno == errno.EBADMSG
    assert damaged(14, 0xff).keys() == ["a"]


def test_a_forked_child_keeps_the_views_and_not_the_message(group):
    message = group.copy(SAMPLE)
    boxes, image = message["boxes"], message.dlpack("image")
    if not (child := os.fork()):
        try:
            with pytest.raises(OSError):
                message["count"]
            os._exit(not ((boxes == BOXES).all() and (np.from_dlpack(image) == IMAGE).all()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_dump_has_the_names_and_the_metadata(group, tmp_path):
    message = group.copy({"image": IMAGE, "boxes": BOXES}, meta={"camera": "東門"})
    with group.run("model", {"a": "A"}).op("a", inputs=[message]) as op:
        op.trigger()
    dump = npuq.load_dump(group.collect(tmp_path)["path"])
    assert [(each.name, each.array.tolist()) for each in dump.inputs] == [
        ("image", IMAGE.tolist()), ("boxes", BOXES.tolist())]
    assert 'input 0: metadata {"camera": "東門"}\n' in dump.summary


def test_a_type_that_numpy_lacks_keeps_its_name_through_files(group, queue, command, tmp_path):
    message = group.alloc({"x": ((2, 3), "bfloat16"), "y": (4, "float8_e4m3fn")})
    message["x"].view(np.uint16)[:] = 0x3f80
    queue.send(message)
    queue.send(IMAGE, meta=META)
    command("recv", "q", "--count", 2, "--out", tmp_path)
    named, lone = sorted(tmp_path.glob("*.npz"))
    assert (np.load(named)["x"].dtype, np.load(named)["y"].shape) == ("V2", (4,))
    assert json.loads(np.load(lone)["__meta__"].item()) == META
    np.testing.assert_array_equal(np.load(lone)["arr_0"], IMAGE, strict=True)
    command("send", "q", named, lone)
    with group.copy(queue.recv(0).dlpack("x")) as x:
        assert (x.tensor, x.array.tobytes()) == (("BF16", "ND", (2, 3)), b"\x80\x3f" * 6)
    assert_holds(queue.recv(0), {"": IMAGE}, META)
