cimport cython
from libc.stdint cimport int64_t

from interop.copying.strided cimport StridedCopy
cimport interop.runtime.cuda as cuda
from interop.runtime.stream cimport Stream

cdef tuple _halves(StridedCopy copy, bint downwards)
cdef bint _on_host(StridedCopy copy)
cdef bint _on_gpu(StridedCopy copy, Stream stream, batch)
cdef bint _is_small_block(StridedCopy near)
cdef _refuse_capture(Stream stream)
cdef tuple _landing(StridedCopy far, nbytes, Stream stream)
@cython.locals(near=StridedCopy, far=StridedCopy, piece=StridedCopy)
cpdef bint upload(StridedCopy copy, Stream stream)
@cython.locals(near=StridedCopy, far=StridedCopy, piece=StridedCopy)
cpdef bint download(StridedCopy copy, Stream stream)
@cython.locals(near=StridedCopy, far=StridedCopy, nbytes=int64_t, size=int64_t, most=int64_t, halves=list)
cdef list _parcels(list copies, bint downwards)
@cython.locals(near=StridedCopy, far=StridedCopy, block=int64_t, address=int64_t)
cpdef upload_all(list copies, Stream stream)
@cython.locals(near=StridedCopy, far=StridedCopy, block=int64_t, address=int64_t)
cpdef download_all(list copies, Stream stream)
