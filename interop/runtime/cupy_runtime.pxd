cimport cython

from interop.runtime.stream cimport Stream

cdef object LEGACY

@cython.final
cdef class CupyRuntime:
    cdef tuple _located
    cdef object _current_stream, _attributes, _alloc

    cpdef allocate(self, nbytes, Stream stream)
