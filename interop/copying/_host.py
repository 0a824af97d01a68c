"""Compiled. The host executor: runs a copy at once, or shares its tiles among threads."""

import cython
from cython.cimports.interop.copying._axes import Copy, read_copy
from cython.cimports.interop.copying._host import MAX_THREADS
from cython.cimports.interop.copying._host_kernels import copy_nested, copy_tiles
from cython.cimports.interop.copying._host_plan import plan_job
from cython.cimports.interop.copying.host_job import Job, fetch_add, picking_level, sched_yield
from cython.cimports.libc.stdint import int64_t

from interop.copying import threads

# Runs, below which a plan costs more than it saves.
FEW_RUNS = cython.declare(int64_t, 512)
# Bytes, below which it is cheaper to keep the GIL.
BRIEF = cython.declare(int64_t, 64 << 10)
BYTES_PER_THREAD = cython.declare(int64_t, 512 << 10)


@cython.final
@cython.no_gc
@cython.cclass
class Shares:
    """A job cut into one share for each thread. Who finishes early takes from the others."""

    job: Job
    count: cython.int
    batch: int64_t  # tiles taken at a time
    arrivals: int64_t
    finished: int64_t
    taken: int64_t[MAX_THREADS]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def work(self, own: cython.int) -> cython.void:
        turn: cython.int
        for turn in range(self.count):
            share: cython.int = (own + turn) % self.count
            start: int64_t = self.job.tiles * share // self.count
            stop: int64_t = self.job.tiles * (share + 1) // self.count
            while True:
                first: int64_t = start + fetch_add(self.taken + share, self.batch)
                if first >= stop:
                    break
                last: int64_t = min(first + self.batch, stop)
                copy_tiles(cython.address(self.job), first, last)
                fetch_add(cython.address(self.finished), last - first)

    def help(self):
        with cython.nogil:
            self.work(fetch_add(cython.address(self.arrivals), 1) + 1)


@cython.cfunc
def share_out(copy: cython.pointer[Copy], nbytes: int64_t, count: cython.int) -> cython.int:
    shares: Shares = Shares.__new__(Shares)
    plan_job(copy, cython.address(shares.job))
    shares.count = count
    shares.batch = max(
        1, min(shares.job.tiles // (8 * count), (256 << 10) * shares.job.tiles // nbytes)
    )
    try:
        threads.start(shares.help, count - 1)
    finally:
        # Even if interrupted: no helper may still write once the caller frees the memory.
        with cython.nogil:
            shares.work(0)
            while fetch_add(cython.address(shares.finished), 0) < shares.job.tiles:
                sched_yield()
    return 0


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
    if nbytes >= 2 * BYTES_PER_THREAD:
        count: int64_t = threads.count()
        if count > 1:
            return share_out(copy, nbytes, min(count, nbytes // BYTES_PER_THREAD))
    job = cython.declare(Job)
    plan_job(copy, cython.address(job))
    if nbytes < BRIEF:
        copy_tiles(cython.address(job), 0, job.tiles)
    else:
        with cython.nogil:
            copy_tiles(cython.address(job), 0, job.tiles)
    return 0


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
