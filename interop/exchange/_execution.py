"""Compiled. Carries out a decision: shares the memory or fills a copy, and hands it over."""

import operator

import cython
from cython.cimports.interop._strides import WILD, as_tuple
from cython.cimports.interop.exchange._adapters import Adapter, unattached
from cython.cimports.interop.exchange._decision import COPY, KEEP, LEAVE, REPEAT, SHARE, Step
from cython.cimports.interop.runtime._storage import Storage, storage_of
from cython.cimports.interop.runtime.cuda import is_capturing
from cython.cimports.interop.runtime.gpus import available
from cython.cimports.interop.runtime.memory import with_room
from cython.cimports.interop.runtime.ordering import before_use
from cython.cimports.interop.runtime.stream import Stream
from cython.cimports.interop.views._view import (
    FRESH,
    LAZY,
    NO_CHANNEL,
    PROMISED,
    SWAPPED,
    VETTED,
    View,
)
from cython.cimports.interop.views.abi import CPU
from cython.cimports.libc.stdint import int64_t, uintptr_t

from interop.exchange import reasons
from interop.frameworks import registry
from interop.runtime import holds, memory, ordering
from interop.views import exports

PHYSICAL_BYTES = cython.declare(int64_t, memory.PHYSICAL_BYTES)
pressing = cython.declare(dict, holds.pressing)
KEPT_BY_STEP = cython.declare(Storage, storage_of(None))  # stands for any host result
GPU_ALIGN = cython.declare(int64_t, memory.ALIGN)


@cython.cfunc
def stream_for(step: Step, feeding: object) -> object:
    """The stream for this tensor's CUDA work, if there is any.

    `feeding` is the stream of the tensor that the data comes from.
    """
    source: View = step.source
    if step.device_type == CPU and not source.on_gpu():
        return None
    device: cython.int = source.device_id if step.device_type == CPU else step.device_id
    own = source.storage.ready if source.on_gpu() and source.device_id == device else None
    chosen: cython.bint = step.options.stream is not None
    # The target has just said which stream is current.
    asked_already: cython.bint = own is not None and (own is step.told or step.origin is step.goal)
    asked_already &= not chosen
    stream = own if asked_already else step.work_stream(device, own)
    # Work on a tensor of a graph capture belongs in the graph, unless `stream` is a branch of it.
    foreign: cython.bint = feeding is not None and feeding is not stream and not chosen
    if foreign and captures_on(feeding, device) and not is_capturing(stream):
        stream = feeding
    if pressing and not is_capturing(stream):
        holds.tidy(registry.is_any_capturing)
    return stream


@cython.cfunc
def captures_on(feeding: Stream, device: cython.int) -> cython.bint:
    if feeding.is_legacy or feeding.device != device:
        return False
    return available() and is_capturing(feeding)


@cython.cfunc
def note_use(step: Step, stream: object) -> cython.int:
    """The source is about to be used on `stream`; None is one that is not known yet.

    Its home stream will wait for that, but may not be the one that allocated it.
    """
    storage: Storage = step.source.storage
    if storage.home is None or stream is storage.home or step.source.measured.size == 0:
        return 0
    if step.origin.record_stream is not None:
        storage.pool_follows_home = step.origin.record_stream(step.tensor, storage.home)
    if stream is not None and not storage.pool_follows_home and step.device_type != CPU:
        local: cython.bint = cython.cast(Stream, stream).device == step.source.device_id
        storage.lend(stream if local else storage.ready)
    return 0


@cython.cfunc
def carry_out(step: Step, batches: dict | None) -> cython.int:
    """With `batches`, copies may only be gathered there, and must be flushed before `finish`."""
    if step.action == SHARE:
        share(step, stream_for(step, step.source.storage.ready))
    elif step.action == COPY:
        stream = stream_for(step, step.source.storage.ready)
        allocate(step, stream)
        note_use(step, stream)
        fill(step, step.result, stream, batches)
    return 0


@cython.cfunc
def fill(step: Step, result: View, stream: object, batches: dict | None) -> cython.int:
    if step.pieces is not None:
        return gather(step, result, stream, batches)
    saturated: cython.bint = False
    if step.scaled is None:
        saturated = result.write(step.source, step.cast, NO_CHANNEL, stream, batches)
    for cast, axis, part in step.scaled or ():
        dst: View = result
        src: View = step.source
        if part is not None:
            dst, src = dst.at(dst.rank + part[0], part[1]), src.at(src.rank + part[0], part[1])
        channel: cython.int = NO_CHANNEL if axis is None else dst.rank + axis
        saturated |= dst.write(src, cast, channel, stream, batches)
    if saturated:
        raise reasons.out_of_range(step.source, step.goal.framework)
    return 0


@cython.cfunc
def gather(step: Step, result: View, stream: object, batches: dict | None) -> cython.int:
    piece: Step
    for piece, corner in step.pieces if result.measured.size else ():
        offset = sum(map(operator.mul, corner, result.strides)) * result.element.size
        if not result.on_gpu():
            stream = stream_for(piece, piece.source.storage.ready)
        note_use(piece, stream)
        block: View = result.as_strided(piece.source.shape, result.strides, offset=offset)
        fill(piece, block, stream, batches)
    return 0


