"""Compiled. Chooses the host kernel for a copy, and cuts the copy into tiles for it.

A new kernel needs a name in `Kernel` (job.pxd) and in `_executor.kernel_for`, a condition in
`choose_kernel`, the shape of its tiles in `plan_job`, and its loop in `_kernels.copy_tile`.
"""

import cython
from cython.cimports.interop.copying._axes import Axis, Copy
from cython.cimports.interop.copying.host.job import (
    BYTES,
    CACHED,
    CELLS,
    FILL,
    GATHER,
    LINES,
    MAX_CELL_ROWS,
    MAX_GROUP,
    MAX_LOADS,
    MAX_SIDE,
    MAX_TILE_BYTES,
    NO_SHUFFLES,
    PERIOD_BYTES,
    PICK,
    PICK_NOTHING,
    PREFETCHED,
    STREAMED,
    TRANSPOSE,
    CacheUse,
    Cell,
    Findings,
    Group,
    Job,
    Kernel,
    Pattern,
    window_of,
)
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import llabs
from cython.cimports.libc.string import memset

from interop.copying.host.processor import cache_sizes

FIRST_CACHE, SECOND_CACHE, LAST_CACHE = cache_sizes()
# The second cache holds both ends of a tile, and of the next, in spite of rows that share its sets.
TILE_BYTES = cython.declare(int64_t, min(max(SECOND_CACHE // 8, 16 << 10), MAX_TILE_BYTES))
REREAD_BYTES = cython.declare(int64_t, FIRST_CACHE // 3)  # of a tile that is read in many passes

# A side of a transposed tile takes in axes until it has this many bytes.
SIDE_BYTES = cython.declare(int64_t, 1024)
CACHED_BYTES = 3 * SECOND_CACHE  # typed in the .pxd
STREAMING_BYTES = cython.declare(int64_t, min(max(LAST_CACHE * 3 // 8, 8 << 20), 24 << 20))
SMALL_TILE_BYTES = cython.declare(int64_t, 4096)  # its setting up costs as much as its copying
# A wide pattern takes longer to find than a smaller copy does.
WIDE_PICK_BYTES = cython.declare(int64_t, 64 << 10)
LONG_PICK_BYTES = cython.declare(int64_t, 256)  # a shorter row does not repay its setting up
# A load may stray this far from the bytes that it needs, if needed bytes lie beyond it too.
NEAR = cython.declare(int64_t, 64)
FAR = cython.declare(int64_t, 2**62)  # beyond any offset
NO_AXIS = cython.declare(cython.int, -1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def choose_kernel(
    copy: cython.pointer[Copy], nbytes: int64_t, widest: cython.int, found: cython.pointer[Findings]
) -> Kernel:
    """The quickest kernel that can do the copy. It writes to `found`, and to nothing else."""
    find_sides(copy, side_bytes(widest, cache_use(copy, nbytes, widest)), found)
    pattern: cython.pointer[Pattern] = cython.address(found.pattern)
    cell: cython.pointer[Cell] = cython.address(found.cell)
    has_small_tiles: cython.bint = found.x.size * found.y.size * copy.run < SMALL_TILE_BYTES
    if can_transpose(found, copy.run, 48):
        return CELLS if has_small_tiles and find_cell(copy, widest, cell) else TRANSPOSE
    is_large: cython.bint = nbytes >= WIDE_PICK_BYTES
    if widest == 64 and is_large and find_pattern(copy, 64, pattern):
        return PICK
    if can_transpose(found, copy.run, 32):
        return CELLS if has_small_tiles and find_cell(copy, widest, cell) else TRANSPOSE
    picks: cython.bint = widest >= 32 and is_large and find_pattern(copy, 32, pattern)
    picks = picks or (widest != NO_SHUFFLES and find_pattern(copy, 16, pattern))
    if picks and copy.axes[pattern.axis].size * copy.axes[pattern.axis].dst >= LONG_PICK_BYTES:
        return PICK
    if find_cell(copy, widest, cell):
        return CELLS
    if picks:
        return PICK
    if can_transpose(found, copy.run, 4):
        return TRANSPOSE
    if copy.rank == 0 or copy.run > 4 * TILE_BYTES:
        return BYTES
    if copy.rank > 1 and is_short(copy.axes[0].size, copy.run):
        return GATHER
    return FILL if is_fill(copy) else LINES


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_job(
    copy: cython.pointer[Copy],
    nbytes: int64_t,
    widest: cython.int,
    found: cython.pointer[Findings],
    job: cython.pointer[Job],
) -> cython.void:
    """Choose a kernel, then fill `job` for it. `found` is room that must outlive the job."""
    job.kernel = choose_kernel(copy, nbytes, widest, found)
    job.dst, job.src, job.run = copy.dst, copy.src, copy.run
    job.src_end = last_source(copy) + copy.run
    job.cache = cache_use(copy, nbytes, widest)
    job.vector, job.x_follows_source = max(16, widest), False
    clear(cython.address(job.x))
    clear(cython.address(job.y))

    if job.kernel == TRANSPOSE:
        job.x = found.x
        job.y = found.y
        tile_transpose(job)
    elif job.kernel == PICK:
        job.pattern, job.vector = cython.address(found.pattern), found.pattern.vector
        extend(cython.address(job.y), copy, job.pattern.axis)
        job.y.members |= job.y.members - 1  # the pattern covers the faster axes too
        tile_rows(copy, job, job.y.axes[0].dst)
        job.y.tile = max(job.y.tile, job.pattern.steps)
    elif job.kernel == CELLS:
        job.cell, job.vector = cython.address(found.cell), found.cell.vector
        job.y = found.cell.group
        tile_cells(copy, job)
    elif job.kernel == BYTES:
        job.y.rank, job.y.size, job.y.axes[0], job.run = 1, copy.run, Axis(copy.run, 1, 1), 1
        job.y.tile = even_tile(copy.run, 4 * TILE_BYTES, 4096)
    else:
        extend(cython.address(job.y), copy, 0)
        while job.y.rank < copy.rank and is_short(job.y.size, copy.run):
            extend(cython.address(job.y), copy, job.y.rank)
        tile_rows(copy, job, copy.run)
    job.fetches_rows = job.x_follows_source and job.cache != CACHED and not reads_in_order(job)
    order_loops(copy, job)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cache_use(copy: cython.pointer[Copy], nbytes: int64_t, widest: cython.int) -> CacheUse:
    if nbytes < (2 if copy.run >= 64 else 1) * CACHED_BYTES:
        return CACHED
    # Streaming pays later where a store is only part of a cache line.
    return PREFETCHED if nbytes < STREAMING_BYTES * (3 if widest == 64 else 5) // 3 else STREAMED


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def side_bytes(vector: cython.int, cache: CacheUse) -> int64_t:
    return 2 * SIDE_BYTES if vector == 32 and cache == STREAMED else SIDE_BYTES


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def reads_in_order(job: cython.pointer[Job]) -> cython.bint:
    """Whether a transpose's source rows are short and adjoin, so the hardware fetches ahead."""
    row: int64_t = job.x.size * job.run
    return job.kernel == TRANSPOSE and row < 128 and job.y.axes[0].src == row


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def last_source(copy: cython.pointer[Copy]) -> cython.p_char:
    """The highest address at which a run starts."""
    last: cython.p_char = copy.src
    index: cython.int
    for index in range(copy.rank):
        last += max(0, (copy.axes[index].size - 1) * copy.axes[index].src)
    return last


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_short(count: int64_t, run: int64_t) -> cython.bint:
    """Whether so few runs would not repay a loop of their own."""
    return count < 16 and count * run < 256


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def divides_lane(run: int64_t) -> cython.bint:
    return run <= 16 and not run & (run - 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_fill(copy: cython.pointer[Copy]) -> cython.bint:
    return copy.axes[0].src == 0 and copy.axes[0].dst == copy.run and divides_lane(copy.run)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def can_transpose(sides: cython.pointer[Findings], run: int64_t, least: int64_t) -> cython.bint:
    """Whether the shorter side has at least `least` bytes, and the longer fills a lane."""
    shorter: int64_t = min(sides.x.size, sides.y.size)
    longer: int64_t = max(sides.x.size, sides.y.size)
    return shorter >= 2 and shorter * run >= least and longer * run >= 16


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_sides(
    copy: cython.pointer[Copy], enough: int64_t, sides: cython.pointer[Findings]
) -> cython.void:
    """Grow a side that is contiguous in each tensor, the shorter first, if a transpose may suit."""
    clear(cython.address(sides.x))
    clear(cython.address(sides.y))
    run: int64_t = copy.run
    if not divides_lane(run) or (copy.rank and is_fill(copy) and copy.axes[0].size * run >= 64):
        return
    x_open: cython.bint = True
    y_open: cython.bint = True
    index: cython.int
    while x_open or y_open:
        grow_y: cython.bint = y_open and (
            not x_open or sides.y.size <= (1 if sides.x.size * run < 16 else 4) * sides.x.size
        )
        side: cython.pointer[Group] = cython.address(sides.y) if grow_y else cython.address(sides.x)
        chosen: cython.int = NO_AXIS
        for index in range(copy.rank):
            stride: int64_t = copy.axes[index].dst if grow_y else llabs(copy.axes[index].src)
            if stride == side.size * run and not (sides.x.members | sides.y.members) >> index & 1:
                chosen = index
        if chosen != NO_AXIS:
            extend(side, copy, chosen)
        if chosen == NO_AXIS or side.size * run >= enough:
            x_open, y_open = x_open and grow_y, y_open and not grow_y


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_pattern(
    copy: cython.pointer[Copy], vector: cython.int, pattern: cython.pointer[Pattern]
) -> cython.bint:
    """Look for a long axis over a small cell whose bytes lie close together."""
    cell: int64_t = copy.run
    index: cython.int
    for index in range(copy.rank):
        if copy.run >= 16 or copy.axes[index].dst != cell or cell > PERIOD_BYTES:
            break
        if copy.axes[index].size >= 16 and find_pattern_along(copy, index, vector, pattern):
            return True
        cell *= copy.axes[index].size
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_pattern_along(
    copy: cython.pointer[Copy],
    along: cython.int,
    vector: cython.int,
    pattern: cython.pointer[Pattern],
) -> cython.bint:
    axis: Axis = copy.axes[along]
    if axis.src == 0 or llabs(axis.src) > max(NEAR, 2 * axis.dst):
        return False
    window: cython.int = window_of(vector)
    steps: int64_t = 1
    while steps * axis.dst % vector or steps * llabs(axis.src) < window:
        steps *= 2
    count: int64_t = steps * axis.dst
    if count > PERIOD_BYTES or steps > axis.size:
        return False
    sources = cython.declare(int64_t[PERIOD_BYTES])  # of each byte of one period
    byte: int64_t
    for byte in range(copy.run):
        sources[byte] = byte
    index: cython.int
    for index in range(along + 1):
        inner: Axis = copy.axes[index]
        for byte in range(inner.dst, count if index == along else inner.size * inner.dst):
            sources[byte] = sources[byte - inner.dst] + inner.src

    # Past this many loads for a vector, a padded transpose is quicker.
    most: cython.int = MAX_LOADS if window >= 16 * copy.run else MAX_LOADS // 2
    pattern.axis, pattern.vector = along, vector
    # Where the copy spreads bytes out, one load serves both of AVX2's lanes.
    pattern.windows = 1 if 2 * llabs(axis.src) <= axis.dst else vector // window
    pattern.steps, pattern.vectors, pattern.loads = steps, count // vector, 0
    memset(pattern.picks, PICK_NOTHING, cython.sizeof(pattern.picks))
    for index in range(pattern.vectors * pattern.windows):
        if not cover_window(sources, axis, index, most, pattern):
            return False
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cover_window(
    sources: cython.pointer[int64_t],
    along: Axis,
    index: cython.int,
    most: cython.int,
    pattern: cython.pointer[Pattern],
) -> cython.bint:
    """Choose the loads for one window of the period, if `most` safe ones are enough."""
    window: cython.int = window_of(pattern.vector)
    part: cython.int = pattern.vector // pattern.windows  # the bytes that it yields
    wanted: cython.pointer[int64_t] = sources + part * index
    covered: int64_t = -FAR  # every wanted byte below this has its load
    loads: cython.int = 0
    byte: cython.int
    while True:
        start: int64_t = FAR
        first: cython.int = 0
        for byte in range(part):
            if covered <= wanted[byte] < start:
                start, first = wanted[byte], byte
        if start == FAR:
            return True
        if loads == most:
            return False
        # Both ends of a load must lie between nearby bytes of the tensor, or it could fault.
        own: int64_t = sources[(part * index + first) % along.dst]
        lowest: int64_t = own
        highest: int64_t = own
        for byte in range(along.dst):
            if llabs(sources[byte] - own) <= NEAR:
                lowest, highest = min(lowest, sources[byte]), max(highest, sources[byte])
        lowest += min(0, (pattern.steps - 1) * along.src)
        highest += max(0, (pattern.steps - 1) * along.src)
        start = min(start, highest + 1 - window)
        if start < lowest:
            return False
        for byte in range(part):
            if covered <= wanted[byte] < start + window:
                pattern.picks[loads][part * index + byte] = wanted[byte] - start
        for byte in range(loads, MAX_LOADS):  # spare loads repeat this one, and pick nothing
            pattern.starts[index][byte] = start
        covered = start + window
        loads += 1
        pattern.loads = max(pattern.loads, loads)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def find_cell(
    copy: cython.pointer[Copy], widest: cython.int, cell: cython.pointer[Cell]
) -> cython.bint:
    """Look for a few short axes that hold rows of both tensors, as long as will fit."""
    if copy.rank < 3 or copy.run >= 16:
        return False
    cell.word = min(8, copy.run & -copy.run)
    least: int64_t = 64
    while least >= 16:
        if fit_cell(copy, least, min(max(16, widest), least), cell):
            return True
        least //= 2
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def fit_cell(
    copy: cython.pointer[Copy],
    least: int64_t,
    vector: cython.int,
    cell: cython.pointer[Cell],
) -> cython.bint:
    """Whether a cell with rows of at least so many bytes is small, and repeats enough."""
    group: cython.pointer[Group] = cython.address(cell.group)
    clear(group)
    group.rank, group.size = 1, copy.run // cell.word
    group.axes[0] = Axis(group.size, cell.word, cell.word)
    index: cython.int
    while group.size * cell.word < least:
        for index in range(copy.rank):
            if copy.axes[index].src == group.size * cell.word:
                extend(group, copy, index)
                break
        else:
            return False
    cell.src_row = group.size
    row_bytes: int64_t = copy.run
    others: int64_t = 1
    for index in range(copy.rank):
        is_member: cython.bint = group.members >> index & 1
        if copy.axes[index].dst == row_bytes and (is_member or row_bytes < least):
            row_bytes *= copy.axes[index].size
            if not is_member:
                if group.size * copy.axes[index].size > MAX_SIDE:
                    return False
                extend(group, copy, index)
        elif not is_member:
            others *= copy.axes[index].size
    cell.dst_row, cell.vector = row_bytes // cell.word, vector
    most: int64_t = min(MAX_SIDE, MAX_TILE_BYTES // vector, MAX_CELL_ROWS * cell.dst_row)
    if row_bytes < least or group.size > most or others * cell.word < vector:
        return False

    rows: int64_t = 1
    row: int64_t
    cell.dst_rows[0] = 0
    for index in range(group.rank):
        axis: Axis = group.axes[index]
        if axis.dst < row_bytes:
            group.axes[index].dst = axis.dst // cell.word * vector
        else:
            group.axes[index].dst = rows * cell.dst_row * vector
            for row in range(rows, rows * axis.size):
                cell.dst_rows[row] = cell.dst_rows[row - rows] + axis.dst
            rows *= axis.size
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tile_cells(copy: cython.pointer[Copy], job: cython.pointer[Job]) -> cython.void:
    """Take for x the axes with the least strides in either tensor, to finish cache lines early."""
    job.y.tile = job.y.size
    cells: int64_t = min(MAX_SIDE, 4 * TILE_BYTES // (job.y.size * job.cell.word))
    index: cython.int
    while job.x.rank < MAX_GROUP and job.x.size < 4 * cells:
        best: cython.int = NO_AXIS
        least: int64_t = FAR
        for index in range(copy.rank):
            stride: int64_t = min(copy.axes[index].dst, llabs(copy.axes[index].src))
            if is_free(job, index) and stride < least:
                best, least = index, stride
        if best == NO_AXIS:
            break
        extend(cython.address(job.x), copy, best)
    job.x.tile = even_tile(job.x.size, cells, job.vector // job.cell.word)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tile_transpose(job: cython.pointer[Job]) -> cython.void:
    index: cython.int
    for index in range(job.x.rank):
        axis: Axis = job.x.axes[index]
        if axis.src < 0:  # vectors are loaded forwards, so start from the other end
            job.dst += (axis.size - 1) * axis.dst
            job.src += (axis.size - 1) * axis.src
            job.x.axes[index] = Axis(axis.size, -axis.dst, -axis.src)
    job.x_follows_source = True
    # Rows that adjoin are quicker padded in a buffer; others, written straight from whole vectors.
    row_bytes: int64_t = job.y.size * job.run
    widest: int64_t = 2 * row_bytes - 1 if job.x.axes[0].dst == row_bytes else row_bytes
    while job.vector > max(16, widest):
        job.vector //= 2
    elements: int64_t = TILE_BYTES // job.run
    line: int64_t = 64 // job.run
    side: int64_t = side_bytes(job.vector, job.cache)
    if job.vector == 32 and job.cache == PREFETCHED:  # the next tile is fetched only just ahead
        side, elements = SIDE_BYTES // 8, elements // 2
    elif job.vector < 64 and job.cache == CACHED:
        side = SIDE_BYTES // 4
    tallest: int64_t = max(min(512, side // job.run), elements // job.x.size)
    job.y.tile = even_tile(job.y.size, min(MAX_SIDE, tallest), line)
    job.x.tile = even_tile(job.x.size, min(MAX_SIDE, elements // job.y.tile), line)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def tile_rows(copy: cython.pointer[Copy], job: cython.pointer[Job], step: int64_t) -> cython.void:
    """Given y, of `step` bytes an index, choose x: axes that share its source lines, or any."""
    index: cython.int
    while job.x.rank < MAX_GROUP and job.x.size * step < 4 * SIDE_BYTES:
        best: cython.int = NO_AXIS
        least: int64_t = llabs(job.y.axes[job.y.rank - 1].src)
        for index in range(copy.rank):
            if is_free(job, index) and 0 < llabs(copy.axes[index].src) < least:
                best, least = index, llabs(copy.axes[index].src)
        if best == NO_AXIS:
            break
        extend(cython.address(job.x), copy, best)

    rereads: cython.bint = job.kernel == PICK and job.x.rank
    steps: int64_t = max(1, (REREAD_BYTES if rereads else TILE_BYTES) // step)
    most: int64_t = 4 * steps
    if job.x.rank:
        most = max(8, steps // min(job.x.size, max(4, SIDE_BYTES // 2 // step)))
        job.x_follows_source = job.kernel in (LINES, GATHER)
    if job.x_follows_source or job.kernel == GATHER:
        most = min(MAX_SIDE, most)
    job.y.tile = even_tile(job.y.size, most, 64 if step < 64 else 1)
    for index in range(copy.rank):
        if job.x.rank < MAX_GROUP and 4 * job.x.size * job.y.tile < steps and is_free(job, index):
            extend(cython.address(job.x), copy, index)
    job.x.tile = even_tile(job.x.size, min(MAX_SIDE, max(1, steps // job.y.tile)), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def order_loops(copy: cython.pointer[Copy], job: cython.pointer[Job]) -> cython.void:
    """Keep the destination's order, so that each of its pages is finished while cached."""
    # A streamed result is not cached anyway, so tiles follow the source's rows instead.
    x_first: cython.bint = job.x_follows_source and job.cache == STREAMED
    job.x_loop, job.y_loop, job.rank = not x_first, x_first, 2
    index: cython.int
    for index in range(copy.rank):
        if is_free(job, index):
            place: cython.int = job.rank
            if job.x.rank and not x_first and copy.axes[index].dst < llabs(job.x.axes[0].dst):
                place, job.x_loop = job.x_loop, job.x_loop + 1
            job.loops[place] = copy.axes[index]
            job.rank += 1
    job.loops[job.x_loop] = Axis(ceiling(job.x.size, job.x.tile), 0, 0)
    job.loops[job.y_loop] = Axis(ceiling(job.y.size, job.y.tile), 0, 0)
    job.tiles = 1
    for index in range(job.rank):
        job.tiles *= job.loops[index].size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_free(job: cython.pointer[Job], index: cython.int) -> cython.bint:
    return not (job.x.members | job.y.members) >> index & 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def clear(group: cython.pointer[Group]) -> cython.void:
    group.rank, group.members, group.size, group.tile = 0, 0, 1, 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def extend(group: cython.pointer[Group], copy: cython.pointer[Copy], at: cython.int) -> cython.void:
    group.axes[group.rank] = copy.axes[at]
    group.rank += 1
    group.members |= cython.cast(uint64_t, 1) << at
    group.size *= copy.axes[at].size


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def even_tile(size: int64_t, most: int64_t, grain: int64_t) -> int64_t:
    """A multiple of `grain` that cuts `size` into like parts of at most about `most`."""
    most = max(grain, most - most % grain)
    return min(size, ceiling(ceiling(size, ceiling(size, most)), grain) * grain)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def ceiling(count: int64_t, step: int64_t) -> int64_t:
    return (count + step - 1) // step
