"""Chooses the sub-tensor that one block of the Box kernel copies."""

import math
from collections.abc import Sequence

from .box_side import Side
from .elements import SECTOR, Axis, ceil_div
from .tuning import Tuning

SHARED_BYTES = 36 << 10
MAX_BOX_AXES = 8

# The costs of starting a block and a run, as the bytes that could be moved instead.
BLOCK_COST = 2048
RUN_COST = 16
# Lengths to try for the destination's runs, the likeliest first.
DST_RUNS = (256, 512, 128, 360, 180, 768, 90, 64, 16)
AMPLE_RUN = 512


class BoxShaper:
    def __init__(
        self, axes: Sequence[Axis], dst: Side, src: Side, most_elements: int, tuning: Tuning
    ) -> None:
        self.store_waste_weight = tuning.store_waste_weight
        self.axes, self.dst, self.src, self.most_elements = axes, dst, src, most_elements

    def best_extents(self) -> list[int]:
        """Shares the box between the two sides in several ways, and takes the cheapest."""
        candidates = []
        for dst_run in DST_RUNS:
            extents = [1] * len(self.axes)
            self._lengthen_runs(extents, self.dst, dst_run)
            self._lengthen_runs(extents, self.src, SHARED_BYTES)
            self._lengthen_runs(extents, self.dst, SHARED_BYTES)
            for axis in range(len(extents)):
                if extents[axis] == 1:
                    self._grow(extents, axis, self.most_elements)
            candidates.append((self._cost(extents), extents))
            if min(side.runs(extents)[0] for side in (self.dst, self.src)) >= AMPLE_RUN:
                break
        return min(candidates)[1]

    def _lengthen_runs(self, extents: list[int], side: Side, most_bytes: int) -> None:
        run = side.width
        for axis in side.order:
            stride = abs(side.strides[axis])
            if stride > run + side.gap:
                return
            if stride:
                self._grow(extents, axis, (most_bytes - run) // stride + 1)
                run += (extents[axis] - 1) * stride

    def _grow(self, extents: list[int], axis: int, most: int) -> None:
        before = extents[axis]
        most = min(most, self.axes[axis][0], self.most_elements * before // math.prod(extents))
        while most > before:
            extents[axis] = max(before, _even_extent(self.axes[axis], most))
            dst, src = self.dst.image(extents), self.src.image(extents)
            if max(len(dst.outer), len(src.outer)) > MAX_BOX_AXES:
                break
            if dst.nbytes + src.nbytes <= SHARED_BYTES:
                return
            most = extents[axis] * SHARED_BYTES // (dst.nbytes + src.nbytes)
        extents[axis] = before

    def _cost(self, extents: Sequence[int]) -> float:
        sizes = [size for size, _, _ in self.axes]
        cost = BLOCK_COST
        for side, weight in (self.dst, self.store_waste_weight), (self.src, 1):
            run, outer = side.runs(extents)
            grain = math.gcd(SECTOR, side.phase, *side.moves(sizes, extents, outer))
            cost += math.prod([extents[axis] for axis in outer]) * (
                run + weight * (SECTOR - grain) + RUN_COST
            )
        return cost * math.prod(map(ceil_div, sizes, extents))


def _even_extent(axis: Axis, most: int) -> int:
    """An extent up to `most` whose boxes overlap little, and start on sectors if that is cheap."""
    size, dst, src = axis
    if most == size:
        return size
    grain = SECTOR // math.gcd(SECTOR, dst, src)

    def cost(extent: int) -> float:
        # A cut inside a sector moves that sector twice.
        return ceil_div(size, extent) * (extent + 0.1 * most + (grain if extent % grain else 0))

    fewest = ceil_div(size, most)
    even = [ceil_div(size, boxes) for boxes in range(fewest, fewest + 4)]
    aligned = [ceil_div(extent, grain) * grain for extent in (*even, max(1, most - grain + 1))]
    return min((extent for extent in aligned + even if extent <= most), key=cost)
