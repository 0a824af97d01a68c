"""Layouts: functions from indices to offsets, with no memory behind them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from interop._strides import Facts
from interop.dtypes import as_dtype
from interop.errors import ArgumentError, CopyRequiredError

Shape = int | Iterable[int]


def _sizes(shape: Any) -> Any:
    return (shape,) if isinstance(shape, Integral) else shape


@dataclass(frozen=True, init=False)
class Layout:
    """A shape, and strides in elements. Without strides it is row-major."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __init__(self, shape: Shape, strides: Iterable[int] | None = None) -> None:
        self._facts: Facts
        facts = Facts(_sizes(shape), strides)
        vars(self).update(shape=facts.shape, strides=facts.strides, _facts=facts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.shape, self.strides)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._facts.size

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The lowest and highest offset from the first element, or None if there is none."""
        return self._facts.bounds

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their storage exactly, in any axis order and direction."""
        return self._facts.is_dense

    @property
    def may_overlap(self) -> bool:
        """Whether two indices might share an offset. Never wrongly false."""
        return self._facts.may_overlap

    def is_contiguous(self, order: Literal["C", "F"] = "C") -> bool:
        """Whether offsets count up from 0 in row-major ("C") or column-major ("F") order."""
        if order not in ("C", "F"):
            raise ArgumentError(f"order={order!r} is not an order; use 'C' or 'F'")
        return self._facts.is_contiguous(order == "C")

    def byte_range(self, dtype: Any) -> tuple[int, int]:
        """Start and stop of the storage, in bytes from the first element."""
        return self._facts.byte_range(as_dtype(dtype).storage_bits)

    def storage_nbytes(self, dtype: Any) -> int:
        """The bytes from the lowest element to the end of the highest."""
        start, stop = self.byte_range(dtype)
        return stop - start

    def canonical(self) -> "Layout":
        """The same offsets, with row-major values for the strides that mean nothing."""
        return Layout(self.shape, self._facts.canonical_strides)

    def can_collapse(self, start: int, stop: int) -> bool:
        """Whether axes ``start..stop-1`` step through memory as one axis would."""
        return self._strides_for(self._collapsed_shape(start, stop)) is not None

    def collapse(self, start: int, stop: int) -> "Layout":
        """Merge axes ``start..stop-1``, or raise `CopyRequiredError`."""
        return self.reshape(self._collapsed_shape(start, stop))

    def reshape(self, shape: Shape) -> "Layout":
        """The same offsets in row-major order under another shape, in which one size may be -1.

        Raises `CopyRequiredError` if no strides give them.
        """
        sizes = self._completed_shape(tuple(_sizes(shape)))
        strides = self._strides_for(sizes)
        if strides is None:
            raise CopyRequiredError(
                f"no view of {self} has shape {sizes}; make it dense with interop.compact first"
            )
        return Layout(sizes, strides).canonical()

    def _collapsed_shape(self, start: int, stop: int) -> tuple[int, ...]:
        shape = self.shape
        if not 0 <= start < stop <= len(shape):
            raise ArgumentError(
                f"start={start}, stop={stop} is not a range of the axes of {self}; use "
                f"0 <= start < stop <= {len(shape)}"
            )
        return (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])

    def _completed_shape(self, asked: tuple[int, ...]) -> tuple[int, ...]:
        known = Layout([1 if size == -1 else size for size in asked])
        sizes = known.shape
        if asked.count(-1) == 1 and known.size:
            axis = asked.index(-1)
            sizes = (*sizes[:axis], self.size // known.size, *sizes[axis + 1 :])
        elif -1 in asked:
            raise ArgumentError(f"the -1 in shape {asked} could be any size; give it in full")
        if math.prod(sizes) != self.size:
            raise ArgumentError(
                f"shape {asked} does not hold the {self.size} elements of {self}; check it"
            )
        return sizes

    def _strides_for(self, shape: tuple[int, ...]) -> list[int] | None:
        """Cut the new axes, innermost first, out of the evenly spaced runs of the old ones."""
        if self.size == 0:
            return [0] * len(shape)
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        strides, left, step = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = old.pop()
            while left % size:
                if not old or old[-1][1] != left * step:
                    return None
                left *= old.pop()[0]
            strides.append(step)
            left, step = left // size, step * size
        return strides[::-1]
