"""Libraries on the simulated GPUs that keep to the stream rules of torch, CuPy and JAX.

CuPy's arrays and adapter are the real ones, since they need no driver to wrap a pointer.
"""

import contextlib
import ctypes
import math
import weakref
from dataclasses import dataclass, replace

import cupy
import numpy as np

import interop
from interop import dtypes
from interop.check import Export
from interop.device import CUDA, MANAGED, PINNED, Device
from interop.frameworks import jax, torch
from interop.runtime import gpus
from interop.runtime.stream import LEGACY, PER_THREAD, stream_on
from interop.views._dlpack import import_capsule
from tests.cuda.simulator import Block, SimulatedGpus


@dataclass(eq=False)
class Strided:
    pointer: int
    shape: tuple
    strides: tuple  # bytes
    dtype: np.dtype
    device: int
    owner: object

    def window(self):
        """A function that gives the elements as an array, and does not keep them alive."""
        data = (self.pointer or 1, False)
        interface = {"shape": self.shape, "strides": self.strides, "data": data, "version": 3}
        holder = type(
            "Window",
            (),
            {"__array_interface__": {**interface, "typestr": f"V{self.dtype.itemsize}"}},
        )
        dtype = self.dtype
        return lambda: np.asarray(holder()).view(dtype)

    def view(self, stream):
        block = (self.owner.address, self.owner.nbytes) if isinstance(self.owner, Block) else None
        return interop.View.from_address(
            self.pointer,
            self.shape,
            self.dtype,
            owner=self,
            strides=self.strides,
            in_bytes=True,
            device=Device(CUDA, self.device),
            stream=stream,
            block=block,
        )

    def export(self, versioned, owner=None):
        """A capsule, made with no ordering."""
        strides = tuple(stride // self.dtype.itemsize for stride in self.strides)
        dtype = dtypes.from_numpy(self.dtype)
        return Export(
            self.pointer,
            self.shape,
            strides,
            dtype=(dtype.code, dtype.bits, 1),
            device=(CUDA, self.device),
            version=(1, 0) if versioned else None,
            owner=owner or self,
        ).capsule()

    @classmethod
    def over(cls, view):
        dtype = dtypes.to_numpy(view.dtype)
        strides = tuple(stride * dtype.itemsize for stride in view.strides)
        return cls(view.ptr, view.shape, strides, dtype, view.device.id, view)


class TorchLike(Strided):
    pass


class JaxLike(Strided):
    gpu = compute = None

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream, max_version=None):
        assert stream != -1, "JAX takes -1 for a handle"
        self.gpu.enqueue(self.gpu.queue(stream), after=[self.gpu.enqueue(self.compute)])
        reference = Strided(*[None] * 5, owner=self)
        vars(self).setdefault("exports", weakref.WeakSet()).add(reference)
        return self.export(versioned=False, owner=reference)


class Library:
    def __init__(self, gpu):
        self.gpu = gpu

    def queue(self, device=0):
        return self.gpu.current_queue(self.target, device)

    @contextlib.contextmanager
    def on(self, queue):
        current = self.gpu.current_queues(self.target)
        previous, current[queue.device] = current.get(queue.device), queue
        try:
            yield
        finally:
            current[queue.device] = previous

    def strided(self, tensor):
        return tensor

    def late(self, values, device=0):
        """A tensor with the layout of `values`, which queued work has yet to fill."""
        low, high = np.lib.array_utils.byte_bounds(values)
        block = self.gpu.block(high - low, self.target, self.queue(device))
        address, data = block.address, ctypes.string_at(low, high - low)
        self.gpu.enqueue(self.queue(device), lambda: ctypes.memmove(address, data, len(data)))
        first = address + values.ctypes.data - low
        return self.make(first, values.shape, values.strides, values.dtype, device, block)

    def scribble(self, tensor):
        tensor = self.strided(tensor)
        window = tensor.window()
        self.gpu.run(self.gpu.enqueue(self.queue(tensor.device), lambda: window().fill(0)))

    def churn(self, values):
        """The simulated pools poison a freed block without being asked."""

    def read_late(self, tensor, delay=False):
        """Queue a read, and return a function that waits for it."""
        tensor, seen = self.strided(tensor), []
        window = tensor.window()
        work = self.gpu.enqueue(self.queue(tensor.device), lambda: seen.append(window().copy()))
        return lambda: self.gpu.run(work) or seen[0]

    def pointer(self, tensor):
        return self.strided(tensor).pointer


