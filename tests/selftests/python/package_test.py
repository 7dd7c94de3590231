# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""The package as pip installs it, and the example that uses it."""
import base64
import csv
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import npuq

TREE = Path(__file__).parents[3]
BUILD = Path(npuq.__file__).parents[2]


def pip_install(source, site, *options, **environment):
    return subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", "--no-deps",
                           "--no-cache-dir", "--no-compile", "--target", site, *options, source],
                          env={**os.environ, "MAKEFLAGS": "", **environment}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    result = pip_install(TREE, site, f"--config-settings=build-dir={BUILD}")
    assert result.returncode == 0, result.stdout
    return site


@pytest.fixture
def site(installed, tmp_path, monkeypatch):
    """Moved, as the files of a wheel are."""
    site = shutil.copytree(installed, tmp_path / "a site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return site


def files_mapped_by_a_stage(python, queue):
    stage = python("-c", "import npuq; npuq.Group().queue('q').send(5);"
                         "print(open('/proc/self/maps').read())")
    mapped = set(re.findall("/.*", stage.stdout.read()))
    assert queue.recv(0).array == 5
    return mapped


def test_pip_installs_a_package_that_needs_no_checkout(site, queue, python):
    mapped = files_mapped_by_a_stage(python, queue)
    assert f"{site}/npuq/lib/libnpuq.so.1" in mapped
    assert not [path for path in mapped if path.startswith((f"{BUILD}/", f"{TREE}/"))]
    assert os.access(site / "npuq/bin/npuq", os.X_OK)
    assert (site / "npuq/py.typed").is_file() and (site / "npuq/_core.pyi").is_file()


def test_the_wheel_records_its_version_and_its_files(site):
    with open(site / f"npuq-{npuq.__version__}.dist-info/RECORD") as record:
        digests = {name: digest for name, digest, _ in csv.reader(record)}
    digest = hashlib.sha256((site / "npuq/bin/npuq").read_bytes()).digest()
    assert digests["npuq/bin/npuq"] + "=" == "sha256=" + base64.urlsafe_b64encode(digest).decode()


def test_the_command_is_installed_and_knows_its_interpreter(site, queue, python):
    command = python(site / "bin/npuq", "collect", "--json", "--out", site)
    while not Path(f"/proc/{command.pid}/exe").samefile(site / "npuq/bin/npuq"):
        assert command.poll() is None
    # A process's environment reads as empty until its exec is complete.
    while not (environment := Path(f"/proc/{command.pid}/environ").read_bytes()):
        assert command.poll() is None
    assert f"NPUQ_PYTHON={sys.executable}".encode() in environment.split(b"\0")
    ignored = re.findall(r"SigIgn:\s*(\w+)", Path(f"/proc/{command.pid}/status").read_text())[0]
    assert not int(ignored, 16) & 1 << signal.SIGPIPE - 1


def test_bundled_libraries_take_the_place_of_the_systems(site, queue, python):
    subprocess.run([TREE / "tools/install/bundle-libraries", site / "npuq"], check=True)
    theirs = [path for path in files_mapped_by_a_stage(python, queue)
              if re.search("/lib(uring|ssl|jansson|protobuf)", path)]
    assert len(theirs) == 4 and all(path.startswith(f"{site}/npuq/lib/") for path in theirs)
    assert python(site / "bin/npuq", "--version").stdout.read() == f"npuq {npuq.__version__}\n"
    assert "MIT" in (site / "npuq/lib/licences/liburing2").read_text()


def test_a_source_archive_names_the_system_package_that_it_lacks(tmp_path):
    build = f"import npuq_wheel; npuq_wheel.build_sdist('{tmp_path}')"
    subprocess.run([sys.executable, "-Bc", build], env={"PYTHONPATH": "tools/install"}, cwd=TREE,
                   check=True)
    archive, = tmp_path.iterdir()
    assert tarfile.open(archive).getmember(f"npuq-{npuq.__version__}/PKG-INFO").size
    stand_in = tmp_path / "pkg-config"
    stand_in.write_text('#!/bin/sh\n[ "$2" != liburing ] && exec pkg-config "$@"\n')
    stand_in.chmod(0o700)
    result = pip_install(archive, tmp_path / "site", PKG_CONFIG=str(stand_in))
    assert result.returncode and "Traceback" not in result.stdout
    assert "npuq cannot be built without: liburing\n" in result.stdout
    assert re.search("apt-get install .*liburing-dev", result.stdout)


def test_importing_it_takes_only_numpy_and_the_standard_library(python):
    stage = python("-c", "import sys, numpy; before = set(sys.modules); import npuq;"
                         "print(*{name.split('.')[0] for name in set(sys.modules) - before})")
    assert set(stage.stdout.read().split()) - {"numpy", *sys.stdlib_module_names} == {"npuq"}


def test_the_stub_matches_the_extension(python, monkeypatch, tmp_path):
    monkeypatch.setenv("MYPYPATH", str(BUILD / "python"))
    monkeypatch.chdir(tmp_path)
    check = python("-m", "mypy.stubtest", "--concise", "npuq._core")
    assert (check.stdout.read(), check.wait()) == ("", 0)


def test_a_python_stage_feeds_the_classifier(python_environment, tmp_path):
    random = np.random.default_rng(1)
    for name in "train", "t10k":
        (tmp_path / f"{name}-images-idx3-ubyte.gz").write_bytes(bytes(16) + random.bytes(20 * 784))
        (tmp_path / f"{name}-labels-idx1-ubyte.gz").write_bytes(bytes(8) + bytes(range(10)) * 1000)
    stage = tmp_path / "stage"
    stage.write_text(f"#!/bin/sh\nLD_PRELOAD={python_environment()['LD_PRELOAD']} "
                     f"exec {sys.executable} {TREE}/tools/examples/fashion-normalise.py")
    stage.chmod(0o700)
    demo = subprocess.run(["env", f"FASHION_NORMALISE={stage}", "sh", "tools/examples/demo.sh",
                           tmp_path, tmp_path, "20"], stdout=subprocess.PIPE, text=True, check=True,
                          timeout=60)
    assert "delivered 19 + captured 1 = sent 20" in demo.stdout
    assert "equals normalised image 10, byte for byte" in demo.stdout
