from libc.stdint cimport int64_t

cdef enum:
    # A tensor's 64 axes, and two more that reverse the bytes of each element.
    MAX_AXES = 66

cdef struct Axis:
    int64_t size
    int64_t dst  # bytes
    int64_t src  # bytes

cdef struct Copy:
    char* dst
    char* src
    int64_t run  # bytes that are contiguous on both sides; 0 in a cast, which goes by elements
    int64_t channel  # the destination stride of the axis along which a cast's scale varies, or 0
    int rank
    Axis axes[MAX_AXES]  # by rising destination stride

cdef void start_copy(Copy* copy, char* dst, char* src, int64_t itemsize) noexcept nogil
cdef void add_axis(Copy* copy, int64_t size, int64_t dst, int64_t src) noexcept nogil
cdef void merge_axes(Copy* copy) noexcept nogil
cdef int64_t count_of(Copy* copy) noexcept nogil
cdef tuple axes_of(Copy* copy)
cdef int read_copy(Copy* copy, tuple job, int64_t channel)
