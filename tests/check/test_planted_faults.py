"""The checker catches each planted fault where it is, and nowhere else."""

import subprocess
import sys
from pathlib import Path

import pytest

from interop import ArgumentError, check

from . import toys


def faults(**options):
    return {fault.name: fault for fault in check.run(**options).faults}


def test_a_sound_consumer_passes():
    report = check.run(consumer=toys.sound)
    report.assert_no_faults()
    assert report.counts["copied"] > 50


@pytest.mark.parametrize(
    ("consumer", "names"),
    [
        (toys.calls_empty_tensors_strided, {"empty, strides 1"}),
        (toys.sizes_storage_by_count, {"stepped rows and columns", "empty, null data"}),
        (toys.orders_axes_by_raw_strides, {"unit axis, stride 1"}),
        (toys.calls_broadcasts_contiguous, {"broadcast scalar"}),
        (
            toys.collapses_with_a_unit_axis_stride,
            {"unit axis, large stride", "unit axis, stride 1"},
        ),
    ],
)
def test_founding_faults(consumer, names):
    found = faults(consumer=consumer, only="layout")
    assert names <= found.keys()
    assert not found.keys() & {"row-major", "vector", "column-major"}
    assert {fault.outcome for fault in found.values()} == {"WRONG"}


@pytest.mark.parametrize(
    ("role", "function", "only", "words"),
    [
        ("consumer", toys.ignores_the_offset, "byte offset, row-major", "element [0, 0] is"),
        ("consumer", toys.leaks, "layout vector", "ran 0 times"),
        ("consumer", toys.deletes_twice, "layout vector", "ran 2 times"),
        ("consumer", toys.deletes_too_soon, "layout vector", "still used the memory"),
        ("consumer", toys.ignores_the_version, "major version", "was read as"),
        ("consumer", toys.ignores_copy, "keyword copy=True,", "shared under copy=True"),
        ("consumer", toys.aborts_at_exit, "exit", "Abort"),
        ("producer", toys.exports_byte_strides, "layout vector", "element [1] is"),
        ("producer", toys.exports_no_flags, "read-only versioned", "no flag"),
        ("producer", toys.exports_another_device, "capsule device", "should be on (1, 0)"),
        ("producer", toys.exports_with_no_owner, "dropped first", "element [0, 0] is 0.0"),
        ("producer", toys.exports_with_no_deleter, "never used", "still held"),
        ("producer", toys.exports_null_strides_too_late, "layout vector", "strides are null"),
        ("producer", toys.Exporter, "capsule legacy", "got a versioned one"),
        ("producer", toys.Exporter, "copy=True", "should be a copy"),
    ],
)
def test_other_faults(role, function, only, words):
    (fault,) = check.run(**{role: function}, only=only).faults
    assert words in fault.detail


def test_the_run_goes_on_after_an_abort_and_after_a_hang():
    for consumer, words in (
        (toys.aborts_on_broadcasts, "Abort"),
        (toys.hangs_on_broadcasts, "3 s"),
    ):
        report = check.run(consumer=consumer, only="broadcast", timeout=3)
        assert [each.outcome for each in report.findings] == ["CRASH", "shared", "shared"]
        assert words in report.faults[0].detail


@pytest.mark.parametrize(
    ("consumer", "status"), [(toys.calls_broadcasts_contiguous, 1), (toys.aborts_on_broadcasts, -6)]
)
def test_the_lines_of_a_fault_reproduce_it(consumer, status):
    report = check.run(consumer=consumer, only="broadcast scalar")
    with pytest.raises(AssertionError, match="broadcast scalar") as failure:
        report.assert_no_faults()
    lines = str(failure.value).partition("\n")[2]
    done = subprocess.run(
        [sys.executable, "-c", lines], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == status
    assert report.faults[0].detail.removeprefix("Aborted: ") in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"consumer": toys.refuses}, "refused every probe.*not yet"),
        ({"consumer": lambda x: x}, "another process"),
        ({"consumer": "math"}, "module:function"),
        ({"consumer": "math:pi"}, "not callable"),
        ({"producer": "no_such_module:f"}, "No module named"),
        ({"library": "numpi"}, "not a known library"),
        ({"library": "numpy", "only": "nothing"}, "no probe"),
        ({}, "nothing to check"),
    ],
)
def test_a_run_that_checks_nothing_is_an_error(options, words):
    with pytest.raises(ArgumentError, match=words):
        check.run(**options)
