"""Compiled. Cuts a cast into boxes that fit the cache, and says how each is rearranged.

Elements are converted where they lie side by side. A box whose source has no such rows is first
gathered into a buffer by the plain kernels; one whose result has none is scattered from another.
"""

import cython
from cython.cimports.interop.copying._axes import Axis, Copy, add_axis, merge_axes, start_copy
from cython.cimports.interop.copying.host._boxes import CastJob
from cython.cimports.interop.copying.host._executor import is_small, plan_copy
from cython.cimports.interop.copying.host._plan import ceiling, even_tile, last_source
from cython.cimports.interop.copying.host.job import (
    BOX_BYTES,
    CACHED,
    PREFETCHED,
    TRANSPOSE,
    CacheUse,
)
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import llabs

from interop.copying.host._plan import SECOND_CACHE

LONG_ROW = cython.declare(int64_t, 32)  # elements; shorter rows go through a buffer
MANY_ELEMENTS = cython.declare(int64_t, 4096)  # enough to repay the choice of an order
# What a box takes side by side in the tensor that is rearranged; more of a source past the caches.
CROSS_ELEMENTS = cython.declare(int64_t, 64)
FAR_CROSS_BYTES = cython.declare(int64_t, 256)
FAR_BYTES = cython.declare(int64_t, 8_000_000)
LARGE_BOX = cython.declare(int64_t, min(BOX_BYTES, max(64 << 10, SECOND_CACHE // 2)))
NO_AXIS = cython.declare(cython.int, -1)
FAR = cython.declare(int64_t, 2**62)  # beyond any stride


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_boxes(job: cython.pointer[CastJob], copy: cython.pointer[Copy]) -> int64_t:
    """Returns the number of boxes. The narrower of the two tensors is the cheaper to rearrange."""
    narrows: cython.bint = job.recipe.result_bytes < job.recipe.source_bytes
    order_axes(job, copy, narrows and job.elements >= MANY_ELEMENTS)
    if job.follows_source and job.gathers:
        order_axes(job, copy, False)
    boxes: int64_t = shape_boxes(job)
    if job.gathers:
        plan_gather(job)
    return boxes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def distance(axis: Axis, in_source: cython.bint) -> int64_t:
    return (llabs(axis.src) or FAR) if in_source else axis.dst


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def order_axes(
    job: cython.pointer[CastJob], copy: cython.pointer[Copy], follows_source: cython.bint
) -> cython.void:
    axes: cython.pointer[Axis] = job.copy.axes
    job.copy.dst, job.copy.src, job.copy.rank = copy.dst, copy.src, copy.rank
    job.follows_source = follows_source
    index: cython.int
    for index in range(copy.rank):
        axis: Axis = copy.axes[index]
        place: cython.int = index
        while follows_source and place and distance(axes[place - 1], True) > distance(axis, True):
            axes[place] = axes[place - 1]
            place -= 1
        axes[place] = axis
    choose_buffers(job)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose_buffers(job: cython.pointer[CastJob]) -> cython.void:
    is_interleaved: cython.bint = job.copy.rank and job.copy.axes[0].src in (3, 4)
    reads_channel: cython.bint = is_interleaved and job.scales_bytes
    job.source_step = job.copy.axes[0].src if reads_channel else job.recipe.source_bytes
    dst_row: int64_t = 1
    src_row: int64_t = 1
    inner: int64_t = 1
    index: cython.int
    for index in range(job.copy.rank):
        axis: Axis = job.copy.axes[index]
        if dst_row == inner and axis.dst == inner * job.recipe.result_bytes:
            dst_row *= axis.size
        if src_row == inner and axis.src == inner * job.source_step:
            src_row *= axis.size
        inner *= axis.size
    job.gathers = src_row < min(job.elements, LONG_ROW)
    job.scatters = dst_row < min(job.elements, LONG_ROW)
    if job.gathers:
        job.source_step = job.recipe.source_bytes


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def shape_boxes(job: cython.pointer[CastJob]) -> int64_t:
    """Take in the other tensor's fastest axes, then those of the tensor that the job follows."""
    axes: cython.pointer[Axis] = job.copy.axes
    in_source: cython.bint = not job.follows_source
    width: int64_t = job.recipe.source_bytes if in_source else job.recipe.result_bytes
    widest: int64_t = max(width, job.recipe.result_bytes if job.scatters else 1)
    most: int64_t = LARGE_BOX // widest
    if job.elements < 4 * most:  # too few boxes for the threads
        most //= 2
    index: cython.int
    for index in range(job.copy.rank):
        job.extents[index] = axes[index].size if job.elements <= most else 1
    if job.elements <= most:
        return 1

    held: int64_t = 1
    wanted: int64_t = CROSS_ELEMENTS
    if in_source and job.elements * width >= FAR_BYTES:
        wanted = max(wanted, FAR_CROSS_BYTES // width)
    while 2 * held <= wanted:
        fastest: cython.int = NO_AXIS
        least: int64_t = FAR
        for index in range(job.copy.rank):
            if job.extents[index] == 1 and distance(axes[index], in_source) < least:
                fastest, least = index, distance(axes[index], in_source)
        if fastest == NO_AXIS:
            break
        job.extents[fastest] = extent_within(axes[fastest].size, wanted // held)
        held *= job.extents[fastest]

    boxes: int64_t = 1
    for index in range(job.copy.rank):
        held //= job.extents[index]
        job.extents[index] = extent_within(axes[index].size, most // held)
        held *= job.extents[index]
        boxes *= ceiling(axes[index].size, job.extents[index])
    return boxes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def extent_within(size: int64_t, most: int64_t) -> int64_t:
    return size if size <= most else even_tile(size, most, 64 if most >= 64 else 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_gather(job: cython.pointer[CastJob]) -> cython.void:
    """Plan the plain copy of the first box, which serves for every box."""
    gather: cython.pointer[Copy] = cython.address(job.gather)
    nbytes: int64_t = job.recipe.source_bytes
    start_copy(gather, job.copy.dst, job.copy.src, nbytes)
    index: cython.int
    for index in range(job.copy.rank):
        add_axis(gather, job.extents[index], nbytes, job.copy.axes[index].src)
        nbytes *= job.extents[index]
    merge_axes(gather)
    job.gather_is_planned = not is_small(nbytes, gather.run)
    if job.gather_is_planned:
        plan_copy(
            gather,
            job.elements * job.recipe.source_bytes,
            cython.address(job.found),
            cython.address(job.gather_job),
        )
        # The buffer is cached, and a transpose prefetches its source by `fetches_rows` alone.
        furthest: CacheUse = CACHED if job.gather_job.kernel == TRANSPOSE else PREFETCHED
        job.gather_job.cache = min(job.gather_job.cache, furthest)
        job.gather_job.src_end = last_source(cython.address(job.copy)) + job.recipe.source_bytes
