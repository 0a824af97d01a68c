"""Hand-built DLPack producers. The builder is the checker's:

export = Export.of(array, byte_offset=8)  # or Export(pointer, shape, strides, device=(2, 0))
interop.view(export.capsule())
assert export.deletions == 1
"""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_int32, c_uint32, c_void_p, py_object

from interop.check import Export, structs

SetError = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)
_Tensor = POINTER(structs.Tensor)
TABLE_NAME = b"dlpack_exchange_api"


class Table(ctypes.Structure):
    """The C exchange table."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("older", c_void_p),
        ("allocate", PYFUNCTYPE(c_int, _Tensor, POINTER(c_void_p), c_void_p, SetError)),
        ("export_owned", PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))),
        ("adopt", PYFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))),
        ("export_borrowed", PYFUNCTYPE(c_int, py_object, _Tensor)),
        ("work_stream", PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))),
    )


def table_of(kind):
    return Table.from_address(structs.capsule_pointer(kind.__dlpack_c_exchange_api__, TABLE_NAME))


class Offering:
    """A `__dlpack__` object that hands out one export, and notes the keywords that it got."""

    def __init__(self, export: Export):
        self.export, self.keywords = export, None

    def __dlpack__(self, **keywords):
        self.keywords = keywords
        return self.export.capsule()


def _export_owned(offering, out):
    out[0] = offering.export.lend()
    return 0


def _work_stream(device_type, device_id, out):
    out[0] = None
    return 0


_prototypes = dict(Table._fields_)
_table = Table(
    major=1,
    minor=3,
    export_owned=_prototypes["export_owned"](_export_owned),
    work_stream=_prototypes["work_stream"](_work_stream),
)


class TableOffering:
    """Hands out one versioned export, through the C exchange table alone."""

    __dlpack_c_exchange_api__ = structs.new_capsule(ctypes.addressof(_table), TABLE_NAME, None)

    def __init__(self, export: Export):
        self.export = export


def offering(**attributes):
    """An object with just these attributes, such as an array interface."""
    return type("Offered", (), attributes)()
