cimport cython

from interop.runtime.stream cimport Stream, stream_on

@cython.final
cdef class Gpu:
    cdef readonly object runtime, device, context, process
    cdef readonly list spare_events
    cdef dict _kernels
    cdef tuple _last_kernel
    cdef object _joining, _current_context, _launch
    cdef object is_capturing, record, wait, locate, allocate

    cdef enter(self)
    cdef leave(self, previous)
    cpdef call(self, function, tuple arguments)
    cdef take_event(self)
    cdef join(self, stream, earlier)
    cpdef launch(self, options, blocks, threads, arguments, stream)

cdef object _runtime, _current_stream
cdef tuple _last_stream
cdef dict _started
cdef Gpu _last_gpu

cpdef bint available()
cpdef Stream default_stream(device)
@cython.locals(gpu=Gpu)
cpdef Gpu numbered(device)
