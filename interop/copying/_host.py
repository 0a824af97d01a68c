"""Compiled. The host executor: runs a copy at once, or shares its tiles among threads."""

import cython
from cython.cimports.interop.copying._axes import Copy, read_copy
from cython.cimports.interop.copying._crew import share_out
from cython.cimports.interop.copying._host_kernels import copy_nested, copy_tiles
from cython.cimports.interop.copying._host_plan import plan_job
from cython.cimports.interop.copying.host_job import Job, picking_level
from cython.cimports.libc.stdint import int64_t

from interop.copying import threads

# Runs, below which a plan costs more than it saves.
FEW_RUNS = cython.declare(int64_t, 512)
# Bytes, below which it is cheaper to keep the GIL.
BRIEF = cython.declare(int64_t, 64 << 10)
BYTES_PER_THREAD = cython.declare(int64_t, 256 << 10)


@cython.cfunc
def copy_on_host(copy: cython.pointer[Copy]) -> cython.int:
    runs: int64_t = 1
    axis: cython.int
    for axis in range(copy.rank):
        runs *= copy.axes[axis].size
    nbytes: int64_t = runs * copy.run
    if runs < FEW_RUNS and nbytes < BRIEF:
        copy_nested(copy.dst, copy.src, copy.axes, copy.rank, copy.run)
        return 0
    job = cython.declare(Job)
    plan_job(copy, cython.address(job))
    if nbytes < BRIEF:
        copy_tiles(cython.address(job), 0, job.tiles)
        return 0
    count: int64_t = nbytes // BYTES_PER_THREAD
    return share_out(cython.address(job), nbytes, min(count, threads.count()) if count > 1 else 1)


def run(job):
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), job)
    copy_on_host(cython.address(copy))


def kernel_for(job):
    """The name of the kernel that `run` would use. Touches no memory."""
    copy = cython.declare(Copy)
    read_copy(cython.address(copy), job)
    if job.nbytes // copy.run < FEW_RUNS and job.nbytes < BRIEF:
        return "Loop"
    planned = cython.declare(Job)
    plan_job(cython.address(copy), cython.address(planned))
    return ("Bytes", "Lines", "Fill", "Pick", "Gather", "Transpose")[planned.kernel]


def vector_level():
    level: cython.p_const_char = picking_level()
    return level.decode() if level else "baseline"
