from libc.stdint cimport int64_t

from interop.copying._axes cimport Axis
from interop.copying.host_job cimport MAX_SIDE, Job

cdef struct Side:  # of one tile: the offsets of each index, where the kernel needs them
    int64_t first
    int64_t count
    int64_t low  # of the source's offsets
    int64_t high
    int64_t dst[MAX_SIDE]
    int64_t src[MAX_SIDE]

cdef struct Ahead:  # walks the source rows of the next tile, a cache line at a time
    char* base
    int64_t* rows
    int64_t count
    int64_t nbytes  # of each row
    int64_t row
    int64_t done

cdef struct Tile:
    char* dst
    char* src
    Side* x
    Side* y
    Ahead ahead
    char* next_dst

cdef void copy_nested(char* dst, char* src, Axis* axes, int rank, int64_t run) noexcept nogil
