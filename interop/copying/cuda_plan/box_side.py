"""The source or the destination of a box, seen as runs of bytes that move in one piece."""

from collections.abc import Sequence
from typing import NamedTuple

from .elements import CHUNK, ceil_div


class Image(NamedTuple):
    """Where one side of a box lies in shared memory."""

    run: int  # bytes in a run
    outer: list[int]  # the axes that lead from one run to another
    strides: list[int]
    nbytes: int


class Side:
    def __init__(
        self, width: int, strides: Sequence[int], opposite: Sequence[int], gap: int
    ) -> None:
        """A run may step over `gap` unused bytes. `opposite` is the other side's strides."""
        self.width, self.strides, self.opposite, self.gap = width, strides, opposite, gap
        self.order = sorted(range(len(strides)), key=lambda axis: abs(strides[axis]))

    def runs(self, extents: Sequence[int]) -> tuple[int, list[int]]:
        """The length of a run, and the axes of the box that lie outside it."""
        run, outer = self.width, []
        for axis in self.order:
            if extents[axis] > 1:
                stride = abs(self.strides[axis])
                if stride <= run + self.gap:
                    run += (extents[axis] - 1) * stride
                else:
                    outer.append(axis)
        return run, outer

    def image(self, extents: Sequence[int], padding: int = 0) -> Image:
        """Packs the runs so that each byte keeps its phase and no two runs share a chunk.

        Runs that are neighbours on the opposite side lie next to each other, `padding` further
        apart than they must.
        """
        run, outer = self.runs(extents)
        outer.sort(key=lambda axis: abs(self.opposite[axis]))
        strides, size = list(self.strides), run + CHUNK - 1
        for axis in outer:
            strides[axis] = size + (strides[axis] - size) % CHUNK + padding
            size, padding = strides[axis] * extents[axis], 0
        return Image(run, outer, strides, (ceil_div(size, CHUNK) + 1) * CHUNK)
