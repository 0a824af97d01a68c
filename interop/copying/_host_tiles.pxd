from libc.stdint cimport int64_t

from interop.copying.host_job cimport Job

cdef void copy_tiles(Job* job, int64_t first, int64_t stop) noexcept nogil
