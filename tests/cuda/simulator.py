"""Two simulated GPUs behind interop's `Runtime` interface, as unkind as CUDA's rules allow.

Work runs only when a synchronisation needs it, in a seeded order. A freed block is poisoned as
soon as its own stream allows, and is the next to be handed out. Device memory faults when the
host touches it.
"""

import collections
import ctypes
import itertools
import mmap
import os
import random
import threading
import weakref
from types import SimpleNamespace

import cupy
import numpy as np

from interop.device import CUDA, HOST, MANAGED, PINNED, Device
from interop.runtime.stream import LEGACY, PER_THREAD
from tests import emulator

ARENA = 4 << 30
POISON = 0xDD
GRANULE = 2 << 20
FIRST_CONTEXT = 100
_MAP_FIXED, _MAP_NORESERVE, _MFD_CLOEXEC = 0x10, 0x4000, 1
# Unreserved, or neighbouring arenas would add up to more than a fork is granted.
_ARENA_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
_libc = ctypes.CDLL(None)
_handles = itertools.count(0x1000, 0x10)


class Work:
    def __init__(self, action, after, queue):
        self.action, self.after, self.done = action, after, False
        self.captured = queue.graph is not None


def is_over(work):
    """An event passes as soon as all the work before it is done."""
    pending, met = [work], set()
    while pending:
        work = pending.pop()
        if not work.done and work not in met:
            if work.action:
                return False
            met.add(work)
            pending += work.after
    return True


class Queue:
    """A stream. Holding this object keeps it alive, as with a framework's stream."""

    def __init__(self, handle, device, blocking):
        self.handle, self.device, self.blocking = handle, device, blocking
        self.last = self.graph = None

    def __cuda_stream__(self):
        return 0, self.handle


class Block:
    def __init__(self, gpu, address, nbytes, pool, queue):
        self.address, self.nbytes, self.recorded = address, nbytes, set()
        gpu.live += nbytes
        weakref.finalize(self, gpu.free, address, nbytes, pool, queue, self.recorded).atexit = False


