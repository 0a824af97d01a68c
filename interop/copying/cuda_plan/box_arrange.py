"""Finds the shape of warp and the paddings that take the fewest passes through shared memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .box_banks import move_passes, overall_passes
from .box_params import MAX_BYTES_PER_THREAD, SHARED_BYTES, Box
from .box_shape import Shape, can_list
from .box_side import Sides, shared_bytes
from .box_threads import WARP, Deal, deals, scattering_deals
from .elements import SECTOR, ceil_div

# As multiples of the passes with no bank conflict: few end the search, many widen it.
FEW_PASSES = 1.2
MANY_PASSES = 1.43
ENOUGH_DEALS = 8


class Arrangement(NamedTuple):
    box: Box
    conflicted: bool
    passes: float  # of the moves, counting idle lanes too

    def rank(self) -> tuple[bool, float]:
        return self.conflicted, self.passes


def arrange(sides: Sides, shape: Shape) -> Arrangement | None:
    """None if the threads would have too many steps."""
    width, sliced = sides.copy.width, shape.slice_extents
    dsts = sides.dst.images(sliced, may_split=not shape.sliced)
    srcs = sides.src.images(shape.extents)
    images = dsts + srcs
    listable = [can_list(image.outer, shape.ragged) for image in images]
    pairs = [
        (d, s)
        for d, dst in enumerate(dsts)
        for s, src in enumerate(srcs, len(dsts))
        if listable[d] and listable[s] and shared_bytes(dst, src) <= SHARED_BYTES
    ]

    best = None
    seen: list[Deal] = []
    for deal in _deals(sides, sliced):
        if deal.most_elements * width > MAX_BYTES_PER_THREAD or deal in seen:
            continue
        if best and not best.conflicted and len(seen) >= ENOUGH_DEALS:
            break
        seen.append(deal)
        counts = move_passes(deal, images, width)
        if sides.scatters:
            counts[: len(dsts)] = [1] * len(dsts)  # its stores take no pass
        total, d, s = min([(counts[d] + counts[s], d, s) for d, s in pairs])
        box = Box(sides, shape, deal, images[d], images[s])
        lanes = deal.most_elements * ceil_div(deal.thread_count, WARP) * WARP
        passes = total / 2 * lanes / math.prod(sliced)
        if passes <= FEW_PASSES and not (box.dst.outer and box.src.outer):
            return Arrangement(box, False, passes)  # one side's chunks cannot conflict either
        if best is None or best.conflicted or passes < best.passes:
            conflicted = not sides.scatters and overall_passes(box) > MANY_PASSES
            found = Arrangement(box, conflicted, passes)
            best = min(best or found, found, key=Arrangement.rank)
            if passes <= FEW_PASSES:
                break
    return best


def _deals(sides: Sides, extents: Sequence[int]) -> Iterator[Deal]:
    if not sides.scatters:
        return deals(extents, sides.src.order, sides.copy.width)
    return scattering_deals(
        extents, sides.src.order, SECTOR * sides.copy.size / sides.fewest_stored
    )
