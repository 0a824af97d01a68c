"""Compiled. The loops that copy on the host. None reads outside the source's extent."""

import cython
from cython.cimports.interop.copying._axes import Axis
from cython.cimports.interop.copying._host_kernels import Side
from cython.cimports.interop.copying.host_job import (
    BUFFER_BYTES,
    BYTES,
    FILL,
    GATHER,
    LINES,
    MAX_GROUP,
    MAX_LOOPS,
    PICK,
    Group,
    Job,
    Pattern,
    Unit,
    Vector,
    Word,
    finish_streaming,
    pick_bytes,
    vector_load,
    vector_or,
    vector_store,
    vector_stream,
    zip_high,
    zip_low,
)
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from cython.cimports.libc.string import memcpy

# Their types choose a kernel's width.
W1 = cython.declare(uint8_t, 0)
W2 = cython.declare(uint16_t, 0)
W4 = cython.declare(uint32_t, 0)
W8 = cython.declare(uint64_t, 0)
W16 = cython.declare(Vector)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move(dst: cython.p_char, src: cython.p_char, run: int64_t, unit: Unit) -> cython.void:
    """Move a run of one to two units, or of any number of vectors."""
    width: int64_t = cython.sizeof(unit)
    done: int64_t = 0
    if width == 16 and run > 256:
        memcpy(dst, src, run)
        return
    while width == 16 and done + 32 < run:
        memcpy(dst + done, src + done, width)
        done += 16
    memcpy(dst + done, src + done, width)
    if run != width:
        memcpy(dst + run - width, src + run - width, width)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def move_all(
    dst: cython.p_char,
    src: cython.p_char,
    along: Axis,
    table: cython.pointer[Side],
    run: int64_t,
    unit: Unit,
) -> cython.void:
    index: int64_t
    if table:
        for index in range(along.size):
            move(dst + table.dst[index], src + table.src[index], run, unit)
    else:
        for index in range(along.size):
            move(dst + index * along.dst, src + index * along.src, run, unit)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def move_runs(
    dst: cython.p_char, src: cython.p_char, along: Axis, table: cython.pointer[Side], run: int64_t
) -> cython.void:
    """Move `along.size` runs, at the table's offsets if there is one, else evenly spaced."""
    if run < 2:
        move_all(dst, src, along, table, 1, W1)
    elif run < 4:
        move_all(dst, src, along, table, run, W2)
    elif run < 8:
        move_all(dst, src, along, table, run, W4)
    elif run < 16:
        move_all(dst, src, along, table, run, W8)
    else:
        move_all(dst, src, along, table, run, W16)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_nested(
    dst: cython.p_char,
    src: cython.p_char,
    axes: cython.pointer[Axis],
    rank: cython.int,
    run: int64_t,
) -> cython.void:
    """Plain nested loops, for copies too small to repay a plan."""
    index: int64_t
    if rank == 0:
        memcpy(dst, src, run)
    elif rank == 1:
        move_runs(dst, src, axes[0], cython.NULL, run)
    else:
        outer: Axis = axes[rank - 1]
        for index in range(outer.size):
            copy_nested(dst + index * outer.dst, src + index * outer.src, axes, rank - 1, run)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_out(
    dst: cython.p_char, src: cython.p_char, nbytes: int64_t, streaming: cython.bint
) -> cython.void:
    """Copy contiguous bytes; if `streaming`, whole cache lines go past the cache."""
    if not streaming or nbytes < 256:
        memcpy(dst, src, nbytes)
        return
    done: int64_t = -cython.cast(uintptr_t, dst) & 63
    if done:
        memcpy(dst, src, done)
    part: cython.int
    while done + 64 <= nbytes:
        for part in range(0, 64, 16):
            vector_stream(dst + done + part, vector_load(src + done + part))
        done += 64
    if done < nbytes:
        memcpy(dst + done, src + done, nbytes - done)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fill(dst: cython.p_char, src: cython.p_char, count: int64_t, run: int64_t) -> cython.void:
    repeated = cython.declare(cython.char[16])
    byte: cython.int
    for byte in range(16):
        repeated[byte] = src[byte & (run - 1)]
    nbytes: int64_t = count * run
    if nbytes < 16:
        memcpy(dst, repeated, nbytes)
        return
    value: Vector = vector_load(repeated)
    done: int64_t
    for done in range(0, nbytes - 16, 16):
        vector_store(dst + done, value)
    vector_store(dst + nbytes - 16, value)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def pick_periods(
    dst: cython.p_char,
    src: cython.p_char,
    period: Axis,
    pattern: cython.pointer[Pattern],
    windows: cython.int,
) -> cython.void:
    """One vector of the period at a time, so that its picks stay in registers."""
    picks = cython.declare(Vector[4])
    starts = cython.declare(cython.p_char[4])
    vector: cython.int
    window: cython.int
    index: int64_t
    for vector in range(pattern.vectors):
        for window in range(windows):
            picks[window] = vector_load(pattern.picks[vector][window])
            starts[window] = src + pattern.starts[vector][window]
        for index in range(period.size):
            value: Vector = pick_bytes(vector_load(starts[0] + index * period.src), picks[0])
            for window in range(1, windows):
                loaded: Vector = vector_load(starts[window] + index * period.src)
                value = vector_or(value, pick_bytes(loaded, picks[window]))
            vector_store(dst + index * period.dst + 16 * vector, value)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pick(
    dst: cython.p_char, src: cython.p_char, along: Axis, pattern: cython.pointer[Pattern]
) -> cython.void:
    """Copy at least one period. A last part of one is done as a whole that starts earlier."""
    steps: int64_t = pattern.steps
    done: int64_t = 0
    while done < along.size:
        done = min(done, along.size - steps)
        period: Axis = Axis(
            min(32, (along.size - done) // steps), steps * along.dst, steps * along.src
        )
        to: cython.p_char = dst + done * along.dst
        start: cython.p_char = src + done * along.src
        if pattern.windows == 1:
            pick_periods(to, start, period, pattern, 1)
        elif pattern.windows == 2:
            pick_periods(to, start, period, pattern, 2)
        elif pattern.windows == 3:
            pick_periods(to, start, period, pattern, 3)
        else:
            pick_periods(to, start, period, pattern, 4)
        done += period.size * steps


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def transpose_square(rows: cython.pointer[Vector], word: Word) -> cython.void:
    """Each round of zips rotates one bit of an element's row number into its column number."""
    width: cython.int = cython.sizeof(word)
    half: cython.int = 8 // width
    zipped = cython.declare(Vector[16])
    row: cython.int
    _round: cython.int
    for _round in range(4 if width == 1 else 3 if width == 2 else 2 if width == 4 else 1):
        for row in range(half):
            zipped[2 * row] = zip_low(rows[row], rows[row + half], width)
            zipped[2 * row + 1] = zip_high(rows[row], rows[row + half], width)
        for row in range(2 * half):
            rows[row] = zipped[row]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def transpose(
    dst: cython.p_char,
    src: cython.p_char,
    x: cython.pointer[Side],
    y: cython.pointer[Side],
    streaming: cython.bint,
    word: Word,
) -> cython.void:
    """Transpose a tile into a buffer, then write its rows out in long runs.

    A side shorter than a vector is padded: x by loading past its end, y by repeating its last row.
    """
    width: cython.int = cython.sizeof(word)
    lanes: cython.int = 16 // width
    buffer = cython.declare(cython.char[BUFFER_BYTES])
    rows = cython.declare(Vector[16])
    starts = cython.declare(cython.p_char[16])
    row_bytes: int64_t = y.count * width
    # Rows a power of two apart would share a few cache sets.
    pitch: int64_t = row_bytes + (64 if row_bytes % 256 == 0 else 0)
    lane: cython.int
    down: int64_t = 0
    across: int64_t
    while down < y.count:
        down = max(0, min(down, y.count - lanes))
        for lane in range(lanes):
            starts[lane] = src + x.src[0] + y.src[min(down + lane, y.count - 1)]
        across = 0
        while across < x.count:
            across = max(0, min(across, x.count - lanes))
            for lane in range(lanes):
                rows[lane] = vector_load(starts[lane] + across * width)
            transpose_square(rows, word)
            for lane in range(lanes):
                vector_store(buffer + (across + lane) * pitch + down * width, rows[lane])
            across += lanes
        down += lanes

    across = 0
    while across < x.count:
        first: int64_t = across
        across += 1
        while (
            pitch == row_bytes and across < x.count and x.dst[across] == x.dst[across - 1] + pitch
        ):
            across += 1
        write_out(
            dst + y.dst[0] + x.dst[first],
            buffer + first * pitch,
            (across - first) * row_bytes,
            streaming,
        )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def loads_stay_inside(
    job: cython.pointer[Job], src: cython.p_char, x: cython.pointer[Side], y: cython.pointer[Side]
) -> cython.bint:
    highest: int64_t = y.src[0]
    index: int64_t
    if x.count * job.run >= 16:
        return True
    for index in range(y.count):
        highest = max(highest, y.src[index])
    return src + x.src[0] + highest + 16 <= job.src_end


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_tile(
    job: cython.pointer[Job],
    dst: cython.p_char,
    src: cython.p_char,
    x: cython.pointer[Side],
    y: cython.pointer[Side],
) -> cython.void:
    along: Axis = job.y.axes[0]
    along.size = y.count
    index: int64_t
    if job.kernel < GATHER:
        if job.kernel == PICK and along.size < job.pattern.steps:
            along.size = job.pattern.steps  # reach back into the tile before
        dst += (y.first + y.count - along.size) * along.dst
        src += (y.first + y.count - along.size) * along.src
        for index in range(x.count):
            to: cython.p_char = dst + x.dst[index]
            start: cython.p_char = src + x.src[index]
            if job.kernel == BYTES:
                write_out(to, start, along.size, job.streaming)
            elif job.kernel == LINES:
                move_runs(to, start, along, cython.NULL, job.run)
            elif job.kernel == FILL:
                fill(to, start, along.size, job.run)
            else:
                pick(to, start, along, cython.address(job.pattern))
    elif job.kernel == GATHER or not loads_stay_inside(job, src, x, y):
        for index in range(x.count):
            move_runs(dst + x.dst[index], src + x.src[index], along, y, job.run)
    elif job.run == 1:
        transpose(dst, src, x, y, job.streaming, W1)
    elif job.run == 2:
        transpose(dst, src, x, y, job.streaming, W2)
    elif job.run == 4:
        transpose(dst, src, x, y, job.streaming, W4)
    else:
        transpose(dst, src, x, y, job.streaming, W8)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def locate(
    axes: cython.pointer[Axis], rank: cython.int, index: int64_t, place: cython.pointer[int64_t]
) -> Axis:
    """Split a flat index into its place on each axis, and return the offsets there."""
    offsets: Axis = Axis(0, 0, 0)
    axis: cython.int
    for axis in range(rank):
        place[axis] = index % axes[axis].size
        index //= axes[axis].size
        offsets.dst += place[axis] * axes[axis].dst
        offsets.src += place[axis] * axes[axis].src
    return offsets


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def advance(
    axes: cython.pointer[Axis],
    rank: cython.int,
    place: cython.pointer[int64_t],
    offsets: cython.pointer[Axis],
) -> cython.void:
    axis: cython.int
    for axis in range(rank):
        place[axis] += 1
        if place[axis] < axes[axis].size:
            offsets.dst += axes[axis].dst
            offsets.src += axes[axis].src
            return
        place[axis] = 0
        offsets.dst -= (axes[axis].size - 1) * axes[axis].dst
        offsets.src -= (axes[axis].size - 1) * axes[axis].src


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def enter_tile(
    side: cython.pointer[Side], group: cython.pointer[Group], tile: int64_t, tables: cython.bint
) -> cython.void:
    if side.first == tile * group.tile:
        return
    side.first = tile * group.tile
    side.count = min(group.tile, group.size - side.first)
    if not tables:
        return
    place = cython.declare(int64_t[MAX_GROUP])
    offsets: Axis = locate(group.axes, group.rank, side.first, place)
    index: int64_t
    if group.rank == 1:
        step: Axis = group.axes[0]
        for index in range(side.count):
            side.dst[index] = offsets.dst + index * step.dst
            side.src[index] = offsets.src + index * step.src
        return
    for index in range(side.count):
        side.dst[index], side.src[index] = offsets.dst, offsets.src
        advance(group.axes, group.rank, place, cython.address(offsets))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_tiles(job: cython.pointer[Job], first: int64_t, stop: int64_t) -> cython.void:
    x = cython.declare(Side)
    y = cython.declare(Side)
    x.first = y.first = -1
    place = cython.declare(int64_t[MAX_LOOPS])
    offsets: Axis = locate(job.loops, job.rank, first, place)
    _tile: int64_t
    for _tile in range(first, stop):
        enter_tile(cython.address(x), cython.address(job.x), place[job.x_loop], True)
        enter_tile(cython.address(y), cython.address(job.y), place[0], job.kernel >= GATHER)
        copy_tile(
            job, job.dst + offsets.dst, job.src + offsets.src, cython.address(x), cython.address(y)
        )
        advance(job.loops, job.rank, place, cython.address(offsets))
    finish_streaming()


def unpack(dst: uintptr_t, src: uintptr_t, bits: cython.int, first: int64_t, count: int64_t):
    """Give elements ``first..first+count-1`` of a packed array a byte each."""
    packed: cython.p_uchar = cython.cast(cython.p_uchar, src)
    index: int64_t
    with cython.nogil:
        for index in range(count):
            bit: int64_t = (first + index) * bits
            pair: cython.int = packed[bit >> 3] | packed[(bit + bits - 1) >> 3] << 8
            cython.cast(cython.p_uchar, dst)[index] = pair >> (bit & 7) & ((1 << bits) - 1)


def pack(dst: uintptr_t, src: uintptr_t, bits: cython.int, first: int64_t, count: int64_t):
    """The inverse of `unpack`. Bits outside the range stay as they are."""
    packed: cython.p_uchar = cython.cast(cython.p_uchar, dst)
    index: int64_t
    with cython.nogil:
        for index in range(count):
            bit: int64_t = (first + index) * bits
            mask: cython.int = ((1 << bits) - 1) << (bit & 7)
            value: cython.int = cython.cast(cython.p_uchar, src)[index] << (bit & 7) & mask
            packed[bit >> 3] = packed[bit >> 3] & ~mask | value
            if mask >> 8:
                packed[(bit >> 3) + 1] = packed[(bit >> 3) + 1] & ~(mask >> 8) | value >> 8
