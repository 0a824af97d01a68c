"""Compiled. The threads that help with a large host copy.

They are the system's, and never enter the interpreter. An executor's workers each need the GIL to
start, which takes longer than copying several megabytes, and gevent would make them greenlets.
"""

import os

import cython
from cython.cimports.interop.copying.host._workers import (
    BYTES_PER_THREAD,
    Pool,
    Task,
    pthread_cond_init,
    pthread_cond_signal,
    pthread_cond_wait,
    pthread_create,
    pthread_detach,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_unlock,
    pthread_t,
    sched_yield,
)
from cython.cimports.interop.copying.host.job import Scratch, exchange, fetch_add, load_atomic
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import free, malloc

from interop.copying.host import threads

# How often a helper looks for another task before it sleeps: some tens of microseconds.
SPINS = cython.declare(cython.int, 200)
BATCH_BYTES = cython.declare(int64_t, 256 << 10)
RELEASE_GIL_BYTES = cython.declare(int64_t, 64 << 10)  # for less, it is cheaper to keep it

pool = cython.declare(Pool)
spare_scratch = cython.declare(cython.pointer[Scratch], cython.NULL)  # guarded by the GIL


def reset_pool() -> None:
    """Start afresh, as a forked child must: it has none of its parent's threads."""
    pool.started = pool.busy = pool.wanted = pool.active = 0
    pthread_mutex_init(cython.address(pool.mutex), cython.NULL)
    pthread_cond_init(cython.address(pool.wakeup), cython.NULL)


reset_pool()
os.register_at_fork(after_in_child=reset_pool)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def wake_helpers() -> cython.void:
    """Wake two helpers, who each wake two more, so that no thread pays for waking them all."""
    if load_atomic(cython.address(pool.wanted)) > 0:
        pthread_mutex_lock(cython.address(pool.mutex))
        pthread_mutex_unlock(cython.address(pool.mutex))  # whoever missed the task sleeps by now
        pthread_cond_signal(cython.address(pool.wakeup))
        pthread_cond_signal(cython.address(pool.wakeup))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_shares(own: cython.int, scratch: cython.pointer[Scratch]) -> cython.void:
    """Do one's own share of the tiles, which keeps threads on separate pages, then the others'."""
    turn: cython.int
    for turn in range(pool.count):
        share: cython.int = (own + turn) % pool.count
        start: int64_t = pool.task.tiles * share // pool.count
        stop: int64_t = pool.task.tiles * (share + 1) // pool.count
        while True:
            first: int64_t = start + fetch_add(pool.taken[share], pool.batch)
            if first >= stop:
                break
            pool.task.run(pool.task.job, scratch, first, min(first + pool.batch, stop))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def run_helper(scratch: cython.p_void) -> cython.p_void:
    while True:
        spins: cython.int = 0
        while load_atomic(cython.address(pool.wanted)) <= 0 and spins < SPINS:
            spins += 1
            sched_yield()
        if spins == SPINS:
            pthread_mutex_lock(cython.address(pool.mutex))
            while load_atomic(cython.address(pool.wanted)) <= 0:
                pthread_cond_wait(cython.address(pool.wakeup), cython.address(pool.mutex))
            pthread_mutex_unlock(cython.address(pool.mutex))
        fetch_add(cython.address(pool.active), 1)
        share: int64_t = fetch_add(cython.address(pool.wanted), -1)
        if share > 0:
            wake_helpers()
            copy_shares(share, cython.cast(cython.pointer[Scratch], scratch))
        fetch_add(cython.address(pool.active), -1)


@cython.cfunc
@cython.exceptval(check=False)
def start_helpers(helpers: cython.int) -> cython.void:
    """As many as the system allows: the caller does what nobody helps with."""
    thread = cython.declare(pthread_t)
    while pool.started < helpers:
        scratch: cython.p_void = malloc(cython.sizeof(Scratch))
        if not scratch or pthread_create(cython.address(thread), cython.NULL, run_helper, scratch):
            free(scratch)
            return
        pthread_detach(thread)
        pool.started += 1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def copy_with_helpers(
    task: Task, scratch: cython.pointer[Scratch], count: cython.int
) -> cython.void:
    if count == 1 or exchange(cython.address(pool.busy), 1):
        task.run(task.job, scratch, 0, task.tiles)
        return
    pool.task, pool.count = task, count
    pool.batch = max(1, min(task.tiles // (8 * count), BATCH_BYTES * task.tiles // task.nbytes))
    share: cython.int
    for share in range(count):
        pool.taken[share][0] = 0
    exchange(cython.address(pool.wanted), count - 1)
    wake_helpers()
    copy_shares(0, scratch)
    exchange(cython.address(pool.wanted), 0)
    while load_atomic(cython.address(pool.active)):
        sched_yield()
    exchange(cython.address(pool.busy), 0)


@cython.cfunc
def run_task(task: Task) -> cython.int:
    """Run a task on as many threads as it repays; alone if another task has the pool."""
    global spare_scratch
    most: int64_t = task.nbytes // BYTES_PER_THREAD
    count: cython.int = min(most, threads.count()) if most > 1 else 1
    scratch: cython.pointer[Scratch] = spare_scratch
    spare_scratch = cython.NULL
    if not scratch:
        scratch = cython.cast(cython.pointer[Scratch], malloc(cython.sizeof(Scratch)))
        if not scratch:
            raise MemoryError
    if task.nbytes >= RELEASE_GIL_BYTES:
        start_helpers(count - 1)
        with cython.nogil:
            copy_with_helpers(task, scratch, count)
    else:
        task.run(task.job, scratch, 0, task.tiles)
    free(spare_scratch)
    spare_scratch = scratch
    return 0
