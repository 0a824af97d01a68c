"""Compiled. Host copies that are each too small for every thread, so the threads take one each."""

import cython
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.interop.copying._axes import Copy, count_of
from cython.cimports.interop.copying.host._boxes import CastJob
from cython.cimports.interop.copying.host._cast import plan_cast, read_cast
from cython.cimports.interop.copying.host._executor import plan_copy
from cython.cimports.interop.copying.host._queue import Entry
from cython.cimports.interop.copying.host._tiles import copy_tiles
from cython.cimports.interop.copying.host._workers import BYTES_PER_THREAD, Task, run_task
from cython.cimports.interop.copying.host.job import Scratch
from cython.cimports.libc.stdint import int64_t

MOST_ENTRIES = cython.declare(int64_t, 64)


@cython.final
@cython.cclass
class Queue:
    """Its copies run in any order, by the time that `run` returns."""

    def __cinit__(self):
        self.kept = []
        self.entries = cython.cast(
            cython.pointer[Entry], PyMem_Malloc(MOST_ENTRIES * cython.sizeof(Entry))
        )
        if not self.entries:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.entries)

    @cython.cfunc
    def add(self, copy: cython.pointer[Copy], cast: object, owners: object) -> cython.int:
        entry: cython.pointer[Entry] = self.entries + self.count
        entry.copy, entry.conversion.recipe = copy[0], cython.NULL
        width: int64_t = copy.run
        if cast is not None:
            entry.conversion = read_cast(copy, cast)
            width = max(entry.conversion.recipe.source_bytes, entry.conversion.recipe.result_bytes)
        self.kept += (cast, owners)
        self.count += 1
        self.nbytes += width * count_of(copy)
        self.largest = max(self.largest, width * count_of(copy))
        return self.run() if self.count == MOST_ENTRIES else 0

    @cython.cfunc
    def run(self) -> cython.int:
        job = cython.declare(CastJob)
        index: int64_t
        if self.count * BYTES_PER_THREAD >= self.largest:
            run_task(Task(run_entries, self.entries, self.count, self.nbytes))
        else:  # too few to keep as many threads busy as one of them can
            for index in range(self.count):
                run_task(planned(self.entries + index, cython.address(job)))
        self.count = self.nbytes = self.largest = 0
        self.kept.clear()
        return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def planned(entry: cython.pointer[Entry], job: cython.pointer[CastJob]) -> Task:
    """A plain copy is planned in the room that a cast has for its gather."""
    copy: cython.pointer[Copy] = cython.address(entry.copy)
    if entry.conversion.recipe:
        return plan_cast(copy, cython.address(entry.conversion), job)
    nbytes: int64_t = copy.run * count_of(copy)
    plan_copy(copy, nbytes, cython.address(job.found), cython.address(job.gather_job))
    return Task(copy_tiles, cython.address(job.gather_job), job.gather_job.tiles, nbytes)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def run_entries(
    entries: cython.p_void, scratch: cython.pointer[Scratch], first: int64_t, stop: int64_t
) -> cython.void:
    job = cython.declare(CastJob)
    index: int64_t
    for index in range(first, stop):
        task: Task = planned(
            cython.cast(cython.pointer[Entry], entries) + index, cython.address(job)
        )
        task.run(task.job, scratch, 0, task.tiles)
