"""DLPack in ctypes, declared apart from interop's own structs so that each checks the other."""

import ctypes
from ctypes import c_char_p, c_int, c_int32, c_int64, c_void_p, py_object
from typing import Any

CPU = (1, 0)
READ_ONLY, COPIED, PADDED = 1, 2, 4
LEGACY, VERSIONED = b"dltensor", b"dltensor_versioned"
USED = {name: b"used_" + name for name in (LEGACY, VERSIONED)}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", c_void_p))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def _python(name: str, result: Any, *arguments: Any) -> Any:
    # A prototype of our own: libraries overwrite those on ctypes.pythonapi.
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_name = _python("PyCapsule_GetName", c_char_p, py_object)
capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = _python("PyCapsule_SetName", c_int, py_object, c_char_p)
add_reference = _python("Py_IncRef", None, py_object)
