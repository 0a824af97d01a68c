"""CuPy. Read and built by pointer, since its DLPack corrupts negative strides and lacks float8."""

from typing import Any

import cupy

from interop import dtypes
from interop._view import View, from_pointer
from interop.device import CUDA, MANAGED, Device
from interop.devices import cuda, memory
from interop.frameworks.record import Framework, Needs
from interop.protocols import WorkStream
from interop.stream import Stream

Sizes = tuple[int, ...]
_BEYOND_NUMPY = {"bfloat16"} if int(cupy.__version__.partition(".")[0]) >= 14 else set()


def _read(x: Any, work_stream: WorkStream) -> View:
    data, dtype = x.data, x.dtype
    managed = data.ptr and cuda.available() and cuda.runtime().locate(data.ptr).type == MANAGED
    device = Device(MANAGED if managed else CUDA, data.device_id)
    view = from_pointer(
        data.ptr,
        x.shape,
        x.strides,
        dtypes.from_numpy(dtype),
        device,
        x,
        in_bytes=True,
        swapped=not dtype.isnative,
    )
    view._ready = view._home = cuda.default_stream(device.id)
    return view


def _array(shape: Sizes, strides: Sizes, dtype: dtypes.DType, first: Any) -> Any:
    numpy_dtype = dtypes.to_numpy(dtype)
    return cupy.ndarray(shape, numpy_dtype, first, [n * numpy_dtype.itemsize for n in strides])


def _wrap(view: View) -> Any:
    start, stop = view.layout.byte_range(view.dtype)
    block = cupy.cuda.UnownedMemory(view.ptr + start, stop - start, view, view.device.id)
    return _array(view.shape, view.strides, view.dtype, cupy.cuda.MemoryPointer(block, -start))


def _allocate(shape: Sizes, strides: Sizes, dtype: dtypes.DType, stream: Stream) -> tuple[Any, int]:
    nbytes = dtype.storage_bits // 8
    for size in shape:
        nbytes *= size
    address, block = memory.allocate(nbytes, stream)
    return _array(shape, strides, dtype, block), address


FRAMEWORK = Framework(
    name="cupy",
    tensor_types=(cupy.ndarray,),
    read=_read,
    wrap=_wrap,
    needs=Needs(
        dtypes=dtypes.STANDARD | _BEYOND_NUMPY,
        layouts="any",
        canonical=False,
        host_align=None,
        cuda_align=0,
    ),
    current_stream=cuda.default_stream,
    allocate=_allocate,
)
