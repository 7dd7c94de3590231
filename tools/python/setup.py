# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Builds on the libnpuq that make has built in this tree, or else on the installed one."""
from pathlib import Path

from setuptools import Extension, setup

here = Path(__file__).resolve().parent
tree = here.parent.parent
built = [str(tree / "build/lib")] if (tree / "build/lib/libnpuq.so").exists() else []

setup(ext_modules=[Extension(
    "npuq._core",
    sources=sorted(path.name for path in here.glob("*.c")),
    depends=["core.h"],
    include_dirs=[str(tree / "runtime/include")] if built else [],
    libraries=["npuq"],
    library_dirs=built,
    runtime_library_dirs=built,
    extra_compile_args=["-fvisibility=hidden"],
)])
