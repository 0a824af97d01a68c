"""Runs an example as its reader would."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout
