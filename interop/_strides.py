"""Compiled. The stride arithmetic behind both `Layout` and `View`.

A layout is a function from indices to offsets, so the stride of a size-1 axis means nothing, and
neither does any stride of an empty tensor.
"""

import math
from numbers import Integral

import cython
from cython.cimports.cpython.ref import Py_INCREF
from cython.cimports.cpython.tuple import PyTuple_New, PyTuple_SET_ITEM
from cython.cimports.interop._strides import (
    BACKWARDS,
    CANONICAL,
    COLUMN_MAJOR,
    MAX_RANK,
    ROW_MAJOR,
    WILD,
    Measure,
    add_overflows,
    mul_overflows,
)
from cython.cimports.libc.stdint import int64_t, uint64_t

from interop.errors import ArgumentError, CopyRequiredError, InvalidTensorError

MAX_BYTES = cython.declare(int64_t, 2**56)
# Offsets count elements, of which a byte can hold several.
MAX_OFFSET = cython.declare(int64_t, 2**59)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def measure(
    rank: cython.int,
    shape: cython.pointer[int64_t],
    strides: cython.pointer[int64_t],
    out: cython.pointer[Measure],
) -> cython.bint:
    """Fill `out`. False if a size is negative, or the count or the offsets overflow."""
    traits: cython.int = ROW_MAJOR | COLUMN_MAJOR | CANONICAL
    count: int64_t = 1  # skips sizes of 0, so that an empty tensor's products are checked too
    size: int64_t = 1
    axis: cython.int
    for axis in range(rank):
        if shape[axis] < 0:
            return False
        if shape[axis] > 1 and strides[axis] != size:
            traits &= ~COLUMN_MAJOR
        if shape[axis] and mul_overflows(count, shape[axis], cython.address(count)):
            return False
        size *= shape[axis]

    low: int64_t = 0
    high: int64_t = 0
    reach: int64_t = 0
    product: int64_t = 1
    following: int64_t = 1  # the canonical stride of a size-1 axis here
    for axis in range(rank - 1, -1, -1):
        stride: int64_t = strides[axis]
        if size == 0 or shape[axis] == 1:
            if stride != (following if size else product):
                traits &= ~CANONICAL
            if stride < 0 or stride > MAX_BYTES:
                traits |= WILD
        else:
            if stride != product:
                traits &= ~ROW_MAJOR
            if mul_overflows(shape[axis] - 1, stride, cython.address(reach)):
                return False
            if stride < 0:
                traits |= BACKWARDS
                if add_overflows(low, reach, cython.address(low)) or low < -MAX_OFFSET:
                    return False
            elif add_overflows(high, reach, cython.address(high)) or high > MAX_OFFSET:
                return False
            following = reach + stride
        product *= shape[axis]
    out[0] = Measure(size, count, low, high, traits if size else traits | COLUMN_MAJOR)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def byte_extent(
    measured: cython.pointer[Measure],
    bits: int64_t,
    start: cython.pointer[int64_t],
    stop: cython.pointer[int64_t],
) -> cython.bint:
    """The bytes that the elements touch, counted from the first. False past the limits."""
    dense: int64_t = 0
    if mul_overflows(measured.product, (bits + 7) >> 3, cython.address(dense)):
        return False
    if measured.size == 0:
        start[0] = stop[0] = 0
        return True
    if mul_overflows(measured.low, bits, start) or mul_overflows(measured.high + 1, bits, stop):
        return False
    start[0] >>= 3
    stop[0] = ((stop[0] - 1) >> 3) + 1
    return stop[0] - start[0] <= MAX_BYTES


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def magnitude(stride: int64_t) -> uint64_t:
    return 0 - cython.cast(uint64_t, stride) if stride < 0 else cython.cast(uint64_t, stride)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def sort_axes(
    rank: cython.int, strides: cython.pointer[int64_t], order: cython.p_int
) -> cython.void:
    """List the axes from the fastest. Broadcast axes keep their row-major places."""
    place: cython.int
    for place in range(rank):
        axis: cython.int = rank - 1 - place
        order[place] = axis
        if strides[axis] == 0:
            continue
        here: cython.int = place
        before: cython.int
        for before in range(place - 1, -1, -1):
            if strides[order[before]] == 0:
                continue
            if magnitude(strides[order[before]]) <= magnitude(strides[axis]):
                break
            order[here], order[before] = order[before], axis
            here = before


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pack_strides(
    rank: cython.int,
    shape: cython.pointer[int64_t],
    order: cython.p_int,
    strides: cython.pointer[int64_t],
) -> cython.void:
    """Dense strides with the axes in `order`, fastest first; row-major if that is null."""
    product: uint64_t = 1  # wraps harmlessly for shapes that `measure` then refuses
    place: cython.int
    for place in range(rank):
        axis: cython.int = order[place] if order else rank - 1 - place
        strides[axis] = product
        product *= shape[axis]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def canonicalise(
    rank: cython.int,
    shape: cython.pointer[int64_t],
    strides: cython.pointer[int64_t],
    empty: cython.bint,
) -> cython.void:
    following: int64_t = 1
    axis: cython.int
    for axis in range(rank - 1, -1, -1):
        if empty or shape[axis] == 1:
            strides[axis] = following
        following = cython.cast(uint64_t, strides[axis]) * shape[axis]  # may wrap if refused later


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_dense(
    rank: cython.int, shape: cython.pointer[int64_t], strides: cython.pointer[int64_t]
) -> cython.bint:
    """Whether a tensor that is not empty fills its storage, each offset once."""
    order = cython.declare(cython.int[MAX_RANK])
    sort_axes(rank, strides, order)
    product: uint64_t = 1
    axis: cython.int
    for axis in order[:rank]:
        if shape[axis] > 1 and magnitude(strides[axis]) != product:
            return False
        product *= shape[axis]
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def may_overlap(
    rank: cython.int, shape: cython.pointer[int64_t], strides: cython.pointer[int64_t]
) -> cython.bint:
    """Whether some axis of a tensor that is not empty steps inside the reach of faster ones."""
    order = cython.declare(cython.int[MAX_RANK])
    sort_axes(rank, strides, order)
    reach: uint64_t = 0
    axis: cython.int
    for axis in order[:rank]:
        if shape[axis] > 1 and magnitude(strides[axis]) <= reach:
            return True
        reach += (shape[axis] - 1) * magnitude(strides[axis])
    return False


