"""Runs checks in a child process, with the kernels under AddressSanitizer and UBSan."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from .machines import SanitizedEmulator


def run_sanitized(check, argument, source=None):
    """The finished process of `check(machine, argument)`."""
    found = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True)
    return subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((check, argument, source)),
        cwd=Path(__file__).parents[2],
        env={**os.environ, "LD_PRELOAD": found.strip(), "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
    )


if __name__ == "__main__":
    check, argument, source = pickle.load(sys.stdin.buffer)
    check(SanitizedEmulator(source), argument)
