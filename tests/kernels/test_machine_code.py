"""What NVRTC makes of every variant."""

import re

import pytest

from interop.copying.cuda_plan.box import BOX
from interop.copying.cuda_plan.gather import GATHER
from interop.copying.cuda_plan.rows import ROWS

from .machine_code import compiled, disassembled, shortest_path
from .variants import ALIGNED_TILES, PACKED, STRIDED

CHUNKS_PER_THREAD = 4
each_entry = pytest.mark.parametrize("entry", [(), ("-DBATCH",)], ids=["single", "batch"])


def lines_matching(code, pattern):
    return [number for number, line in enumerate(code) if re.search(pattern, line)]


@each_entry
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("variant", STRIDED + PACKED, ids=str)
def test_compiles_cleanly_with_no_local_memory(variant, architecture, entry):
    _, report = compiled(variant.options + entry, architecture)
    assert "warning" not in report
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert not re.search(r"[1-9]\d* bytes (stack|spill)", report)


def test_compiles_for_cards_with_no_asynchronous_copy():
    assert compiled(BOX.options, "sm_75")[0]


@each_entry
@pytest.mark.parametrize("variant", STRIDED, ids=str)
def test_global_accesses_are_128_bits_wide(variant, entry):
    code = disassembled(variant.options + entry)
    assert lines_matching(code, r"\bLDG(STS)?\.E\S*\.128")
    assert lines_matching(code, r"\bSTG\.E\.128")
    assert not lines_matching(code, r"\b(LDL|STL|ST)\b")


@pytest.mark.parametrize("variant", ALIGNED_TILES, ids=str)
def test_aligned_tiles_have_no_narrower_access(variant):
    assert not lines_matching(disassembled(variant.options), r"\b(LDG|STG)(?!DEPBAR|\S*\.128)")


@pytest.mark.parametrize("variant", [GATHER, *ROWS.values(), *ALIGNED_TILES, BOX], ids=str)
def test_instructions_for_each_chunk(variant):
    """Along the path of a thread that moves whole chunks, at the lowest rank; bytes for Box."""
    code = disassembled(variant.options)
    bytewise = lines_matching(code, r"LDS\.U8")[: 16 * CHUNKS_PER_THREAD]
    path = shortest_path(code, {*lines_matching(code, r"\.128"), *bytewise})
    assert len(lines_matching(path, r"STG\.E\.128")) == CHUNKS_PER_THREAD
    assert len(path) / CHUNKS_PER_THREAD <= 150
