"""The checker's own consumer: takes a capsule, and reads it by the letter of the specification."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop.check import structs
from interop.check.cases import TYPE_CODES, numpy_dtype
from interop.check.verdicts import Refusal, Wrong


class Imported:
    """Owns a capsule's struct until `delete`, or the end of a ``with`` block."""

    def __init__(self, capsule: object) -> None:
        name = structs.capsule_name(capsule) if type(capsule).__name__ == "PyCapsule" else None
        if name not in structs.USED:
            raise Wrong(f"__dlpack__ returned {capsule!r}, which is no fresh DLPack capsule")
        self.address: int = structs.capsule_pointer(capsule, name)
        kind = structs.Versioned if name == structs.VERSIONED else structs.Legacy
        self.managed: Any = kind.from_address(self.address)
        self.tensor = self.managed.tensor
        self.version = (self.managed.major, self.managed.minor) if name != structs.LEGACY else None
        self.flags: int = self.managed.flags if self.version else 0
        structs.rename_capsule(capsule, structs.USED[name])

    def __enter__(self) -> "Imported":
        return self

    def __exit__(self, *error: object) -> None:
        self.delete()

    def delete(self) -> None:
        if self.managed.deleter:
            ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(self.managed.deleter)(self.address)

    def delete_on_foreign_thread(self) -> None:
        """Call the deleter on a thread that Python has never seen."""
        if self.managed.deleter:
            libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
            arguments = map(ctypes.c_void_p, (self.managed.deleter, self.address))
            if status := libc.pthread_create(ctypes.byref(thread), None, *arguments):
                raise OSError(status, "cannot start a thread")
            libc.pthread_join(thread, None)

    def delete_after_exit(self) -> None:
        """Have the C runtime call the deleter, once the interpreter is gone."""
        if self.managed.deleter:
            arguments = map(ctypes.c_void_p, (self.managed.deleter, self.address))
            ctypes.CDLL(None)["__cxa_atexit"](*arguments, None)

    @property
    def device(self) -> tuple[int, int]:
        return self.tensor.device_type, self.tensor.device_id

    @property
    def first(self) -> int:
        """The address of the first element."""
        return int((self.tensor.data or 0) + self.tensor.byte_offset)

    def dtype(self) -> np.dtype[Any]:
        code, bits, lanes = self.tensor.code, self.tensor.bits, self.tensor.lanes
        for name, number in TYPE_CODES.items():
            if number == code and lanes == 1 and 8 * numpy_dtype(name).itemsize == bits:
                return numpy_dtype(name)
        raise Refusal(f"the checker cannot read dtype code {code} of {bits} bits, {lanes} lanes")

    def values(self) -> NDArray[Any]:
        """A row-major copy."""
        tensor = self.tensor
        if self.version and self.version[0] != 1:
            raise Wrong(f"the capsule is DLPack {self.version}, though 1.x was asked for")
        if tensor.device_type != structs.CPU[0]:
            raise Refusal(f"the checker reads only host memory, and not device {self.device}")
        if tensor.ndim < 0 or (tensor.ndim and not tensor.shape):
            raise Wrong(f"the capsule has rank {tensor.ndim} and no shape")
        shape, dtype = tensor.shape[: tensor.ndim], self.dtype()
        if not math.prod(shape):
            return np.empty(shape, dtype)
        if not tensor.data:
            raise Wrong(f"the capsule has shape {tuple(shape)} and null data")
        offsets = np.arange(math.prod(shape))
        if tensor.strides and shape:
            offsets = np.dot(tensor.strides[: tensor.ndim], np.unravel_index(offsets, shape))
        addresses = (self.first + offset * dtype.itemsize for offset in offsets.tolist())
        items = b"".join(ctypes.string_at(address, dtype.itemsize) for address in addresses)
        return np.frombuffer(items, dtype).reshape(shape)
