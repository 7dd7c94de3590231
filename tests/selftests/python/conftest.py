# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Fixtures for the tests of the Python package, and their results as TAP."""
import json
import os
import subprocess
import sys
import uuid

import pytest

import npuq

# The sanitizer's library is for this interpreter, and for those that python() starts.
PRELOAD = os.environ.pop("LD_PRELOAD", "")
reports = {}


def pytest_runtest_logreport(report):
    """Of a test's set-up, call and teardown, keeps the report that is worst."""
    earlier = reports.get(report.nodeid)
    if not earlier or earlier.passed or report.failed:
        reports[report.nodeid] = report


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"\n1..{len(reports)}")
    for number, (test, report) in enumerate(reports.items(), 1):
        verdict = "not ok" if report.failed else "ok"
        skip = f" # SKIP {report.longrepr[2]}" if report.skipped else ""
        terminalreporter.line(f"{verdict} {number} {test.partition('::test_')[2]}{skip}")


@pytest.fixture
def group(monkeypatch):
    monkeypatch.setenv("NPUQ_GROUP", uuid.uuid4().hex)
    with npuq.Group(size=4 << 20) as group:
        yield group
    npuq.remove_group()


@pytest.fixture
def queue(group):
    return group.queue("q", depth=4)


@pytest.fixture
def command():
    def run(*args):
        result = subprocess.run(["npuq", *map(str, args)], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result
    return run


@pytest.fixture
def status(command):
    return lambda: json.loads(command("status", "--json").stdout)


@pytest.fixture
def records(group, command, tmp_path):
    """Collects what is pending, and gives the paths of all exception dumps so far."""
    def collect():
        command("collect", "--once", "--out", tmp_path / "records")
        return sorted(tmp_path.glob("records/extra-info/data-dump/*/*"))
    return collect


class AppliedDumps:
    def __init__(self, folder):
        self.folder = folder

    def paths(self):
        npuq.flush_dumps()
        return sorted((path for path in self.folder.rglob("*") if path.is_file()),
                      key=lambda path: path.suffix)

    def written(self):
        return [npuq.load_dump(path) for path in self.paths()]


@pytest.fixture
def dumps(group, command, tmp_path):
    """Has the group dump inputs and outputs by the entries of a dump_list."""
    def apply(*entries, folder="dumps", **keys):
        file = tmp_path / "acl.json"
        keys = keys or {"dump_mode": "all"}
        file.write_text(json.dumps({"dump": {"dump_path": str(tmp_path / folder), **keys,
                                             **({"dump_list": entries} if entries else {})}}))
        command("config", "apply", file)
        return AppliedDumps(tmp_path / folder)
    return apply


@pytest.fixture
def python_environment():
    return lambda: {**os.environ, "LD_PRELOAD": PRELOAD}


@pytest.fixture
def python(python_environment):
    """Starts an interpreter on some code, and kills it when the test ends."""
    started = []

    def start(*args):
        started.append(subprocess.Popen([sys.executable, *args], env=python_environment(),
                                        stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
