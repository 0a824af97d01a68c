# cython: annotation_typing=False
"""CUDA calls on streams and events, each made with the right device current."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from interop.device import CPU, CURRENT, HOST, Device, as_device
from interop.errors import UnsupportedError
from interop.runtime import gpus
from interop.runtime.stream import LEGACY, Stream

T = TypeVar("T")


class Event:
    def __init__(self, gpu: gpus.Gpu, handle: int) -> None:
        self.gpu, self.handle = gpu, handle

    def __del__(self) -> None:
        self.gpu.spare_events.append(self.handle)


def on_device(device: int, call: Callable[..., T], *arguments: object) -> T:
    """Call something with a device current, and then restore the one that was."""
    return gpus.numbered(device).call(call, arguments)


def record(stream: Stream) -> Event:
    """A new event that follows all the work now in `stream`."""
    gpu = gpus.numbered(stream.device)
    previous = gpu.enter()
    try:
        event = Event(gpu, gpu.take_event())
        gpu.record(event.handle, stream.current_handle())
        return event
    finally:
        gpu.leave(previous)


def record_device(device: int) -> Event | None:
    """A new event that follows all the work now on a device; None if the driver has none."""
    gpu = gpus.numbered(device)
    previous = gpu.enter()
    try:
        event = Event(gpu, gpu.take_event())
        return event if gpu.runtime.record_context(gpu.context, event.handle) else None
    finally:
        gpu.leave(previous)


def is_done(event: Event) -> bool:
    return event.gpu.call(event.gpu.runtime.is_done, (event.handle,))


def synchronize(event: Event) -> None:
    event.gpu.call(event.gpu.runtime.synchronize, (event.handle,))


def locate(pointer: int, near: int) -> Device:
    """Asked on a device that is in use anyway, since asking would start the current one."""
    gpu = gpus.numbered(near)
    previous = gpu.enter()
    try:
        return gpu.locate(pointer)
    finally:
        gpu.leave(previous)


def allocate(nbytes: int, stream: Stream) -> tuple[int, object]:
    gpu = gpus.numbered(stream.device)
    previous = gpu.enter()
    try:
        return gpu.allocate(nbytes, stream)
    finally:
        gpu.leave(previous)


def memcpy(dst: int, src: int, nbytes: int, stream: Stream) -> None:
    gpu = gpus.numbered(stream.device)
    gpu.call(gpu.runtime.memcpy, (dst, src, nbytes, stream.current_handle()))


def finish(stream: Stream) -> None:
    """Block the host until the work now in `stream` is over."""
    gpu = gpus.numbered(stream.device)
    gpu.call(gpu.runtime.synchronize_stream, (stream.current_handle(),))


def is_capturing(stream: Stream) -> bool:
    # The default stream never captures, and asking it fails while a blocking stream does.
    if stream.is_legacy or (handle := stream.current_handle()) == LEGACY:
        return False
    gpu = gpus.numbered(stream.device)
    previous = gpu.enter()
    try:
        return gpu.is_capturing(handle)
    finally:
        gpu.leave(previous)


def join(stream: Stream, earlier: Stream) -> None:
    """Make `stream` wait for the work now in `earlier`.

    No event crosses the edge of a graph capture: the order of replays is the caller's.
    """
    gpu = gpus.numbered(stream.device)
    later, sooner = stream.current_handle(), earlier.current_handle()
    if stream.device is not earlier.device and stream.device != earlier.device:
        if is_capturing(stream) == is_capturing(earlier):
            event = record(earlier)
            gpu.call(gpu.wait, (later, event.handle))
        return
    previous = gpu.enter()
    try:
        captured = later != LEGACY and gpu.is_capturing(later)
        earlier_captured = sooner != LEGACY and gpu.is_capturing(sooner)
        if captured == earlier_captured:
            gpu.join(later, sooner)
    finally:
        gpu.leave(previous)


def record_outside_capture(stream: Stream) -> Event | None:
    """None if the stream captures, even if that begins meanwhile, or is no longer good."""
    with contextlib.suppress(RuntimeError):
        gpu, handle = gpus.numbered(stream.device), stream.current_handle()
        if not gpu.call(gpu.is_capturing, (handle,)):
            event = record(stream)
            return None if gpu.call(gpu.is_capturing, (handle,)) else event
    return None


def hand_back(home: Stream, borrowers: tuple[Stream | None, ...]) -> bool:
    """Make a block's home stream wait for its borrowers, at a moment when anything may capture.

    False if one of them is unknown, captures, or is no longer good.
    """
    try:
        gpu, handle = gpus.numbered(home.device), home.current_handle()
        previous = gpu.enter()
        try:
            for borrower in borrowers:
                if borrower is None or gpu.is_capturing(handle):
                    return False
                if gpu.is_capturing(sooner := borrower.current_handle()):
                    return False
                gpu.join(handle, sooner)
        finally:
            gpu.leave(previous)
    except RuntimeError:
        return False
    return True


def placed(device: object) -> Device:
    """Where memory is that a caller says is on `device`; pinned and managed memory stay so."""
    place = device if type(device) is Device else as_device(device)
    if not place.is_gpu:
        return HOST if place.type == CPU else place
    return place if place.id != CURRENT else Device(place.type, existing_device(CURRENT))


def existing_device(device: int) -> int:
    """Check a device id; a negative one stands for the current device."""
    cuda = gpus.runtime()
    if device >= cuda.device_count():
        raise UnsupportedError(
            f"there is no cuda:{device}; use a device from cuda:0 to cuda:{cuda.device_count() - 1}"
        )
    return cuda.current_device() if device < 0 else device
