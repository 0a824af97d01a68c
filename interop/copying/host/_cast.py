"""Compiled. The host executor for casts: gathers, converts and scatters each box."""

import struct

import cython
from cython.cimports.interop.copying._axes import (
    MAX_AXES,
    Axis,
    Copy,
    add_axis,
    count_of,
    merge_axes,
    read_copy,
    start_copy,
)
from cython.cimports.interop.copying.host._boxes import CastJob, plan_boxes
from cython.cimports.interop.copying.host._cast import Conversion
from cython.cimports.interop.copying.host._executor import is_small, plan_copy, row_converter
from cython.cimports.interop.copying.host._kernels import copy_nested
from cython.cimports.interop.copying.host._plan import CACHED_BYTES, ceiling
from cython.cimports.interop.copying.host._recipe import recipe_for
from cython.cimports.interop.copying.host._tiles import copy_tiles, copy_tiles_at
from cython.cimports.interop.copying.host._workers import Task, run_task
from cython.cimports.interop.copying.host.conversion import (
    CHUNK,
    IEEE_MODE,
    Channels,
    Converter,
    FloatMode,
    Operand,
    swap_float_mode,
)
from cython.cimports.interop.copying.host.job import (
    CACHED,
    PREFETCHED,
    Findings,
    Job,
    Scratch,
    exchange,
)
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int64_t, uintptr_t

# By their bytes, the operands that change no number, not even the sign of a zero.
NO_SCALE = cython.declare(dict, {4: struct.pack("f", 1.0), 8: struct.pack("d", 1.0)})
NO_SHIFT = cython.declare(dict, {4: struct.pack("f", -0.0), 8: struct.pack("d", -0.0)})


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def aligned(address: cython.p_char) -> cython.p_char:
    return address + (-cython.cast(uintptr_t, address) & 63)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cast_box(
    job: cython.pointer[CastJob],
    scratch: cython.pointer[Scratch],
    converter: cython.pointer[Converter],
    box: int64_t,
) -> cython.void:
    dst: cython.p_char = job.copy.dst
    src: cython.p_char = job.copy.src
    gathered: cython.p_char = aligned(scratch.gathered)
    converted: cython.p_char = aligned(scratch.converted)
    rows = cython.declare(Axis[MAX_AXES])  # the box, where the conversion reads and writes it
    channels: Channels = Channels(0, 1, 1)
    skipped: int64_t = 0  # bytes that a short box gathers ahead of its own
    rest: int64_t = box
    gathered_stride: int64_t = job.recipe.source_bytes
    elements: int64_t = 1
    index: cython.int
    for index in range(job.copy.rank):
        axis: Axis = job.copy.axes[index]
        extent: int64_t = job.extents[index]
        first: int64_t = 0
        if extent < axis.size:
            first = rest % ceiling(axis.size, extent) * extent
            rest //= ceiling(axis.size, extent)
        size: int64_t = min(extent, axis.size - first)
        dst += first * axis.dst
        src += first * axis.src
        skipped += (extent - size) * gathered_stride
        rows[index].size = size
        rows[index].dst = elements * job.recipe.result_bytes if job.scatters else axis.dst
        rows[index].src = gathered_stride if job.gathers else axis.src
        if axis.dst == job.channel:
            channels = Channels(first, elements, size)
        gathered_stride *= extent
        elements *= size

    if job.gathers:
        gather_box(job, scratch, gathered, box)
        src = gathered + skipped
    start_box(converter, channels)
    convert_box(job, converter, converted if job.scatters else dst, src, rows)
    if job.scatters:
        scatter_box(job, scratch, dst, converted, rows)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def scatter_box(
    job: cython.pointer[CastJob],
    scratch: cython.pointer[Scratch],
    dst: cython.p_char,
    src: cython.p_char,
    rows: cython.pointer[Axis],
) -> cython.void:
    scatter = cython.declare(Copy)
    nbytes: int64_t = job.recipe.result_bytes
    start_copy(cython.address(scatter), dst, src, nbytes)
    index: cython.int
    for index in range(job.copy.rank):
        add_axis(cython.address(scatter), rows[index].size, job.copy.axes[index].dst, nbytes)
        nbytes *= rows[index].size
    merge_axes(cython.address(scatter))
    if is_small(nbytes, scatter.run):
        copy_nested(dst, src, scatter.axes, scatter.rank, scatter.run)
        return
    found = cython.declare(Findings)
    planned = cython.declare(Job)
    # Tiled for its source, which was written a moment ago; only the result needs fetching.
    plan_copy(cython.address(scatter), nbytes, cython.address(found), cython.address(planned))
    whole: int64_t = job.elements * job.recipe.result_bytes
    planned.cache, planned.fetches_rows = CACHED if whole < CACHED_BYTES else PREFETCHED, False
    copy_tiles(cython.address(planned), scratch, 0, planned.tiles)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def gather_start(job: cython.pointer[CastJob], box: int64_t) -> cython.p_char:
    """The gather is planned for one shape, so for a short last box it starts further back."""
    src: cython.p_char = job.copy.src
    index: cython.int
    for index in range(job.copy.rank if box else 0):
        axis: Axis = job.copy.axes[index]
        extent: int64_t = job.extents[index]
        count: int64_t = ceiling(axis.size, extent)
        src += min(box % count * extent, axis.size - extent) * axis.src
        box //= count
    return src


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def gather_box(
    job: cython.pointer[CastJob],
    scratch: cython.pointer[Scratch],
    dst: cython.p_char,
    box: int64_t,
) -> cython.void:
    src: cython.p_char = gather_start(job, box)
    if job.gather_is_planned:
        moved: Axis = Axis(0, dst - job.gather.dst, src - job.gather.src)
        onward: int64_t = gather_start(job, box + 1) - src
        copy_tiles_at(
            cython.address(job.gather_job), scratch, 0, job.gather_job.tiles, moved, onward
        )
    else:
        copy_nested(dst, src, job.gather.axes, job.gather.rank, job.gather.run)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def start_box(converter: cython.pointer[Converter], channels: Channels) -> cython.void:
    before: Channels = converter.channels
    if (
        channels.first != before.first
        or channels.repeat != before.repeat
        or channels.count != before.count
    ):
        converter.table_size = 0
    converter.channels, converter.position = channels, 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def convert_box(
    job: cython.pointer[CastJob],
    converter: cython.pointer[Converter],
    dst: cython.p_char,
    src: cython.p_char,
    axes: cython.pointer[Axis],
) -> cython.void:
    """Make the leading axes one row, as far as both sides are contiguous."""
    row: int64_t = 1
    rank: cython.int = job.copy.rank
    while rank and (
        axes.size == 1
        or (axes.dst == row * job.recipe.result_bytes and axes.src == row * job.source_step)
    ):
        row *= axes.size
        axes, rank = axes + 1, rank - 1
    job.convert_rows(converter, dst, src, row, axes, rank)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cast_boxes(
    context: cython.p_void, scratch: cython.pointer[Scratch], first: int64_t, stop: int64_t
) -> cython.void:
    job: cython.pointer[CastJob] = cython.cast(cython.pointer[CastJob], context)
    converter = cython.declare(Converter)
    converter.recipe, converter.scale, converter.shift = job.recipe, job.scale, job.shift
    converter.channels, converter.saturated = Channels(0, 1, 1), False
    converter.scales_bytes, converter.source_step = job.scales_bytes, job.source_step
    converter.tabulated = converter.table_size = 0
    converter.scales = aligned(scratch.chunks)
    converter.shifts = converter.scales + 8 * CHUNK
    converter.between[0] = converter.shifts + 8 * CHUNK
    converter.between[1] = converter.between[0] + 8 * CHUNK
    mode: FloatMode = swap_float_mode(IEEE_MODE)
    box: int64_t
    for box in range(first, stop):
        cast_box(job, scratch, cython.address(converter), box)
    swap_float_mode(mode)
    if converter.saturated:
        exchange(cython.address(job.saturated), True)


