"""torch's CUDA streams and allocator."""

import functools
from collections.abc import Callable

import torch

from interop.dtypes import DType
from interop.errors import UnsupportedError
from interop.stream import LEGACY, PER_THREAD, Stream, stream_on

Sizes = tuple[int, ...]


@functools.cache
def _start() -> Callable[[int], int]:
    """Start torch's CUDA side, which the exchange table does not. Returns a stream look-up."""
    if not torch.cuda.is_available():
        raise UnsupportedError(
            f"torch {torch.__version__} cannot use CUDA here; install a CUDA build of torch and a "
            "driver that suits it, or pass device='cpu'"
        )
    torch.cuda.init()  # type: ignore[no-untyped-call]

    def public(device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    # Some thirty times as fast.
    private: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", public)
    device = torch.cuda.current_device()
    return private if private(device) == public(device) else public


@functools.lru_cache(maxsize=512)
def _current(device: int, handle: int) -> Stream:
    # torch never destroys the streams of its pool. An external one has its handle for an id.
    stream = torch.cuda.current_stream(device)
    return stream_on(device, handle, None if stream.stream_id == handle else stream)


def current_stream(device: int) -> Stream:
    handle = _start()(device)
    return _current(device, handle) if handle != PER_THREAD else stream_on(device, handle)


def allocate(
    shape: Sizes, strides: Sizes, dtype: DType, stream: Stream
) -> tuple[torch.Tensor, int]:
    torch_dtype = getattr(torch, dtype.name)
    current = current_stream(stream.device)
    if current is stream or current == stream:
        tensor = torch.empty_strided(shape, strides, dtype=torch_dtype, device=stream.device)
    else:
        # The default stream is ordered with every per-thread one, which torch's pool confuses.
        handle = stream.handle
        with torch.cuda.stream(
            torch.cuda.default_stream(stream.device)
            if handle in (LEGACY, PER_THREAD)
            else torch.cuda.ExternalStream(handle, stream.device)  # type: ignore[no-untyped-call]
        ):
            tensor = torch.empty_strided(shape, strides, dtype=torch_dtype, device=stream.device)
    return tensor, tensor.data_ptr()
