cimport cython
from libc.stdint cimport int64_t

from interop.exchange._adapters cimport Adapter
from interop.exchange._options cimport Options
from interop.views._capsules cimport Claim
from interop.views._view cimport View

cdef enum Reason:  # to copy; reasons.py has the words
    ASKED = 1
    OTHER_DEVICE = 2
    LAZY_VALUES = 4
    BYTE_ORDER = 8
    PART_ELEMENTS = 16
    NEGATIVE_STRIDES = 32
    NOT_DENSE = 64
    WRONG_ORDER = 128
    MISALIGNED = 256
    COULD_BE_WRITTEN = 512
    COULD_CHANGE = 1024
    WRITTEN_AS_ROWS = 2048
    LONG_STRIDES = 4096
    ODD_BOOLEANS = 8192
    REPACKED = 16384
    NARROWED = 32768
    CAST = 65536
    TARGET_COPIES = 131072
    OBJECTION = 262144
    SOURCE_COPIES = 524288
    GATHERED = 1048576

cdef enum Action:
    KEEP  # the tensor is its own result
    LEAVE  # so it is, because it cannot be converted
    SHARE
    COPY
    REPEAT  # it is tied to an earlier step, and has that one's result

@cython.final
cdef class Step:
    # What was asked.
    cdef object tensor
    cdef Adapter origin
    cdef Adapter goal
    cdef Options options
    cdef View source
    cdef bint is_temporary  # the tensor lent no memory, and `source` is a copy that it made
    cdef object told  # the work stream, if the producer asked for it
    cdef Claim claim  # of the caller's capsule, to take once the call has succeeded
    # What was decided.
    cdef int action
    cdef int reasons
    cdef int device_type
    cdef int device_id
    cdef int64_t align
    cdef View result  # a copy's layout and dtype, with no memory until it is carried out
    cdef object cast
    cdef list scaled  # in place of `cast`, if there is a scale or shift: see casting.scaled
    cdef list pieces  # of a gather, in place of `source`: each shard's step, and its first index
    cdef Step earlier
    # What came of it.
    cdef object made

    cdef object work_stream(self, int device, object fallback)
    cdef Step again(self)

cdef Step new_step(object tensor, Adapter origin, Adapter goal, Options options)
cdef View read(Step step)
cdef int check_autograd(Step step)
cdef Step decide(object tensor, Adapter origin, Adapter goal, Options options)
cdef int choose(Step step)
cdef int choose_cast(Step step, View result, bint scales)
cdef object plan_of(Step step)
