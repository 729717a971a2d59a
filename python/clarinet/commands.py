"""The commands that the wheel brings. Each is a program of its own, which takes the place of this process."""

import os
import sys
from pathlib import Path


def _run(name: str) -> None:
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def run_model() -> None:
    _run("run_model")


def import_onnx() -> None:
    _run("import_onnx")
