"""Counts the passes through shared memory that a box takes, against those with no bank conflict."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .box_params import Box
from .box_side import Image, Side
from .box_threads import BANK, WARP, Deal
from .elements import CHUNK, ceil_div
from .launch import THREADS

Offsets = NDArray[np.int64]


def move_passes(deal: Deal, images: Sequence[Image], width: int) -> list[float]:
    """For each image, the passes of the deal's first step."""
    offsets = _thread_offsets(deal, images, width)
    # Steps shift narrow elements within their banks. Here each warp stands for one such shift.
    return _passes(offsets + np.arange(offsets.shape[1]) // WARP * width % BANK, width)


def overall_passes(box: Box) -> float:
    """Of all the box's accesses, at every shift. Slower, and nearer to the truth."""
    width = box.sides.copy.width
    offsets = _thread_offsets(box.deal, (box.dst, box.src), width)
    shifted = np.concatenate([offsets + shift for shift in range(0, BANK, width)], axis=1)
    moves = sum(_passes(shifted, width))
    chunks = _chunk_passes(box.sides.dst, box.dst, box.shape.slice_extents)
    chunks += _chunk_passes(box.sides.src, box.src, box.shape.extents)
    # Narrow elements take more passes than their chunks, and so do those beyond a ragged end.
    boxes = math.prod(map(ceil_div, box.sides.sizes, box.shape.extents))
    weight = max(1, BANK // width) * boxes * math.prod(box.shape.extents) / box.sides.copy.size
    weight *= offsets.shape[1] / box.deal.thread_count
    return float((weight * moves + chunks) / (2 * weight + 2))


def _thread_offsets(deal: Deal, images: Sequence[Image], width: int) -> Offsets:
    digits, lanes = deal.threads or deal.steps, _lanes(width)
    # Idle lanes repeat the last thread, which costs no pass.
    threads = np.arange(ceil_div(deal.thread_count, lanes) * lanes).clip(max=deal.thread_count - 1)
    places = np.unravel_index(threads, [digit.size for digit in digits], order="F")
    strides = [[step * image.strides[axis] for axis, _, step in digits] for image in images]
    return np.asarray(np.array(strides) @ np.array(places))


def _chunk_passes(side: Side, image: Image, extents: Sequence[int]) -> float:
    if not image.outer:
        return 1
    outer = sorted(image.outer, key=lambda axis: abs(side.strides[axis]))
    sizes = [ceil_div(side.span(extents, outer)[1], CHUNK), *(extents[axis] for axis in outer)]
    places = np.unravel_index(np.arange(THREADS) % math.prod(sizes), sizes, order="F")
    strides = [CHUNK, *(image.strides[axis] for axis in outer)]
    return _passes(np.array([strides]) @ np.array(places), CHUNK)[0]


def _lanes(width: int) -> int:
    """Accesses wider than a bank are served for half or a quarter of a warp at a time."""
    return BANK * WARP // max(BANK, width)


def _passes(offsets: Offsets, width: int) -> list[float]:
    """For each row of threads' offsets, the mean over the groups of lanes served together."""
    lanes = _lanes(width)
    cells = np.sort(offsets.reshape(-1, lanes) // max(BANK, width))
    distinct = np.ones(cells.shape, bool)
    distinct[:, 1:] = cells[:, 1:] != cells[:, :-1]
    banks = cells % lanes + lanes * np.arange(len(cells))[:, None]
    hits = np.bincount(banks[distinct], minlength=cells.size).reshape(len(offsets), -1, lanes)
    return list(hits.max(axis=2).mean(axis=1).tolist())
