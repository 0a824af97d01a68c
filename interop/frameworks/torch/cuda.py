# cython: annotation_typing=False
"""torch's CUDA streams and allocator."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from interop.dtypes import DType
from interop.errors import UnsupportedError
from interop.frameworks.record import Sizes
from interop.frameworks.torch import new_tensors
from interop.runtime import memory
from interop.runtime.stream import LEGACY, PER_THREAD, Stream, read_stream, stream_on


@functools.cache
def _start() -> Callable[[int], int]:
    """Start torch's CUDA side, which the exchange table does not. Returns a stream look-up."""
    if not torch.cuda.is_available():
        raise UnsupportedError(
            f"torch {torch.__version__} cannot use CUDA here; install a CUDA build of torch and a "
            "driver that suits it, or pass device='cpu'"
        )
    torch.cuda.init()  # type: ignore[no-untyped-call]
    memory.allocators.append(_allocate_bytes)

    def public(device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    # Far quicker: it builds no stream object.
    private: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", public)
    device = torch.cuda.current_device()
    return private if private(device) == public(device) else public


# By handle: the stream; torch's own object, if its pool takes a record of it.
_known: dict[int, tuple[Stream, torch.cuda.Stream | None]] = {}
_last: tuple[Any, torch.cuda.Stream | None] = (None, None)  # a loop asks for the same one again
_last_key = -(1 << 62)
_raw_stream: Callable[[int], int] | None = None
_record: Any = None
_quick: tuple[Callable[[], int], new_tensors.Empty] | None = None
_dtypes: dict[str, torch.dtype] = {}


def _current(device: int) -> tuple[Stream, torch.cuda.Stream | None]:
    global _raw_stream, _record, _last, _last_key
    if _raw_stream is None:
        _record, _raw_stream = torch.Tensor.record_stream, _start()
    handle = _raw_stream(device)
    key = handle or -device  # only the default stream's handle is the same on every device
    if key == _last_key:
        return _last
    found = _known.get(key)
    if found is None:
        own = torch.cuda.current_stream(device)
        stream = stream_on(device, *read_stream(own))
        # torch uses the handle again when the tensor is freed. Under cudaMallocAsync it refuses
        # imported memory, and a plug-in may ignore the record.
        records = stream.lasts and torch.cuda.get_allocator_backend() == "native"
        found = stream, own if records else None
        if key in (LEGACY, PER_THREAD):
            return found
        if len(_known) > 512:
            _known.clear()
        _known[key] = found
    _last_key, _last = key, found
    return found


def current_stream(device: int) -> Stream:
    return _current(device)[0]


def use_stream(stream: Stream) -> torch.cuda.StreamContext:
    return torch.cuda.stream(_external(stream.device, stream.handle))


@functools.lru_cache(16)
def _external(device: int, handle: int) -> torch.cuda.Stream:
    return torch.cuda.ExternalStream(handle, device)  # type: ignore[no-untyped-call]


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())  # type: ignore[no-untyped-call]


def record_stream(x: torch.Tensor, stream: Stream, /) -> bool:
    """It costs nothing later if `x` was allocated on this stream, as most tensors are."""
    last, own = _last
    if last is not stream:
        _, own = _current(stream.device)
    if own is not None:
        _record(x, own)
    return own is not None


def _empty(shape: Sizes, strides: Sizes, dtype: torch.dtype, stream: Stream) -> torch.Tensor | None:
    """None on another library's stream: torch's pool would use its handle after it is destroyed."""
    global _quick
    device = stream.device
    if _current(device)[0] is stream:
        if _quick is None:
            _quick = torch._C._cuda_getDevice, new_tensors.on_current_gpu()
        current_device, empty = _quick
        if current_device() == device:
            return empty(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    # The default stream is ordered with every per-thread one, which torch's pool would confuse.
    is_default = stream.handle in (LEGACY, PER_THREAD)
    own = torch.cuda.default_stream(device) if is_default else stream.keeper
    if not isinstance(own, torch.cuda.Stream):
        return None
    with torch.cuda.stream(own):
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def allocate(
    shape: Sizes, strides: Sizes, dtype: DType, stream: Stream
) -> tuple[torch.Tensor, int] | None:
    own = _dtypes.get(name := dtype.name) or _dtypes.setdefault(name, getattr(torch, name))
    tensor = _empty(shape, strides, own, stream)
    return None if tensor is None else (tensor, tensor.data_ptr())


def _allocate_bytes(nbytes: int, stream: Stream) -> memory.Block | None:
    tensor = _empty((nbytes,), (1,), torch.uint8, stream)
    return None if tensor is None else (tensor.data_ptr(), tensor)
