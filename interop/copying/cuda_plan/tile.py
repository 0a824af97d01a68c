"""Plans kernels/tile.cuh."""

import math
from collections.abc import Iterator, Sequence

from .elements import CHUNK, Axis, Elements, ceil_div, size_of, worst_phase
from .encoding import MAX_AXES, divisor, encode, nest
from .launch import Launch, Variant
from .tuning import TileShape, Tuning

MAX_GROUP = 4


def tile_variant(width: int, shape: TileShape, skew: int) -> Variant:
    label = f"{width}, {'skewed' if skew else 'aligned'}"
    return Variant.of("tile", label, WIDTH=width, TILE_X=shape[0], TILE_Y=shape[1], SKEW=skew)


def plan_tile(copy: Elements, tuning: Tuning) -> Launch | None:
    """For a transpose whose two sides are long enough to fill tiles."""
    fitting = [
        tiling
        for x, y in _groups(copy)
        if (tiling := _Tiling(copy, x, y, tuning)).surplus >= 0
        and len(tiling.others) + 2 <= MAX_AXES
    ]
    return max(fitting, key=_Tiling.merit).launch() if fitting else None


def _groups(copy: Elements) -> Iterator[tuple[list[Axis], list[Axis]]]:
    """Disjoint groups of axes, contiguous in the source and in the destination."""
    x_chain, y_chain = _chain(copy, side=2), _chain(copy, side=1)
    for x_rank in range(1, len(x_chain) + 1):
        for y_rank in range(1, len(y_chain) + 1):
            x, y = x_chain[:x_rank], y_chain[:y_rank]
            if set(x).isdisjoint(y):
                yield x, y


def _chain(copy: Elements, side: int) -> list[Axis]:
    by_stride = {abs(axis[side]): axis for axis in copy.axes}
    chain: list[Axis] = []
    length = copy.width
    while length in by_stride and len(chain) < MAX_GROUP:
        chain.append(by_stride[length])
        length *= chain[-1][0]
    return chain


class _Tiling:
    def __init__(self, copy: Elements, x: list[Axis], y: list[Axis], tuning: Tuning) -> None:
        self.copy, self.y, self.tuning = copy, y, tuning
        self.others = [axis for axis in copy.axes if axis not in x and axis not in y]
        # The kernel reads X forwards, so an axis that runs backwards starts at its far end.
        self.x = [(size, dst, src) if src > 0 else (size, -dst, -src) for size, dst, src in x]
        self.dst_offset = sum((size - 1) * dst for size, dst, src in x if src < 0)
        self.src_offset = sum((size - 1) * src for size, _, src in x if src < 0)

        aligned = self._is_aligned()
        self.skew = 0 if aligned else tuning.skew
        self.shape = dict(tuning.aligned_tiles if aligned else tuning.skewed_tiles)[copy.width]
        column_starts = (
            copy.dst_phase + self.dst_offset,
            [dst for _, dst, _ in self.x + self.others],
        )
        self.halo = worst_phase(*column_starts, self.skew) // copy.width if self.skew else 0
        self.x_tiles = ceil_div(size_of(x), self.shape[0])
        self.y_tiles = ceil_div(size_of(y) + self.halo, self.shape[1])
        fill = size_of(x + y) / (self.x_tiles * self.y_tiles * math.prod(self.shape))
        self.surplus = fill - (tuning.least_aligned_fill if aligned else tuning.least_skewed_fill)

    def _is_aligned(self) -> bool:
        copy = self.copy
        starts = copy.dst_phase + self.dst_offset, copy.src_phase + self.src_offset
        lengths = size_of(self.x) * copy.width, size_of(self.y) * copy.width
        dst_strides = [dst for _, dst, _ in self.x + self.others]
        src_strides = [src for _, _, src in self.y + self.others]
        return math.gcd(CHUNK, *starts, *lengths, *dst_strides, *src_strides) == CHUNK

    def merit(self) -> float:
        # Each further axis costs a division for every chunk.
        return self.surplus - 0.02 * len(self.x + self.y)

    def launch(self) -> Launch:
        width = self.copy.width
        # Each grid axis goes with how far it moves on the nearer side. Blocks that run at the same
        # time then touch neighbouring memory.
        along_x, along_y = (self.x_tiles, 0, 0), (self.y_tiles, 0, 0)
        grid = [along_x, along_y] if self.tuning.blocks_follow_source else [along_y, along_x]
        grid += sorted(self.others, key=lambda axis: min(axis[1], abs(axis[2])))
        x_place = 0 if self.tuning.blocks_follow_source else 1
        low, high = self.copy.src_extent
        params = encode(
            low - self.src_offset,
            high - self.src_offset,
            self.skew // width - self.halo,
            *_group(self.x, grid[:x_place], self.x_tiles),
            *_group(self.y, grid[: 1 - x_place], self.y_tiles),
            *nest([(self.x_tiles * self.y_tiles, 0, 0), *grid[2:]]),
        )
        variant = tile_variant(width, self.shape, self.skew)
        return Launch(variant, size_of(grid), self.dst_offset, self.src_offset, params)


def _group(axes: list[Axis], faster_in_grid: Sequence[Axis], tiles: int) -> list[int]:
    blocks_per_tile = divisor(size_of(faster_in_grid))
    return [size_of(axes), *blocks_per_tile, *divisor(tiles), *nest(axes, MAX_GROUP)]
