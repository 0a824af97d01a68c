"""Compiled. CuPy arrays by pointer, since its DLPack corrupts negative strides and lacks float8."""

import cupy
import cython
from cython.cimports.interop._strides import MAX_RANK, as_tuple, read_sizes
from cython.cimports.interop.runtime._storage import storage_of
from cython.cimports.interop.runtime.cuda import locate
from cython.cimports.interop.runtime.gpus import available, default_stream
from cython.cimports.interop.runtime.memory import from_cupy
from cython.cimports.interop.views._view import (
    SWAPPED,
    Element,
    View,
    described,
    element_of,
    numpy_dtype_of,
    take_byte_strides,
)
from cython.cimports.interop.views.abi import CUDA, MANAGED
from cython.cimports.libc.stdint import int64_t, uint64_t, uintptr_t

from interop import dtypes

ndarray = cython.declare(object, cupy.ndarray)
MemoryPointer = cython.declare(object, cupy.cuda.MemoryPointer)
UnownedMemory = cython.declare(object, cupy.cuda.UnownedMemory)
PooledMemory = cython.declare(object, cupy.cuda.memory.PooledMemory)
plain_pool = cython.declare(object, None)  # CuPy's weak reference to it
known = cython.declare(dict, {})  # elements, by CuPy's dtype
last_dtype = cython.declare(object, None)
last_element = cython.declare(Element, None)


def read(x, work_stream):
    global last_dtype, last_element
    data, dtype = x.data, x.dtype
    address, device, block = data.ptr, data.device_id, data.mem
    if dtype is not last_dtype:  # which is slow to hash
        found = known.get(dtype) or known.setdefault(dtype, element_of(dtypes.from_numpy(dtype)))
        last_dtype, last_element = dtype, found
    element: Element = last_element
    view: View = described(x.shape, x.strides, element)
    view.data = cython.cast(cython.p_char, cython.cast(uintptr_t, address))
    view.flags = 0 if dtype is element.numpy_dtype or dtype.isnative else SWAPPED
    take_byte_strides(view)
    view.validate()
    view.device_type, view.device_id = kind_of(block, address, device), device
    view.storage = storage_of(x)
    view.storage.base, view.storage.nbytes = block.ptr, block.size
    view.storage.ready = view.storage.home = default_stream(device)
    return view


@cython.cfunc
def kind_of(block: object, address: object, device: object) -> cython.int:
    """Only the driver knows managed memory. A pool that has given other memory gives no such."""
    global plain_pool
    pool = block.pool if type(block) is PooledMemory else None
    if (pool is not None and pool is plain_pool) or not (address and available()):
        return CUDA
    if cython.cast(tuple, locate(address, device))[0] == MANAGED:
        return MANAGED
    if pool is not None:
        plain_pool = pool
    return CUDA


def wrap(view: View, /):
    lowest = cython.cast(uintptr_t, view.data + view.start)
    block = UnownedMemory(lowest, view.stop - view.start, view, view.device_id)
    shape = as_tuple(view.rank, view.sizes)
    return array_at(MemoryPointer(block, -view.start), shape, view.steps, view.element)


def allocate(shape: tuple, strides: tuple, dtype, stream, /):
    element: Element = element_of(dtype)
    nbytes: int64_t = element.size
    size: int64_t
    for size in shape:
        nbytes *= size
    address, first = from_cupy(nbytes, stream)
    if not isinstance(first, MemoryPointer):  # it owns the block, and the block's stream
        first = MemoryPointer(UnownedMemory(address, nbytes, first, stream.device), 0)
    steps = cython.declare(int64_t[MAX_RANK])
    read_sizes(strides, steps)
    return array_at(first, shape, steps, element), address


@cython.cfunc
def array_at(
    first: object, shape: tuple, steps: cython.pointer[int64_t], element: Element
) -> object:
    in_bytes = cython.declare(int64_t[MAX_RANK])
    packed: int64_t = 1  # or -1 once the strides are not those that CuPy would choose
    axis: cython.int
    for axis in range(len(shape) - 1, -1, -1):
        in_bytes[axis] = cython.cast(uint64_t, steps[axis]) * element.size
        packed = packed * cython.cast(int64_t, shape[axis]) if steps[axis] == packed > 0 else -1
    strides = None if packed > 0 else as_tuple(len(shape), in_bytes)  # CuPy's own are quicker
    return ndarray(shape, numpy_dtype_of(element), first, strides)
