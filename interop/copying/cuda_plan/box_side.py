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
        self, width: int, phase: int, strides: Sequence[int], opposite: Sequence[int], gap: int
    ) -> None:
        """`opposite` is the other side's strides. A run may step over `gap` unused bytes."""
        self.width, self.phase, self.gap = width, phase, gap
        self.strides, self.opposite = strides, opposite
        self.order = sorted(range(len(strides)), key=lambda axis: abs(strides[axis]))

    def runs(self, extents: Sequence[int], *, split: bool = False) -> tuple[int, list[int]]:
        """The length of a run, and the axes of the box that lie outside it.

        With `split`, a run ends where its next axis would keep returning to the same banks.
        """
        run, outer = self.width, []
        for axis in self.order:
            if extents[axis] > 1:
                stride = abs(self.strides[axis])
                if stride > run + self.gap or (split and stride == run and run % 64 == 0):
                    outer.append(axis)
                else:
                    run += (extents[axis] - 1) * stride
        return run, outer

    def moves(
        self, sizes: Sequence[int], extents: Sequence[int], outer: Sequence[int]
    ) -> list[int]:
        """Distances whose multiples lead from the start of any run to that of any other."""
        moves = [self.strides[axis] for axis in outer]
        for size, extent, stride in zip(sizes, extents, self.strides, strict=True):
            if extent < size:
                moves += (extent * stride, (size - extent) * stride)
        return moves

    def image(self, extents: Sequence[int], padding: int = 0, *, split: bool = False) -> Image:
        """Packs the runs so that each byte keeps its phase and no two runs share a chunk.

        Runs that are neighbours on the opposite side lie next to each other, `padding` further
        apart than they must.
        """
        run, outer = self.runs(extents, split=split)
        outer.sort(key=lambda axis: abs(self.opposite[axis]))
        strides, size = list(self.strides), run + CHUNK - 1
        for axis in outer:
            strides[axis] = size + (strides[axis] - size) % CHUNK + padding
            size, padding = strides[axis] * extents[axis], 0
        return Image(run, outer, strides, (ceil_div(size, CHUNK) + 1) * CHUNK)

    def images(self, extents: Sequence[int]) -> list[Image]:
        """The tightest image, then looser ones that spread over the banks differently."""
        tight = self.image(extents)
        images = [tight]
        if tight.outer:
            images += (self.image(extents, chunks * CHUNK) for chunks in (1, 2, 3))
        if self.phase % CHUNK == 0 and self.runs(extents, split=True)[0] < tight.run:
            images += (self.image(extents, chunks * CHUNK, split=True) for chunks in (0, 1))
        return images


class UnstagedSide(Side):
    """A destination that is written element by element, straight to global memory."""

    def image(self, extents: Sequence[int], padding: int = 0, *, split: bool = False) -> Image:
        return Image(0, [], list(self.strides), 0)
