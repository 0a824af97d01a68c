cimport cython

cdef frozenset _ATOMS

@cython.final
cdef class _Branch:
    cdef readonly object node, path, shown, opened
    cdef readonly dict items, attributes
    cdef readonly bint lazy

@cython.final
cdef class Tree:
    cdef readonly list tensors, paths
    cdef object _root, _top, _classify
    cdef dict _seen, _searched
    cdef list _met
    cdef set _open
    cdef bint _strict, _every_leaf, _has_repeats

    cdef _visit(self, node, path)
    @cython.locals(parts=dict)
    cdef dict _visit_children(self, children, path, are_attributes)
    cdef _visit_container(self, node, path)

@cython.locals(items=dict)
cdef _build(part, list tensors, dict built)
cdef _clone(node, path, dict items, dict attributes)
