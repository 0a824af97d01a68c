from interop.copying._axes cimport Copy
from interop.copying.host._boxes cimport CastJob
from interop.copying.host._workers cimport Task
from interop.copying.host.conversion cimport ConvertRows, Operand, Recipe

cdef struct Conversion:  # an interop.cast.Cast, for a thread without the GIL
    Recipe* recipe
    ConvertRows convert_rows
    Operand scale
    Operand shift
    bint scales_bytes

cdef Conversion read_cast(Copy* copy, object cast)
cdef Task plan_cast(Copy* copy, Conversion* read, CastJob* job) noexcept nogil
# Returns whether `cast.checked` and an integer saturated.
cdef bint cast_on_host(Copy* copy, object cast)
