"""Deals the elements of a box to threads, so that warps meet few bank conflicts."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .elements import ceil_div
from .launch import THREADS

WARP = 32
BANK = 4  # bytes; shared memory has one bank for each lane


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
        return _count(self.threads)

    @property
    def step_count(self) -> int:
        return _count(self.steps)


def deals(
    extents: Sequence[int], src_order: Sequence[int], width: int, *, follow_dst: bool
) -> Iterator[Deal]:
    """Ways to lay a warp over the box, the likeliest to avoid conflicts first."""
    dst_order = range(len(extents))
    if follow_dst:
        yield _Dealer(extents).finish(dst_order)
        return
    for dst_lanes in 8, 4, 16, 2:
        dealer = _Dealer(extents)
        dealer.take_lanes(dst_order, dst_lanes)
        dealer.take_lanes(src_order, WARP)
        yield dealer.finish(dst_order)
    for order in dst_order, src_order:
        yield _Dealer(extents).finish(order)
        # With a whole bank for each lane, an odd stride on the other side meets no conflict.
        if width < BANK and extents[order[0]] % (BANK // width) == 0:
            dealer = _Dealer(extents)
            dealer.take(dealer.steps, order[0], BANK // width)
            yield dealer.finish(order)


class _Dealer:
    """Splits each axis of the box into digits, from the fastest up."""

    def __init__(self, extents: Sequence[int]) -> None:
        self.extents, self.left = extents, list(extents)
        self.threads: list[Digit] = []
        self.steps: list[Digit] = []

    def take(self, digits: list[Digit], axis: int, size: int) -> None:
        if size > 1:
            digits.append(Digit(axis, size, self.extents[axis] // self.left[axis]))
            self.left[axis] //= size

    def take_lanes(self, order: Sequence[int], lanes: int) -> None:
        """Adds threads that are neighbours in `order`, until there are at most `lanes`."""
        for axis in order:
            room = lanes // _count(self.threads)
            self.take(self.threads, axis, _largest_factor(self.left[axis], room))
            if self.left[axis] > 1:
                return

    def finish(self, order: Sequence[int]) -> Deal:
        """Fills the block with threads along `order`, and leaves the rest to steps."""
        for shared in order:
            if self.left[shared] * _count(self.threads) > THREADS:
                break
            self.take(self.threads, shared, self.left[shared])
        for axis in order:
            if axis != shared:
                self.take(self.steps, axis, self.left[axis])

        size, count = self.left[shared], _count(self.threads)
        turns = ceil_div(size, THREADS // count)
        at_once, step = ceil_div(size, turns), self.extents[shared] // size
        if at_once > 1:
            self.threads.append(Digit(shared, at_once, step))
        self.steps.append(Digit(shared, turns, at_once * step))
        return Deal(self.threads, self.steps, busiest=count * (size - (turns - 1) * at_once))


def _count(digits: Sequence[Digit]) -> int:
    return math.prod([digit.size for digit in digits])


def _largest_factor(number: int, most: int) -> int:
    return next(factor for factor in range(min(number, most), 0, -1) if number % factor == 0)


def offsets(digits: Sequence[Digit], strides: Sequence[int], most: int = THREADS) -> list[int]:
    """The byte offsets of the first `most` choices of the digits."""
    result = [0]
    for axis, size, step in digits:
        stride, count = step * strides[axis], min(size, ceil_div(most, len(result)))
        result = [place * stride + offset for place in range(count) for offset in result]
    return result[:most]


def passes(threads: Sequence[Digit], strides: Sequence[int], width: int) -> float:
    """The mean passes through shared memory of the first few groups of lanes served together."""
    cell = max(BANK, width)
    lanes = BANK * WARP // cell
    cells = [offset // cell for offset in offsets(threads, strides, 3 * lanes)]
    counts = []
    for first in range(0, len(cells), lanes):
        banks = [index % lanes for index in set(cells[first : first + lanes])]
        distinct = set(banks)
        counts.append(1 if len(distinct) == len(banks) else max(map(banks.count, distinct)))
    return sum(counts) / len(counts)
