# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
""".npy and .npz files through npuq send and npuq recv."""
import json
import subprocess
import zipfile

import numpy as np
import pytest

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = [GRID.astype(code) for code in "? i1 u2 i4 u8 f2 f4 f8 c8 c16".split()] + [
    np.array(2.5), np.zeros((0, 3)), np.arange(100000), np.ones((2,) * 8)]


@pytest.fixture
def save(tmp_path):
    def save_all(arrays):
        for number, array in enumerate(arrays):
            np.save(tmp_path / f"{number}.npy", array)
        return [tmp_path / f"{number}.npy" for number in range(len(arrays))]
    return save_all


@pytest.fixture
def receive(command, tmp_path):
    def files(count, *options):
        command("recv", "q", "--count", count, "--out", tmp_path / "out", *options)
        return sorted((tmp_path / "out").iterdir())
    return files


def refusal(path):
    result = subprocess.run(["npuq", "send", "q", path], capture_output=True, text=True)
    assert result.returncode == 1 and f"{path}: " in result.stderr
    return result.stderr


def contents(files):
    return [file.read_bytes() for file in files]


def test_a_file_arrives_as_its_array(group, command, save):
    assert command("send", "q", *save(ARRAYS)).stderr == ""
    for array in ARRAYS:
        np.testing.assert_array_equal(group.queue("q").recv(0).array, array, strict=True)


def test_a_file_comes_out_as_it_went_in(group, command, save, receive):
    sent = save(ARRAYS)
    command("send", "q", *sent)
    received = receive(len(sent))
    assert contents(received) == contents(sent)
    assert {file.suffix for file in received} == {".npy"}


def test_any_header_and_either_order_give_the_tensor(group, command, save):
    sent = save([GRID.T, GRID, GRID])
    with sent[1].open("wb") as file:
        np.lib.format.write_array(file, GRID, version=(2, 0))
    # numpy before 1.14 padded to 16 bytes.
    header = b"{'descr': '<i8', 'fortran_order': False, 'shape': (2, 3, 4), }".ljust(69) + b"\n"
    sent[2].write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + GRID.tobytes())
    assert command("send", "q", *sent).stderr == ""
    for file in sent:
        np.testing.assert_array_equal(group.queue("q").recv(0).array, np.load(file), strict=True)


def test_an_unusual_file_goes_whole_with_a_warning(group, command, save, receive):
    sent = save([GRID.astype(">i4"), np.array(["text"]), np.ones((1,) * 9),
                 np.zeros(2, "i4,f4"), GRID, GRID, GRID, GRID])
    plain = sent[-1].read_bytes()
    sent[-1].write_bytes(plain + plain)
    sent[-2].write_bytes(plain[:-1])
    sent[-3].write_bytes(b"")
    sent[-4].write_bytes(b"not an array at all")
    warnings = command("send", "q", *sent).stderr.splitlines()
    assert [f"{file} goes whole" in line for file, line in zip(sent, warnings)] == [True] * 8
    assert contents(receive(len(sent))) == contents(sent)


def test_an_archive_comes_out_with_its_names_and_metadata(group, command, receive, tmp_path):
    arrays = {f"a/{number} é": array for number, array in enumerate([*ARRAYS, GRID.T])}
    meta = {"camera": "東門", "at": [1, 2.5]}
    np.savez(tmp_path / "plain.npz", **arrays, __meta__=json.dumps(meta, ensure_ascii=False))
    as_saved_on_windows = (json.dumps(meta) + "\r\n").encode("utf-8-sig")
    np.savez_compressed(tmp_path / "small.npz", __meta__=as_saved_on_windows, **arrays)
    assert command("send", "q", *tmp_path.glob("*.npz")).stderr == ""
    command("send", "q", receive(2)[0])
    files = receive(1)
    assert [file.suffix for file in files] == [".npz"] * 3
    for file in files:
        with np.load(file, allow_pickle=False) as loaded:
            assert loaded.files == [*arrays, "__meta__"]
            assert json.loads(loaded["__meta__"].item()) == meta
            for name, array in arrays.items():
                np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("members, cause", [
    ({"a": np.array([{}])}, "member 'a.npy': numpy's type '|O' is not a number"),
    ({"a": np.ones((1,) * 9)}, "array 'a' has 9 dimensions"),
    ({"a": GRID, "__meta__": {}}, "member '__meta__.npy': it is not one string"),
    ({"a": GRID, "__meta__": "[]"}, "the metadata is not a JSON object"),
    ({"a\n": GRID}, "has a control character"),
])
def test_an_archive_that_no_message_can_hold_is_refused(group, tmp_path, members, cause):
    np.savez(tmp_path / "a.npz", **members)
    assert cause in refusal(tmp_path / "a.npz")


def test_a_member_that_was_replaced_is_read_by_its_own_header(group, command, receive, save):
    group.queue("q").send({"a": GRID.astype("f4")})
    path, = receive(1)
    with zipfile.ZipFile(path) as archive:
        member, = archive.infolist()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, save([GRID.astype("i4")])[0].read_bytes())
    assert b"FLOAT" in path.read_bytes()
    command("send", "q", path)
    np.testing.assert_array_equal(group.queue("q").recv(0)["a"], GRID.astype("i4"), strict=True)


def test_a_damaged_archive_is_refused(group, tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, a=GRID)
    sound = path.read_bytes()
    for damaged, cause in ((sound[:-30], "not a whole .npz file"), (b"", "not a .npy or .npz file"),
                           (sound[:250] + b"x" + sound[251:], "member 'a.npy': CRC error")):
        path.write_bytes(damaged)
        assert cause in refusal(path)


def test_raw_leaves_headers_alone(group, command, save, receive):
    file, = save([GRID])
    command("send", "--raw", "q", file)
    message = group.queue("q").recv(0)
    assert (message.tensor, message.array.tobytes()) == (None, file.read_bytes())
    command("send", "q", file)
    assert contents(receive(1, "--raw")) == [GRID.tobytes()]


def test_both_kinds_of_file_share_one_numbering(group, command, receive):
    group.queue("q").send(GRID)
    command("send", "q", __file__)
    group.queue("q").send(GRID)
    receive(2)
    received = receive(1)
    assert [file.name[-5:] for file in received] == ["1.npy", "2.bin", "3.npy"]
    np.testing.assert_array_equal(np.load(received[2]), GRID, strict=True)
