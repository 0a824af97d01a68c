from libc.stdint cimport int64_t, uint64_t

from interop.copying._axes cimport Copy

cdef bytes key_of(Copy* copy, int64_t run_or_channel)
cdef int issue(tuple launches, uint64_t dst, uint64_t src, bytes operands, object stream, dict batch)
cdef int copy_on_gpu(Copy* copy, object stream, dict batch)
cdef tuple planned(bytes key, object conversion)
