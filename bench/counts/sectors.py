"""The fewest sectors that any kernel must move for a layout."""

import math
from collections.abc import Sequence

SECTOR = 32


def fewest_sectors(
    shape: Sequence[int], strides: Sequence[int], itemsize: int, phase: int
) -> float:
    """The sectors that hold some element, given strides in bytes and the lowest byte's phase.

    Exact for a single run of elements less than a sector apart; for many, the mean over the
    phases that they can start at.
    """
    run, count, grain = itemsize, 1, SECTOR
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if stride < run + SECTOR:
            run += (size - 1) * stride
        elif size > 1:
            count *= size
            grain = math.gcd(grain, stride)
    starts = range(phase % grain, SECTOR, grain)
    return count * sum(math.ceil((start + run) / SECTOR) for start in starts) / len(starts)
