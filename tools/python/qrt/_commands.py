"""The wheel's entry points. Each becomes the C program of the same name."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def qrt() -> NoReturn:
    os.environ.setdefault("QRT_PYTHON", sys.executable)  # For `qrt convert`.
    _become("qrt")


def qbench() -> NoReturn:
    _become("qbench")


def qconform() -> NoReturn:
    _become("qconform")
