cimport cython

cimport interop.runtime.gpus as gpus
from interop.runtime.gpus cimport Gpu
from interop.runtime.stream cimport Stream

cdef object LEGACY

@cython.final
cdef class Event:
    cdef Gpu gpu
    cdef object handle

@cython.locals(gpu=Gpu, event=Event)
cpdef Event record(Stream stream)
@cython.locals(gpu=Gpu, event=Event)
cpdef Event record_device(device)
cpdef bint is_done(Event event)
cpdef synchronize(Event event)
@cython.locals(gpu=Gpu)
cpdef locate(pointer, near)
@cython.locals(gpu=Gpu)
cpdef allocate(nbytes, Stream stream)
@cython.locals(gpu=Gpu)
cpdef memcpy(dst, src, nbytes, Stream stream)
@cython.locals(gpu=Gpu)
cpdef finish(Stream stream)
@cython.locals(gpu=Gpu)
cpdef bint is_capturing(Stream stream)
@cython.locals(gpu=Gpu, event=Event, captured=bint, earlier_captured=bint)
cpdef join(Stream stream, Stream earlier)
@cython.locals(gpu=Gpu)
cpdef Event record_outside_capture(Stream stream)
@cython.locals(gpu=Gpu, borrower=Stream)
cpdef bint hand_back(Stream home, tuple borrowers)
