# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Back ends: embedded
"""The package as pip installs it, and the example that uses it."""
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import npuq

TREE = Path(__file__).parents[3]
BUILD = Path(npuq.__file__).parents[2]


def test_pip_installs_it_offline(group, queue, python, tmp_path, monkeypatch):
    source, site = tmp_path / "tools/python", tmp_path / "site"
    shutil.copytree(TREE / "tools/python", source, ignore=shutil.ignore_patterns("build"))
    (tmp_path / "runtime").symlink_to(TREE / "runtime")
    (tmp_path / "build").symlink_to(BUILD)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps",
                    "--no-build-isolation", "--no-cache-dir", "--target", site, source], check=True)
    assert (site / f"npuq-{npuq.__version__}.dist-info").is_dir()
    assert (site / "npuq/py.typed").is_file() and (site / "npuq/_core.pyi").is_file()
    monkeypatch.setenv("PYTHONPATH", str(site))
    stage = python("-c", "import npuq; npuq.Group().queue('q').send(5); print(npuq.__file__)")
    assert stage.stdout.read().startswith(str(site))
    assert queue.recv(0).array == 5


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
