"""Seeded random copies, and their right results according to NumPy."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

from interop.bench.cases import dense, draw
from interop.copying._axes import simplify
from interop.copying.cuda_plan import plan
from interop.copying.cuda_plan.tuning import DEFAULT_TUNING

# Sends even tiny copies to the wide kernels, where edges are most of the work.
EAGER = DEFAULT_TUNING._replace(small=0, long_row=16, least_aligned_fill=0.2, least_skewed_fill=0.2)
ITEMSIZES = (1, 1, 2, 2, 4, 4, 8, 16, 3, 6, 12, 24)


@dataclass(frozen=True)
class Strided:
    """Byte strides over a buffer that holds exactly the extent and starts `phase` past a sector."""

    shape: tuple
    strides: tuple
    itemsize: int
    phase: int = 0

    @property
    def first(self):
        return -sum(min(0, (n - 1) * s) for n, s in zip(self.shape, self.strides, strict=True))

    @property
    def nbytes(self):
        reach = sum((n - 1) * abs(s) for n, s in zip(self.shape, self.strides, strict=True))
        return reach + self.itemsize

    def over(self, buffer):
        # Without its unit axes, any tensor that fits in memory is within NumPy's rank limit.
        axes = [(n, s) for n, s in zip(self.shape, self.strides, strict=True) if n > 1]
        shape, strides = zip(*axes, (1, 0), strict=True)
        return np.ndarray(shape, f"V{self.itemsize}", buffer, self.first, strides)


@dataclass(frozen=True)
class Problem:
    dst: Strided
    src: Strided
    tuning: tuple = DEFAULT_TUNING

    def launches(self):
        """The plan, with offsets that count from the starts of the two buffers."""
        dst, src = self.dst, self.src
        run, axes, to, start = simplify(dst.shape, dst.strides, src.strides, dst.itemsize)
        to, start = to + dst.first, start + src.first
        return [
            launch._replace(dst_offset=launch.dst_offset + to, src_offset=launch.src_offset + start)
            for launch in plan(
                run, axes, (dst.phase + to) % 32, (src.phase + start) % 32, self.tuning
            )
        ]

    def buffers(self):
        """A poisoned destination, a random source, and what the destination must become."""
        rng = np.random.default_rng(self.dst.nbytes)
        dst, src = (rng.integers(0, 256, side.nbytes, np.uint8) for side in (self.dst, self.src))
        expected = dst.copy()
        self.dst.over(expected)[...] = self.src.over(src)
        return dst, src, expected


def row_major(shape, itemsize, phase=0):
    strides = tuple(itemsize * stride for stride in dense("", "uint8", shape).strides)
    return Strided(tuple(shape), strides, itemsize, phase)


def compaction(case):
    """The problem of compacting one of the benchmark's cases."""
    size = case.itemsize
    src = Strided(case.shape, tuple(stride * size for stride in case.strides), size)
    src = replace(src, phase=(case.offset * size - src.first) % 32)
    return Problem(row_major(case.shape, size), src)


def benchmark_problems(seed, nbytes):
    return [compaction(case) for case in draw(seed, nbytes)]


def random_problems(seed, count):
    rng = random.Random(seed)
    return [_random_problem(rng) for _ in range(count)]


def _random_problem(rng):
    itemsize, aligned = rng.choice(ITEMSIZES), rng.random() < 0.4
    shape = _random_shape(rng, max(1, int(2 ** rng.uniform(6, 18)) // itemsize), aligned)
    src = _random_layout(rng, shape, itemsize, aligned)
    dst = _random_layout(rng, shape, itemsize, aligned)
    if rng.random() < 0.6:
        dst = row_major(shape, itemsize, dst.phase)
    if shape and rng.random() < 0.25:
        strides = list(src.strides)
        strides[rng.randrange(len(shape))] = rng.choice([0, 0, itemsize, rng.randint(-40, 40)])
        src = replace(src, strides=tuple(strides))
    return Problem(dst, src, rng.choice([DEFAULT_TUNING, EAGER, EAGER]))


def _random_shape(rng, elements, aligned):
    shape = []
    for remaining in range(rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 7, 10, 16]), 0, -1):
        size = (elements / math.prod(shape)) ** (1 / remaining)
        if remaining > 1:
            size = (
                rng.randint(2, 5)
                if size > 3 and rng.random() < 0.25
                else size * rng.uniform(0.6, 1.6)
            )
        shape.append(round(size / 16) * 16 if aligned and size > 12 else max(1, round(size)))
    if rng.random() < 0.05:
        shape += [1] * (64 - len(shape))
    rng.shuffle(shape)
    return tuple(shape)


def _random_layout(rng, shape, itemsize, aligned):
    """Permuted, flipped, stepped and padded, but never overlapping itself."""
    order = list(reversed(range(len(shape))))
    if rng.random() < 0.6:
        rng.shuffle(order)
    grain = 16 if aligned else rng.choice([1, math.gcd(itemsize, 16), math.gcd(itemsize, 16)])
    strides, stride = [0] * len(shape), itemsize
    for axis in order:
        if shape[axis] > 1 and rng.random() < 0.4 / len(shape):
            stride = rng.choice([stride * rng.randint(2, 4), stride + grain * rng.randint(1, 5)])
        strides[axis] = stride if rng.random() < 0.8 else -stride
        stride *= shape[axis]
    return Strided(shape, tuple(strides), itemsize, rng.randrange(0, 32, grain))
