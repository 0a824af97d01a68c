cimport cython
from libc.stdint cimport int64_t, uintptr_t

cdef dict _arrivals
cdef object _news, _hurry
cdef int64_t _LEAST_CHARGE, _URGENT_BYTES

@cython.locals(borrowers=tuple, group=list, needs_only_watcher=bint, is_news=bint, total=int64_t)
cpdef keep(tuple loan, device, uintptr_t block, int64_t nbytes, bint has_home)
