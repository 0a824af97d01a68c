"""Seeded random strided arrays, and poisoned destinations with guard bytes."""

import numpy as np

ELEMENTS = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}
GUARD = 64


def random_shape(rng, most):
    """Short and long axes mixed, with about `most` elements at most."""
    shape, left = [], most
    for _ in range(rng.integers(0, 7)):
        limit = int(rng.choice([2, 5, 20, 70, 600]))
        shape.append(int(rng.integers(1, max(1, min(limit, left)) + 1)))
        left //= shape[-1]
    return [int(size) for size in rng.permutation(shape)]


def random_strides(rng, shape, overlap):
    """Strides in elements: any axis order, with steps, gaps and flips; and overlaps if allowed."""
    strides, step = [0] * len(shape), 1
    order = rng.permutation(len(shape)) if rng.random() < 0.7 else range(len(shape))[::-1]
    for axis in order:
        step *= int(rng.choice([1] * 8 + [2, 3]))
        strides[axis] = step * int(rng.choice([1, 1, 1, -1]))
        if overlap and rng.random() < 0.15:
            strides[axis] = int(rng.choice([0, 0, 1, 2]))
        else:
            step = step * shape[axis] + int(rng.choice([0] * 6 + [1, 5]))
    return strides


def place(rng, shape, strides, dtype, guard=0):
    """Random bytes, and a function that views such a buffer with this layout, often misaligned."""
    size = np.dtype(dtype).itemsize
    reaches = [(n - 1) * stride * size for n, stride in zip(shape, strides, strict=True)]
    below = guard + int(rng.choice([0, 0, size, 1])) - sum(min(0, reach) for reach in reaches)
    buffer = rng.integers(0, 256, below + sum(max(0, r) for r in reaches) + size + guard, np.uint8)
    return buffer, lambda b: np.ndarray(shape, dtype, b, below, [s * size for s in strides])


def random_copy(rng, itemsize, most):
    """The source's buffer and viewer, then the destination's."""
    shape, dtype = random_shape(rng, most), ELEMENTS[itemsize]
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    dst_strides = dense if rng.random() < 0.6 else random_strides(rng, shape, overlap=False)
    return (
        *place(rng, shape, random_strides(rng, shape, overlap=True), dtype),
        *place(rng, shape, dst_strides, dtype, GUARD),
    )
