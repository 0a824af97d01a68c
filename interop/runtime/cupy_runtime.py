# cython: annotation_typing=False
"""The `Runtime` interface over CuPy 13 and 14."""

import contextlib
from collections.abc import Iterator
from typing import Any

import cupy
from cupy.cuda import driver, nvrtc, runtime

from interop.device import CPU, CUDA, MANAGED, PINNED, Device, from_dlpack
from interop.kernels import source
from interop.runtime import exportable, libcuda
from interop.runtime.stream import LEGACY, Stream

_NOT_READY = 600  # cudaErrorNotReady
_PLACES = {
    runtime.memoryTypeDevice: CUDA,
    runtime.memoryTypeManaged: MANAGED,
    runtime.memoryTypeHost: PINNED,
}


def _as_cupy_stream(stream: Stream) -> Any:
    if stream.handle == LEGACY:
        return cupy.cuda.Stream.null  # the pool knows the default stream by handle 0
    if hasattr(cupy.cuda.Stream, "from_external"):
        return cupy.cuda.Stream.from_external(stream)
    return cupy.cuda.ExternalStream(stream.handle)


@contextlib.contextmanager
def using(stream: Stream) -> Iterator[object]:
    """Make a stream CuPy's current one. Its own `with` would undo one that was set by use()."""
    current = cupy.cuda.get_current_stream()
    wrapper = _as_cupy_stream(stream).use()
    try:
        yield wrapper
    finally:
        current.use()


def describe_nvrtc() -> str:
    return ".".join(map(str, nvrtc.getVersion()))


def describe_devices() -> dict[str, str]:
    cards = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return {
        f"cuda:{index}": f"{card['name'].decode()}, sm_{card['major']}{card['minor']}"
        for index, card in enumerate(cards)
    }


class CupyRuntime:
    device_count = staticmethod(runtime.getDeviceCount)
    current_device = staticmethod(runtime.getDevice)
    primary_context = staticmethod(libcuda.primary_context)
    current_context = staticmethod(driver.ctxGetCurrent)
    set_context = staticmethod(driver.ctxSetCurrent)
    current_stream = staticmethod(cupy.cuda.get_current_stream)
    record = staticmethod(runtime.eventRecord)
    record_context = staticmethod(libcuda.record_context)
    wait = staticmethod(runtime.streamWaitEvent)
    synchronize = staticmethod(runtime.eventSynchronize)
    launch = staticmethod(driver.launchKernel)
    ignore_captures = staticmethod(libcuda.relax_capture_mode)
    is_capturing = staticmethod(runtime.streamIsCapturing)
    synchronize_stream = staticmethod(runtime.streamSynchronize)
    synchronize_device = staticmethod(runtime.deviceSynchronize)
    uuid = staticmethod(exportable.uuid)
    create_exportable = staticmethod(exportable.create)
    map_exported = staticmethod(exportable.attach)
    unmap = staticmethod(exportable.detach)

    def __init__(self) -> None:
        self._located = runtime.memoryTypeHost, 0, Device(PINNED)
        # Looked up once, for the warm path.
        self._current_stream, self._alloc = cupy.cuda.get_current_stream, cupy.cuda.alloc
        self._attributes = runtime.pointerGetAttributes

    def locate(self, pointer: int) -> Device:
        attributes = self._attributes(pointer)
        kind, device = attributes.type, attributes.device
        last_kind, last_device, place = self._located
        if kind != last_kind or device != last_device:
            place = from_dlpack(_PLACES.get(kind, CPU), max(device, 0))
            self._located = kind, device, place
        return place

    def allocate(self, nbytes: int, stream: Stream) -> tuple[int, object]:
        if (self._current_stream().ptr or LEGACY) == stream.current_handle():
            block = self._alloc(nbytes)
            return block.ptr, block
        with using(stream) as wrapper:
            block = self._alloc(nbytes)
        # Under malloc_async a block is freed on its stream only if the wrapper is still alive,
        # and a tuple drops its last item first.
        return block.ptr, (wrapper, block)

    def free_cached(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def allocate_pinned(self, nbytes: int) -> tuple[int, object]:
        block = cupy.cuda.PinnedMemory(nbytes, runtime.hostAllocPortable)
        return block.ptr, block

    def new_event(self) -> int:
        return int(runtime.eventCreateWithFlags(runtime.eventDisableTiming))

    def is_done(self, event: int) -> bool:
        # Event.done is also False after a device error, which would hold memory for ever.
        status = runtime.eventQuery(event)
        if status != _NOT_READY:
            runtime.check_status(status)
        return not status

    def memcpy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        runtime.memcpyAsync(dst, src, nbytes, runtime.memcpyDefault, stream)

    def memcpy_peer(self, dst: int, src: int, src_device: int, nbytes: int, stream: int) -> None:
        runtime.memcpyPeerAsync(dst, runtime.getDevice(), src, src_device, nbytes, stream)

    def compile(self, options: tuple[str, ...]) -> Any:
        return cupy.RawKernel(source(), "strided_copy", options).kernel
