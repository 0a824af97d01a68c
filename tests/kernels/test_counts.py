"""Sectors and bank conflicts at full size, and that the tracer counts them as the textbook does."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from interop import kernels
from interop.bench.cases import dense, draw
from interop.bench.counts import Copy, Strided, count, read_transposes, table
from interop.bench.counts.sectors import fewest_sectors
from interop.copying.cuda_plan.tuning import DEFAULT_TUNING

from .copies import EAGER
from .traced import trace_copy

FULL_SIZE = 256 << 20


def rows_start_on_sectors(copy):
    sides = copy.dst, copy.src
    long_strides = [stride for side in sides for stride in side.strides if abs(stride) > 32]
    return all(number % 32 == 0 for number in (copy.dst.phase, copy.src.phase, *long_strides))


def assert_near_the_best(copy):
    counts = count(copy, samples=12)
    assert counts.faults == 0, (counts, copy)
    assert counts.passes <= 1.5, (counts, copy)
    assert counts.sectors <= (1.10 if rows_start_on_sectors(copy) else 1.25), (counts, copy)
    assert counts.requested <= (1.25 if rows_start_on_sectors(copy) else 2.5), (counts, copy)


@pytest.mark.parametrize("seed", range(3))
def test_every_class(seed):
    for case in draw(seed, FULL_SIZE):
        assert_near_the_best(Copy.compacting(case))


def test_strided_destinations():
    for case in draw(0, FULL_SIZE):
        if case.kind in ("alpha-drop", "step", "crop", "transpose", "mirror", "inner-flip"):
            assert_near_the_best(Copy.filling(case))


def test_a_transpose_whose_rows_start_inside_sectors_stores_whole_sectors():
    case = dense("", "uint8", (12_400, 21_648)).permuted((1, 0))
    assert count(Copy.compacting(case), samples=32).stored <= 1.03


def test_a_naive_transpose_loads_a_sector_for_each_element():
    copy = Copy.compacting(dense("", "float32", (4096, 4096)).permuted((1, 0)))
    counts = count(replace(copy, tuning=DEFAULT_TUNING._replace(small=1 << 30)))
    assert (counts.kernel, counts.loaded, counts.stored, counts.requested) == ("gather", 8, 1, 4.5)


def test_a_tile_without_padding_has_eightfold_conflicts():
    copy = Copy(Strided.row_major((64, 64), 4), Strided((64, 64), (4, 256), 4), EAGER)
    unpadded = kernels.source().replace(" + y / PER_CHUNK) + x", ") + x")
    written = read = 64 * 64 * 4 // 128
    assert trace_copy(copy).passes == written + read
    assert trace_copy(copy, unpadded).passes == written + 8 * read


def test_fewest_sectors_against_a_count_of_every_byte():
    rng = random.Random(0)
    for _ in range(200):
        itemsize, columns = rng.choice([1, 2, 4, 8]), rng.randint(1, 90)
        step = itemsize * rng.randint(1, 4)
        pitch = step * columns + itemsize * rng.choice([0, 1, 40, 64])
        shape, strides, phase = (64, columns), (pitch, step), rng.randrange(0, 32, itemsize)
        offsets = phase + np.tensordot(strides, np.indices(shape), 1)
        assert fewest_sectors(shape, strides, itemsize, phase) == np.unique(offsets // 32).size


def test_the_table_of_a_cases_file(tmp_path):
    path = tmp_path / "mine.json"
    listing = {"dtype": "float32", "cases": [{"shape": [512, 2048], "axes": [1, 0]}]}
    path.write_text(json.dumps(listing))
    title, _, row = table(read_transposes(path)).splitlines()
    assert "not timings" in title
    assert " ".join(row.split()) == "mine float32 2048x512 tile<4, aligned> " + "1.00 " * 5 + "0"
