# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Starts the npuq command that pip has installed. Inside the package it would wait for numpy."""
import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program that it starts would go on ignoring them.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("NPUQ_PYTHON", sys.executable)
    command = os.path.join(os.path.dirname(__file__), "npuq", "bin", "npuq")
    os.execv(command, [command, *sys.argv[1:]])
