# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
""".npy files through npuq send and npuq recv."""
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


def test_an_unusual_file_goes_whole_with_a_warning(group, command, save, receive):
    sent = save([GRID.T, GRID.astype(">i4"), np.array(["text"]), np.ones((1,) * 9),
                 np.zeros(2, "i4,f4"), GRID, GRID, GRID, GRID, GRID])
    plain = sent[-1].read_bytes()
    sent[-1].write_bytes(plain + plain)
    sent[-2].write_bytes(plain[:-1])
    sent[-3].write_bytes(b"")
    sent[-4].write_bytes(b"not an array at all")
    with sent[-5].open("wb") as file:
        np.lib.format.write_array(file, GRID, version=(2, 0))
    warnings = command("send", "q", *sent).stderr.splitlines()
    assert [f"{file} goes whole" in line for file, line in zip(sent, warnings)] == [True] * 10
    assert contents(receive(len(sent))) == contents(sent)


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
