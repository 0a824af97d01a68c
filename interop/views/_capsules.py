"""Compiled. Who owns a DLPack struct: deleters, capsule destructors and capsule names."""

import atexit
import time

import cython
from cython.cimports.cpython.object import PyObject
from cython.cimports.cpython.ref import Py_INCREF
from cython.cimports.interop.views.abi import (
    MAJOR,
    MINOR,
    ExchangeTable,
    GILState,
    Legacy,
    Py_DecRef,
    Py_IsInitialized,
    PyCapsule_GetPointer,
    PyCapsule_IsValid,
    PyCapsule_New,
    PyCapsule_SetName,
    PyGILState_Ensure,
    PyGILState_GetThisThreadState,
    PyGILState_Release,
    Tensor,
    Versioned,
    atomic_add,
)
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.libc.string import memcpy

from interop.errors import InvalidTensorError, UnsupportedError

LEGACY = cython.declare(cython.p_const_char, "dltensor")
VERSIONED = cython.declare(cython.p_const_char, "dltensor_versioned")
USED_LEGACY = cython.declare(cython.p_const_char, "used_dltensor")
USED_VERSIONED = cython.declare(cython.p_const_char, "used_dltensor_versioned")

# The threads from outside Python that are in a deleter now, plus CLOSED once Python is exiting.
visitors = cython.declare(cython.int, 0)
CLOSED = cython.declare(cython.int, 1 << 30)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def opened(capsule: object, name: cython.p_const_char) -> cython.p_void:
    """The capsule's pointer if it has this name, else null."""
    raw: cython.pointer[PyObject] = cython.cast(cython.pointer[PyObject], capsule)
    return PyCapsule_GetPointer(raw, name) if PyCapsule_IsValid(raw, name) else cython.NULL


@cython.cfunc
def unusable(capsule: object) -> object:
    if opened(capsule, USED_LEGACY) or opened(capsule, USED_VERSIONED):
        return InvalidTensorError(
            "this DLPack capsule has been used already, and each can be imported once; export the "
            "tensor again, or keep the View from the first import"
        )
    return InvalidTensorError(
        f"{capsule!r} is not a DLPack capsule, which is named 'dltensor' or "
        "'dltensor_versioned'; pass the tensor, or the result of its __dlpack__()"
    )


@cython.final
@cython.no_gc
@cython.freelist(8)
@cython.cclass
class Claim:
    """Keeps a producer's struct alive.

    Until `take`, the capsule stays its owner, so a call that fails leaves the capsule usable.
    """

    @cython.cfunc
    def tensor(self) -> cython.pointer[Tensor]:
        if self.legacy:
            return cython.address(self.legacy.tensor)
        if self.versioned.major != MAJOR:
            raise UnsupportedError(
                f"the capsule is DLPack {self.versioned.major}.{self.versioned.minor}, and interop "
                f"reads {MAJOR}.x; ask its producer for max_version=({MAJOR}, {MINOR})"
            )
        return cython.address(self.versioned.tensor)

    @cython.cfunc
    def take(self) -> cython.int:
        if not self.taken:
            if not opened(self.capsule, LEGACY if self.legacy else VERSIONED):
                raise unusable(self.capsule)
            PyCapsule_SetName(self.capsule, USED_LEGACY if self.legacy else USED_VERSIONED)
            self.taken = True
            self.capsule = None
        return 0

    def __dealloc__(self):
        if self.taken and self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)
        elif self.taken and self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)


@cython.cfunc
def claim_capsule(capsule: object) -> Claim:
    claim: Claim = Claim.__new__(Claim)
    claim.capsule = capsule
    claim.versioned = cython.cast(cython.pointer[Versioned], opened(capsule, VERSIONED))
    if not claim.versioned:
        claim.legacy = cython.cast(cython.pointer[Legacy], opened(capsule, LEGACY))
        if not claim.legacy:
            raise unusable(capsule)
    return claim


