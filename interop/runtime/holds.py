# cython: annotation_typing=False
"""Holds lent CUDA memory that cannot go back to its pool yet, until an event has passed.

A pool reuses a freed block at once, in the order of one stream. Where we know that stream, a
`Storage` that dies makes it wait for the borrowers. Only otherwise does the block come here.
Destructors call in, so they take no lock; letting go twice does no harm.
"""

import atexit
import contextlib
import gc
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from interop.runtime import cuda, gpus
from interop.runtime.stream import Stream

# A block's owner and anchor; the stream that its pool follows; its borrowers. None is an unknown
# stream.
Loan = tuple[object, object, Stream | None, tuple[Stream | None, ...]]

FENCE_BYTES = 64 << 20  # a fence breaks any thread's graph capture, so it is kept rare
BYTE_CAP = 1 << 30
_LEAST_CHARGE = 1 << 20  # a block of unknown size may be far larger than the view of it
# Each pass of the watcher takes the GIL from the program, so it is in no hurry for less than this.
_URGENT_BYTES = 16 << 20
_POLL_SECONDS, _DOZE_SECONDS, _PATIENCE_SECONDS = 0.001, 0.02, 10


class _Hold:
    __slots__ = ("block", "borrowers", "device", "events", "home", "kept", "nbytes")

    def __init__(self, loan: Loan, device: int, block: int, nbytes: int) -> None:
        self.kept: object = loan
        _, _, self.home, self.borrowers = loan
        self.device, self.block = device, block or id(self)
        self.nbytes = max(nbytes, _LEAST_CHARGE)
        self.events: list[cuda.Event] = []  # none until they are recorded


# Blocks that need only the watcher, by their borrowers: their total size, then what keeps each.
# Flat, since an object for each would set the garbage collector off.
_arrivals: dict[tuple[Any, ...], list[Any]] = {}
held: dict[_Hold, None] = {}  # oldest first
pressing: dict[_Hold, None] = {}  # those of them that `tidy` can help, or must keep in bounds
watcher: list[threading.Thread] = []  # empty before the first loan, and once Python is exiting
_passing = [threading.RLock()]  # held while the watcher has holds in its hands
_news: queue.SimpleQueue[bool] = queue.SimpleQueue()  # wakes the watcher; False ends it
_hurry: queue.SimpleQueue[None] = queue.SimpleQueue()  # ends its doze


def keep(loan: Loan, device: int, block: int, nbytes: int, has_home: bool) -> None:
    owner, anchor, home, borrowers = loan
    needs_only_watcher = has_home and home is None
    for borrower in borrowers:  # `in` would compare each one slowly
        needs_only_watcher &= borrower is not None
    if needs_only_watcher:
        group = _arrivals.get(borrowers)
        is_news = group is None
        if group is None:
            group = _arrivals[borrowers] = [0]
        group[0] = total = group[0] + (nbytes if block else max(nbytes, _LEAST_CHARGE))
        group.append(owner)
        group.append(anchor)
    else:
        hold = _Hold(loan, device, block, nbytes)
        pressing[hold] = held[hold] = None
        is_news, total = True, _URGENT_BYTES
    if is_news and _news.empty():
        _news.put(True)
    if total >= _URGENT_BYTES and _hurry.empty():
        _hurry.put(None)


def _gather_arrivals() -> None:
    """One hold serves all the blocks that have the same borrowers."""
    with contextlib.suppress(KeyError):
        while arrival := _arrivals.popitem():
            streams, group = arrival
            held[_Hold((group, None, None, streams), streams[0].device, 0, group[0])] = None


def _release(holds: Iterable[_Hold]) -> None:
    for hold in holds:
        held.pop(hold, None)
        pressing.pop(hold, None)
        hold.kept = None


def _bytes_of(holds: Iterable[_Hold]) -> int:
    return sum({hold.block: hold.nbytes for hold in holds}.values())


def _record(holds: list[_Hold]) -> None:
    """Give these their events, where every borrower is known and can take one now."""
    events: dict[Stream | None, cuda.Event | None] = {None: None}
    for hold in holds:
        if not hold.events:
            for stream in hold.borrowers:
                if stream is not None and stream not in events:
                    events[stream] = cuda.record_outside_capture(stream)
            found = [event for stream in hold.borrowers if (event := events[stream])]
            if len(found) == len(hold.borrowers):
                hold.events = found


