# cython: annotation_typing=False
"""Copies between the host and a GPU, and between GPUs.

Each goes by way of a dense block that crosses the bus once: a gather into it, and a scatter out.
The GPU does whatever reordering and broadcasting there is, and a cast is made on the side that
leaves the block smaller. Each call says whether a checked cast saturated.
"""

from collections.abc import Iterator
from typing import Any

from interop.copying.cuda import _launch
from interop.copying.cuda._cast import run_cast
from interop.copying.host import _cast, _executor
from interop.copying.strided import StridedCopy
from interop.device import CPU, PINNED
from interop.errors import UnsupportedError
from interop.runtime import cuda, gpus, memory
from interop.runtime.stream import Stream

# Up to this size a dense block is quicker through the driver's own pinned buffer than through ours.
DRIVER_BYTES = 64 << 10
_LEAST_PIECES = 8  # of a large transfer, so that the host and the bus overlap from early on

# The two halves of a transfer, written as an upload through a block at address 0: from the near
# side (the host) into the block, and from the block to the far side. A download runs them reversed.
Halves = tuple[StridedCopy, StridedCopy]
# Small copies grouped to share a block: its size, their halves within it, and the last of them.
Parcel = tuple[int, list[Halves], StridedCopy]


def _halves(copy: StridedCopy, downwards: bool) -> Halves:
    """The block holds the near side's distinct elements, in that side's order."""
    copy = copy.reversed() if downwards else copy
    if copy.cast is not None:
        sizes = copy.cast.source.storage_bits // 8, copy.run
        near, far = sizes[::-1] if downwards else sizes
        return _cast_halves(copy, min(sizes), casts_near=near >= far)
    if not copy.axes:
        return StridedCopy(0, copy.src, copy.run), StridedCopy(copy.dst, 0, copy.run)
    copy = copy.reversed().simplified().reversed()  # by rising source stride, broadcasts first
    gather, scatter, step, span = [], [], copy.run, copy.run
    for size, dst, src in copy.axes:
        scatter.append((size, dst, step if src else 0))
        if src:
            gather.append((size, step, src))
            step *= size
            span += (size - 1) * src
    if span <= step:  # dense, or overlapping windows
        return StridedCopy(0, copy.src, span), copy.moved(0, -copy.src)
    return (
        StridedCopy(0, copy.src, copy.run, tuple(gather)).simplified(),
        StridedCopy(copy.dst, 0, copy.run, tuple(scatter)),
    )


def _cast_halves(copy: StridedCopy, element: int, casts_near: bool) -> Halves:
    gather: list[tuple[int, int, int]] = []
    scatter, step, first, channel = list(copy.axes), element, 0, None
    for _, axis in sorted([(abs(src), axis) for axis, (_, _, src) in enumerate(copy.axes)]):
        size, dst, src = copy.axes[axis]
        if casts_near and axis == copy.channel:
            channel = len(gather)
        elif not src:
            continue
        backwards = src < 0 and not casts_near  # so that the plain half is one run
        first += (size - 1) * step * backwards
        gather.append((size, -step if backwards else step, src))
        scatter[axis] = (size, dst, gather[-1][1])
        step *= size
    near_cast, far_cast = (copy.cast, None) if casts_near else (None, copy.cast)
    near = StridedCopy(first, copy.src, element, tuple(gather), near_cast, channel)
    far_channel = None if casts_near else copy.channel
    far = StridedCopy(copy.dst, first, element, tuple(scatter), far_cast, far_channel)
    return near.simplified(), far


def _channel_stride(copy: StridedCopy) -> int:
    return 0 if copy.channel is None else copy.axes[copy.channel][1]


def _on_host(copy: StridedCopy) -> bool:
    if copy.cast is not None:
        return _cast.run(copy.dst, copy.src, copy.axes, _channel_stride(copy), copy.cast)
    _executor.run(copy)
    return False


def _on_gpu(copy: StridedCopy, stream: Stream, batch: Any) -> bool:
    if copy.cast is not None:
        channel = _channel_stride(copy)
        return run_cast(copy.dst, copy.src, copy.axes, channel, copy.cast, stream, batch)
    _launch.run(copy, stream, batch)
    return False


def gpu_part(copy: StridedCopy, downwards: bool) -> StridedCopy | None:
    """What a kernel does in an upload or a download, if anything."""
    far = _halves(copy, downwards)[1]
    far = (far.reversed() if downwards else far).simplified()
    return None if far.is_one_run else far


def _is_in(kind: int, near: StridedCopy, stream: Stream) -> bool:
    first, last = near.src, near.src + near.run - 1
    return cuda.locate(first, stream.device)[0] == kind == cuda.locate(last, stream.device)[0]


def _is_large_pinned_block(near: StridedCopy, stream: Stream) -> bool:
    """Whether the GPU should reach the host memory itself. Staging would block the host too."""
    return near.is_one_run and near.run > memory.STAGING_BYTES and _is_in(PINNED, near, stream)


def _is_small_block(near: StridedCopy) -> bool:
    return near.is_one_run and near.run <= DRIVER_BYTES


