from interop.copying._axes cimport Copy

cdef enum:
    MAX_THREADS = 64

cdef int copy_on_host(Copy* copy)
