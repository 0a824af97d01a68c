"""Runs code in a fresh interpreter, where a crash is only an exit status."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """\
import numpy as np
import interop
from interop.check import Export, Imported
"""


def run_child(code):
    """What the code printed. It must end cleanly, and with no error ignored."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Exception ignored" not in done.stderr
    return done.stdout.strip()
