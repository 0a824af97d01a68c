# cython: annotation_typing=False
"""Blocks on a GPU, and the reused pinned buffers that transfers pass through."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from interop.errors import UnsupportedError
from interop.runtime import _host_memory, cuda, gpus, holds
from interop.runtime.stream import Stream

T = TypeVar("T")
Block = tuple[int, object]  # an address, and what owns it

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
ALIGN = 256  # of every block on a GPU
STAGING_BYTES = 4 << 20

#: The pools that the program uses anyway, tried before CuPy's. Each may decline a stream.
allocators: list[Callable[[int, Stream], Block | None]] = []
#: Each gives back what a higher layer keeps for reuse.
caches: list[Callable[[], None]] = []


def check_room(nbytes: int) -> None:
    """Overcommitted host memory would be granted, and the process killed while it is filled."""
    if nbytes > PHYSICAL_BYTES:
        raise MemoryError(
            f"a copy of this tensor needs {nbytes:,} bytes, more than this machine has; copy it in "
            "slices, or share it with a target that takes its strides"
        )


def with_room(allocate: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    """If the call fails, free what we keep and try again. Its last argument is the stream."""
    try:
        return allocate(*arguments)
    except (MemoryError, RuntimeError):  # torch's OutOfMemoryError is the latter
        if not gpus.available() or cuda.is_capturing(arguments[-1]):
            raise
        release_memory()
    return allocate(*arguments)


def allocate(nbytes: int, stream: Stream) -> Block:
    """A block that `stream` may use at once, and reuse once its owner is dropped."""
    _refuse_capture(stream)
    return with_room(_from_any_pool, (nbytes, stream))


def _from_any_pool(nbytes: int, stream: Stream) -> Block:
    for allocator in allocators:
        block = allocator(nbytes, stream)
        if block is not None:
            return block
    return from_cupy(nbytes, stream)


def from_cupy(nbytes: int, stream: Stream) -> Block:
    _refuse_capture(stream)
    return cuda.allocate(nbytes, stream)


def _refuse_capture(stream: Stream) -> None:
    if cuda.is_capturing(stream):
        raise UnsupportedError(
            "this call needs memory that a graph capture cannot use safely; capture only copies "
            "between torch tensors on one device, or copy_into a tensor that was allocated before"
        )


def release_memory() -> bool:
    """Give back all the memory that interop holds or caches, once the GPUs are done with it.

    True if any was held for their work.
    """
    found = holds.release_all()
    started = gpus.started()
    if started:  # a forked child must leave its parent's buffers alone
        for ring in _rings:
            ring.empty()
    for gpu in started:
        gpu.call(gpu.runtime.free_cached, ())
    _host_memory.release_kept_blocks()
    for empty in caches:
        empty()
    return found


@dataclass(slots=True)
class Staged:
    """A pinned buffer, and the event after which the device no longer uses it."""

    address: int
    owner: object
    event: cuda.Event | None = None


class _Ring:
    """Buffers of one size. It grows to `most` before it waits for the oldest."""

    def __init__(self, nbytes: int, most: int) -> None:
        self.nbytes, self._most = nbytes, most
        self._idle: deque[Staged] = deque()

    def take(self, device: int) -> Staged:
        with contextlib.suppress(IndexError):
            oldest = self._idle.popleft()
            if oldest.event is None or cuda.is_done(oldest.event):
                return oldest
            if len(self._idle) + 1 >= self._most:
                try:
                    cuda.synchronize(oldest.event)
                except BaseException:
                    self._idle.appendleft(oldest)
                    raise
                return oldest
            self._idle.appendleft(oldest)
        return Staged(*cuda.on_device(device, gpus.runtime().allocate_pinned, self.nbytes))

    def give_back(self, buffer: Staged) -> None:
        self._idle.append(buffer)

    def empty(self) -> None:
        with contextlib.suppress(IndexError):
            while buffer := self._idle.popleft():
                if buffer.event is not None:
                    cuda.synchronize(buffer.event)


# Small uploads get many buffers, so that they do not stall behind a busy stream.
_rings = (_Ring(128 << 10, most=128), _Ring(STAGING_BYTES, most=6))


@contextlib.contextmanager
def staging(nbytes: int, stream: Stream) -> Iterator[Staged]:
    """Borrow a pinned buffer of up to `STAGING_BYTES`. Set its event if the device uses it."""
    ring = next(ring for ring in _rings if nbytes <= ring.nbytes)
    buffer = ring.take(stream.device)
    try:
        yield buffer
    finally:
        ring.give_back(buffer)
