from interop._view cimport View

cdef int move(View dst, View src, object stream, dict batches)
cdef int flush(dict batches)
