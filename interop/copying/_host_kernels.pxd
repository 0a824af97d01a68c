from libc.stdint cimport int64_t

from interop.copying._axes cimport Axis
from interop.copying.host_job cimport MAX_SIDE, Job

cdef struct Side:  # of one tile: the offsets of each index, where the kernel needs them
    int64_t first
    int64_t count
    int64_t dst[MAX_SIDE]
    int64_t src[MAX_SIDE]

cdef void copy_nested(char* dst, char* src, Axis* axes, int rank, int64_t run) noexcept nogil
cdef void copy_tiles(Job* job, int64_t first, int64_t stop) noexcept nogil
