cimport interop.runtime.cuda as cuda
from interop.runtime.stream cimport Stream

cpdef with_room(allocate, tuple arguments)
cpdef from_cupy(nbytes, Stream stream)
cdef _refuse_capture(Stream stream)
