import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from interop.cli import main


@pytest.fixture
def run(capsys):
    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run


def facts(printed):
    return dict(re.findall(r"^(\S+) +(.*)$", printed, re.MULTILINE))


def test_info(run):
    found = facts(run("info"))
    assert np.__version__ in found["numpy"]
    assert {"cupy", "NVRTC", "threads", "cpu"} <= found.keys()


@pytest.mark.parametrize(
    "shape",
    [["3,4"], ["3x4"], ["(3, 4)"], ["[3,4]"], ["3", "4"], ["3,", "4"], ["torch.Size([3, 4])"]],
)
@pytest.mark.parametrize("strides", ["--strides -4,1", "--strides=-4,1", "--strides -4 1"])
def test_shapes_and_strides_as_people_type_them(run, shape, strides):
    printed = run("explain", *shape, *strides.split())
    assert facts(printed)["tensor"] == "float32 (3, 4) with strides (-4, 1) on cpu"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("() --to torch", {"storage": "4 bytes", "result": "a view", "kernel": "none"}),
        ("1,0,2 --strides 2,2,1", {"contiguous": "yes", "storage": "0 bytes", "result": "a view"}),
        ("3,3 --strides 12,2", {"contiguous": "gaps", "storage": "116 bytes", "kernel": "Loop"}),
        (
            "3,3 --strides 0,0",
            {"contiguous": "overlap", "storage": "4 bytes", "result": "36 bytes"},
        ),
        ("999x999 --strides 0,0", {"kernel": "Fill on the host"}),
        ("999x999 --copy", {"why": "asked for", "kernel": "Bytes on the host"}),
        ("999x999 --strides 2000,1", {"kernel": "Lines on the host"}),
        ("4096x4096 --strides 1,4096", {"contiguous": "column-major", "kernel": "Transpose"}),
        ("4096x4096 --strides 1,4096 --to torch", {"result": "a view"}),
        ("4096x4096 --strides 1,4096 --to jax", {"why": "never changes", "kernel": "Bytes"}),
        ("4096x4096 --to jax --readonly --offset 4", {"why": "aligned to 64"}),
        ("4 --to torch --immutable", {"why": "read-only"}),
        ("4 --to jax --dtype int64 --narrow", {"kernel": "jax's own"}),
        ("4 --dtype int4 --to numpy", {"storage": "2 bytes", "kernel": "unpack"}),
        ("4096x4096 --strides 1,4096 --device cuda:1", {"tensor": "cuda:1", "kernel": "tile<4"}),
        ("64x64 --to cupy", {"kernel": "one transfer from cpu to cuda:0"}),
        ("512x512 --strides 1,512 --to cupy --order C", {"kernel": "cuda:0, then tile<4"}),
        ("512x512 --strides 1,512 --device cuda --to-device cpu", {"kernel": "CUDA, then one"}),
        ("1000000x1000000x1000 --strides 1,0,0", {"result": "4,000,000,000,000,000 bytes"}),
    ],
)
def test_explain(run, line, expected):
    found = facts(run(f"explain {line}"))
    for name, words in expected.items():
        assert words in found[name]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("explain 3,[/four]", "'3,[/four]' is not a shape"),
        ("explain -3,4", "negative size"),
        ("explain 3,4 --strides 1", "differ in length"),
        ("explain 99999999999x99999999999", "overflows"),
        ("explain 3 --dtype flaot32", "not a known dtype"),
        ("explain 3 --dtype (,", "not a known dtype"),
        ("explain 3 --target troch", "not a target"),
        ("explain 3 --device tpu", "neither the CPU"),
        ("explain 3 --device cuda:99999999999", "neither the CPU"),
        ("explain 3 --align 3", "power of two"),
        ("explain 3 --dtype float64 --to jax", "narrow=True"),
        ("explain 3 --strides -1 --no-copy", "cannot be shared"),
        ("check", "nothing to check"),
        ("check numpy --timeout 0", "above 0"),
        ("check --consumer missing:f", "No module named 'missing'"),
    ],
)
def test_errors_are_one_line(run, line, words):
    (message,) = run(line, status=2).splitlines()
    assert words in message


def test_check_prints_a_table_and_the_lines_of_each_fault(run):
    printed = run(
        "check --consumer tests.check.toys:aborts_on_broadcasts --only broadcast", status=1
    )
    assert re.search(r"broadcast scalar +CRASH +Aborted: \[/bold\] no :smile: here", printed)
    assert re.search(r"broadcast rows +shared", printed)
    assert "\nverdict = importing.arrives(tests.check.toys.aborts_on_broadcasts, " in printed
    assert printed.endswith("3 probes: 2 shared, 0 copied, 0 refused, 0 WRONG, 1 CRASH\n")


def test_check_finds_a_module_in_the_current_folder_and_prints_json(run, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("from numpy import asarray\nprint('noise')")
    monkeypatch.chdir(tmp_path)
    report = json.loads(run("check --producer mine:asarray --only offset --json"))
    assert report["counts"] == {"shared": 2, "copied": 0, "refused": 0, "WRONG": 0, "CRASH": 0}
    assert [each["name"] for each in report["findings"]] == ["x[1:]", "x[1, 1:]"]


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=Path(__file__).parents[1])


def test_with_no_command_it_prints_help():
    assert b"explain" in python("-m", "interop")


def test_importing_interop_loads_nothing_of_the_command_line():
    loaded = python("-c", "import sys, interop; print(*sys.modules)").decode().split()
    assert not {"rich", "argparse", "interop.check", "interop.cli"} & set(loaded)
