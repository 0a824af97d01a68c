"""Compiled. The CUDA executor: looks up a copy's launches and issues them, alone or in batches."""

import functools

import cython
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.interop.copying._axes import MAX_AXES, Axis, Copy, read_copy
from cython.cimports.interop.copying.strided import StridedCopy
from cython.cimports.interop.runtime.gpus import numbered
from cython.cimports.interop.runtime.stream import Stream
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t, uintptr_t
from cython.cimports.libc.string import memcpy

from interop.runtime import cuda, memory

# One row of a batch's table, as kernels/strided_copy.cu reads it.
Row = cython.struct(dst=uint64_t, src=uint64_t, first_block=uint32_t, params_offset=uint32_t)
MOST_BLOCKS = cython.declare(int64_t, 2**31 - 1)
# A batch holds jobs by their variant's options, and under this key its casts' uploaded operands.
TABLES = ()
MOST_PLANS = cython.declare(cython.int, 4096)
plans = cython.declare(dict, {})
threads = cython.declare(object, None)  # of a block


@functools.cache
def load_planner():
    global threads
    from interop.copying.cuda import planner  # only CUDA users pay for loading it

    threads = planner.THREADS
    return planner


@cython.cfunc
def planned(key: bytes, conversion: object) -> tuple:
    """The launches of a plain copy, or of a cast with this conversion."""
    entry = key if conversion is None else (key, conversion)
    launches = plans.get(entry)
    if launches is None:
        dst_phase, src_phase, run_or_channel, *flat = memoryview(key).cast("q")
        axes = tuple(zip(flat[::3], flat[1::3], flat[2::3], strict=True))
        copy = run_or_channel, axes, dst_phase, src_phase
        planner = load_planner()
        launches = (
            planner.plan(*copy) if conversion is None else planner.plan_cast(conversion, *copy)
        )
        if len(plans) >= MOST_PLANS:
            plans.clear()
        plans[entry] = launches
    return launches


@cython.cfunc
def key_of(copy: cython.pointer[Copy], run_or_channel: int64_t) -> bytes:
    """All that the planner needs to know of a copy."""
    dst: uint64_t = cython.cast(uintptr_t, copy.dst)
    src: uint64_t = cython.cast(uintptr_t, copy.src)
    fields = cython.declare(Axis[MAX_AXES])  # a tensor's axes leave room for one more
    fields[0] = Axis(dst % 32, src % 32, run_or_channel)
    memcpy(fields + 1, copy.axes, copy.rank * cython.sizeof(Axis))
    return PyBytes_FromStringAndSize(
        cython.cast(cython.p_char, fields), (copy.rank + 1) * cython.sizeof(Axis)
    )


@cython.cfunc
def launch(
    options: tuple, blocks: object, arguments: cython.pointer[cython.p_void], stream: Stream
) -> cython.int:
    numbered(stream.device).launch(
        options,
        blocks,
        load_planner().THREADS if threads is None else threads,
        cython.cast(uintptr_t, arguments),
        stream.current_handle(),
    )
    return 0


@cython.cfunc
def launch_one(
    options: tuple, blocks: object, dst: uint64_t, src: uint64_t, params: bytes, stream: object
) -> cython.int:
    arguments = cython.declare(cython.p_void[3])
    arguments[0], arguments[1] = cython.address(dst), cython.address(src)
    arguments[2] = cython.cast(cython.p_char, params)
    return launch(options, blocks, arguments, stream)


@cython.cfunc
def issue(
    launches: tuple,
    dst: uint64_t,
    src: uint64_t,
    operands: bytes | None,
    stream: object,
    batch: dict | None,
) -> cython.int:
    """A cast's `operands` end the parameters of each launch."""
    dst_offset: int64_t
    src_offset: int64_t
    for each in launches:  # named tuples, which unpack slowly unless they are cast
        variant, blocks, dst_offset, src_offset, params = cython.cast(tuple, each)
        options = cython.cast(tuple, variant)[1]
        if operands is not None:
            params += operands
        if batch is None:
            launch_one(options, blocks, dst + dst_offset, src + src_offset, params, stream)
        else:
            job = (blocks, dst + dst_offset, src + src_offset, params)
            batch.setdefault(options, []).append(job)
    return 0


@cython.cfunc
def copy_on_gpu(copy: cython.pointer[Copy], stream: object, batch: dict | None) -> cython.int:
    """Launch a copy, or add its launches to `batch` if that is not None."""
    dst: uint64_t = cython.cast(uintptr_t, copy.dst)
    src: uint64_t = cython.cast(uintptr_t, copy.src)
    return issue(planned(key_of(copy, copy.run), None), dst, src, None, stream, batch)


def run(job: StridedCopy, stream, batch=None):
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), (job.dst, job.src, job.run, job.axes), 0)
    copy_on_gpu(cython.address(copy), stream, batch)


def run_launches(launches, dst, src, stream):
    issue(tuple(launches), dst, src, None, stream, None)


def run_batch(batch, stream):
    """One launch for each kernel variant, as long as its jobs fit in one table and one grid."""
    # A replayed graph would read a table that has long been overwritten.
    capturing: cython.bint = cuda.is_capturing(stream)
    _tables = batch.pop(TABLES, None)  # alive until the launches are in the stream
    jobs: list
    for options, jobs in batch.items():
        while jobs:
            if capturing or len(jobs) == 1:
                blocks, dst, src, params = jobs.pop()
                launch_one(options, blocks, dst, src, params, stream)
            else:
                del jobs[: launch_table(options, jobs, stream)]


@cython.cfunc
def launch_table(options: tuple, jobs: list, stream: object) -> cython.int:
    """Launch as many of the jobs as fit, and return how many that was."""
    room: int64_t = memory.STAGING_BYTES - 16
    offsets: dict = {}  # of each distinct block of parameters, from the first
    count: uint32_t = 0
    blocks: int64_t = 0
    params_bytes: int64_t = 0
    params: bytes
    size: int64_t
    for size, _, _, params in jobs:
        needed: int64_t = (count + 1) * cython.sizeof(Row) + params_bytes + len(params)
        if needed > room or blocks + size > MOST_BLOCKS:
            break
        if offsets.setdefault(params, params_bytes) == params_bytes:
            params_bytes += (len(params) + 15) & -16
        count += 1
        blocks += size

    rows_bytes: int64_t = (count * cython.sizeof(Row) + 15) & -16
    nbytes: int64_t = rows_bytes + params_bytes
    table: uint64_t
    table, _owner = memory.allocate(nbytes, stream)
    with memory.staging(nbytes, stream) as staged:
        start: cython.p_char = cython.cast(cython.p_char, cython.cast(uintptr_t, staged.address))
        rows: cython.pointer[Row] = cython.cast(cython.pointer[Row], start)
        first_block: int64_t = 0
        for size, dst, src, params in jobs[:count]:
            rows[0] = Row(dst, src, first_block, rows_bytes + offsets[params])
            rows += 1
            first_block += size
        offset: int64_t
        for params, offset in offsets.items():
            memcpy(start + rows_bytes + offset, cython.cast(cython.p_char, params), len(params))
        cuda.memcpy(table, staged.address, nbytes, stream)
        staged.event = cuda.record(stream)
    arguments = cython.declare(cython.p_void[2])
    arguments[0], arguments[1] = cython.address(table), cython.address(count)
    launch((*options, "-DBATCH"), blocks, arguments, stream)
    return count
