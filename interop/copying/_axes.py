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
    copy.rank = 0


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
            if axis.dst == last.size * last.dst and axis.src == last.size * last.src:
                last.size *= axis.size
                continue
        elif axis.dst == copy.run and axis.src == copy.run:
            copy.run *= axis.size
            continue
        copy.axes[kept] = axis
        kept += 1
    copy.rank = kept


@cython.cfunc
def axes_of(copy: cython.pointer[Copy]) -> tuple:
    index: cython.int
    return tuple(
        [
            (copy.axes[index].size, copy.axes[index].dst, copy.axes[index].src)
            for index in range(copy.rank)
        ]
    )


def simplify(shape, dst_strides, src_strides, itemsize):
    """Return ``(run, axes, dst_offset, src_offset)`` for a copy that is not empty.

    Strides count bytes. Each axis is ``(size, dst_stride, src_stride)``, fastest first.
    """
    if len(shape) > MAX_AXES:
        raise ValueError(f"a copy has at most {MAX_AXES} axes")
    copy = cython.declare(Copy)
    origin: cython.p_char = cython.cast(cython.p_char, cython.cast(cython.size_t, 1) << 62)
    start_copy(cython.address(copy), origin, origin, itemsize)
    for size, dst, src in zip(shape, dst_strides, src_strides, strict=True):
        add_axis(cython.address(copy), size, dst, src)
    merge_axes(cython.address(copy))
    return copy.run, axes_of(cython.address(copy)), copy.dst - origin, copy.src - origin