@cython.cfunc
def rehearse(step: Step) -> cython.int:
    """Raise what `carry_out` would, beyond the decision."""
    if step.action != COPY or step.source.storage.base == exports.IMAGINARY:
        return 0
    if step.cast is not None and step.cast.checked:
        stream = stream_for(step, step.source.storage.ready)
        scratch: View = step.result.clone()
        memory.check_room(0 if scratch.on_gpu() else scratch.stop)
        scratch.allocate(1, stream)
        fill(step, scratch, stream, None)
    return 0


@cython.cfunc
def allocate(step: Step, stream: object) -> cython.int:
    """From the target's own allocator if it has one, so that the result is like its others."""
    result: View = step.result
    goal: Adapter = step.goal
    made = None
    if step.device_type == CPU:
        if result.stop > PHYSICAL_BYTES:
            memory.check_room(result.stop)
        if goal.allocate_host is not None and step.align <= 64:
            made = goal.allocate_host(result)
    elif goal.allocate is not None and step.align <= GPU_ALIGN:
        shape, strides = as_tuple(result.rank, result.sizes), as_tuple(result.rank, result.steps)
        made = with_room(goal.allocate, (shape, strides, result.element.dtype, stream))
    if made is None:
        return result.allocate(step.align, stream)
    address: uintptr_t
    step.made, address = made
    result.data, result.storage = cython.cast(cython.p_char, address), KEPT_BY_STEP
    if step.device_type != CPU:
        result.storage = storage_of(step.made)
        result.storage.ready = result.storage.home = stream
    return 0


@cython.cfunc
def share(step: Step, stream: object) -> cython.int:
    source: View = step.source
    origin: Adapter = step.origin
    goal: Adapter = step.goal
    storage: Storage = source.storage
    # A framework's own alias needs no anchor, unless it goes to another stream.
    aliased: cython.bint = origin is goal and origin.alias is not None and stream is storage.home
    if origin.anchor is not None and storage.anchor is None and not aliased:
        storage.anchor = origin.anchor(step.tensor, source)
    if origin.written is not None and (goal.is_view or origin is goal):
        remember_tensor(step)
    if source.on_gpu():
        hand_over(step, stream)
    if goal is not unattached:
        # Importers refuse pinned and managed memory under those names.
        source.device_type, source.device_id = step.device_type, step.device_id
        if source.measured.size == 0 or source.measured.traits & WILD or goal.canonical:
            source.make_canonical()
    if step.options.canonical:
        source.make_canonical()
    source.flags &= ~(LAZY | SWAPPED)  # which only an empty tensor can have here
    if step.options.readonly:
        source.flags |= PROMISED
    return 0


@cython.cfunc
def remember_tensor(step: Step) -> cython.int:
    """So that autograd hears of a write through the view. Without its history, which is large."""
    origin: Adapter = step.origin
    tensor = step.tensor
    tracks: cython.bint = origin.alias is not None and origin.requires_grad is not None
    if tracks and step.goal.is_view and origin.requires_grad(tensor):
        tensor = origin.alias(tensor, step.source)
    step.source.storage.tensor, step.source.storage.origin = tensor, origin
    return 0


@cython.cfunc
def hand_over(step: Step, stream: object) -> cython.int:
    storage: Storage = step.source.storage
    if step.source.measured.size and step.device_type == CPU:
        ordering.wait_on_host(storage)
    elif step.source.measured.size:
        # A target with no current stream takes the memory to a stream of its own later.
        note_use(step, None if step.goal.current_stream is None else stream)
        if storage.home is not stream or storage.ready is not stream:
            before_use(stream, storage, None)
            storage.lend(stream)
    storage.ready = stream
    if step.device_type == CPU:
        storage.ready = storage.home = None
    return 0


@cython.cfunc
def finish(step: Step) -> object:
    """The result. Call it for the steps in their order."""
    if step.action == KEEP or step.action == LEAVE:
        return step.tensor
    if step.action == REPEAT:
        return step.earlier.made
    if step.made is not None:
        return step.made
    goal: Adapter = step.goal
    view: View = step.source if step.action == SHARE else step.result
    if goal.is_view:
        step.made = step.tensor if step.action == SHARE and is_unchanged(step) else view
    else:
        view.flags |= VETTED | FRESH * (step.action == COPY)
        own: cython.bint = view.storage.origin is goal and goal.alias is not None
        step.made = goal.alias(view.storage.tensor, view) if own else goal.wrap(view)
    return step.made


@cython.cfunc
def is_unchanged(step: Step) -> cython.bint:
    if type(step.tensor) is not View:
        return False
    given: View = cython.cast(View, step.tensor)
    return (
        given.flags == step.source.flags
        and given.element is step.source.element
        and given.measured.traits == step.source.measured.traits
        and given.device_type == step.source.device_type
        and given.storage.ready is step.source.storage.ready
    )
