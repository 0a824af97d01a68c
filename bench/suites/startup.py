"""The time that an import takes in a fresh interpreter."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from ..results import OURS, Row
from ..timing import Loop
from ..trials import Entries, Entry, Selection, Trial

_SCRIPT = """
import time, {before}
start = time.perf_counter()
import {module}
print(time.perf_counter() - start)
"""


def trials(chosen: Selection) -> Iterator[Trial]:
    yield Trial(Row("import", "import", 0, 0), _entries)


def _import_seconds(module: str, before: str = "sys") -> float:
    command = [sys.executable, "-P", "-c", _SCRIPT.format(module=module, before=before)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _reported(loop: Loop, count: int) -> float:
    return float(loop(1)) * count


def _entries() -> Entries:
    rest = {"import_seconds": _import_seconds}, lambda seconds: seconds > 0, _reported
    return {
        OURS: partial(Entry, "import_seconds('interop', before='numpy')", *rest),
        "numpy": partial(Entry, "import_seconds('numpy')", *rest),
    }
