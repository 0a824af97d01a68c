# The parts of NumPy's C interface that its own declarations leave out.

from cpython.object cimport PyTypeObject

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    int NPY_ARRAY_WRITEABLE
    object PyArray_NewFromDescr(
        PyTypeObject* kind, void* dtype, int rank, void* shape, void* strides, void* data,
        int flags, void* parent,
    )
