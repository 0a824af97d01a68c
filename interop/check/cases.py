"""Awkward tensors with known values. Built with NumPy alone, so that they can judge interop too."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 256  # what DLPack promises, and no producer keeps to

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
#: DLPack's type code for each dtype of whole bytes.
TYPE_CODES = {
    "bool": 6,
    **{f"int{bits}": 0 for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": 1 for bits in (8, 16, 32, 64)},
    **{f"float{bits}": 2 for bits in (16, 32, 64)},
    **{f"complex{bits}": 5 for bits in (64, 128)},
    "bfloat16": 4,
    **{f"float8_{name}": code for code, name in enumerate(_FLOAT8, 7)},
}
DTYPES = tuple(TYPE_CODES)
#: Those that NumPy has without ml_dtypes.
NUMPY_DTYPES = DTYPES[: DTYPES.index("bfloat16")]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in NUMPY_DTYPES:
        return np.dtype(name)
    import ml_dtypes  # slow to load

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def values(name: str, count: int) -> NDArray[Any]:
    """Finite values that differ from their neighbours and fill the type, so narrowing shows."""
    dtype = numpy_dtype(name)
    index = np.arange(1, count + 1, dtype=np.uint64)
    if name == "bool":
        return np.random.default_rng(0).random(count) < 0.5
    if dtype.kind in "iu":
        return (index * np.uint64(0x9E3779B97F4A7C15)).astype(dtype)
    if name.startswith("float8"):  # none of them has a NaN or an infinity among these bits
        return (index % 103 + 1).astype(np.uint8).view(dtype)
    if dtype.itemsize == 2:
        return (index % 0x2000 + 0x3C00).astype(np.uint16).view(dtype)
    return (index + (1 / 3 - 1j * index / 7 if dtype.kind == "c" else 1 / 3)).astype(dtype)


class Sample(NamedTuple):
    """An array in a case's layout, and its values as an independent row-major array."""

    array: NDArray[Any]
    expected: NDArray[Any]


@dataclass(frozen=True)
class Case:
    """A layout. Strides count elements, and so does `shift`: from an aligned address to the first.

    `nudge` moves the first element by bytes, off its type's own alignment.
    """

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    shift: int = 0
    nudge: int = 0
    readonly: bool = False

    def build(self, dtype: str = "float32") -> Sample:
        """Other values surround the array, so a wrong reader gets wrong values, not a fault."""
        axes = zip(self.shape, self.strides, strict=True)
        reach = sum(abs(stride) * (size - 1) for size, stride in axes if size > 1)
        margin = reach + math.prod(self.shape) + ALIGNMENT
        storage = values(dtype, 2 * margin + 1)
        size = storage.itemsize
        offsets = np.full(self.shape, margin)
        for index, stride in zip(np.indices(self.shape, sparse=True), self.strides, strict=True):
            offsets += index * stride

        block = np.zeros(storage.nbytes + ALIGNMENT, np.uint8)
        start = (self.shift * size + self.nudge - margin * size - block.ctypes.data) % ALIGNMENT
        block[start : start + storage.nbytes] = storage.view(np.uint8)
        strides = [stride * size for stride in self.strides]
        array = np.ndarray(self.shape, storage.dtype, block.data, start + margin * size, strides)
        array.flags.writeable = not self.readonly
        return Sample(array, storage[offsets.ravel()].reshape(self.shape))


CASES = (
    Case("row-major", (3, 4), (4, 1)),
    Case("vector", (7,), (1,)),
    Case("scalar", (), ()),
    Case("one element", (1, 1), (5, 3)),
    Case("rank 8", (2, 1, 2, 2, 1, 2, 2, 2), (32, 32, 16, 8, 8, 4, 2, 1)),
    Case("column-major", (3, 4), (1, 3)),
    Case("permuted", (2, 3, 4), (4, 8, 1)),
    Case("channels-last", (2, 3, 4, 5), (60, 1, 15, 3)),
    Case("large transpose", (67, 130), (1, 67)),
    Case("stepped", (5,), (2,)),
    Case("stepped rows and columns", (3, 3), (12, 2)),
    Case("every second row", (2, 3), (6, 1)),
    Case("cropped", (2, 2), (3, 1)),
    Case("one column", (4, 1), (3, 1)),
    Case("reversed", (6,), (-1,)),
    Case("reversed rows", (3, 4), (-4, 1)),
    Case("reversed columns", (3, 4), (4, -1)),
    Case("reversed, stepped and transposed", (4, 3), (-2, -9)),
    Case("broadcast scalar", (3, 3), (0, 0)),
    Case("broadcast rows", (3, 4), (0, 1)),
    Case("broadcast columns", (3, 4), (1, 0)),
    Case("overlapping windows", (4, 3), (1, 1)),
    Case("unit axis, stride 1", (2, 1, 3), (3, 1, 1)),
    Case("unit axis, stride 0", (2, 1, 3), (3, 0, 1)),
    Case("unit axis, large stride", (7, 1, 5, 3, 2), (30, 1234, 6, 2, 1)),
    Case("unit axis, negative stride", (1, 4), (-4, 1)),
    Case("unit batch, stride 1", (1, 3, 2, 2), (1, 4, 2, 1)),
    Case("empty", (0,), (1,)),
    Case("empty rows", (0, 10), (10, 1)),
    Case("empty, strides 1", (0, 0, 0), (1, 1, 1)),
    Case("empty inner axis", (1, 0, 2), (2, 2, 1)),
    Case("empty, negative stride", (3, 0), (-1, 1)),
    Case("aligned to one element", (3, 8), (8, 1), shift=1),
    Case("aligned to four elements", (3, 8), (8, 1), shift=4),
    Case("odd address", (3, 8), (8, 1), nudge=1),
    Case("read-only", (3, 4), (4, 1), readonly=True),
)
BY_NAME = {case.name: case for case in CASES}
