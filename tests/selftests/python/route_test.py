# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""Routes, and routers on their threads."""
import errno
import gc
import json
import os
import threading

import pytest

import npuq


def numbers(queue, count):
    return [int(queue.recv(30).array) for _ in range(count)]


def test_a_route_broadcasts_until_it_is_closed(group):
    with group.route("in", ["a", "b"]):
        for number in range(5):
            group.queue("in").send(number)
        assert numbers(group.queue("a"), 5) == numbers(group.queue("b"), 5) == [0, 1, 2, 3, 4]
    assert group.routes() == []
    group.queue("in").send(5)
    assert group.queue("in").recv(0).array == 5


def test_a_router_that_nothing_refers_to_runs_until_its_group_is_closed(group):
    with npuq.Group() as other:
        other.route("in", "out")
        gc.collect()
        group.queue("in").send(1)
        assert numbers(group.queue("out"), 1) == [1]
    assert group.routes() == []


def test_bound_routes_are_listed_as_by_the_command_and_unbound(group, command):
    group.bind("in", ["a", "b"], hash=True, depth=8)
    group.bind(["c", "d"], "out", merge=True, gap_timeout=None, stride=2)
    assert group.routes() == json.loads(command("route", "query", "--json").stdout)["routes"]
    (hashed,), (merged,) = group.routes("in"), group.routes(destination="out")
    assert (hashed["hash"], hashed["state"]) == (True, "unserved")
    assert (merged["merge"]["gap_timeout_ns"], merged["merge"]["stride"]) == (None, 2)
    assert group.queue("a").stats()["depth"] == 8
    group.unbind("in")
    assert group.routes() == [merged]


def test_a_router_deals_out_what_is_bound(group):
    group.bind("in", ["a", "b"], hash=True)
    with group.router():
        for number in range(4):
            group.queue("in").send(number)
        assert sorted(numbers(group.queue(name), 2) for name in "ab") == [[0, 2], [1, 3]]


def test_a_bad_route_is_refused(group):
    with pytest.raises(OSError) as error:
        group.bind("a", "a")
    assert error.value.errno == errno.ELOOP
    with pytest.raises(TypeError):
        group.route("a", ["b", 3])
    assert group.routes() == []


def test_wait_ends_with_a_close_or_a_failure(group, capfd):
    router = group.router()
    threading.Timer(0.05, router.close).start()
    router.wait()
    with npuq.Group(os.environ["NPUQ_GROUP"] + "-2", size=1 << 20) as doomed:
        router = doomed.route("in", "out")
        npuq.remove_group(os.environ["NPUQ_GROUP"] + "-2")
        with pytest.raises(npuq.GroupRemoved):
            router.wait()
    assert "the router has stopped" in capfd.readouterr().err


def test_a_program_may_fork_and_end_with_its_router_running(group, python):
    stage = python("-c", "import npuq, os, sys; router = npuq.Group().route('in', 'out')\n"
                         "if not os.fork(): router.close(); sys.exit()\n"
                         "print(os.wait()[1])")
    assert (stage.stdout.read(), stage.wait()) == ("0\n", 0)
    assert (group.routes(), group.status()["members_died"]) == ([], 0)