@cython.cfunc
def as_tuple(rank: cython.int, values: cython.pointer[int64_t]) -> tuple:
    numbers: tuple = PyTuple_New(rank)
    axis: cython.int
    for axis in range(rank):
        number: object = values[axis]
        Py_INCREF(number)  # the tuple steals a reference
        PyTuple_SET_ITEM(numbers, axis, number)
    return numbers


@cython.cfunc
def read_sizes(values: object, out: cython.pointer[int64_t]) -> cython.int:
    """Read a shape or strides into room for `MAX_RANK` values, and return the count."""
    try:
        sizes: tuple = tuple(values)
        if len(sizes) <= MAX_RANK:
            axis: cython.Py_ssize_t
            for axis in range(len(sizes)):
                size = sizes[axis]
                out[axis] = size if type(size) is int else size.__index__()
            return len(sizes)
    except (AttributeError, OverflowError, TypeError):
        pass
    raise InvalidTensorError(
        f"{values!r} cannot be a tensor's shape or strides; give at most {MAX_RANK} whole numbers "
        "that fit in 64 bits"
    )


@cython.cfunc
def read_shape(shape: object, out: cython.pointer[int64_t]) -> cython.int:
    """As `read_sizes`, and one number is a shape too."""
    return read_sizes(
        (shape,) if type(shape) is not tuple and isinstance(shape, Integral) else shape, out
    )


@cython.cfunc
def complete_shape(shape: object, size: int64_t, out: cython.pointer[int64_t]) -> cython.int:
    """Read a shape for `size` elements, in which one size may be -1, and return its rank."""
    rank: cython.int = read_shape(shape, out)
    known: int64_t = 1
    unknowns: cython.int = 0
    axis: cython.int
    for axis in range(rank):
        unknowns += out[axis] == -1
        if out[axis] < -1 or mul_overflows(known, abs(out[axis]), cython.address(known)):
            raise invalid_layout(as_tuple(rank, out), None)
    if unknowns > (known > 0):
        raise ArgumentError(f"the -1 in shape {shape} could be any size; give it in full")
    if size % known if unknowns else size != known:
        raise ArgumentError(f"shape {shape} does not hold the {size} elements there are; check it")
    for axis in range(rank):
        if out[axis] == -1:
            out[axis] = size // known
    return rank


