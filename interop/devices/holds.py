"""Keeps CUDA memory from its pool until the work that may use it has finished.

Pools reuse a freed block at once, in the order of one stream. Memory that other streams use
waits here instead, and is let go by later calls: a deleter may run where CUDA calls are forbidden.
"""

import threading
from collections import deque
from dataclasses import dataclass, field

from interop.devices import cuda
from interop.stream import Stream

BYTE_CAP = 1 << 30
# A small view can keep a large block, and each hold costs an event, so none counts for less.
_LEAST_CHARGE = 1 << 20


@dataclass(slots=True)
class _Hold:
    kept: object
    device: int
    nbytes: int
    streams: set[Stream | None] = field(default_factory=set)  # None: one we cannot record on
    event: object = None


_arrivals: deque[_Hold] = deque()  # appended to without the lock, from any thread
_waiting: dict[Stream | None, deque[_Hold]] = {}
_held_bytes = 0
_lock = threading.Lock()


class Lease:
    """Stands in for a tensor's owner, and remembers the streams that the tensor was lent to."""

    __slots__ = ("_hold",)

    def __init__(self, owner: object, device: int, nbytes: int) -> None:
        self._hold = _Hold(owner, device, nbytes)

    def lend(self, stream: Stream | None) -> None:
        self._hold.streams.add(stream if stream is not None and stream.lasts else None)

    def __del__(self, arrivals: deque[_Hold] = _arrivals) -> None:  # globals are gone at exit
        arrivals.append(self._hold)


def hold_until(event: object, stream: Stream, kept: object, nbytes: int) -> None:
    _arrivals.append(_Hold(kept, stream.device, nbytes, {stream}, event))


def is_capturing(stream: Stream) -> bool:
    return cuda.runtime().is_capturing(stream.reachable_handle)


def release_finished(*active: Stream | None) -> None:
    """Let go of what is no longer in use. Blocks only past `BYTE_CAP`.

    Does nothing while one of the caller's `active` streams captures a graph, which a query of an
    event or a synchronisation would break.
    """
    if not (_arrivals or _waiting) or any(is_capturing(stream) for stream in active if stream):
        return
    if _lock.acquire(blocking=False):
        try:
            released = _collect(wait=False)
            if _held_bytes > BYTE_CAP:
                released += _collect(wait=True)
        finally:
            _lock.release()  # before `released` dies: a producer's deleter may call us


def release_memory() -> bool:
    """Wait for the GPUs, and let go of all memory held for their work. True if there was any."""
    found = False
    while _arrivals or _waiting:  # letting go of one tensor can end the lease of another
        with _lock:
            released = _collect(wait=True)
        if not released:
            break
        found = True
        released.clear()
    return found


def _collect(wait: bool) -> list[_Hold]:
    """Take the finished holds out of their queues; with `wait`, finish them first."""
    global _held_bytes
    _admit_arrivals()
    if wait:
        for device in {hold.device for queue in _waiting.values() for hold in queue}:
            with cuda.on_device(device) as runtime:
                runtime.synchronize_device()
    released = []
    for stream, queue in list(_waiting.items()):
        while queue and (wait or (stream and cuda.runtime().is_done(queue[0].event))):
            released.append(queue.popleft())
            _held_bytes -= released[-1].nbytes
        if not queue:
            del _waiting[stream]
    return released


def _admit_arrivals() -> None:
    global _held_bytes
    for _ in range(len(_arrivals)):
        arrival = _arrivals[0]
        # A synchronisation ends the work of every stream, so one unknown stream speaks for all.
        for stream in [None] if None in arrival.streams else arrival.streams:
            event = arrival.event
            if stream is not None and event is None:
                if is_capturing(stream):
                    stream = None
                else:
                    with cuda.on_device(stream.device) as runtime:
                        event = runtime.record(stream.reachable_handle)
            charge = max(arrival.nbytes, _LEAST_CHARGE)
            hold = _Hold(arrival.kept, arrival.device, charge, event=event)
            _waiting.setdefault(stream, deque()).append(hold)
            _held_bytes += charge
        _arrivals.popleft()
