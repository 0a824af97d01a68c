"""Small libraries for the checker to judge: a sound one, and others with one fault planted."""

import ctypes
import math
import os
import time

import numpy as np

import interop
from interop.check import Export, Imported


def _take(source):
    return Imported(source.__dlpack__(max_version=(1, 0)))


def _axes(imported):
    tensor = imported.tensor
    shape = tensor.shape[: tensor.ndim]
    return shape, tensor.strides[: tensor.ndim] if tensor.strides else _row_major(shape)


def _row_major(shape):
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def sound(source):
    """Copies every tensor that it understands."""
    with _take(source) as imported:
        if imported.version and imported.version[0] != 1:
            raise BufferError("unknown version")
        return imported.values()


# The founding faults.


def calls_empty_tensors_strided(source):
    with _take(source) as imported:
        shape, strides = _axes(imported)
        if any(
            n != 1 and a != b for n, a, b in zip(shape, strides, _row_major(shape), strict=True)
        ):
            raise BufferError("not contiguous")
        return imported.values()


def sizes_storage_by_count(source):
    with _take(source) as imported:
        shape, strides = _axes(imported)
        dtype = imported.dtype()
        if min(strides, default=0) < 0 or not imported.tensor.data:
            raise BufferError("cannot import")
        stored = ctypes.string_at(imported.first, math.prod(shape) * dtype.itemsize)
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, stored + bytes(1 << 16), 0, steps)


def orders_axes_by_raw_strides(source):
    array = np.from_dlpack(source)
    order = sorted(range(array.ndim), key=lambda axis: (-array.strides[axis], -array.shape[axis]))
    return array if order == sorted(order) else array.copy()


def calls_broadcasts_contiguous(source):
    with _take(source) as imported:
        if not any(_axes(imported)[1]):
            imported.tensor.strides = None
        return imported.values()


def collapses_with_a_unit_axis_stride(source):
    with _take(source) as imported:
        shape, strides = _axes(imported)
        if len(shape) > 1 and shape[1] == 1 and abs(strides[1]) < 50:
            imported.tensor.strides[0] = strides[1]
        elif len(shape) > 1 and shape[1] == 1:
            raise BufferError("axes 0 and 1 are not contiguous")
        return imported.values()


# Other faults of consumers.


def ignores_the_offset(source):
    with _take(source) as imported:
        imported.tensor.byte_offset = 0
        return imported.values()


def leaks(source):
    return _take(source).values()


def deletes_twice(source):
    with _take(source) as imported:
        imported.delete()
        return imported.values()


def deletes_too_soon(source):
    with _take(source) as imported:
        shape = _axes(imported)[0]
        memory = (ctypes.c_float * math.prod(shape)).from_address(imported.first)
        return np.ndarray(shape, np.float32, memory)


def ignores_the_version(source):
    with _take(source) as imported:
        imported.version = None
        return imported.values()


def ignores_copy(source, copy=None):
    return np.from_dlpack(source)


def aborts_on_broadcasts(source):
    values = np.from_dlpack(source)
    if values.strides == (0, 0):
        os.write(2, b"[/bold] no :smile: here\n")
        os.abort()
    return values


def hangs_on_broadcasts(source):
    values = np.from_dlpack(source)
    time.sleep(1000 * (values.strides == (0, 0)))
    return values


def aborts_at_exit(source):
    import atexit

    atexit.register(os.abort)
    return sound(source)


def refuses(source):
    raise NotImplementedError("not yet")


# Faulty producers.


class Exporter:
    def __init__(self, array, **fields):
        self.array, self.fields = array, fields

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return Export.of(self.array, **self.fields).capsule()


def exports_byte_strides(array):
    return Exporter(array, strides=array.strides)


def exports_no_flags(array):
    return Exporter(array, flags=0)


def exports_another_device(array):
    return Exporter(array, device=(3, 0))


def exports_with_no_owner(array):
    exporter = Exporter(array, owner=None)
    exporter.__class__ = type("Poisoning", (Exporter,), {"__del__": lambda _: array.fill(0)})
    return exporter


def exports_with_no_deleter(array):
    return Exporter(array, deleter=False)


def exports_null_strides_too_late(array):
    return Exporter(array, strides=None, version=(1, 2))


# The other ways into and out of interop.


def to_torch(source, **options):
    return interop.to(source, "torch", **options)


def to_jax(source, **options):
    return interop.to(source, "jax", **options)


def to_dlpack(source, **options):
    return interop.to(source, "dlpack", **options)


def strict_view(array):
    return interop.to(array, "dlpack")
