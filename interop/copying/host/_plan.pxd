from libc.stdint cimport int64_t

from interop.copying._axes cimport Copy
from interop.copying.host.job cimport Findings, Job, Kernel

cdef Kernel choose_kernel(Copy* copy, int64_t nbytes, int widest, Findings* found) noexcept nogil
cdef void plan_job(Copy* copy, int64_t nbytes, int widest, Findings* found, Job* job) noexcept nogil
cdef char* last_source(Copy* copy) noexcept nogil
cdef int64_t even_tile(int64_t size, int64_t most, int64_t grain) noexcept nogil
cdef int64_t ceiling(int64_t count, int64_t step) noexcept nogil
cdef int64_t CACHED_BYTES
