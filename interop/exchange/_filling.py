"""Compiled. Copies into tensors that exist already."""

import bisect
import itertools
import operator

import cython
import numpy as np
from cython.cimports.interop._strides import may_overlap
from cython.cimports.interop.copying._move import flush
from cython.cimports.interop.exchange._adapters import Adapter, origin_of, single_origin
from cython.cimports.interop.exchange._containers import at_leaf, check_kinds
from cython.cimports.interop.exchange._decision import (
    Step,
    check_autograd,
    choose_cast,
    new_step,
    read,
)
from cython.cimports.interop.exchange._execution import fill, note_use, stream_for
from cython.cimports.interop.exchange._options import Options
from cython.cimports.interop.exchange._shards import check_whole, options_for
from cython.cimports.interop.views._view import (
    BYTE_STRIDES,
    LAZY,
    NO_CHANNEL,
    READ_ONLY,
    SWAPPED,
    View,
)
from cython.cimports.interop.views.abi import CPU, CUDA
from cython.cimports.libc.stdint import int64_t, uintptr_t

from interop.errors import InteropError, ShardedError
from interop.exchange import casting, reasons
from interop.exchange._adapters import classify, classify_own
from interop.exchange.trees import Tree, path_text
from interop.layout import Layout
from interop.runtime import memory, ordering
from interop.sharded import routes


@cython.final
@cython.no_gc
@cython.freelist(4)
@cython.cclass
class Pair:
    into: Step
    out_of: Step
    stream: object
    whole: object  # the sharded tensor that `into` is part of, or None


@cython.cfunc
def copy_into(dst: object, src: object, options: Options, may_cast: cython.bint) -> cython.int:
    if origin_of(dst) is None:
        if origin_of(src) is None:
            return copy_all(dst, src, options, may_cast)
        raise reasons.not_alike(dst, src)
    pair: Pair = checked_pair(dst, src, options, may_cast)
    if intersect(pair.into.source, pair.out_of.source) and not is_done(pair):
        set_aside(pair)
    write(pair, None)
    return finish(pair)


@cython.cfunc
def copy_all(dst: object, src: object, options: Options, may_cast: cython.bint) -> cython.int:
    """Every pair is checked before any is written, and every source is read as it was."""
    targets, sources = Tree(dst, classify_own), Tree(src, classify)
    into, out_of = targets.places(True), sources.places(True)
    for path in into.keys() ^ out_of.keys():
        if path in into:
            raise reasons.other_structure(path_text(path), "dst", "src")
        if not isinstance(sources.tensors[out_of[path]], np.generic):  # which may be a plain leaf
            raise reasons.other_structure(path_text(path), "src", "dst")
    distinct: dict = {}
    for path, index in into.items():
        try:
            if (index, out_of[path]) not in distinct:
                tensors = targets.tensors[index], sources.tensors[out_of[path]]
                distinct[index, out_of[path]] = checked_pair(
                    tensors[0], tensors[1], options, may_cast
                )
                check_not_stretched(distinct[index, out_of[path]])
        except InteropError as error:
            raise at_leaf(error, f"dst{path_text(path)[1:]}") from error
    pairs: list = list(distinct.values())
    pair: Pair
    check_kinds([cython.cast(Pair, each).out_of for each in pairs], options)

    written = sorted([extent(cython.cast(Pair, each).into.source) for each in pairs])
    starts = [start for start, _ in written]
    reach = list(itertools.accumulate([stop for _, stop in written], max))
    for pair in pairs:
        start, stop = extent(pair.out_of.source)
        before = bisect.bisect_left(starts, stop)
        if before and reach[before - 1] > start:
            set_aside(pair)
    # Where destinations meet, the last copy must win, and a batch has no order.
    batches = None if any(map(operator.lt, starts[1:], reach)) else {}
    for pair in pairs:
        write(pair, batches)
    flush(batches or {})
    for pair in pairs:
        finish(pair)
    return 0


@cython.cfunc
def checked_pair(dst: object, src: object, options: Options, may_cast: cython.bint) -> Pair:
    try:
        return plain_pair(dst, src, options, may_cast)
    except ShardedError:
        pass
    target, source = routes.read(dst, False), routes.read(src, True)
    routes.check_pair(target, source)
    own: Options = options_for(source, 0, None, options)
    pair: Pair = plain_pair(target.shards[0] if target else dst, source.shards[0], own, may_cast)
    check_whole(source, pair.out_of)
    if target is not None:
        check_whole(target, pair.into)
        pair.whole = dst
    return pair


