"""Compiled. The normal form of a strided copy, from which both executors choose a kernel.

Axes of size 1 are dropped, the rest are turned to run forwards through the destination, sorted
by its strides and merged wherever both sides allow.
"""

import cython
from cython.cimports.interop.copying._axes import MAX_AXES, Axis, Copy
from cython.cimports.libc.stdint import int64_t


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def start_copy(
    copy: cython.pointer[Copy], dst: cython.p_char, src: cython.p_char, itemsize: int64_t
) -> cython.void:
    copy.dst = dst
    copy.src = src
    copy.run = itemsize
    copy.channel = copy.rank = 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def add_axis(copy: cython.pointer[Copy], size: int64_t, dst: int64_t, src: int64_t) -> cython.void:
    if size == 1:
        return
    if dst < 0:
        copy.dst += (size - 1) * dst
        copy.src += (size - 1) * src
        dst, src = -dst, -src
    place: cython.int = copy.rank
    while place and copy.axes[place - 1].dst > dst:
        copy.axes[place] = copy.axes[place - 1]
        place -= 1
    copy.axes[place] = Axis(size, dst, src)
    copy.rank += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def merge_axes(copy: cython.pointer[Copy]) -> cython.void:
    kept: cython.int = 0
    index: cython.int
    for index in range(copy.rank):
        axis: Axis = copy.axes[index]
        if kept:
            last: cython.pointer[Axis] = cython.address(copy.axes[kept - 1])
            follows: cython.bint = (
                axis.dst == last.size * last.dst and axis.src == last.size * last.src
            )
            if follows and copy.channel != axis.dst and copy.channel != last.dst:
                last.size *= axis.size
                continue
        elif axis.dst == copy.run and axis.src == copy.run:
            copy.run *= axis.size
            continue
        copy.axes[kept] = axis
        kept += 1
    copy.rank = kept


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def count_of(copy: cython.pointer[Copy]) -> int64_t:
    """Of its runs, or of a cast's elements."""
    count: int64_t = 1
    axis: cython.int
    for axis in range(copy.rank):
        count *= copy.axes[axis].size
    return count


@cython.cfunc
def axes_of(copy: cython.pointer[Copy]) -> tuple:
    return tuple(
        [
            (copy.axes[index].size, copy.axes[index].dst, copy.axes[index].src)
            for index in range(copy.rank)
        ]
    )


@cython.cfunc
def read_copy(copy: cython.pointer[Copy], job: tuple, channel: int64_t) -> cython.int:
    """Fill `copy` from two addresses, a run and axes, which may be in any form."""
    dst: int64_t
    src: int64_t
    dst, src, run, axes = job
    start_copy(copy, cython.cast(cython.p_char, dst), cython.cast(cython.p_char, src), run)
    copy.channel = channel
    for size, dst_stride, src_stride in axes:
        if copy.rank == MAX_AXES:
            raise ValueError(f"a copy has at most {MAX_AXES} axes")
        add_axis(copy, size, dst_stride, src_stride)
    merge_axes(copy)
    return 0


def simplify(shape, dst_strides, src_strides, itemsize):
    """Return ``(run, axes, dst_offset, src_offset)`` for a copy that is not empty.

    Strides count bytes. Each axis is ``(size, dst_stride, src_stride)``, fastest first.
    """
    copy = cython.declare(Copy)
    origin: cython.size_t = 2**62  # any address from which offsets cannot wrap
    axes = zip(shape, dst_strides, src_strides, strict=True)
    read_copy(cython.address(copy), (origin, origin, itemsize, axes), 0)
    start: cython.p_char = cython.cast(cython.p_char, origin)
    return copy.run, axes_of(cython.address(copy)), copy.dst - start, copy.src - start