class SimulatedGpus:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.counts = collections.Counter()
        self.launched = []
        self.live, self.capacity = 0, ARENA
        self.abandoned = self.fail_launches = False
        self._local = threading.local()
        self._queues = {}
        self._pools = collections.defaultdict(list)
        self._places = {}
        self._events = {}  # by handle: its device, and the work that it last recorded
        self._kernels = {}
        self._arena = mmap.mmap(-1, ARENA, flags=_ARENA_FLAGS)
        self._base = self._top = np.frombuffer(self._arena, np.uint8).ctypes.data
        self._lock = threading.RLock()
        self._depth = 0
        self.started = set()  # the devices that have a context
        self.waits, self.lost_wait = 0, None  # a test may lose the wait of one number
        self.has_fences = True  # as from CUDA 12.5
        self.uuids = [b"simulated GPU #0", b"simulated GPU #1"]
        self.mapped = {}  # exportable memory: sizes by address
        self._protect(0)

    # Streams and their order.

    def new_queue(self, blocking, device=0):
        queue = Queue(next(_handles), device, blocking)
        self._queues[queue.handle] = queue
        return queue

    def destroy(self, queue):
        """Its work still runs, but its handle is no longer good."""
        self._queues[object()] = self._queues.pop(queue.handle)

    def queue(self, handle, device=None):
        device = self.current_device() if device is None else device
        if handle not in (LEGACY, PER_THREAD):
            return self._queues[handle]
        key = (handle, device, threading.current_thread() if handle == PER_THREAD else None)
        return self._queues.setdefault(key, Queue(handle, device, blocking=True))

    def _own_queue(self, handle):
        queue = self.queue(handle)
        assert queue.device == self._context(), "the stream is of another device"
        return queue

    def enqueue(self, queue, action=None, after=()):
        with self._lock:
            return self._enqueue(queue, action, after)

    def _enqueue(self, queue, action, after):
        if queue.graph is not None:
            queue.graph.append(action)
            return Work(None, [], queue)
        implicit = [
            other.last
            for other in self._all_queues()
            if other.device == queue.device
            and other.blocking
            and queue.blocking
            and LEGACY in (other.handle, queue.handle)
        ]
        earlier = [work for work in (queue.last, *implicit, *after) if work]
        queue.last = Work(action, earlier, queue)
        return queue.last

    def _protect(self, access):
        assert _libc.mprotect(ctypes.c_void_p(self._base), ctypes.c_size_t(ARENA), access) == 0

    def run(self, work):
        """Run this work, and only what must come before it."""
        with self._lock:
            self._depth += 1
            self._protect(mmap.PROT_READ | mmap.PROT_WRITE)
            stack = [work] if work and not self.abandoned else []
            while stack:
                waiting = [earlier for earlier in stack[-1].after if not earlier.done]
                if waiting:
                    stack.append(self.rng.choice(waiting))
                elif not (ready := stack.pop()).done:
                    if ready.action:
                        ready.action()
                    ready.done, ready.action, ready.after = True, None, []
            self._depth -= 1
            if not self._depth:
                self._protect(0)

    def _refuse_in_capture(self):
        if not getattr(self._local, "relaxed", False):
            assert all(queue.graph is None for queue in self._all_queues()), "this breaks a capture"

    def _all_queues(self):
        return list(self._queues.values())

    def _context(self):
        """Any call but a few starts the current device, at the cost of a context there."""
        self.started.add(self.current_device())
        return self.current_device()

    # Memory.

    def block(self, nbytes, pool, queue):
        nbytes = -(-max(nbytes, 1) // 512) * 512
        if self.live + nbytes > self.capacity:
            raise MemoryError(f"out of memory allocating {nbytes:,} bytes")
        free = self._pools[pool, queue, nbytes]
        if free:
            return Block(self, free.pop(), nbytes, pool, queue)
        address, self._top = self._top, self._top + nbytes
        self._places[address, nbytes] = Device(CUDA, queue.device)
        return Block(self, address, nbytes, pool, queue)

    def free(self, address, nbytes, pool, queue, recorded):
        """As torch's allocator does, it first waits for the other streams that were recorded."""
        self.live -= nbytes
        if queue.graph is None:
            uses = [self.enqueue(other) for other in recorded - {queue} if other.graph is None]
            self.run(self.enqueue(queue, lambda: ctypes.memset(address, POISON, nbytes), uses))
            self._pools[pool, queue, nbytes].append(address)

    def host_block(self, nbytes, kind):
        pages = np.frombuffer(mmap.mmap(-1, nbytes), np.uint8)
        self._places[pages.ctypes.data, nbytes] = Device(kind)
        self._pools["host"].append(pages)
        return pages.ctypes.data, pages

    # The Runtime interface.

    def device_count(self):
        return 2

    def current_device(self):
        return getattr(self._local, "device", 0)

    def primary_context(self, device):
        self.started.add(device)
        return FIRST_CONTEXT + device

    def current_context(self):
        return FIRST_CONTEXT + self.current_device()

    def set_context(self, context):
        self._local.device = context - FIRST_CONTEXT

    def ignore_captures(self):
        self._local.relaxed = True

    def free_cached(self):
        self.counts["emptied"] += 1

    def current_queues(self, library):
        return vars(self._local).setdefault(library, {})

    def current_queue(self, library, device):
        return self.current_queues(library).get(device) or self.queue(LEGACY, device)

    def current_stream(self, device):
        return self.current_queue("cupy", device)

    def locate(self, pointer):
        self._context()
        return self.place_of(pointer)

    def place_of(self, pointer):
        for (start, nbytes), place in list(self._places.items()):
            if start <= pointer < start + nbytes:
                return place
        return HOST

    def allocate(self, nbytes, stream):
        assert stream.device == self.current_device()
        self._refuse_in_capture()
        block = self.block(nbytes, "cupy", self._own_queue(stream.handle))
        memory = cupy.cuda.UnownedMemory(block.address, nbytes, block, stream.device)
        return block.address, cupy.cuda.MemoryPointer(memory, 0)

    def allocate_pinned(self, nbytes):
        self._context()
        self.counts["pinned"] += 1
        return self.host_block(nbytes, PINNED)

    def uuid(self, device):
        return self.uuids[device]

    def create_exportable(self, device, nbytes):
        """It is a file, so the simulated GPUs of other processes can map it."""
        nbytes += -nbytes % GRANULE
        if self.live + nbytes > self.capacity:
            raise MemoryError("cuMemCreate failed with CUDA driver error 2")
        descriptor = _libc.memfd_create(self.uuids[device], _MFD_CLOEXEC)
        os.write(descriptor, bytes([POISON]) * nbytes)
        return descriptor, self.map_exported(device, descriptor, nbytes), nbytes

    def map_exported(self, device, descriptor, nbytes):
        self._refuse_in_capture()
        assert device == self._context()
        assert self.uuids[device].decode() in os.readlink(f"/proc/self/fd/{descriptor}")
        assert nbytes == os.fstat(descriptor).st_size, "only a whole allocation can be mapped"
        with self._lock:
            address = self._top + -self._top % GRANULE
            self._top = address + nbytes
            self._replace_pages(address, nbytes, mmap.MAP_SHARED, descriptor)
        self._places[address, nbytes], self.mapped[address] = Device(CUDA, device), nbytes
        return address

    def unmap(self, address, nbytes):
        """Work that is still queued will read zeros, and its writes will be lost."""
        assert self.mapped.pop(address) == nbytes
        assert self._places[address, nbytes].id == self._context()
        with self._lock:
            self._replace_pages(address, nbytes, _ARENA_FLAGS, -1)

    def _replace_pages(self, address, nbytes, flags, descriptor):
        access = (mmap.PROT_READ | mmap.PROT_WRITE) * bool(self._depth)
        place = ctypes.c_void_p(address), ctypes.c_size_t(nbytes)
        assert _libc.mmap(*place, access, flags | _MAP_FIXED, descriptor, ctypes.c_long(0)) != -1

    def new_event(self):
        handle = next(_handles)
        self._events[handle] = self._context(), None
        return handle

    def _record(self, event, work):
        assert self._events[event][0] == self._context(), "the event is of another device"
        self._events[event] = self._context(), work

    def record(self, event, stream):
        self.counts["event"] += 1
        self._record(event, self.enqueue(self._own_queue(stream)))

    def record_context(self, context, event):
        self._refuse_in_capture()
        if self.has_fences:
            self.counts["fence"] += 1
            queues = [each for each in self._all_queues() if each.device == context - FIRST_CONTEXT]
            last = [queue.last for queue in queues if queue.last]
            self._record(event, Work(None, last, self.queue(LEGACY)))
        return self.has_fences

    def wait(self, stream, event):
        queue, work = self._own_queue(stream), self._events[event][1]
        assert work.captured == (queue.graph is not None), "a wait crosses the edge of a capture"
        self.waits += 1
        if self.waits != self.lost_wait:
            self.enqueue(queue, after=[work])

    def is_done(self, event):
        self._refuse_in_capture()
        self._context()
        return is_over(self._events[event][1])

    def is_capturing(self, stream):
        self._context()
        return self.queue(stream).graph is not None

    def _finish(self, work):
        self._refuse_in_capture()
        self.counts["synchronisation"] += 1
        self.run(work)

    def synchronize(self, event):
        self._finish(self._events[event][1])

    def synchronize_stream(self, stream):
        self._finish(self.enqueue(self._own_queue(stream)))

    def synchronize_device(self):
        self._refuse_in_capture()
        self.counts.update(("synchronisation", "device synchronisation"))
        queues = [queue for queue in self._all_queues() if queue.device == self._context()]
        for queue in self.rng.sample(queues, len(queues)):
            self.run(queue.last)

    def memcpy(self, dst, src, nbytes, stream):
        upload = self.locate(dst).is_gpu
        self.counts.update({"uploaded" if upload else "downloaded": nbytes, "transfer": 1})
        if self.locate(src if upload else dst) == HOST:
            assert nbytes <= 64 << 10, "a large transfer must use pinned memory"
            src = ctypes.string_at(src, nbytes) if upload else src  # the driver stages it at once
        self.enqueue(self._own_queue(stream), lambda: ctypes.memmove(dst, src, nbytes))

    def memcpy_peer(self, dst, src, src_device, nbytes, stream):
        assert (self.locate(dst).id, self.locate(src).id) == (self.current_device(), src_device)
        self.counts["crossed"] += nbytes
        self.enqueue(self._own_queue(stream), lambda: ctypes.memmove(dst, src, nbytes))

    def compile(self, options):
        kernel = SimpleNamespace(ptr=next(_handles))
        self._kernels[kernel.ptr] = self._context(), options
        return kernel

    def launch(self, kernel, blocks, *configuration):
        *_, stream, arguments, _ = configuration
        device, options = self._kernels[kernel]
        assert device == self._context(), "the kernel is of another device"
        if self.fail_launches:
            raise RuntimeError("the launch failed")
        self.counts["launch"] += 1
        self.launched.append(options)
        sizes = emulator.argument_sizes(options)
        pointers = (ctypes.c_void_p * len(sizes)).from_address(arguments)
        values = [ctypes.string_at(*pair) for pair in zip(pointers, sizes, strict=True)]
        for value in values:
            if len(value) == 8:
                place = self.place_of(int.from_bytes(value, "little"))
                assert place in (Device(CUDA, device), Device(MANAGED)), "not this GPU's memory"
        queue = self.queue(stream, device)
        assert queue.device == device
        self.enqueue(queue, lambda: emulator.run(options, blocks, values))
