"""Ratios and verdicts from made-up times, and the stored format."""

import math
from pathlib import Path

import pytest

from interop.bench.cases import dense
from interop.bench.files import load_run, save_run
from interop.bench.results import Row, Run, Timing
from interop.bench.targets import verdicts
from interop.bench.units import MIB

TURNED = dense("transpose", "float32", (4, 8)).permuted((1, 0))
FLIPPED = dense("outer-flip", "float32", (4, 8)).flipped(0)


def row(case, size, times, suite="compact", traffic=1.0):
    timings = {name: Timing("", [seconds] * 3) for name, seconds in times.items()}
    return Row(suite, case.kind, size, case.nbytes, case, traffic, timings)


def judged(device, *rows):
    run = Run("", "", device, 0, {}, {}, len(rows), list(rows))
    return {
        (each.target.text, each.target.judged): (pytest.approx(each.measured), each.met)
        for each in verdicts(run)
    }


def test_host_targets_take_the_fastest_peer_case_by_case():
    assert judged(
        "cpu",
        row(TURNED, MIB, {"interop": 1, "numpy": 2, "torch": 5, "plain copy": 0.5}),
        row(TURNED, MIB, {"interop": 1, "numpy": 9, "jax": 8}),
        row(FLIPPED, MIB, {"interop": 5, "numpy": 4}),
        row(TURNED, MIB // 2, {"interop": 100, "numpy": 1}),
    ) == {
        ("compact, inner axis moves / best peer", "mean"): (4, True),
        ("compact, any case / best peer", "worst"): (0.8, False),
    }


def test_cuda_targets_credit_sectors_and_leave_compiling_peers_aside():
    large = 256 * MIB
    assert judged(
        "cuda",
        row(TURNED, large, {"interop": 1, "plain copy": 1, "torch": 9, "cupy": 10, "jax": 1}),
        row(TURNED, large, {"interop": 4, "plain copy": 1, "torch": 5, "cupy": 4}),
        row(FLIPPED, large, {"interop": 3, "plain copy": 1}, traffic=1.5),
    ) == {
        ("compact / device copy", "mean"): (0.5, False),
        ("compact / device copy", "class"): (0.5, False),
        ("compact, inner axis moves / torch, CuPy", "mean"): (3, True),
        ("compact, inner axis moves / torch, CuPy", "worst"): (1, True),
    }


@pytest.mark.parametrize(
    ("peer", "pinned", "met"), [(2.1, 0.5, True), (1.1, 0.9, True), (1.9, 0.8, False)]
)
def test_a_transfer_may_meet_either_goal(peer, pinned, met):
    times = {"interop": 1, "torch": 9, "cupy": peer, "plain copy": pinned}
    rows = [row(dense("dense", "uint8", (size,)), size, times, "upload") for size in (1, 16 * MIB)]
    rows[0].timings["interop"] = Timing("", [100] * 3)
    assert [verdict for _, verdict in judged("cuda", *rows).values()] == [met]


def test_our_own_host_time_leaves_out_the_calls_of_others():
    times = {"interop": 6e-6, "frameworks": 4e-6}
    rows = [row(dense(job, "uint8", (1,)), 1, times, "overhead") for job in ("share", "compact")]
    assert list(judged("cpu", *rows).values()) == [(0.75, False), (1.25, True)]


@pytest.mark.parametrize(("view", "reads"), [(20, 1), (6, 3), (2.05, math.inf), (1, math.inf)])
def test_reads_after_which_a_copy_pays(view, reads):
    times = {"interop": 10, "read view": view, "read copy": 2}
    assert row(TURNED, 1, times, "reads").reads_to_pay() == reads


def test_median_and_spread():
    timing = Timing("", [100, 8, 10, 12, 1])
    assert (timing.median, timing.spread) == (10, 0.2)


def test_a_version_1_file_loads_and_is_written_back_unchanged(tmp_path):
    stored = Path(__file__).with_name("version_1.json")
    run = load_run(stored)
    assert run.rows[0].case == TURNED
    assert run.rows[0].lead() == 3
    save_run(run, tmp_path / "again.json")
    assert "".join((tmp_path / "again.json").read_text().split()) == "".join(
        stored.read_text().split()
    )
