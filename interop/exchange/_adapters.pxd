cimport cython
from libc.stdint cimport int64_t

cdef enum Layouts:
    ANY, FORWARD, DENSE, ROWS

cdef enum MemoryUse:
    HONOURS_READONLY, WRITES, ASSUMES_FROZEN

@cython.final
cdef class Adapter:
    cdef object framework
    cdef object needs
    cdef object read
    cdef object wrap
    cdef object anchor
    cdef object allocate_host
    cdef object host_number
    cdef object requires_grad
    cdef object written
    cdef object alias
    cdef object current_stream
    cdef object record_stream
    cdef object allocate
    cdef object objection
    cdef int layouts
    cdef int memory
    cdef bint has_host
    cdef bint has_cuda
    cdef int64_t host_align
    cdef int64_t cuda_align
    cdef int least_rank
    cdef int most_rank
    cdef bint aligned_elements
    cdef bint limits_strides
    cdef bint writes_rows
    cdef bint plain_booleans
    cdef bint canonical
    cdef bint immutable
    cdef bint is_view  # its tensors are views
    cdef dict dtype_uses  # by element; `_decision` fills these three
    cdef object last_element
    cdef int last_use

cdef Adapter unattached
cdef Adapter origin_of(object x)
cdef Adapter single_origin(object x)
cdef Adapter goal_of(object target)
cpdef classify(node)