@cython.cfunc
def read_operand(
    operand: cython.pointer[Operand], values: bytes, width: int64_t, channels: int64_t
) -> cython.int:
    if len(values) != width and len(values) != width * channels:
        raise ValueError(f"a scale or shift has {len(values)} bytes for {channels} channels")
    operand.values, operand.stride = values, width if len(values) > width else 0
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def are_finite(floats: bytes) -> cython.bint:
    values: cython.p_float = cython.cast(cython.p_float, cython.cast(cython.p_char, floats))
    index: cython.Py_ssize_t
    for index in range(len(floats) // 4):  # noqa: SIM110, since a generator is slow
        if not isfinite(values[index]):
            return False
    return True


@cython.cfunc
def read_cast(copy: cython.pointer[Copy], cast: object) -> Conversion:
    """It points into `cast`."""
    _, _, _, _, _, scale, shift, _ = cython.cast(tuple, cast)
    read = cython.declare(Conversion)
    read.recipe, read.convert_rows = recipe_for(cast), row_converter()
    width: int64_t = read.recipe.operand_bytes
    channels: int64_t = 1
    index: cython.int
    if width:
        for index in range(copy.rank):
            if copy.axes[index].dst == copy.channel:
                channels = copy.axes[index].size
        scale = NO_SCALE[width] if scale is None else scale
        shift = NO_SHIFT[width] if shift is None else shift
        read_operand(cython.address(read.scale), scale, width, channels)
        read_operand(cython.address(read.shift), shift, width, channels)
    read.scales_bytes = read.recipe.is_image and are_finite(scale) and are_finite(shift)
    return read


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_cast(
    copy: cython.pointer[Copy], read: cython.pointer[Conversion], job: cython.pointer[CastJob]
) -> Task:
    job.recipe, job.convert_rows, job.saturated = read.recipe, read.convert_rows, False
    job.scale, job.shift, job.scales_bytes = read.scale, read.shift, read.scales_bytes
    job.elements, job.channel = count_of(copy), copy.channel if job.recipe.operand_bytes else 0
    width: int64_t = max(job.recipe.source_bytes, job.recipe.result_bytes)
    return Task(cast_boxes, job, plan_boxes(job, copy), job.elements * width)


@cython.cfunc
def cast_on_host(copy: cython.pointer[Copy], cast: object) -> cython.bint:
    read: Conversion = read_cast(copy, cast)
    job = cython.declare(CastJob)
    run_task(plan_cast(copy, cython.address(read), cython.address(job)))
    return job.saturated and cast.checked


def run(dst: int, src: int, axes, channel: int, cast) -> bool:
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), (dst, src, 0, axes), channel)
    return cast_on_host(cython.address(copy), cast)
