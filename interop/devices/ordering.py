"""Orders CUDA work across streams, at a hand-over and around a copy."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from interop.devices import cuda, holds
from interop.stream import Stream


class Memory(Protocol):
    """The part of a `View` that ordering works on."""

    _owner: object
    _ready: Stream  # work queued here sees the data
    _home: Stream | None  # the producer writes, and its pool reuses the block, in this order

    @property
    def storage_nbytes(self) -> int: ...


def _record(stream: Stream) -> object:
    with cuda.on_device(stream.device) as runtime:
        return runtime.record(stream.reachable_handle)


def _wait(stream: Stream, event: object) -> None:
    with cuda.on_device(stream.device) as runtime:
        runtime.wait(stream.reachable_handle, event)


def _others(stream: Stream, memories: Iterable[Memory]) -> list[Stream]:
    """The other streams that use these memories, and that `stream` can be ordered against.

    No event crosses the edge of a graph capture: the order of replays is the caller's.
    """
    users = dict.fromkeys(user for memory in memories for user in (memory._ready, memory._home))
    return [
        user
        for user in users
        if user and user != stream and holds.is_capturing(user) == holds.is_capturing(stream)
    ]


def join(stream: Stream, earlier: Stream) -> None:
    """Make `stream` wait for the work now in `earlier`."""
    _wait(stream, _record(earlier))


def before_use(stream: Stream, memories: Sequence[Memory]) -> None:
    for other in _others(stream, memories):
        join(stream, other)


@contextlib.contextmanager
def copying(stream: Stream, memories: Sequence[Memory]) -> Iterator[None]:
    """Queue a copy on `stream` inside this, and no other stream's work can race with it."""
    before_use(stream, memories)
    try:
        yield
    finally:  # a copy that fails may have queued a part of itself
        _after_copy(stream, memories)


def _after_copy(stream: Stream, memories: Sequence[Memory]) -> None:
    """Keep producers from overwriting, and pools from reusing, what a queued copy touches."""
    foreign = [memory for memory in memories if memory._home != stream]
    others = _others(stream, memories)
    if not (foreign or others):
        return
    event = _record(stream)
    for other in others:
        _wait(other, event)
    if foreign and not holds.is_capturing(stream):
        holds.hold_until(event, stream, foreign, sum(memory.storage_nbytes for memory in foreign))


def hand_over(memory: Memory, stream: Stream | None) -> None:
    """Lend memory to a consumer's stream, or to a consumer that names none."""
    if stream is not None:
        before_use(stream, [memory])
    # Without a runtime the memory can only be described, and a hold would never end.
    if (stream is None or stream != memory._home) and cuda.available():
        if not isinstance(memory._owner, holds.Lease):
            memory._owner = holds.Lease(memory._owner, memory._ready.device, memory.storage_nbytes)
        memory._owner.lend(stream)


def wait_on_host(memory: Memory) -> None:
    before_use(memory._ready, [memory])
    cuda.runtime().synchronize(_record(memory._ready))
