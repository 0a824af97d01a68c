cimport cython
from libc.stdint cimport int64_t

from interop.views._view cimport Element

cdef enum Copying:
    IF_NEEDED, ALWAYS, NEVER

@cython.final
cdef class Options:
    cdef int copying
    cdef int order  # the trait that the result must have, or 0
    cdef tuple axes  # or else its axes from the slowest, or None
    cdef bint is_format  # `axes` are a memory format, which leaves a container's other ranks alone
    cdef int64_t align
    cdef bint has_device  # without one, a tensor stays where it is if it can
    cdef int device_type
    cdef int device_id  # a host device's is negative unless it was named
    cdef object stream  # (handle, keeper), or None
    cdef bint readonly
    cdef bint detach
    cdef bint narrow
    cdef bint strict
    cdef bint converts  # any of the next three is not None
    cdef object dtype  # a casting.Choice
    cdef Element element  # the same, if it is one dtype
    cdef object scale
    cdef object shift
    cdef object mesh
    cdef dict given  # the keywords
    cdef bint canonical  # the strides that mean nothing must be row-major too
    cdef bint asks_nothing  # any tensor of the target's own will do

cdef Options options_of(dict given)
cdef Options parse(dict given)
cdef Options changed(Options options, dict changes)
