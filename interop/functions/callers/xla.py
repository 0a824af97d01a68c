# cython: annotation_typing=False
"""Runs an operation on the buffers of an XLA callback, and on its stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from interop.device import CPU
from interop.errors import UnsupportedError
from interop.exchange._calls import copy_into
from interop.functions.signature import spec_of
from interop.functions.sources.op import Op
from interop.runtime import cuda, gpus
from interop.runtime.stream import Stream, stream_on
from interop.views._dlpack import import_capsule
from interop.views._view import View


class Callback:
    """What `jax.experimental.buffer_callback` calls. On CUDA, it only queues work."""

    def __init__(self, op: Op) -> None:
        self._op, self._source = op, op.signature.definition.source

    def __call__(self, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        kind, device = outputs[0].__dlpack_device__()
        if kind == CPU:
            return self._run(outputs, inputs, None)
        stream = stream_on(device, context.stream, _XLA)
        current_stream, use_stream = self._source.current_stream, self._source.use_stream
        if current_stream is None or use_stream is None:
            return self._run(outputs, inputs, stream)
        # Both ways, for the sake of tensors that the function closes over, such as weights.
        own = current_stream(device)
        cuda.join(stream, own)
        try:
            with use_stream(stream):
                return self._run(outputs, inputs, stream)
        finally:
            cuda.join(own, stream)

    def _run(self, outputs: Sequence[Any], inputs: Sequence[Any], stream: Stream | None) -> None:
        results = self._op.run([_view_of(buffer, stream) for buffer in inputs])
        for buffer, result in zip(outputs, results, strict=True):
            room = _view_of(buffer, stream)
            _check_fit(self._op, result, room)
            copy_into(room, result, cast=True, detach=True)


def small_callback(op: Op, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
    """On the host, where the source's own import and copies cost less than reading its tensors."""
    borrow: Any = op.from_capsule
    results = op.run([borrow(buffer.__dlpack__()) for buffer in inputs])
    for place, result in enumerate(results):
        room = borrow(outputs[place].__dlpack__())
        if result.dtype is not room.dtype or result.shape != room.shape:
            _check_fit(op, result, room)
        room.copy_(result)


_XLA = object()  # its streams last as long as the process


def _view_of(buffer: Any, stream: Stream | None) -> View:
    """XLA's buffers ignore the stream that `__dlpack__` is given."""
    work_stream: Any = gpus.default_stream if stream is None else lambda device: stream
    return import_capsule(buffer.__dlpack__(), work_stream, stream)


def _check_fit(op: Op, result: Any, room: Any) -> None:
    found, wanted = spec_of(result), spec_of(room)
    if found == wanted:
        return
    if found._replace(dtype=found.dtype.replace("int64", "int32")) != wanted:
        raise UnsupportedError(
            f"{op!r} returned {found.dtype} of shape {found.shape}, where {wanted.dtype} of shape "
            f"{wanted.shape} was inferred; let shapes and dtypes follow from those of the arguments"
        )
    limits = np.iinfo(wanted.dtype)
    if all(found.shape) and not limits.min <= int(result.min()) <= int(result.max()) <= limits.max:
        raise too_wide(op, "integers that do not fit in 32 bits")


def too_wide(op: Op, numbers: str) -> UnsupportedError:
    return UnsupportedError(
        f"{op.signature.definition.name} returns {numbers}, which JAX would narrow; cast them, in "
        "the function or by the dtypes of out=, or turn on JAX's 64-bit mode"
    )
