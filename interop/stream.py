"""CUDA streams as values: which queue is meant, and whether it may be used later."""

import operator
import threading
from dataclasses import dataclass, field
from typing import Any

from interop.errors import ArgumentError

LEGACY, PER_THREAD = 1, 2


@dataclass(frozen=True, slots=True)
class Stream:
    """A stream of one device. Build it with `stream_on`."""

    handle: int
    device: int
    thread: threading.Thread | None = None  # handle 2 names another stream in each thread
    # Keeps the stream alive. Without one, its owner may destroy it once the call has returned.
    keeper: object = field(default=None, compare=False, repr=False)

    @property
    def lasts(self) -> bool:
        return self.handle in (LEGACY, PER_THREAD) or self.keeper is not None

    @property
    def reachable_handle(self) -> int:
        """A handle by which this thread can order work against this stream."""
        if self.thread is None or self.thread is threading.current_thread():
            return self.handle
        return LEGACY  # which waits for, and holds up, every per-thread stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.reachable_handle


def stream_on(device: int, handle: int, keeper: object = None) -> Stream:
    thread = threading.current_thread() if handle == PER_THREAD else None
    return Stream(handle or LEGACY, device, thread, keeper)


def read_stream(stream: Any) -> tuple[int, object]:
    """The handle of a ``stream=`` argument, and the object that keeps it alive, if any."""
    keeper = stream
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif hasattr(stream, "cuda_stream"):  # torch, Paddle, Warp
        handle = stream.cuda_stream or 0
    elif hasattr(stream, "ptr"):  # CuPy 13
        handle = stream.ptr
    else:
        handle, keeper = stream, None
    if isinstance(handle, bool) or not hasattr(handle, "__index__") or not 0 <= handle < 1 << 63:
        raise ArgumentError(
            f"stream={stream!r} is not a CUDA stream; pass a framework's stream object or its "
            "handle (1 is the default stream, 2 the per-thread one)"
        )
    # Such a wrapper does not own its stream, so holding it keeps nothing alive.
    borrowed = type(stream).__name__ == "ExternalStream"
    return operator.index(handle), None if borrowed else keeper
