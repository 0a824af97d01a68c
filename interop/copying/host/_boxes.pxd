from libc.stdint cimport int64_t

from interop.copying._axes cimport MAX_AXES, Copy
from interop.copying.host.conversion cimport ConvertRows, Operand, Recipe
from interop.copying.host.job cimport Findings, Job

cdef struct CastJob:
    Copy copy  # with its axes in the order in which elements are converted
    bint follows_source  # in that order, and not the destination
    int64_t elements
    Recipe* recipe
    ConvertRows convert_rows
    Operand scale
    Operand shift
    int64_t channel  # the destination stride of the axis along which they vary, or 0
    int64_t extents[MAX_AXES]  # of a box, along each of the copy's axes
    bint scales_bytes  # this and the next as in a Converter
    int64_t source_step
    bint gathers
    bint scatters
    bint gather_is_planned
    Copy gather
    Job gather_job
    Findings found
    int64_t saturated

cdef int64_t plan_boxes(CastJob* job, Copy* copy) noexcept nogil
