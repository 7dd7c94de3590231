# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The build back end (PEP 517) that pip calls in the tree's root. It packs what make has built.

As a program, for "make wheel": npuq_wheel.py FILES FOLDER
"""
from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

VERSION = re.findall(r"^VERSION := (\S+)", Path("Makefile").read_text("utf-8"), re.MULTILINE)[0]
NAME = f"npuq-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: npuq
Version: {VERSION}
Summary: Zero-copy queues and exception dumps for NPU pipelines
License: GPL-2.0-only OR MIT
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.9
Requires-Dist: numpy>=1.21
Description-Content-Type: text/markdown

{Path("README.md").read_text("utf-8")}"""


def prepare_metadata_for_build_wheel(metadata_directory: str,
                                     config_settings: dict[str, str] | None = None) -> str:
    info = Path(metadata_directory, f"{NAME}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(METADATA, "utf-8")
    (info / "entry_points.txt").write_text("[console_scripts]\nnpuq = _npuq_command:main\n")
    shutil.copy("LICENSE", info)
    return info.name


def _record_of(files: Path, paths: list[Path]) -> str:
    record = io.StringIO()
    for path in paths:
        data = path.read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        csv.writer(record).writerow([path.relative_to(files), f"sha256={digest}", len(data)])
    return record.getvalue()


def _pack(files: Path, folder: str, system: str) -> str:
    abi = sysconfig.get_config_var("SOABI").split("-")[1]
    python = sysconfig.get_config_var("py_version_nodot")
    tag = f"cp{python}-cp{abi}-{system}_{platform.machine()}"
    info = prepare_metadata_for_build_wheel(str(files))
    (files / info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: npuq\nRoot-Is-Purelib: false\nTag: {tag}\n")
    paths = sorted(path for path in files.rglob("*") if path.is_file())
    name = f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(Path(folder, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for path in paths:
            wheel.write(path, path.relative_to(files))
        wheel.writestr(f"{info}/RECORD", f"{_record_of(files, paths)}{info}/RECORD,,\r\n")
    return name


def _make(*arguments: str) -> None:
    """A traceback would only push make's own message out of sight."""
    if not shutil.which("make"):
        sys.exit("npuq cannot be built without make. On Debian or Ubuntu: apt-get install make")
    if subprocess.call(["make", "-s", f"-j{len(os.sched_getaffinity(0))}", *arguments]):
        sys.exit(1)


def build_wheel(wheel_directory: str, config_settings: dict[str, str] | None = None,
                metadata_directory: str | None = None) -> str:
    """The setting build-dir names an output folder of make's to use, instead of a new one."""
    with TemporaryDirectory() as scratch:
        settings = [f"O={(config_settings or {}).get('build-dir', scratch)}",
                    f"PYTHON={sys.executable}", f"WHEEL_FILES={scratch}/files",
                    f"CFLAGS=-O2 {os.environ.get('CFLAGS', '')}"]
        _make("wheel-needs", *settings)
        _make("wheel-files", *settings)
        return _pack(Path(scratch, "files"), wheel_directory, "linux")


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    name = f"{NAME}.tar.gz"
    with TemporaryDirectory() as scratch, tarfile.open(Path(sdist_directory, name), "w:gz") as tar:
        Path(scratch, "PKG-INFO").write_text(METADATA, "utf-8")
        tar.add(Path(scratch, "PKG-INFO"), f"{NAME}/PKG-INFO")
        for source in ("LICENSE", "Makefile", "README.md", "packages.mk", "pyproject.toml",
                       "runtime", "tools", "uapi"):
            tar.add(source, f"{NAME}/{source}")
    return name


if __name__ == "__main__":
    # With its libraries bundled, it needs only a glibc that is as new as this one.
    manylinux = "_".join(["manylinux", *platform.libc_ver()[1].split(".")[:2]])
    print("Built", Path(sys.argv[2], _pack(Path(sys.argv[1]), sys.argv[2], manylinux)))
