"""Times statements against each other, in interleaved rounds."""

import contextlib
import gc
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Loop = Callable[[int], Any]  # makes a call that many times, and returns the last result
Clock = Callable[[Loop, int], float]  # the seconds that so many calls take

SAMPLE_SECONDS = 0.004
FEWEST_ROUNDS, MOST_ROUNDS = 3, 31
_LONGEST_SPIN = 0.05
_THREADS = Path("/proc/self/task")

_LOOP = """
def loop(count):
    for _ in repeat(None, count - 1):
        {statement}
    return {statement}
"""


def loop_of(statement: str, names: dict[str, Any]) -> Loop:
    """Compile the statement into its loop, as timeit does: a lambda would add 50 ns to a call."""
    scope: dict[str, Any] = {**names, "repeat": itertools.repeat}
    exec(_LOOP.format(statement=statement), scope)
    loop: Loop = scope.pop("loop")  # left in its own scope, it would keep the tensors alive
    return loop


def settle() -> None:
    """Wait for this process's other threads to sleep: OpenMP's and XLA's spin after a job."""
    if not _THREADS.exists():
        time.sleep(_LONGEST_SPIN / 5)
        return
    deadline = time.perf_counter() + _LONGEST_SPIN
    while _others_run() and time.perf_counter() < deadline:
        time.sleep(0.0005)


def _others_run() -> bool:
    own = str(threading.get_native_id())
    for thread in _THREADS.iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            if thread.name != own and b") R " in (thread / "stat").read_bytes():
                return True
    return False


def samples(loop: Loop, clock: Clock) -> Iterator[float]:
    """Seconds per call, each from enough calls to outweigh the clock."""
    count = 1
    while (seconds := clock(loop, count)) < SAMPLE_SECONDS / 2:
        count = math.ceil(count * SAMPLE_SECONDS / max(seconds, 1e-6))
    while True:
        yield seconds / count
        seconds = clock(loop, count)


def rounds(names: list[str], seconds: float) -> Iterator[str]:
    """Whose turn it is, for about `seconds`. Each round starts with the next contender."""
    deadline, collecting = time.perf_counter() + seconds, gc.isenabled()
    gc.disable()
    try:
        for index in range(MOST_ROUNDS if names else 0):
            if index >= FEWEST_ROUNDS and time.perf_counter() > deadline:
                return
            first = index % len(names)
            yield from names[first:] + names[:first]
    finally:
        if collecting:
            gc.enable()
