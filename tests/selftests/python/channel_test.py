# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Channels, between two groups over loopback."""
import contextlib
import errno
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import npuq

ANY_PORT = "tcp://127.0.0.1:0"


@pytest.fixture
def far(group):
    name = os.environ["NPUQ_GROUP"] + "-far"
    with npuq.Group(name, size=4 << 20) as far:
        yield far
    npuq.remove_group(name)


@pytest.fixture
def key(tmp_path):
    npuq.generate_key(tmp_path / "key")
    return tmp_path / "key"


def unused_url(group):
    with group.channel("unused", ANY_PORT, role="receiver", plaintext=True) as receiver:
        return receiver.url


def test_a_key_is_private_and_never_replaced(key):
    assert key.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileExistsError):
        npuq.generate_key(key)


def test_more_than_a_group_holds_arrives_while_statistics_are_read(group, far, key):
    receiver = far.channel("q", ANY_PORT, role="receiver", key=key)
    sender = group.channel("q", receiver.url, role="sender", key=key)
    near, arrivals = group.queue("q"), far.queue("q")
    producer = threading.Thread(target=lambda: [near.send(np.full(50000, n)) for n in range(40)])
    producer.start()
    for number in range(40):
        assert (arrivals.recv(30).array == number).all()
        assert min(receiver.stats()["completed"], sender.stats()["started"]) > number
    producer.join()
    sender.drain(30)
    assert (sender.stats()["completed"], near.stats()["length"]) == (40, 0)


def test_cameras_that_drop_share_a_receiver(group, far, key):
    receiver = far.channel("q", ANY_PORT, role="receiver", key=key, senders=2)
    for name in ("front", "back"):
        camera = group.queue(name, depth=2, overwrite=True)
        sender = group.channel(name, receiver.url, role="sender", key=key, name=name)
        for number in range(200):
            camera.send(np.full(2000, number), meta={"camera": name})
        camera.send_eos()
        while camera.stats()["length"]:
            with contextlib.suppress(TimeoutError):
                far.queue("q").recv(0.01).close()
        sender.drain(30)
    (queue,) = far.status()["queues"]
    assert [(each["name"], each["enqueued"] + each["dropped"], each["ended"])
            for each in queue["senders"]] == [("front", 200, True), ("back", 201, True)]


def test_closing_delivers_what_is_queued_and_frees_the_port(group, far):
    with far.channel(["a", "b"], ANY_PORT, role="receiver", plaintext=True) as receiver:
        with group.channel(["a", "b"], receiver.url, role="sender", plaintext=True) as sender:
            for name in "ab":
                group.queue(name).send(ord(name))
                sender.drain(30)
            group.queue("b").send(3)
        assert receiver.stats("b")["queue"] == "b"
    assert [int(far.queue(name).recv(0).array) for name in "abb"] == [97, 98, 3]
    far.channel("a", receiver.url, role="receiver", plaintext=True).close()
    for closed in sender.stats, sender.drain:
        with pytest.raises(OSError, match="the channel is closed"):
            closed()


@pytest.mark.parametrize("start", ["stage()", "import multiprocessing as m\n"
                                   "m.get_context('fork').Process(target=stage).start()"],
                         ids=["program", "worker"])
def test_a_process_that_ends_delivers_what_is_queued(group, far, python, start):
    receiver = far.channel("q", ANY_PORT, role="receiver", plaintext=True)
    stage = python("-c", f"""import npuq
def stage():
    group = npuq.Group()
    group.queue("q").send_batch(range(200))
    group.channel("q", "{receiver.url}", role="sender", plaintext=True)
{start}""")
    assert (stage.wait(), far.queue("q").stats()["length"]) == (0, 200)


def test_the_command_is_a_peer_with_the_same_statistics(group, far, key):
    receiver = far.channel("q", ANY_PORT, role="receiver", key=key, tag=3, rank=1)
    group.queue("q").send(7)
    with subprocess.Popen(["npuq", "channel", "send", "q", receiver.url, "--key", key, "--tag=3",
                           "--peer-rank=1", "--json"], stdout=subprocess.PIPE) as sender:
        try:
            assert far.queue("q").recv(30).array == 7
        finally:
            sender.terminate()
        assert json.load(sender.stdout).keys() == receiver.stats().keys()


def test_without_a_peer_messages_stay_queued(group, far, capfd):
    queue = group.queue("q")
    for number in range(3):
        queue.send(number)
    queue.recv()
    queue.close()
    with group.channel("q", unused_url(far), role="sender", plaintext=True) as sender:
        with pytest.raises(TimeoutError, match="2 messages of 'q' have not reached"):
            sender.drain(0.02)
    assert "2 messages have not reached" in capfd.readouterr().err
    assert group.queue("q").recv(0).array == 1


def test_a_refusal_is_raised(group, far, key):
    receiver = far.channel("q", ANY_PORT, role="receiver", key=key)
    group.queue("q").send(1)
    sender = group.channel("q", receiver.url, role="sender", plaintext=True)
    for wait in sender.drain, sender.wait:
        with pytest.raises(OSError) as error:
            wait()
        assert error.value.errno == errno.EKEYREJECTED
    assert sender.stats()["state"] == "refused"


def test_it_takes_a_key_or_plaintext_and_a_role(group):
    with pytest.raises(OSError) as error:
        group.channel("q", ANY_PORT, role="receiver")
    assert error.value.errno == errno.ENOKEY
    with pytest.raises(ValueError, match="'sender' or 'receiver'"):
        group.channel("q", ANY_PORT, role="send", plaintext=True)


def test_ctrl_c_ends_a_wait(group, python):
    stage = python("-c", f"""import npuq
channel = npuq.Group().channel("q", "{ANY_PORT}", role="receiver", plaintext=True)
try:
    print(flush=True)
    channel.wait()
except KeyboardInterrupt:
    print("interrupted")""")
    stage.stdout.readline()
    stage.send_signal(signal.SIGINT)
    assert (stage.stdout.read(), stage.wait()) == ("interrupted\n", 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_no_port_and_no_connection(group, far):
    def sockets(pid):
        return {path.stat().st_ino for path in Path(f"/proc/{pid}/fd").iterdir()
                if path.is_socket()}

    before = sockets("self")
    receiver = far.channel("q", ANY_PORT, role="receiver", plaintext=True)
    group.channel("q", receiver.url, role="sender", plaintext=True)
    near, arrivals = group.queue("q"), far.queue("q")
    near.send(1)
    assert arrivals.recv(30).array == 1
    child = os.fork()
    if not child:
        os.kill(os.getpid(), signal.SIGSTOP)
        os._exit(0)
    try:
        os.waitpid(child, os.WUNTRACED)
        assert sockets(child) == before != sockets("self")
        near.send(2)
        assert arrivals.recv(30).array == 2
        receiver.close()
        far.channel("q", receiver.url, role="receiver", plaintext=True)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
