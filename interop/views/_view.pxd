cimport cython
from libc.stdint cimport int64_t, uint64_t

from interop._strides cimport Measure
from interop.copying._axes cimport Copy
from interop.runtime._storage cimport Storage
from interop.views.abi cimport DataType, Tensor

cdef enum:
    INLINE_RANK = 6
    NO_CHANNEL = -1

cdef enum ViewFlag:
    READ_ONLY = 1
    PROMISED = 2  # the caller said that nothing will write to the memory
    VETTED = 4  # checked against its one consumer, so exported as it is
    FRESH = 128  # a copy on its way to `wrap`: it starts its block, and nobody else has seen it
    # With any of the next four the memory does not plainly hold the values. Such a view is good
    # for copying from, and no export takes it.
    NEGATED = 8
    CONJUGATED = 16
    SWAPPED = 32  # foreign byte order
    BYTE_STRIDES = 64  # strides count bytes, because they are not whole elements
    LAZY = NEGATED | CONJUGATED
    UNVIEWABLE = LAZY | SWAPPED | BYTE_STRIDES

@cython.final
cdef class Element:
    cdef object dtype
    cdef DataType code
    cdef int64_t bits  # of storage
    cdef int64_t size  # in bytes; 0 if elements share bytes
    cdef int64_t align
    cdef bint padded
    cdef bint is_complex
    cdef bint is_bool
    cdef object numpy_dtype  # filled when first needed
    cdef dict casts  # the plain ones to it, by their source element

@cython.final
cdef class View:
    cdef char* data  # the first element
    cdef int rank
    cdef int flags
    cdef int device_type
    cdef int device_id
    cdef int64_t* sizes
    cdef int64_t* steps
    cdef int64_t inline_axes[2 * INLINE_RANK]
    cdef Measure measured
    cdef int64_t start  # the extent, in bytes from `data`
    cdef int64_t stop
    cdef Element element
    cdef Storage storage

    cdef int validate(self)
    cdef int make_canonical(self)
    cdef bint on_gpu(self) noexcept
    cdef uint64_t describe(self, Tensor* tensor) noexcept
    cdef bint is_same(self, View other) noexcept
    cdef View alias(self, int rank)
    cdef View clone(self)
    cdef View repeated(self, int axis, int64_t count)
    cdef View at(self, int axis, int64_t index)
    cdef View exportable(self)
    cdef object export(self, bint versioned, bint copied)
    cdef object legacy_capsule(self, object ready_on, object used_on)
    cdef View blank(self, Element element, int* order)
    cdef int allocate(self, int64_t align, object stream)
    cdef object cast_from(self, View source)
    cdef void describe_copy(self, View source, bint casts, int channel, Copy* out) noexcept
    cdef bint write(self, View source, object cast, int channel, object stream, dict batches)

cdef Element element_of(object dtype)
cdef Element element_numbered(DataType code, bint padded)
cdef object numpy_dtype_of(Element element)
cdef View new_view(int rank, Element element)
cdef View described(object shape, object strides, Element element)
cdef int take_byte_strides(View view)
