cimport cython
from libc.stdint cimport int64_t

from interop.runtime.stream cimport Stream

cdef dict _known, _dtypes
cdef tuple _last, _quick
cdef int64_t _last_key
cdef object _raw_stream, _record

@cython.locals(handle=int64_t, key=int64_t, found=tuple)
cdef tuple _current(int device)
cpdef Stream current_stream(int device)
cdef _empty(shape, strides, dtype, Stream stream)
