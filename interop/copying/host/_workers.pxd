from libc.stdint cimport int64_t

from interop.copying.host.job cimport Scratch

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef enum:
    MAX_THREADS = 64
    BYTES_PER_THREAD = 262144

cdef struct Task:  # tiles that can be done in any order
    void (*run)(void* job, Scratch* scratch, int64_t first, int64_t stop) noexcept nogil
    void* job
    int64_t tiles
    int64_t nbytes

cdef struct Pool:
    int started  # helpers
    int64_t busy  # whether a caller has the pool
    int64_t wanted  # helpers still wanted; at or below 0, none
    int64_t active  # helpers that may be using the task
    pthread_mutex_t mutex
    pthread_cond_t wakeup
    Task task
    int count  # threads that share the task
    int64_t batch  # tiles taken at a time
    int64_t taken[MAX_THREADS][8]  # of each share, a cache line apart

cdef int run_task(Task task)
