"""Chooses the sub-tensor that one block of the Box kernel copies."""

import math
from collections.abc import Callable, Iterator, Sequence

from .box_side import Side
from .elements import SECTOR, Axis, ceil_div

# Boxes overlap where their extent does not divide an axis. This much repeated work is tolerated.
MAX_OVERLAP = 1.05


def choose_extents(
    axes: Sequence[Axis],
    sides: Sequence[Side],
    most_elements: int,
    fits: Callable[[Sequence[int]], bool],
) -> list[int]:
    """Grows a box from one element, always lengthening the shorter runs, while it fits."""
    extents = [1] * len(axes)
    growing = list(range(len(axes)))
    while growing and (room := most_elements / math.prod(extents)) > 1.1:
        _, axis = min(_frontier(side, extents, growing) for side in sides)
        size, dst, src = axes[axis]
        before = extents[axis]
        grain = SECTOR // math.gcd(SECTOR, dst, src)
        for extent in _candidates(size, before, int(before * room), grain):
            extents[axis] = extent
            if fits(extents):
                break
        else:
            extents[axis] = before
        if extents[axis] == size or extents[axis] < 2 * before:
            growing.remove(axis)
    return extents


def _frontier(side: Side, extents: Sequence[int], growing: Sequence[int]) -> tuple[float, int]:
    """The length of a run and an axis that adds to it.

    The length is 0 if the axis uses bytes that the run already spans, and infinite if there is no
    such axis.
    """
    run, _ = side.runs(extents)
    for axis in side.order:
        stride = abs(side.strides[axis])
        if axis in growing and 0 < stride <= run + side.gap:
            return (run if extents[axis] * stride >= run else 0), axis
    return math.inf, growing[0]


def _candidates(size: int, extent: int, most: int, grain: int) -> Iterator[int]:
    """Larger extents that overlap little: the first from twice `extent` up, then smaller ones."""

    def overlaps_little(candidate: int) -> bool:
        return ceil_div(size, candidate) * candidate <= size * MAX_OVERLAP

    # Multiples of the grain start every box at the same place in a sector.
    step = min(grain, extent & -extent)
    while 16 * step <= extent:
        step *= 2
    first = next(filter(overlaps_little, range(2 * extent, min(size, 8 * extent), step)), size)
    if first <= most:
        yield first
    yield from filter(overlaps_little, range(min(first - 1, most) // step * step, extent, -step))