def _pieces(near: StridedCopy) -> Iterator[StridedCopy]:
    most = memory.STAGING_BYTES
    return near.pieces(max(most // 4, min(most, near.nbytes // _LEAST_PIECES & -64)))


def _refuse_capture(stream: Stream) -> None:
    if cuda.is_capturing(stream):
        raise UnsupportedError(
            "a copy between devices cannot be part of a graph capture; make it before the capture"
        )


def _landing(far: StridedCopy, nbytes: int, stream: Stream) -> memory.Block:
    """Where on the GPU the dense block goes: the tensor itself if it fits, else new memory."""
    direct = far.simplified()
    return (direct.dst, None) if direct.is_one_run else memory.allocate(nbytes, stream)


def upload(copy: StridedCopy, stream: Stream) -> bool:
    """Returns once the source has been read, which may be before the GPU has the data."""
    _refuse_capture(stream)
    near, far = _halves(copy, False)
    block, temporary = _landing(far, near.nbytes, stream)
    saturated = False
    # From memory that CUDA knows, the driver would read later.
    if _is_small_block(near) and _is_in(CPU, near, stream):
        cuda.memcpy(block, near.src, near.run, stream)
    elif _is_large_pinned_block(near, stream):
        cuda.memcpy(block, near.src, near.run, stream)
        cuda.finish(stream)
    else:
        for piece in _pieces(near):
            with memory.staging(piece.nbytes, stream) as staged:
                saturated |= _on_host(piece.moved(staged.address - piece.dst, 0))
                cuda.memcpy(block + piece.dst, staged.address, piece.nbytes, stream)
                staged.event = cuda.record(stream)
    if temporary is not None:
        saturated |= _on_gpu(far.moved(0, block), stream, None)
    return saturated


def download(copy: StridedCopy, stream: Stream) -> bool:
    """Returns once the destination has the data."""
    _refuse_capture(stream)
    near, far = _halves(copy, True)
    block, temporary = _landing(far, near.nbytes, stream)
    saturated = temporary is not None and _on_gpu(far.moved(0, block).reversed(), stream, None)
    if _is_small_block(near) or _is_large_pinned_block(near, stream):
        cuda.memcpy(near.src, block, near.run, stream)
        cuda.finish(stream)
        return saturated
    pieces = list(_pieces(near))
    largest = pieces[0].nbytes
    with memory.staging(largest, stream) as even, memory.staging(largest, stream) as odd:
        # The GPU fills one buffer while the host empties the other.
        for index in range(len(pieces) + 1):
            filling, emptying = (odd, even) if index % 2 else (even, odd)
            if index < len(pieces):
                piece = pieces[index]
                cuda.memcpy(filling.address, block + piece.dst, piece.nbytes, stream)
                filling.event = cuda.record(stream)
            if index and emptying.event is not None:
                cuda.synchronize(emptying.event)
                piece = pieces[index - 1]
                saturated |= _on_host(piece.moved(emptying.address - piece.dst, 0).reversed())
    return saturated


def _parcels(copies: list[StridedCopy], downwards: bool) -> list[Parcel]:
    parcels: list[Parcel] = []
    nbytes, halves, last, most = 0, [], None, memory.STAGING_BYTES
    for copy in copies:
        near, far = _halves(copy, downwards)
        size = (near.nbytes + 63) & -64
        if size > most // 4:
            parcels.append((size, [(near, far)], copy))
            continue
        if last is not None and nbytes + size > most:
            parcels.append((nbytes, halves, last))
            nbytes, halves = 0, []
        halves.append((near.moved(nbytes, 0), far.moved(0, nbytes)))
        nbytes, last = nbytes + size, copy
    if last is not None:
        parcels.append((nbytes, halves, last))
    return parcels


def upload_all(copies: list[StridedCopy], stream: Stream) -> None:
    for nbytes, halves, last in _parcels(copies, False):
        if len(halves) == 1:
            upload(last, stream)
            continue
        _refuse_capture(stream)
        block, _temporary = memory.allocate(nbytes, stream)
        batch: Any = {}
        with memory.staging(nbytes, stream) as staged:
            address = staged.address
            for near, far in halves:
                _on_host(near.moved(address, 0))
                _on_gpu(far.moved(0, block), stream, batch)
            cuda.memcpy(block, staged.address, nbytes, stream)
            staged.event = cuda.record(stream)
        _launch.run_batch(batch, stream)


def download_all(copies: list[StridedCopy], stream: Stream) -> None:
    for nbytes, halves, last in _parcels(copies, True):
        if len(halves) == 1:
            download(last, stream)
            continue
        _refuse_capture(stream)
        block, _temporary = memory.allocate(nbytes, stream)
        batch: Any = {}
        for _, far in halves:
            _on_gpu(far.moved(0, block).reversed(), stream, batch)
        _launch.run_batch(batch, stream)
        with memory.staging(nbytes, stream) as staged:
            cuda.memcpy(staged.address, block, nbytes, stream)
            staged.event = cuda.record(stream)
            cuda.synchronize(staged.event)
            address = staged.address
            for near, _ in halves:
                _on_host(near.moved(address, 0).reversed())


def between_gpus(copy: StridedCopy, stream: Stream, src_stream: Stream) -> bool:
    """Leaves `src_stream` ordered after the last read of the source."""
    _refuse_capture(stream)
    near, far = _halves(copy, False)
    block, temporary = _landing(far, near.nbytes, stream)
    dense, gathered = (
        (near.src, None) if near.is_one_run else memory.allocate(near.nbytes, src_stream)
    )
    saturated = gathered is not None and _on_gpu(near.moved(dense, 0), src_stream, None)
    cuda.join(stream, src_stream)
    arguments = (block, dense, src_stream.device, near.nbytes, stream.handle)
    cuda.on_device(stream.device, gpus.runtime().memcpy_peer, *arguments)
    cuda.join(src_stream, stream)
    if temporary is not None:
        saturated |= _on_gpu(far.moved(0, block), stream, None)
    return saturated
