"""Deals the elements of a box to threads, so that warps meet few bank conflicts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .elements import ceil_div
from .launch import THREADS

WARP = 32


class Digit(NamedTuple):
    """`size` places along an axis of the box, `step` elements apart."""

    axis: int
    size: int
    step: int


class Deal(NamedTuple):
    """Every element is one choice of the threads' digits plus one of the steps' digits.

    The slowest digits of the two may share an axis that they overrun. Only `busiest` threads then
    take the last step along it.
    """

    threads: list[Digit]
    steps: list[Digit]
    busiest: int

    @property
    def thread_count(self) -> int:
        return math.prod([digit.size for digit in self.threads])

    @property
    def step_count(self) -> int:
        return math.prod([digit.size for digit in self.steps])


def deal(extents: Sequence[int], src_order: Sequence[int], dst_lanes: int) -> Deal:
    """Lays up to `dst_lanes` lanes of a warp along the destination, the rest along the source."""
    left = list(extents)
    threads: list[Digit] = []
    count = 1

    def take(axis: int, size: int) -> None:
        nonlocal count
        if size > 1:
            threads.append(Digit(axis, size, extents[axis] // left[axis]))
            left[axis] //= size
            count *= size

    for order, lanes in (range(len(left)), dst_lanes), (src_order, WARP):
        for axis in order:
            take(axis, _largest_factor(left[axis], lanes // count))
            if left[axis] > 1:
                break

    shared = None
    for axis, size in enumerate(left):
        if size * count > THREADS:
            shared = axis
            break
        take(axis, size)

    steps = [
        Digit(axis, size, extents[axis] // size)
        for axis, size in enumerate(left)
        if size > 1 and axis != shared
    ]
    if shared is None:
        return Deal(threads, steps, count)
    size, step = left[shared], extents[shared] // left[shared]
    turns = ceil_div(size, THREADS // count)
    at_once = ceil_div(size, turns)
    if at_once > 1:
        threads.append(Digit(shared, at_once, step))
    steps.append(Digit(shared, turns, at_once * step))
    return Deal(threads, steps, count * (size - (turns - 1) * at_once))


def _largest_factor(number: int, most: int) -> int:
    return next(factor for factor in range(min(number, most), 0, -1) if number % factor == 0)


def offsets(digits: Sequence[Digit], strides: Sequence[int], most: int = THREADS) -> list[int]:
    """The byte offsets of the first `most` choices of the digits."""
    result = [0]
    for axis, size, step in digits:
        stride, count = step * strides[axis], min(size, ceil_div(most, len(result)))
        result = [place * stride + offset for place in range(count) for offset in result]
    return result[:most]


def passes(threads: Sequence[Digit], strides: Sequence[int], width: int) -> int:
    """How often the first lanes that shared memory serves together hit their busiest bank."""
    cell = max(4, width)
    lanes = 4 * WARP // cell
    banks = [index % lanes for index in {at // cell for at in offsets(threads, strides, lanes)}]
    distinct = set(banks)
    return 1 if len(distinct) == len(banks) else max(map(banks.count, distinct))