@cython.cfunc
def plain_pair(dst: object, src: object, options: Options, may_cast: cython.bint) -> Pair:
    goal: Adapter = single_origin(dst)
    pair: Pair = Pair.__new__(Pair)
    into: Step = new_step(dst, goal, goal, options)
    out_of: Step = new_step(src, single_origin(src), goal, options)
    pair.into, pair.out_of = into, out_of
    target: View = read(into)
    if into.is_temporary:
        raise reasons.lends_no_memory(dst)
    into.device_type = out_of.device_type = CUDA if target.on_gpu() else CPU
    into.device_id = out_of.device_id = target.device_id
    source: View = read(out_of)
    check_autograd(into)
    check_autograd(out_of)
    check_copy(target, source)
    converts: cython.bint = (
        target.element is not source.element and target.dtype.name != source.dtype.name
    )
    if converts and not may_cast:
        raise reasons.other_dtype(target, source)
    if converts or options.converts:
        casting.check_cast(source.element.dtype, target.element.dtype)
    choose_cast(out_of, target, True)
    pair.stream = stream_for(into if target.on_gpu() else out_of, source.storage.ready)
    return pair


@cython.cfunc
def check_not_stretched(pair: Pair) -> cython.int:
    """In a container, a size of 1 is more likely another model's than a wish to broadcast."""
    dst, src = pair.into.source.shape, pair.out_of.source.shape
    if src and dst[-len(src) :] != src:
        raise reasons.stretched(pair.into.source, pair.out_of.source)
    return 0


@cython.cfunc
def is_done(pair: Pair) -> cython.bint:
    return pair.out_of.scaled is None and pair.into.source.is_same(pair.out_of.source)


@cython.cfunc
def temporary(like: View, pair: Pair) -> View:
    """Dense memory on the destination's device, with the shape and dtype of `like`."""
    view: View = like.blank(like.element, cython.NULL)
    view.device_type, view.device_id = pair.into.device_type, pair.into.device_id
    if view.device_type == CPU:
        memory.check_room(view.nbytes)
    view.allocate(1, pair.stream)
    return view


@cython.cfunc
def set_aside(pair: Pair) -> cython.int:
    """Copy a source that a write could change before it has been read."""
    source: View = pair.out_of.source
    aside: View = temporary(source, pair)
    note_use(pair.out_of, pair.stream)
    aside.write(source, aside.cast_from(source), NO_CHANNEL, pair.stream, None)
    pair.out_of.source = aside
    return choose_cast(pair.out_of, pair.into.source, True)


@cython.cfunc
def write(pair: Pair, batches: dict | None) -> cython.int:
    target: View = pair.into.source
    note_use(pair.into, pair.stream)
    note_use(pair.out_of, pair.stream)
    if is_done(pair):
        if target.on_gpu() and pair.out_of.source.on_gpu():  # nothing to move, but dst must see it
            ordering.before_copy(pair.stream, (target.storage, pair.out_of.source.storage))
            ordering.after_copy(pair.stream, (target.storage, pair.out_of.source.storage))
    elif pair.out_of.cast is not None and target.flags & SWAPPED:  # no cast writes such bytes
        native: View = temporary(target, pair)
        fill(pair.out_of, native, pair.stream, None)
        target.write(native, None, NO_CHANNEL, pair.stream, None)
    else:
        fill(pair.out_of, target, pair.stream, batches)
    return 0


@cython.cfunc
def finish(pair: Pair) -> cython.int:
    into: Step = pair.into
    if into.origin.written is not None:
        into.origin.written(into.tensor)
        if pair.whole is not None:
            into.origin.written(pair.whole)
    elif into.source.storage.origin is not None:  # a view of a framework's tensor
        cython.cast(Adapter, into.source.storage.origin).written(into.source.storage.tensor)
    if into.claim is not None:
        into.claim.take()
    if pair.out_of.claim is not None:
        pair.out_of.claim.take()
    return 0


@cython.cfunc
def extent(view: View) -> tuple:
    return cython.cast(uintptr_t, view.data + view.start), cython.cast(
        uintptr_t, view.data + view.stop
    )


@cython.cfunc
def check_copy(dst: View, src: View) -> cython.int:
    if dst.flags & READ_ONLY:
        raise reasons.bad_destination(dst, "is read-only")
    if dst.flags & LAZY:
        raise reasons.bad_destination(dst, "is lazily conjugated or negated")
    if dst.measured.size and (
        Layout((*dst.shape, dst.element.size), (*dst.strides, 1)).may_overlap
        if dst.flags & BYTE_STRIDES
        else may_overlap(dst.rank, dst.sizes, dst.steps)
    ):
        raise reasons.bad_destination(dst, f"may overlap itself (strides {dst.strides})")
    axis: cython.int
    for axis in range(src.rank):
        other: cython.int = axis + dst.rank - src.rank
        size: int64_t = src.sizes[axis]
        if size != 1 and (other < 0 or size != dst.sizes[other]):
            raise reasons.other_shape(dst, src)
    return 0


@cython.cfunc
def intersect(a: View, b: View) -> cython.bint:
    """Whether the extents meet. The host and all GPUs share one address space."""
    return a.data + a.start < b.data + b.stop and b.data + b.start < a.data + a.stop
