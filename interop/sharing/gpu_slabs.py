"""Slabs in a GPU's memory.

Their views have no home stream, since any stream of any process may use them. So the usual rules
make each copy into or out of one wait for its event before it returns. An interprocess event would
order no tensor that is open already, and is undefined once the process that made it has gone.
"""

import contextlib
import os
import sys
import uuid
from collections.abc import Callable

from interop.device import CUDA, Device
from interop.errors import UnsupportedError
from interop.runtime import cuda, gpus, memory
from interop.runtime.stream import Stream
from interop.sharing.descriptors import Descriptor


class GpuMapping:
    """A stream that borrows it keeps it alive, as with any producer's block."""

    def __init__(self, device: int, address: int, nbytes: int) -> None:
        self.device, self.address, self.nbytes = Device(CUDA, device), address, nbytes
        self._gpu = gpus.numbered(device)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing() or self._gpu.process != os.getpid():
            return  # a forked child cannot call CUDA
        with contextlib.suppress(RuntimeError):  # a failed GPU tells its own user
            self._gpu.call(self._gpu.runtime.unmap, (self.address, self.nbytes))


class GpuSlab:
    def __init__(self, descriptor: Descriptor, nbytes: int, gpu: bytes) -> None:
        self.descriptor, self.nbytes, self.gpu = descriptor, nbytes, gpu

    def map(self) -> GpuMapping:
        runtime = gpus.runtime()
        for device in range(runtime.device_count()):
            if runtime.uuid(device) == self.gpu:
                arguments = device, self.descriptor.number, self.nbytes
                address = cuda.on_device(device, runtime.map_exported, *arguments)
                return GpuMapping(device, address, self.nbytes)
        raise UnsupportedError(
            f"these tensors are on GPU-{uuid.UUID(bytes=self.gpu)}, which this process cannot see; "
            "add it to CUDA_VISIBLE_DEVICES, or share them with device='cpu'"
        )


def allocate(nbytes: int, device: int) -> tuple[GpuSlab, GpuMapping]:
    try:
        number, address, whole = memory.with_room(_create, (nbytes, gpus.default_stream(device)))
    except MemoryError as error:
        raise MemoryError(
            f"a slab of {nbytes:,} bytes does not fit on cuda:{device}; give back what your "
            "framework caches, as torch.cuda.empty_cache() does, or pass device='cpu'"
        ) from error
    except RuntimeError as error:
        raise UnsupportedError(
            f"cuda:{device} gave no memory that other processes can map ({error}); some "
            "virtual GPUs have none, so pass device='cpu'"
        ) from error
    mapping = GpuMapping(device, address, whole)
    return GpuSlab(Descriptor(number), whole, gpus.runtime().uuid(device)), mapping


def _create(nbytes: int, stream: Stream) -> tuple[int, int, int]:
    return cuda.on_device(stream.device, gpus.runtime().create_exportable, stream.device, nbytes)
