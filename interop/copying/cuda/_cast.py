"""Compiled. The CUDA executor for casts: adds a call's scale and shift to its cached launches."""

import functools

import cython
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.interop.copying._axes import (
    Copy,
    read_copy,
)
from cython.cimports.interop.copying.cuda._launch import issue, key_of, planned
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t, uintptr_t
from cython.cimports.libc.string import memcpy, memset

from interop.cast import arithmetic
from interop.copying.cuda._launch import TABLES, load_planner
from interop.errors import UnsupportedError
from interop.runtime import cuda, memory

# As in kernels/cast.cuh.
Operands = cython.struct(
    saturated=uint64_t, table=uint64_t, few_words=uint32_t, few=uint32_t[32 * 4 + 1]
)
# By the bytes of a number: the scale and the shift that change nothing, 1.0 and -0.0.
NEUTRAL = cython.declare(
    dict, {4: (b"\0\0\x80\x3f", b"\0\0\0\x80"), 8: (bytes(6) + b"\xf0\x3f", bytes(7) + b"\x80")}
)


@functools.cache
def conversion_of(source, result, swapped, conjugate, negate, scaled):
    return load_planner().Conversion.of(source, result, swapped, conjugate, negate, scaled)


def operand_pairs(cast, channels: int64_t) -> bytes:
    if cast.scale is None and cast.shift is None:
        return b""
    width: int64_t = arithmetic(cast.source, cast.result).bits // 8
    scale: bytes = NEUTRAL[width][0] if cast.scale is None else cast.scale
    shift: bytes = NEUTRAL[width][1] if cast.shift is None else cast.shift
    count: int64_t = 1 if len(scale) == width and len(shift) == width else channels
    pairs: bytes = PyBytes_FromStringAndSize(cython.NULL, 2 * width * count)
    place: cython.p_char = pairs
    values: bytes
    index: int64_t
    for values in (scale, shift):
        if len(values) != width and len(values) != width * channels:
            raise ValueError(f"a scale or shift has {len(values)} bytes for {channels} channels")
        start: cython.p_char = values
        stride: int64_t = width if len(values) > width else 0
        for index in range(count):
            memcpy(place + 2 * width * index, start + stride * index, width)
        place += width
    return pairs


def operand_params(pairs: bytes, table: uint64_t, saturated: uint64_t) -> bytes:
    operands = cython.declare(Operands)
    memset(cython.address(operands), 0, cython.sizeof(Operands))
    operands.saturated, operands.table = saturated, table
    if not table:
        if len(pairs) > cython.cast(int64_t, cython.sizeof(operands.few)):
            raise ValueError(f"{len(pairs)} bytes of operands need a table")
        operands.few_words = len(pairs) // 4
        memcpy(operands.few, cython.cast(cython.p_char, pairs), len(pairs))
    start = cython.cast(cython.p_char, cython.address(operands))
    return PyBytes_FromStringAndSize(start, cython.sizeof(Operands))


@cython.cfunc
def upload(pairs: bytes, stream: object) -> tuple:
    """The address of a copy on the device, and its owner."""
    if cuda.is_capturing(stream):
        few = load_planner().FEW_CHANNELS
        raise UnsupportedError(
            f"a scale or shift with more than {few} values must be uploaded, which a graph capture "
            "cannot do; capture the cast alone, and scale its result in your framework"
        )
    table, owner = memory.allocate(len(pairs), stream)
    start: int64_t
    for start in range(0, len(pairs), memory.STAGING_BYTES):
        nbytes: int64_t = min(memory.STAGING_BYTES, len(pairs) - start)
        with memory.staging(nbytes, stream) as staged:
            pinned = cython.cast(cython.p_char, cython.cast(uintptr_t, staged.address))
            memcpy(pinned, cython.cast(cython.p_char, pairs) + start, nbytes)
            cuda.memcpy(table + start, staged.address, nbytes, stream)
            staged.event = cuda.record(stream)
    return table, owner


@cython.cfunc
def cast_on_gpu(
    copy: cython.pointer[Copy], cast: object, stream: object, batch: dict | None
) -> cython.bint:
    """Launch a cast, or add it to `batch`. A checked one waits to say if an integer saturated."""
    source, result, swapped, conjugate, negate, scale, shift, checked = cython.cast(tuple, cast)
    if checked and cuda.is_capturing(stream):
        raise UnsupportedError(
            "checking that every integer fits makes the host wait, which a graph capture cannot "
            "do; pass narrow=True to skip the check"
        )
    scaled = scale is not None or shift is not None
    conversion = conversion_of(source, result, swapped, conjugate, negate, scaled)
    channels: int64_t = 1
    index: cython.int
    for index in range(copy.rank):
        if copy.axes[index].dst == copy.channel:
            channels = copy.axes[index].size
    pairs: bytes = operand_pairs(cast, channels)
    count: int64_t = len(pairs) // (2 * conversion.operand_bytes) if scaled else 0
    launches = planned(key_of(copy, copy.channel if count > 1 else 0), conversion)

    table: uint64_t = 0
    if count > load_planner().FEW_CHANNELS:
        tables: dict = {} if batch is None else batch.setdefault(TABLES, {})
        table, _owner = tables.get(pairs) or tables.setdefault(pairs, upload(pairs, stream))
    dst: uint64_t = cython.cast(uintptr_t, copy.dst)
    src: uint64_t = cython.cast(uintptr_t, copy.src)
    if not checked:
        issue(launches, dst, src, operand_params(pairs, table, 0), stream, batch)
        return False
    # A device can write pinned memory, which saves clearing a flag there and fetching it.
    with memory.staging(cython.sizeof(uint32_t), stream) as staged:
        flag = cython.cast(cython.pointer[uint32_t], cython.cast(uintptr_t, staged.address))
        flag[0] = 0
        try:
            issue(launches, dst, src, operand_params(pairs, table, staged.address), stream, None)
        finally:
            staged.event = cuda.record(stream)  # guards the buffer if the wait is interrupted
        cuda.finish(stream)
        return flag[0] != 0


def run_cast(dst: int, src: int, axes, channel: int, cast, stream, batch=None) -> bool:
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), (dst, src, 0, axes), channel)
    return cast_on_gpu(cython.address(copy), cast, stream, batch)
