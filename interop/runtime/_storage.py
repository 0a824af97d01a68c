"""Compiled. `Storage`: the one owner of a block of memory, whichever views describe it."""

from __future__ import annotations

import cython
from cython.cimports.cpython.object import PyObject
from cython.cimports.cpython.ref import Py_DECREF, Py_INCREF
from cython.cimports.interop.runtime._host_memory import allocate_host, free_host
from cython.cimports.interop.runtime._storage import (
    MOST_NESTED,
    PyThread_get_thread_ident,
)
from cython.cimports.interop.runtime.cuda import hand_back
from cython.cimports.interop.runtime.gpus import available
from cython.cimports.interop.runtime.holds import keep
from cython.cimports.interop.runtime.stream import Stream
from cython.cimports.libc.stdint import int64_t, uintptr_t

from interop.runtime import holds, memory

watcher = cython.declare(list, holds.watcher)
nested = cython.declare(cython.int, 0)  # storages being freed now, in any thread
postponed = cython.declare(list, [])  # owners that the outermost `__dealloc__` will drop


@cython.final
@cython.no_gc_clear
@cython.freelist(8)
@cython.cclass
class Storage:
    """Keeps a block alive, and knows who may change it and on which streams."""

    def __dealloc__(self):
        global nested
        if self.is_ours:
            free_host(cython.cast(cython.p_char, self.base))
        if self.loan is not None and watcher:  # at exit it is left alive
            self.end_loan()
        is_last: cython.bint = cython.cast(cython.pointer[PyObject], self.owner).ob_refcnt == 1
        if not is_last and self.anchor is None and self.loan is None and self.tensor is None:
            return
        # A tensor passed back and forth owns a long chain of storages. Python's own trashcan lets
        # thousands nest from 3.13 on, which overflows a thread's stack.
        if nested >= MOST_NESTED:
            postponed.append((self.owner, self.anchor, self.tensor, self.loan))
            return
        nested += 1
        self.loan = self.owner = self.anchor = self.tensor = None
        while nested == 1 and postponed:
            postponed.pop()
        nested -= 1

    @cython.cfunc
    def borrowed(self) -> Storage:
        """The same block, for a user whose streams are their own affair."""
        other: Storage = storage_of(self)
        other.base, other.nbytes, other.frozen = self.base, self.nbytes, self.frozen
        other.ready, other.home = self.ready, self.home
        other.pool_follows_home = self.pool_follows_home
        other.tensor, other.origin = self.tensor, self.origin
        return other

    @cython.ccall
    def lend(self, stream: Stream | None):
        """Keep the block from its pool until `stream` is done with it. None is any stream."""
        if stream is not None and stream is self.home:
            return
        borrower = stream if stream is not None and stream.lasts else None
        if not available():  # the memory can only be described
            return
        if not watcher:
            holds.start_watching()
        earlier: tuple = self.loan
        if earlier is None:
            follows: cython.bint = self.pool_follows_home and self.home is not None
            home = self.home if follows and self.home.lasts else None
            self.loan = self.owner, self.anchor, home, (borrower,)
            self.lender, self.lent_on = PyThread_get_thread_ident(), self.ready.device
        elif borrower in earlier[3]:
            return
        else:
            self.loan = *earlier[:3], (*earlier[3], borrower)
            Py_DECREF(earlier)
        Py_INCREF(self.loan)  # or in a cycle the collector would finalise the owner before us

    @cython.cfunc
    def end_loan(self) -> cython.int:
        _, _, home, borrowers = self.loan
        # Another thread may be inside a stream callback, where CUDA calls are forbidden.
        at_once: cython.bint = home is not None and self.lender == PyThread_get_thread_ident()
        if not (at_once and hand_back(home, borrowers)):
            keep(self.loan, self.lent_on, self.base, self.nbytes, self.home is not None)
        Py_DECREF(self.loan)
        return 0


@cython.cfunc
def storage_of(owner: object) -> Storage:
    storage: Storage = Storage.__new__(Storage)
    storage.owner = owner
    return storage


@cython.cfunc
def new_storage(nbytes: int64_t, align: int64_t, stream: object) -> Storage:
    """Uninitialised memory at an aligned `base`: on the stream's GPU, or else on the host."""
    storage: Storage = storage_of(None)
    storage.nbytes = nbytes
    if stream is None:
        storage.base = cython.cast(uintptr_t, allocate_host(nbytes, align))
        storage.is_ours = storage.base != 0
        if not storage.is_ours:
            raise MemoryError(f"cannot allocate {nbytes:,} bytes; work on the tensor in slices")
    else:
        address: uintptr_t
        address, storage.owner = memory.allocate(nbytes + max(0, align - memory.ALIGN), stream)
        storage.base = (address + align - 1) & -align
        storage.ready = storage.home = stream
        storage.pool_follows_home = True
    return storage
