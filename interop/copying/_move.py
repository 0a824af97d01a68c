"""Compiled. Picks the executor for a copy between two storages, and orders it among the streams."""

import cython
from cython.cimports.interop.copying._axes import Copy, axes_of, count_of
from cython.cimports.interop.copying.cuda._cast import cast_on_gpu
from cython.cimports.interop.copying.cuda._launch import copy_on_gpu
from cython.cimports.interop.copying.host._cast import cast_on_host
from cython.cimports.interop.copying.host._executor import copy_on_host
from cython.cimports.interop.copying.host._queue import Queue
from cython.cimports.interop.copying.strided import StridedCopy
from cython.cimports.interop.runtime._storage import Storage
from cython.cimports.interop.runtime.ordering import after_copy, before_copy, before_use
from cython.cimports.interop.runtime.stream import Stream
from cython.cimports.libc.stdint import int64_t

from interop.copying import transfer
from interop.copying.cuda import _launch


@cython.final
@cython.cclass
class Batch:
    """The copies of one call on one stream, which go out together."""

    launches: dict
    uploads: list
    downloads: list
    unordered: list  # the storages that other streams use too
    kept: list

    def __init__(self):
        self.launches, self.uploads, self.downloads = {}, [], []
        self.unordered, self.kept = [], []


@cython.cfunc
@cython.inline
def in_order(storage: Storage, stream: object) -> cython.bint:
    return storage.ready is None or (storage.home is stream and storage.ready is stream)


@cython.cfunc
def repays_queue(copy: cython.pointer[Copy], cast: object) -> cython.bint:
    """A tiny copy is over before it would be queued, and a large one is shared out anyway."""
    if not 8 << 10 <= count_of(copy) * (copy.run or 4) <= 4 << 20:
        return False
    if cast is not None and cast.checked:
        return False
    row: int64_t = copy.run or cast.result.bits // 8
    axis: cython.int
    for axis in range(copy.rank):
        row *= copy.axes[axis].size if copy.axes[axis].dst == row else 1
    return row >= 256  # or else threads would take turns at the same cache lines


@cython.cfunc
def move(
    copy: cython.pointer[Copy],
    cast: object,
    dst: Storage,
    src: Storage,
    stream: object,
    batches: dict | None,
) -> cython.bint:
    """Copy on `stream`, which is on dst's GPU, or else on src's. True if a checked cast saturated.

    With `batches`, the copy may only join its stream's batch, or the host's queue, until `flush`.
    """
    if dst.ready is None and src.ready is None:
        if batches is not None and repays_queue(copy, cast):
            queue: Queue = batches.get(None) or batches.setdefault(None, Queue())
            return queue.add(copy, cast, (dst, src))
        return copy_on_host(copy) if cast is None else cast_on_host(copy, cast)
    if (
        dst.ready is not None
        and src.ready is not None
        and src.ready.device != cython.cast(Stream, stream).device
    ):
        return between_gpus(job_of(copy, cast), dst, src, stream)
    if batches is not None and (cast is None or not cast.checked):
        return add_to_batch(copy, cast, dst, src, stream, batches)
    if in_order(dst, stream) and in_order(src, stream):
        return run(copy, cast, dst, src, stream)
    if dst.ready is None:  # a download is over when it returns
        before_use(stream, src, None)
        return run(copy, cast, dst, src, stream)
    storages: tuple = (dst,) if src.ready is None else (dst, src)
    before_copy(stream, storages)
    try:
        return run(copy, cast, dst, src, stream)
    finally:
        after_copy(stream, storages)


@cython.cfunc
def run(
    copy: cython.pointer[Copy], cast: object, dst: Storage, src: Storage, stream: object
) -> cython.bint:
    if src.ready is None:
        return transfer.upload(job_of(copy, cast), stream)
    if dst.ready is None:
        return transfer.download(job_of(copy, cast), stream)
    return launch(copy, cast, stream, None)


@cython.cfunc
def launch(
    copy: cython.pointer[Copy], cast: object, stream: object, launches: dict | None
) -> cython.bint:
    if cast is None:
        return copy_on_gpu(copy, stream, launches)
    return cast_on_gpu(copy, cast, stream, launches)


@cython.cfunc
def between_gpus(job: object, dst: Storage, src: Storage, stream: object) -> cython.bint:
    before_copy(src.ready, (src,))
    before_copy(stream, (dst,))
    try:
        return transfer.between_gpus(job, stream, src.ready)
    finally:
        after_copy(stream, (dst,))
        after_copy(src.ready, (src,))


@cython.cfunc
def add_to_batch(
    copy: cython.pointer[Copy],
    cast: object,
    dst: Storage,
    src: Storage,
    stream: object,
    batches: dict,
) -> cython.bint:
    batch: Batch = batches.get(stream) or batches.setdefault(stream, Batch())
    (batch.kept if in_order(dst, stream) else batch.unordered).append(dst)
    (batch.kept if in_order(src, stream) else batch.unordered).append(src)
    if src.ready is None:
        batch.uploads.append(job_of(copy, cast))
    elif dst.ready is None:
        batch.downloads.append(job_of(copy, cast))
    else:
        launch(copy, cast, stream, batch.launches)
    return False


@cython.cfunc
def flush(batches: dict | None) -> cython.int:
    queue: Queue = batches.pop(None, None)
    if queue is not None:
        queue.run()
    batch: Batch
    for stream, batch in batches.items():
        before_copy(stream, batch.unordered)
        try:
            _launch.run_batch(batch.launches, stream)
            transfer.upload_all(batch.uploads, stream)
            transfer.download_all(batch.downloads, stream)
        finally:
            after_copy(stream, batch.unordered)
    batches.clear()
    return 0


@cython.cfunc
def job_of(copy: cython.pointer[Copy], cast: object) -> object:
    dst, src = cython.cast(int64_t, copy.dst), cython.cast(int64_t, copy.src)
    if cast is None:
        return StridedCopy(dst, src, copy.run, axes_of(copy))
    channel = None
    axis: cython.int
    for axis in range(copy.rank):
        if copy.axes[axis].dst == copy.channel:
            channel = axis
    return StridedCopy(dst, src, cast.result.storage_bits // 8, axes_of(copy), cast, channel)