@cython.cfunc
def restride(
    old_rank: cython.int,
    old_shape: cython.pointer[int64_t],
    old_strides: cython.pointer[int64_t],
    rank: cython.int,
    shape: cython.pointer[int64_t],
    strides: cython.pointer[int64_t],
) -> cython.int:
    """Cut new axes, innermost first, out of the evenly spaced runs of the old ones."""
    empty: cython.bint = False
    axis: cython.int
    for axis in range(rank):
        empty |= shape[axis] == 0
    old: cython.int = old_rank - 1
    left: int64_t = 1  # of the run
    step: int64_t = 1
    for axis in range(-1 if empty else rank - 1, -1, -1):
        while left % shape[axis]:
            if left == 1:
                step = old_strides[old]
            elif old_shape[old] > 1 and old_strides[old] != left * step:
                raise CopyRequiredError(
                    f"no view of shape {as_tuple(old_rank, old_shape)} and strides "
                    f"{as_tuple(old_rank, old_strides)} has shape {as_tuple(rank, shape)}; make it "
                    "dense with interop.compact first"
                )
            left, old = left * old_shape[old], old - 1
        strides[axis] = step
        left, step = left // shape[axis], step * shape[axis]
    canonicalise(rank, shape, strides, empty)
    return 0


def collapsed(shape: tuple, start, stop):
    if not 0 <= start < stop <= len(shape):
        raise ArgumentError(
            f"start={start}, stop={stop} is not a range of the axes of shape {shape}; use "
            f"0 <= start < stop <= {len(shape)}"
        )
    return (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])


@cython.cfunc
def invalid_layout(shape: object, strides: object) -> object:
    if min(shape, default=0) < 0:
        return InvalidTensorError(f"shape {shape} has a negative size; sizes must be 0 or more")
    return InvalidTensorError(
        f"a tensor of shape {shape} with strides {strides} overflows: its size must stay below "
        "2**63 bytes and its extent within 2**56; check the shape, and the unit of the strides"
    )


@cython.final
@cython.cclass
class Facts:
    """Checks a shape and strides, and answers for `Layout`."""

    shape = cython.declare(tuple, visibility="readonly")
    strides = cython.declare(tuple, visibility="readonly")
    canonical_strides = cython.declare(tuple, visibility="readonly")
    is_dense = cython.declare(cython.bint, visibility="readonly")
    may_overlap = cython.declare(cython.bint, visibility="readonly")
    measured: Measure

    def __init__(self, shape, strides):
        sizes = cython.declare(int64_t[MAX_RANK])
        steps = cython.declare(int64_t[MAX_RANK])
        rank: cython.int = read_shape(shape, sizes)
        if strides is None:
            pack_strides(rank, sizes, cython.NULL, steps)
        elif read_sizes(strides, steps) != rank:
            raise InvalidTensorError(
                f"shape {shape} and strides {strides} differ in length; give a stride for each axis"
            )
        self.shape, self.strides = as_tuple(rank, sizes), as_tuple(rank, steps)
        if not measure(rank, sizes, steps, cython.address(self.measured)):
            raise invalid_layout(self.shape, self.strides)
        empty: cython.bint = self.measured.size == 0
        self.is_dense = empty or is_dense(rank, sizes, steps)
        self.may_overlap = not empty and may_overlap(rank, sizes, steps)
        canonicalise(rank, sizes, steps, empty)
        self.canonical_strides = as_tuple(rank, steps)

    @property
    def size(self):
        return self.measured.size

    @property
    def bounds(self):
        return (self.measured.low, self.measured.high) if self.measured.size else None

    def is_contiguous(self, row_major: cython.bint):
        return self.measured.traits & (ROW_MAJOR if row_major else COLUMN_MAJOR) != 0

    def reshaped(self, shape):
        old_sizes, old_steps = cython.declare(int64_t[MAX_RANK]), cython.declare(int64_t[MAX_RANK])
        sizes, steps = cython.declare(int64_t[MAX_RANK]), cython.declare(int64_t[MAX_RANK])
        read_sizes(self.shape, old_sizes)
        read_sizes(self.strides, old_steps)
        rank: cython.int = complete_shape(shape, self.measured.size, sizes)
        restride(len(self.shape), old_sizes, old_steps, rank, sizes, steps)
        return as_tuple(rank, sizes), as_tuple(rank, steps)

    def byte_range(self, bits: int64_t):
        start: int64_t = 0
        stop: int64_t = 0
        if not byte_extent(
            cython.address(self.measured), bits, cython.address(start), cython.address(stop)
        ):
            raise invalid_layout(self.shape, self.strides)
        return start, stop
