"""Plans kernels/box.cuh."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .box_shape import MAX_BOX_AXES, SHARED_BYTES, BoxShaper
from .box_side import Image, Side, UnstagedSide
from .box_threads import WARP, Deal, deals, offsets, passes
from .elements import CHUNK, SECTOR, Elements, ceil_div, size_of, worst_phase
from .encoding import MAX_AXES, divisor, encode, nest, padded
from .launch import Launch, Variant
from .tuning import Tuning

BOX = Variant.of("box", SCATTER=0)
SCATTERING_BOX = Variant.of("box", "scatter", SCATTER=1)

MAX_STEPS = 96
MAX_BYTES_PER_THREAD = 128

# Passes through shared memory for each warp's worth of elements read or written.
FEW_PASSES = 1.15
MANY_PASSES = 1.7


class _Arrangement(NamedTuple):
    passes: float
    deal: Deal
    dst: Image
    src: Image


def plan_box(copy: Elements, tuning: Tuning) -> Launch | None:
    """Tries smaller boxes while the threads have too many steps, or meet many conflicts."""
    most_elements = tuning.box_bytes // copy.width
    options: list[tuple[_Arrangement, _Box]] = []
    while len(options) < 2:
        box = _Box(copy, most_elements, tuning)
        if arrangement := box.arrange():
            options.append((arrangement, box))
            if arrangement.passes <= MANY_PASSES or box.scatters:
                break
        most_elements -= most_elements // 4
    arrangement, box = min(options, key=lambda option: option[0].passes)
    return box.launch(arrangement)


class _Box:
    def __init__(self, copy: Elements, most_elements: int, tuning: Tuning) -> None:
        self.copy = copy
        self.sizes, dst, src = zip(*copy.axes, strict=True)
        self.src = Side(copy.width, copy.src_phase, src, dst, gap=SECTOR - 1)
        self.dst = Side(copy.width, copy.dst_phase, dst, src, gap=0)
        run, outer = self.dst.runs(self.sizes)
        self.scatters = run < SECTOR and bool(outer)
        if self.scatters:
            self.dst = UnstagedSide(copy.width, copy.dst_phase, dst, src, gap=SECTOR - 1)
        self.extents = BoxShaper(
            copy.axes, self.dst, self.src, most_elements, tuning
        ).best_extents()

    def arrange(self) -> _Arrangement | None:
        """The shape of warp and the paddings that take the fewest passes through shared memory."""
        width = self.copy.width
        dst_images, src_images = self.dst.images(self.extents), self.src.images(self.extents)
        best = None
        for dealt in deals(self.extents, self.src.order, width, follow_dst=self.scatters):
            if dealt.step_count > min(MAX_STEPS, MAX_BYTES_PER_THREAD // width):
                continue
            reads, src = _least_passes(
                dealt, src_images, width, SHARED_BYTES - dst_images[0].nbytes
            )
            writes, dst = _least_passes(dealt, dst_images, width, SHARED_BYTES - src.nbytes)
            lanes = dealt.step_count * ceil_div(dealt.thread_count, WARP) * WARP
            mean = (reads + writes) / 2 * lanes / math.prod(self.extents)
            if best is None or mean < best.passes:
                best = _Arrangement(mean, dealt, dst, src)
            if mean <= FEW_PASSES:
                break
        return best

    def launch(self, arrangement: _Arrangement) -> Launch | None:
        _, dealt, dst, src = arrangement
        cuts = self._cuts()
        if len(cuts) > MAX_AXES:
            return None
        grid: list[int] = []
        for axis, boxes in cuts.items():
            size, *strides = self.copy.axes[axis]
            grid += (*divisor(boxes), self.extents[axis], size - self.extents[axis], *strides)

        uneven = dealt.busiest < dealt.thread_count
        extra_steps = dealt.step_count // dealt.steps[-1].size if uneven else 0
        places = [(n, step * dst.strides[a], step * src.strides[a]) for a, n, step in dealt.threads]
        steps = zip(
            offsets(dealt.steps, dst.strides), offsets(dealt.steps, src.strides), strict=True
        )
        params = encode(
            *self.copy.src_extent,
            self.copy.width,
            len(cuts),
            *padded(grid, 7 * MAX_AXES),
            *self._runs(self.src, src, start=0),
            *self._runs(self.dst, dst, start=src.nbytes),
            dealt.thread_count,
            dealt.busiest,
            dealt.step_count - extra_steps,
            extra_steps,
            *nest(places, MAX_BOX_AXES),
            *padded([offset for step in steps for offset in step], 2 * MAX_STEPS),
        )
        variant = SCATTERING_BOX if self.scatters else BOX
        return Launch(variant, math.prod(cuts.values()), 0, 0, params)

    def _cuts(self) -> dict[int, int]:
        """The number of boxes along each axis of the grid.

        The shortest moves come first, so that boxes that share a sector run at the same time.
        """

        def nearest_move(axis: int) -> int:
            _, dst, src = self.copy.axes[axis]
            return self.extents[axis] * min(dst, abs(src) or dst)

        cut = [axis for axis, size in enumerate(self.sizes) if self.extents[axis] < size]
        cut.sort(key=nearest_move)
        return {axis: ceil_div(self.sizes[axis], self.extents[axis]) for axis in cut}

    def _runs(self, side: Side, image: Image, start: int) -> list[int]:
        inner = [axis for axis in side.order if axis not in image.outer]
        lowest = sum(min(0, (self.extents[axis] - 1) * side.strides[axis]) for axis in inner)
        phase = worst_phase(side.phase + lowest, side.moves(self.sizes, self.extents, image.outer))
        chunks = max(1, ceil_div(phase + image.run, CHUNK))
        dst, src = (image, side) if side is self.src else (side, image)
        starts = [(self.extents[a], dst.strides[a], src.strides[a]) for a in image.outer]
        count = chunks * size_of(starts)
        return [lowest, start, image.run, count, *divisor(chunks), *nest(starts, MAX_BOX_AXES)]


def _least_passes(
    dealt: Deal, images: Sequence[Image], width: int, room: int
) -> tuple[float, Image]:
    """The tightest of the images within `room` that conflicts least."""
    best = passes(dealt.threads, images[0].strides, width), images[0]
    for image in images[1:]:
        if best[0] == 1:
            break
        if image.nbytes > room or len(image.outer) > MAX_BOX_AXES:
            continue
        if (count := passes(dealt.threads, image.strides, width)) < best[0]:
            best = count, image
    return best