def start_watching() -> None:
    """Called at a loan, since a destructor must not start a thread."""
    watcher.append(thread := threading.Thread(target=_watch, name="interop-holds", daemon=True))
    thread.start()
    gc.callbacks.append(_wait_in_full_collection)


def _watch() -> None:
    """Lets go of held memory once its events have passed, with no call from the user."""
    while _news.get():
        if _bytes_of(held.copy()) < _URGENT_BYTES:
            with contextlib.suppress(queue.Empty):
                _hurry.get(timeout=_DOZE_SECONDS)
        time.sleep(_POLL_SECONDS)
        with _passing[0]:
            if _release_passed():
                _news.put(True)


def _release_passed() -> bool:
    """True if there is more to wait for."""
    _gather_arrivals()
    holds = [hold for hold in list(held) if hold.events or None not in hold.borrowers]
    if not (holds and watcher):
        return False
    gpus.runtime().ignore_captures()
    _record(holds)
    late: list[tuple[Stream | None, ...]] = []  # the later holds of these borrowers need no query
    for hold in holds:
        if hold.events and hold.borrowers not in late:
            with contextlib.suppress(RuntimeError):  # a failed GPU tells its own user
                if all(map(cuda.is_done, hold.events)):
                    _release([hold])
                else:
                    late.append(hold.borrowers)
    return _news.empty()


def _wait_in_full_collection(phase: str, details: dict[str, int]) -> None:
    """CuPy's pool collects garbage before it runs out of memory, so that is our last chance."""
    if phase != "start" or details["generation"] != 2 or threading.current_thread() in watcher:
        return
    if _arrivals and _passing[0].acquire(timeout=1):
        _gather_arrivals()
        _passing[0].release()
    holds = held.copy().keys() - pressing.copy().keys()
    deadline = time.monotonic() + _PATIENCE_SECONDS * (_bytes_of(holds) >= FENCE_BYTES)
    while watcher and any(hold in held for hold in holds) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


@atexit.register
def _stop_watching() -> None:
    while watcher:
        _news.put(False)
        watcher.pop().join(timeout=1)


def tidy(is_any_capturing: Callable[[], bool]) -> None:
    """What only a caller's own thread may do for held memory. Blocks only past `BYTE_CAP`."""
    holds = list(pressing)
    for hold in holds:
        if hold.home is not None and cuda.hand_back(hold.home, hold.borrowers):
            _release([hold])
    holds = [hold for hold in holds if hold in pressing]
    unfenced = [hold for hold in holds if not hold.events and None in hold.borrowers]
    needs_fence = sum([hold.nbytes for hold in unfenced]) >= FENCE_BYTES
    # One block alone counts for nothing, since slices of it come and go.
    over = len({hold.block for hold in holds}) > 1 and _bytes_of(holds) > BYTE_CAP
    if (needs_fence or over) and not is_any_capturing():
        _fence(unfenced)
        if over:
            _wait_for(holds)


def _fence(holds: list[_Hold]) -> None:
    """One event after all the work on a device stands in for the streams that nobody named."""
    for device in {hold.device for hold in holds}:
        fence = cuda.record_device(device)
        for hold in holds:
            if fence is not None and hold.device == device:
                hold.events = [fence]
    _news.put(True)


def _wait_for(holds: list[_Hold]) -> None:
    _record(holds)
    for device in {hold.device for hold in holds if not hold.events}:
        cuda.on_device(device, gpus.runtime().synchronize_device)
    for event in {event for hold in holds for event in hold.events}:
        cuda.synchronize(event)
    _release(holds)


def release_all() -> bool:
    """Wait for the work that memory is held for, and let go of it. True if there was any."""
    found = False
    while True:  # letting go of a tensor can end another's loan
        with _passing[0]:
            _gather_arrivals()
            holds = list(held)
        if not holds:
            return found
        found = True
        _wait_for(holds)


def _forget_watcher() -> None:
    """A forked child has no watcher, and cannot use its parent's CUDA memory."""
    _passing[0] = threading.RLock()
    for parents in (watcher, held, pressing, _arrivals):
        _inherited.append(parents.copy())
        parents.clear()


_inherited: list[object] = []  # never freed, since that would call CUDA
os.register_at_fork(after_in_child=_forget_watcher)
