"""Copies between the host and a GPU, and between GPUs.

Each goes by way of a dense block that crosses the bus once: a gather into it, and a scatter out.
The GPU does whatever reordering and broadcasting there is.
"""

from collections.abc import Iterator

from interop.copying import _host, _launch
from interop.copying.strided import StridedCopy
from interop.device import PINNED
from interop.devices import cuda, holds, memory, ordering
from interop.errors import UnsupportedError
from interop.stream import Stream


def _through_source_order(copy: StridedCopy) -> tuple[StridedCopy, StridedCopy]:
    """Gather into, and scatter out of, a block at address 0 that holds only distinct bytes."""
    backwards = copy.reversed().simplified()  # axes by rising source stride, broadcast ones first
    copy = backwards.reversed()
    distinct = [axis for axis in copy.axes if axis[2]]
    span = copy.run + sum((size - 1) * src for size, _, src in distinct)
    if span <= copy._replace(axes=tuple(distinct)).nbytes:  # dense, or overlapping windows
        return StridedCopy(0, copy.src, span), copy._replace(src=0)
    gather, scatter, step = [], [], copy.run
    for size, dst, src in copy.axes:
        scatter.append((size, dst, step if src else 0))
        if src:
            gather.append((size, step, src))
            step *= size
    return (
        StridedCopy(0, copy.src, copy.run, tuple(gather)).simplified(),
        StridedCopy(copy.dst, 0, copy.run, tuple(scatter)),
    )


def _pieces(gather: StridedCopy, limit: int) -> Iterator[StridedCopy]:
    """Cut a gather into a dense block into consecutive parts of at most `limit` bytes."""
    dst, src, run, axes = gather
    if not axes:
        for start in range(0, run, limit):
            yield StridedCopy(dst + start, src + start, min(limit, run - start))
        return
    size, dst_stride, src_stride = axes[-1]
    step = max(1, limit // dst_stride)
    for start in range(0, size, step):
        part = StridedCopy(dst + start * dst_stride, src + start * src_stride, run, axes[:-1])
        if dst_stride > limit:
            yield from _pieces(part, limit)
        else:
            yield part._replace(
                axes=(*part.axes, (min(step, size - start), dst_stride, src_stride))
            )


def _is_large_pinned_block(gather: StridedCopy) -> bool:
    """Whether the GPU should reach the host memory itself. Staging would block the host too."""
    ends = (gather.src, gather.src + gather.run - 1)
    return (
        not gather.axes
        and gather.run > memory.STAGING_BYTES
        and all(cuda.runtime().locate(end).type == PINNED for end in ends)
    )


def _refuse_capture(stream: Stream) -> None:
    if holds.is_capturing(stream):
        raise UnsupportedError(
            "a copy between devices cannot be part of a graph capture; make it before the capture"
        )


def _landing(scatter: StridedCopy, nbytes: int, stream: Stream) -> tuple[int, object]:
    """Where on the GPU the dense block goes: the tensor itself if it fits, else new memory."""
    direct = scatter.simplified()
    return memory.allocate(nbytes, stream) if direct.axes else (direct.dst, None)


def gpu_part(copy: StridedCopy) -> StridedCopy | None:
    """The reordering that a kernel does after `copy` has reached its GPU, if there is any."""
    scatter = _through_source_order(copy)[1].simplified()
    return scatter if scatter.axes else None


def upload(copy: StridedCopy, stream: Stream) -> None:
    """Returns once the source has been read, which may be before the GPU has the data."""
    _refuse_capture(stream)
    gather, scatter = _through_source_order(copy)
    block, temporary = _landing(scatter, gather.nbytes, stream)
    handle = stream.reachable_handle
    with cuda.on_device(stream.device) as runtime:
        if _is_large_pinned_block(gather):
            runtime.memcpy(block, gather.src, gather.run, handle)
            runtime.synchronize(runtime.record(handle))
        else:
            for piece in _pieces(gather, memory.STAGING_BYTES):
                with memory.staging(piece.nbytes) as staged:
                    _host.run(piece._replace(dst=staged.address))
                    runtime.memcpy(block + piece.dst, staged.address, piece.nbytes, handle)
                    staged.event = runtime.record(handle)
    if temporary is not None:
        _launch.run(scatter._replace(src=block + scatter.src), stream)


def download(copy: StridedCopy, stream: Stream) -> None:
    """An upload run backwards. Returns once the destination has the data."""
    _refuse_capture(stream)
    gather, scatter = _through_source_order(copy.reversed())
    block, temporary = _landing(scatter, gather.nbytes, stream)
    if temporary is not None:
        _launch.run(scatter._replace(src=block + scatter.src).reversed(), stream)
    handle = stream.reachable_handle
    with cuda.on_device(stream.device) as runtime:
        if _is_large_pinned_block(gather):
            runtime.memcpy(gather.src, block, gather.run, handle)
            runtime.synchronize(runtime.record(handle))
            return
        pieces = list(_pieces(gather, memory.STAGING_BYTES))
        largest = pieces[0].nbytes
        with memory.staging(largest) as even, memory.staging(largest) as odd:
            # The GPU fills one buffer while the host empties the other.
            for index in range(len(pieces) + 1):
                filling, emptying = (odd, even) if index % 2 else (even, odd)
                if index < len(pieces):
                    piece = pieces[index]
                    runtime.memcpy(filling.address, block + piece.dst, piece.nbytes, handle)
                    filling.event = runtime.record(handle)
                if index:
                    runtime.synchronize(emptying.event)
                    _host.run(pieces[index - 1]._replace(dst=emptying.address).reversed())


def between_gpus(copy: StridedCopy, stream: Stream, src_stream: Stream) -> None:
    """Leaves `src_stream` ordered after the last read of the source."""
    _refuse_capture(stream)
    gather, scatter = _through_source_order(copy)
    block, temporary = _landing(scatter, gather.nbytes, stream)
    dense, _owner = (
        memory.allocate(gather.nbytes, src_stream) if gather.axes else (gather.src, None)
    )
    if gather.axes:
        _launch.run(gather._replace(dst=dense), src_stream)
    ordering.join(stream, src_stream)
    with cuda.on_device(stream.device) as runtime:
        runtime.memcpy_peer(block, dense, src_stream.device, gather.nbytes, stream.reachable_handle)
    ordering.join(src_stream, stream)
    if temporary is not None:
        _launch.run(scatter._replace(src=block + scatter.src), stream)
