"""Compiled. The host executor: runs a copy at once, or shares its tiles among threads."""

import importlib
import platform

import cython
from cython.cimports.interop.copying._axes import Copy, count_of, read_copy
from cython.cimports.interop.copying.host._kernels import copy_nested
from cython.cimports.interop.copying.host._plan import choose_kernel, plan_job
from cython.cimports.interop.copying.host._tiles import copy_tiles
from cython.cimports.interop.copying.host._workers import Task, run_task
from cython.cimports.interop.copying.host.conversion import ConvertRows
from cython.cimports.interop.copying.host.job import (
    NO_SHUFFLES,
    CopyTile,
    Findings,
    Job,
    widest_vector,
)
from cython.cimports.interop.copying.strided import StridedCopy
from cython.cimports.libc.stdint import int64_t, uintptr_t

from interop.copying.host import processor

FEW_RUNS = cython.declare(int64_t, 512)
FEW_BYTES = cython.declare(int64_t, 64 << 10)
BUILDS = {32: "_avx2", 64: "_avx512"}  # by the bytes in a vector; setup.py makes them

level = cython.declare(cython.int)  # bytes in the widest vector in use
convert_rows = cython.declare(ConvertRows)
tile_copiers = cython.declare(CopyTile[3])  # for vectors of 16, 32 and 64 bytes


@cython.cfunc
def entry_of(module: str, vector: cython.int) -> uintptr_t:
    name = f"interop.copying.host.{module}{BUILDS.get(vector, '')}"
    return importlib.import_module(name).entry_address()


def use_vectors(most: cython.int) -> None:
    """Use the widest vectors that the processor and the environment allow, up to `most` bytes."""
    global level, convert_rows
    level = min(most, widest_vector(), processor.vector_cap())
    for vector in (16, 32, 64):
        if vector <= max(16, level):
            tile_copiers[vector // 32] = cython.cast(CopyTile, entry_of("_kernels", vector))
    convert_rows = cython.cast(ConvertRows, entry_of("_elements", level))


use_vectors(64)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_small(nbytes: int64_t, run: int64_t) -> cython.bint:
    """Whether a plan would cost more than it saves."""
    return nbytes < FEW_BYTES and nbytes < FEW_RUNS * run


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_copy(
    copy: cython.pointer[Copy],
    nbytes: int64_t,
    found: cython.pointer[Findings],
    job: cython.pointer[Job],
) -> cython.void:
    plan_job(copy, nbytes, level, found, job)
    job.copy_tile = tile_copiers[job.vector // 32]


@cython.cfunc
@cython.exceptval(check=False)
def row_converter() -> ConvertRows:
    return convert_rows


@cython.cfunc
def copy_on_host(copy: cython.pointer[Copy]) -> cython.int:
    nbytes: int64_t = copy.run * count_of(copy)
    if is_small(nbytes, copy.run):
        copy_nested(copy.dst, copy.src, copy.axes, copy.rank, copy.run)
        return 0
    found = cython.declare(Findings)
    job = cython.declare(Job)
    plan_copy(copy, nbytes, cython.address(found), cython.address(job))
    return run_task(Task(copy_tiles, cython.address(job), job.tiles, nbytes))


def run(job: StridedCopy) -> None:
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), (job.dst, job.src, job.run, job.axes), 0)
    copy_on_host(cython.address(copy))


def kernel_for(job) -> str:
    """The name of the kernel that `run` would use. Touches no memory."""
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), (job.dst, job.src, job.run, job.axes), 0)
    if is_small(job.nbytes, copy.run):
        return "Loop"
    found = cython.declare(Findings)
    kernel = choose_kernel(cython.address(copy), job.nbytes, level, cython.address(found))
    return ("Bytes", "Lines", "Fill", "Pick", "Gather", "Transpose", "Cells")[kernel]


def vector_level() -> str:
    narrow = "SSSE3" if platform.machine() == "x86_64" else "NEON"
    return {NO_SHUFFLES: "SSE2", 16: narrow, 32: "AVX2", 64: "AVX-512"}[level]
