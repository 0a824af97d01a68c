cimport cython

cimport interop.runtime.cuda as cuda
from interop.runtime._storage cimport Storage
from interop.runtime.stream cimport Stream

cpdef before_use(Stream stream, Storage storage, list joined)
cdef _join_once(Stream stream, Stream earlier, list joined)
@cython.locals(storage=Storage, asked=list)
cpdef before_copy(Stream stream, storages)
@cython.locals(storage=Storage, users=list)
cpdef after_copy(Stream stream, storages)
cpdef hand_over(Storage storage, Stream stream)
