cimport cython
from libc.stdint cimport int64_t

from interop.copying._axes cimport Copy
from interop.copying.host._cast cimport Conversion

cdef struct Entry:
    Copy copy
    Conversion conversion  # its recipe is null in a plain copy

@cython.final
cdef class Queue:
    cdef Entry* entries
    cdef int64_t count
    cdef int64_t nbytes
    cdef int64_t largest
    cdef list kept

    cdef int add(self, Copy* copy, object cast, object owners)
    cdef int run(self)
