"""The checker's own producer: hand-built capsules that count the calls of their deleters."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from interop.check import _deleter, structs
from interop.check.cases import TYPE_CODES, Case

Version = tuple[int, int]
VERSION = (1, 1)  # has the float8 codes, and still allows null strides


class _LegacyBlock(ctypes.Structure):
    _fields_ = (
        ("deletions", ctypes.c_int64),
        ("owner", ctypes.c_void_p),
        ("managed", structs.Legacy),
    )


class _VersionedBlock(ctypes.Structure):
    _fields_ = (*_LegacyBlock._fields_[:2], ("managed", structs.Versioned))


def _axes(values: Sequence[int] | None) -> Any:
    return None if values is None else (ctypes.c_int64 * len(values))(*values)


class Export:
    """One DLPack struct with any fields at all, sound or not. None stands for a null pointer.

    `dtype` is code, bits and lanes. Without a `version` the struct is the legacy one.
    """

    def __init__(
        self,
        data: int,
        shape: Sequence[int] | None,
        strides: Sequence[int] | None = None,
        *,
        dtype: tuple[int, int, int] = (2, 32, 1),
        device: tuple[int, int] = structs.CPU,
        ndim: int | None = None,
        byte_offset: int = 0,
        version: Version | None = VERSION,
        flags: int = 0,
        deleter: bool = True,
        context: bool = True,
        name: bytes | None = None,
        owner: object = None,
    ) -> None:
        self._block = _VersionedBlock() if version else _LegacyBlock()
        self._name = name or (structs.VERSIONED if version else structs.LEGACY)
        self._owner = owner
        self._block.owner = id(self)
        self.managed = managed = self._block.managed
        rank = len(shape or ()) if ndim is None else ndim
        managed.tensor = structs.Tensor(
            data, *device, rank, *dtype, _axes(shape), _axes(strides), byte_offset
        )
        managed.context = id(self) if context else None
        managed.deleter = _deleter.DELETER if deleter else None
        if version:
            (managed.major, managed.minor), managed.flags = version, flags

    @classmethod
    def of(cls, array: NDArray[Any], /, **fields: Any) -> "Export":
        """An export of an array, but for the fields given. A `byte_offset` moves `data` back."""
        true: dict[str, Any] = {
            "data": array.ctypes.data - fields.get("byte_offset", 0),
            "shape": array.shape,
            "strides": [stride // array.itemsize for stride in array.strides],
            "dtype": (TYPE_CODES[array.dtype.name], 8 * array.itemsize, 1),
            "flags": 0 if array.flags.writeable else structs.READ_ONLY,
            "owner": array,
        }
        return cls(**true | fields)

    @property
    def deletions(self) -> int:
        return int(self._block.deletions)

    def lend(self) -> int:
        """The struct's address. From now on the export lives until its deleter runs."""
        structs.add_reference(self)
        return ctypes.addressof(self.managed)

    def capsule(self) -> Any:
        destructor = _deleter.DESTRUCTOR if self.managed.deleter else None
        return structs.new_capsule(self.lend(), self._name, destructor)


@dataclass
class Producer:
    """A `__dlpack__` object over one case. `fields` override those of each `Export`.

    `speaks` narrows it to legacy capsules and no keyword but `stream`, or to versioned capsules.
    """

    case: Case
    dtype: str = "float32"
    fields: dict[str, Any] = field(default_factory=dict)
    speaks: Literal["both", "legacy", "versioned"] = "both"

    def __post_init__(self) -> None:
        self.array, self.expected = self.case.build(self.dtype)
        self.exports: list[Export] = []
        self.asked = False

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self.fields.get("device", structs.CPU)
        return device

    def __dlpack__(self, *, stream: object = None, **options: Any) -> Any:
        self.asked = True
        known = () if self.speaks == "legacy" else ("max_version", "dl_device", "copy")
        if unknown := options.keys() - known:
            raise TypeError(f"__dlpack__() got an unexpected keyword argument {min(unknown)!r}")
        if stream is not None:
            raise ValueError(f"host memory takes only stream=None, and not {stream!r}")
        if tuple(options.get("dl_device") or self.__dlpack_device__()) != self.__dlpack_device__():
            raise BufferError(f"this producer cannot export to device {options['dl_device']}")
        versioned = (options.get("max_version") or (0, 0))[0] >= 1
        if not versioned and (self.speaks == "versioned" or self.case.readonly):
            raise BufferError("this tensor needs a versioned capsule")

        array = self.array
        fields = self.fields | {"version": versioned and self.fields.get("version", VERSION)}
        if options.get("copy"):
            array, fields["flags"] = self.case.build(self.dtype).array, structs.COPIED
        self.exports.append(Export.of(array, **fields))
        return self.exports[-1].capsule()
