from interop.runtime.stream cimport Stream

cdef dict _known, _dtypes
cdef tuple _last, _quick
cdef object _raw_stream, _record
cdef tuple _current(device)
cdef _empty(shape, strides, dtype, Stream stream)
