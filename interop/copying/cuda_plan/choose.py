"""Chooses a kernel for a copy, and cuts up a copy that is too large for one launch."""

from .box import plan_box
from .elements import CHUNK, SECTOR, Axis, Elements, ceil_div
from .encoding import MAX_AXES
from .gather import plan_gather
from .launch import Launch
from .rows import plan_rows
from .tile import plan_tile
from .tuning import DEFAULT_TUNING, Tuning

# Offsets are signed 32-bit numbers, and a block may look a little past its last element.
MAX_SPAN = (1 << 31) - (1 << 20)


def plan(
    run: int,
    axes: tuple[Axis, ...],
    dst_phase: int,
    src_phase: int,
    tuning: Tuning = DEFAULT_TUNING,
) -> tuple[Launch, ...]:
    """The launches for a copy in normal form. A phase is the pointer's address modulo 32.

    The launches write disjoint bytes, so they may run in any order.
    """
    return _plan(Elements.of(run, axes, dst_phase, src_phase), tuning, {})


def _plan(
    copy: Elements, tuning: Tuning, known: dict[Elements, tuple[Launch, ...]]
) -> tuple[Launch, ...]:
    if launch := _one_launch(copy, tuning):
        return (launch,)
    launches = []
    for half, dst, src in _halves(copy):
        if half not in known:
            known[half] = _plan(half, tuning, known)
        for variant, blocks, dst_offset, src_offset, params in known[half]:
            launches.append(Launch(variant, blocks, dst + dst_offset, src + src_offset, params))
    return tuple(launches)


def _one_launch(copy: Elements, tuning: Tuning) -> Launch | None:
    low, high = copy.src_extent
    if max(copy.dst_span, high - low) > MAX_SPAN:
        return None
    if copy.size > tuning.small and (launch := _wide_launch(copy, tuning)):
        return launch
    return plan_gather(copy) if len(copy.axes) <= MAX_AXES else None


def _wide_launch(copy: Elements, tuning: Tuning) -> Launch | None:
    """A launch that moves whole chunks, unless Gather does as well."""
    size, dst, src = copy.axes[0]
    if dst == copy.width and src in (dst, -dst, 0):
        if copy.width == CHUNK and size * dst >= tuning.long_chunked_row:
            return None
        if copy.width < CHUNK and size * dst >= tuning.long_row:
            return plan_rows(copy)
    if all(abs(src) >= SECTOR for _, _, src in copy.axes if src):
        return None  # every element has a sector to itself
    return plan_tile(copy, tuning) or plan_box(copy, tuning)


def _halves(copy: Elements) -> list[tuple[Elements, int, int]]:
    """Two copies that make up this one, each with its destination and source offset."""
    low, high = copy.src_extent
    too_long = 1 if copy.dst_span >= high - low else 2
    reaches = [(axis[0] - 1) * abs(axis[too_long]) for axis in copy.axes]
    index = reaches.index(max(reaches))
    size, dst, src = copy.axes[index]
    middle = ceil_div(size, 2)
    middle -= middle % 256 if middle > 1024 else 0  # keeps the second half aligned

    def part(start: int, stop: int) -> tuple[Elements, int, int]:
        kept = ((stop - start, dst, src),) if stop - start > 1 or len(copy.axes) == 1 else ()
        axes = copy.axes[:index] + kept + copy.axes[index + 1 :]
        if axes[0][0] == 1:
            axes = ((1, copy.width, copy.width),)
        phases = (copy.dst_phase + start * dst) % SECTOR, (copy.src_phase + start * src) % SECTOR
        return Elements(copy.width, axes, *phases), start * dst, start * src

    return [part(0, middle), part(middle, size)]