class Torch(Library):
    target, make = "torch-like", TorchLike

    def __init__(self, gpu):
        super().__init__(gpu)
        interop.register(
            interop.Framework(
                name=self.target,
                tensor_types=(TorchLike,),
                needs=replace(torch.FRAMEWORK.needs, host_align=None),
                read=self._read,
                wrap=TorchLike.over,
                current_stream=self.current_stream,
                use_stream=lambda stream: self.on(gpu.queue(stream.handle, stream.device)),
                is_capturing=lambda: self.queue().graph is not None,
                record_stream=self._record_stream,
                allocate=self._allocate,
            )
        )

    def current_stream(self, device):
        queue = self.queue(device)
        return stream_on(device, queue.handle, queue)

    def _read(self, tensor, work_stream):
        return tensor.view(self.current_stream(tensor.device))

    def _record_stream(self, tensor, stream):
        if isinstance(tensor.owner, Block):  # torch ignores memory that it has imported
            tensor.owner.recorded.add(self.gpu.queue(stream.handle, stream.device))
        return True

    def allocate_bytes(self, nbytes, stream):
        block = self.gpu.block(nbytes, self.target, self.gpu.queue(stream.handle, stream.device))
        return block.address, block

    def _allocate(self, shape, strides, dtype, stream):
        element = dtypes.to_numpy(dtype)
        address, block = self.allocate_bytes(math.prod(shape) * element.itemsize, stream)
        steps = tuple(stride * element.itemsize for stride in strides)
        return TorchLike(address, shape, steps, element, stream.device, block), address


class Cupy(Library):
    target = "cupy"

    def make(self, pointer, shape, strides, dtype, device, owner):
        memory = cupy.cuda.UnownedMemory(pointer, getattr(owner, "nbytes", 0), owner, device)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

    def strided(self, x):
        return Strided(x.data.ptr, x.shape, x.strides, x.dtype, x.data.device_id, x)

    def export(self, tensor, handle):
        self.gpu.enqueue(self.gpu.queue(handle), after=[self.gpu.enqueue(self.queue())])
        return self.strided(tensor).export(versioned=True)

    def adopt(self, producer):
        capsule = producer.__dlpack__(stream=self.queue().handle, max_version=(1, 0))
        return self.make(*vars(Strided.over(import_capsule(capsule, gpus.default_stream))).values())

    def managed(self, values):
        address, pages = self.gpu.host_block(values.nbytes, MANAGED)
        self.gpu.enqueue(self.queue(), lambda: np.copyto(pages, values.view(np.uint8).ravel()))
        return self.make(address, values.shape, values.strides, values.dtype, 0, pages)


class Jax(Library):
    """Computes on one stream of its own, and frees and donates without waiting for it."""

    target, make = "jax-like", JaxLike
    tells_stream = True

    def __init__(self, gpu):
        super().__init__(gpu)
        JaxLike.gpu, JaxLike.compute = gpu, gpu.new_queue(blocking=False)
        self._arrivals = gpu.new_queue(blocking=False)
        interop.register(
            interop.Framework(
                name=self.target,
                tensor_types=(JaxLike,),
                needs=replace(jax.FRAMEWORK.needs, host_align=None),
                read=self._read,
                wrap=self._wrap,
                record_stream=jax.FRAMEWORK.record_stream,
                immutable=True,
            )
        )

    def queue(self, device=0):
        return JaxLike.compute

    def compute_stream(self):
        """None stands for a JAX that is too old to tell."""
        return stream_on(0, JaxLike.compute.handle, JaxLike.compute) if self.tells_stream else None

    def _read(self, array, work_stream):
        capsule = array.__dlpack__(stream=work_stream(0).handle)
        return import_capsule(capsule, work_stream, self.compute_stream())

    def _wrap(self, view):
        capsule = view.capsule(ready_on=self._arrivals.handle, used_on=self.compute_stream())
        self.gpu.enqueue(JaxLike.compute, after=[self.gpu.enqueue(self._arrivals)])
        return JaxLike.over(import_capsule(capsule, gpus.default_stream))

    def collect(self):
        """The simulated one drops an import at once."""

    def donate(self, array):
        """Queue a step that overwrites its input. XLA gives up no buffer that is still exported."""
        if getattr(array, "exports", None):
            return False
        self.scribble(array)
        return True


class SimulatedRig:
    def __init__(self, seed):
        self.gpu = SimulatedGpus(seed)
        self.torch, self.cupy, self.jax = Torch(self.gpu), Cupy(self.gpu), Jax(self.gpu)

    def stream(self, kind, device=0):
        if kind in ("legacy", "per-thread"):
            return self.gpu.queue(LEGACY if kind == "legacy" else PER_THREAD, device)
        return self.gpu.new_queue(kind == "blocking", device)

    def keep_busy(self, stream):
        """Simulated streams are always as late as they may be."""

    def is_busy(self, stream):
        return not self.gpu.counts["synchronisation"]

    def finish(self):
        self.gpu.synchronize_device()

    def pinned(self, values):
        pages = self.gpu.host_block(values.nbytes, PINNED)[1].view(values.dtype)
        pages[:] = values.ravel()
        return pages.reshape(values.shape)

    def fill_late(self, pinned, values, stream):
        self.gpu.enqueue(stream, lambda: np.copyto(pinned, values))

    def live_bytes(self):
        return self.gpu.live

    @contextlib.contextmanager
    def capture(self):
        """Yields a function that replays what was captured."""
        self.finish()
        stream, graph = self.stream("non-blocking"), []

        def replay():
            for action in graph:
                self.gpu.enqueue(self.torch.queue(), action)

        stream.graph = graph
        with self.torch.on(stream):
            yield replay
        stream.graph = None