@cython.cfunc
def claim_struct(stolen: cython.pointer[Versioned]) -> Claim:
    claim: Claim = Claim.__new__(Claim)
    claim.versioned = stolen
    claim.taken = True
    return claim


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def release(block: cython.p_void, owner: cython.p_void) -> cython.void:
    """Runs on any thread, with or without the GIL. Once Python is going, the owner leaks."""
    if Py_IsInitialized():
        visiting: cython.bint = not PyGILState_GetThisThreadState()
        if not visiting or atomic_add(cython.address(visitors), 1) < CLOSED:
            state: GILState = PyGILState_Ensure()
            Py_DecRef(cython.cast(cython.pointer[PyObject], owner))
            PyGILState_Release(state)
        if visiting:
            atomic_add(cython.address(visitors), -1)
    free(block)


@atexit.register
def close_to_visitors():
    """Finalising kills a thread that waits for the GIL, and a C++ thread then aborts."""
    atomic_add(cython.address(visitors), CLOSED)
    deadline = time.monotonic() + 1  # a forked child counts threads that it does not have
    while atomic_add(cython.address(visitors), 0) > CLOSED and time.monotonic() < deadline:
        time.sleep(0.001)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def delete_legacy(managed: cython.pointer[Legacy]) -> cython.void:
    release(managed, managed.context)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def delete_versioned(managed: cython.pointer[Versioned]) -> cython.void:
    release(managed, managed.context)


@cython.cfunc
@cython.exceptval(check=False)
def destroy_capsule(capsule: cython.pointer[PyObject]) -> cython.void:
    if PyCapsule_IsValid(capsule, VERSIONED):
        block: cython.p_void = PyCapsule_GetPointer(capsule, VERSIONED)
        delete_versioned(cython.cast(cython.pointer[Versioned], block))
    elif PyCapsule_IsValid(capsule, LEGACY):
        delete_legacy(cython.cast(cython.pointer[Legacy], PyCapsule_GetPointer(capsule, LEGACY)))


@cython.cfunc
def export_struct(
    tensor: cython.pointer[Tensor], flags: uint64_t, owner: object
) -> cython.pointer[Versioned]:
    """One allocation holds the struct, its shape and its strides."""
    axes: cython.size_t = tensor.ndim * cython.sizeof(int64_t)
    managed = cython.cast(cython.pointer[Versioned], malloc(cython.sizeof(Versioned) + 2 * axes))
    if not managed:
        raise MemoryError
    Py_INCREF(owner)
    context: cython.p_void = cython.cast(cython.p_void, owner)
    managed[0] = Versioned(MAJOR, MINOR, context, delete_versioned, flags, tensor[0])
    managed.tensor.shape = cython.cast(cython.pointer[int64_t], managed + 1)
    managed.tensor.strides = managed.tensor.shape + tensor.ndim
    memcpy(managed.tensor.shape, tensor.shape, axes)
    memcpy(managed.tensor.strides, tensor.strides, axes)
    return managed


@cython.cfunc
def export_capsule(
    tensor: cython.pointer[Tensor], flags: uint64_t, owner: object, versioned: cython.bint
) -> object:
    managed: cython.pointer[Versioned] = export_struct(tensor, flags, owner)
    if versioned:
        return PyCapsule_New(managed, VERSIONED, destroy_capsule)
    # The legacy header is the smaller, so it can take the other's place.
    legacy: Legacy = Legacy(managed.tensor, managed.context, delete_legacy)
    memcpy(managed, cython.address(legacy), cython.sizeof(Legacy))
    return PyCapsule_New(managed, LEGACY, destroy_capsule)


@cython.cfunc
def table_of(tensor_type: object) -> cython.pointer[ExchangeTable]:
    """The type's C exchange table of our major version, or null."""
    capsule = getattr(tensor_type, "__dlpack_c_exchange_api__", None)
    table = cython.cast(cython.pointer[ExchangeTable], opened(capsule, "dlpack_exchange_api"))
    while table and table.major != MAJOR:
        table = table.older
    return table
