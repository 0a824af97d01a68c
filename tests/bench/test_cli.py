"""`interop-bench` from end to end. What it measures is never asserted."""

import json
import shlex
import sys

import pytest
from PIL import Image

import interop
from interop.bench import cli, counts, machine, runner, timing
from interop.bench.places import CUDA_SOURCE
from tests.conftest import has_gpu


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, with the fewest and shortest rounds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 0)
    monkeypatch.setattr(timing, "_LONGEST_SPIN", 0)
    monkeypatch.setattr(runner, "USUAL_SECONDS", 0)

    def run(line):
        try:
            status = cli.main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def quick(bench, monkeypatch):
    monkeypatch.setattr(machine, "describe", lambda peers: {})
    return bench


def stored(path="run.json"):
    with open(path) as file:
        return json.load(file)


def contenders(run):
    found = {}
    for row in run["rows"]:
        assert not row["failures"], row
        found.setdefault(row["suite"], set()).update(row["timings"])
    return found


def test_every_suite_runs_and_the_stored_run_shows_the_same(bench, tmp_path):
    suites = "view share copy compact copy-into small trees reads import"
    status, shown, _ = bench(f"{suites} --sizes 2KiB --compiled 2 --json run.json")
    assert status == 0
    assert contenders(stored()) == {
        "view": {"interop", "tvm-ffi", "cuda.core"},
        "share": {"interop", "from_dlpack", "shortcut"},
        "copy": {"interop", "from_dlpack"},
        "compact": {"interop", "numpy", "torch", "jax", "plain copy"},
        "copy-into": {"interop", "numpy", "torch", "plain copy"},
        "small": {"interop", "numpy", "torch"},
        "trees": {"interop", "numpy", "torch"},
        "reads": {"interop", "read view", "read copy"},
        "import": {"interop", "numpy"},
    }
    assert sum("jax" in row["timings"] for row in stored()["rows"]) == 2
    assert stored()["machine"]["threads"] == str(interop.thread_count())

    status, again, _ = bench("--load run.json --plots plots")
    assert status == 0
    assert again.startswith(shown)
    formats = {path.stem: Image.open(path).format for path in (tmp_path / "plots").iterdir()}
    assert formats == dict.fromkeys(["pairs", "reads", "compact", "copy-into"], "PNG")


def test_the_everyday_cases_are_judged(quick):
    _, shown, _ = quick("everyday --peers torch --json run.json")
    assert [row["nbytes"] for row in stored()["rows"]] == [4096 * 4096 * 4, 1080 * 1920 * 3]
    judged = [line for line in shown.splitlines() if "/ NumPy, torch" in line]
    assert len(judged) == 2
    assert not any("not run" in line for line in judged)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "bfloat16", "complex128"])
def test_a_case_of_the_users_own_with_negative_strides(quick, dtype):
    line = f"--shape 3x4 --strides -4,1 --dtype {dtype} --pair numpy:torch --json run.json"
    status, shown, _ = quick(line)
    assert status == 0
    assert contenders(stored())["compact"] >= {"interop", "numpy", "torch", "jax"}
    case = {"kind": "yours", "dtype": dtype, "shape": [3, 4], "strides": [-4, 1], "offset": 8}
    assert all(row["case"] == case for row in stored()["rows"])
    assert "Skipped share numpy -> torch" in shown


def test_a_list_of_cases_keeps_its_name_as_text(quick, tmp_path):
    listing = {"dtype": "float32", "cases": [{"shape": [2, 3, 5], "axes": [2, 0, 1]}]}
    (tmp_path / "ttc[red]$\\x$.json").write_text(json.dumps(listing))
    status, shown, _ = quick("copy-into --cases 'ttc[red]$\\x$.json' --peers numpy --output .")
    assert status == 0
    assert "ttc[red]$\\x$ float32 5x2x3" in shown
    assert not any("TTC" in line and "not run" in line for line in shown.splitlines())


def test_absent_peers_are_named(quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm_ffi", None)
    status, shown, _ = quick("view --peers tvm-ffi")
    assert status == 0
    assert "Left out: tvm-ffi (not installed)" in shown


@pytest.mark.parametrize(
    ("call", "fake", "suite"),
    [
        ("compact", lambda x: x, "compact"),
        ("copy_into", lambda dst, src: None, "copy-into"),
        ("to", lambda x, target, **options: x.copy(), "share --pair numpy:numpy"),
        ("to", lambda x, target, **options: x, "copy --pair numpy:numpy"),
    ],
)
def test_a_wrong_result_of_interops_fails_the_run_and_is_stored(
    quick, monkeypatch, call, fake, suite
):
    monkeypatch.setattr(interop, call, fake)
    status, shown, _ = quick(f"{suite} --sizes 1k --classes mirror --peers numpy --json run.json")
    assert status == 1
    assert "FAILED: interop" in shown
    for row in stored()["rows"]:
        assert row["failures"] == {"interop": "wrong result"}
        assert row["timings"]


def test_an_interrupted_run_stores_what_it_has(quick, monkeypatch):
    measure, left = runner.measure, iter(range(3))

    def interrupted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return measure(*arguments)

    monkeypatch.setattr(runner, "measure", interrupted)
    status, shown, _ = quick("compact --sizes 64 --peers numpy --json run.json")
    assert (status, len(stored()["rows"])) == (130, 3)
    assert "Cut short: 3 of" in shown


@pytest.mark.skipif(not counts.has_compiler(), reason="needs g++")
def test_counts_are_labelled_as_counts(quick):
    status, shown, _ = quick("counts --shape 256x256 --strides 1,256")
    assert status == 0
    assert "not timings" in shown
    assert "256x256" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compcat", "choose from view"),
        ("--sizes 3parsecs", "like 64, 4KiB"),
        ("--sizes 0", "above zero"),
        ("--sizes 100000GiB", "memory"),
        ("--shape 2x2 --strides 1000000000000,1", "memory"),
        ("--classes spiral", "choose from transpose"),
        ("--shape 3by4", "such as 3x4"),
        ("--shape 3x0", "sizes of 1 or more"),
        ("--shape 3x4 --strides 1", "stride"),
        ("--strides 1", "needs a shape"),
        ("--shape 3 --dtype floot", "not a known dtype"),
        ("--shape 3 --sizes 64", "leave them out"),
        ("--pair numpy", "like numpy:torch"),
        ("--pair numpy:cupy --peers numpy", "change --device"),
        ("--budget soon", "like 90"),
        ("--seed -1", "whole number"),
        ("upload", "needs --device cuda"),
        ("compact --dtype int8 --peers numpy", "nothing is left"),
        ("--cases absent.json", "absent.json"),
        ("--cases future.json", "not a list of transposes"),
        ("--cases twice.json", "not a list of transposes"),
        ("--load twice.json", "does not hold results"),
        ("--load future.json", "version 2"),
        ("--json .", "is a folder"),
    ],
)
def test_bad_input_names_cause_and_remedy(quick, tmp_path, line, message):
    (tmp_path / "future.json").write_text('{"format": "interop-bench", "version": 2}')
    listing = {"dtype": "float32", "cases": [{"shape": [2, 3], "axes": [0, 0]}]}
    (tmp_path / "twice.json").write_text(json.dumps(listing))
    status, _, said = quick(line)
    assert status == 2
    assert message in said


def test_cuda_without_a_gpu_says_what_is_missing(quick):
    if has_gpu():
        pytest.skip("needs a machine without a GPU")
    status, _, said = quick("--device cuda")
    assert status == 2
    assert "install the driver" in said


def test_the_benchmarks_own_kernels_compile():
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(CUDA_SOURCE.read_text(), CUDA_SOURCE.name, [], [])
    nvrtc.compileProgram(program, ["-arch=sm_80"])
    assert all(name in nvrtc.getCUBIN(program) for name in (b"fill", b"compare", b"hold"))


@pytest.mark.gpu
def test_every_suite_runs_on_a_gpu(bench):
    suites = ["view", "share", "copy", "compact", "copy-into", "small", "trees", "reads"]
    suites += ["upload", "download"]
    line = "--device cuda --sizes 64KiB,40MiB --classes rotate --compiled 1 --json run.json"
    status, shown, _ = bench(f"{','.join(suites)} {line}")
    assert status == 0, shown
    assert list(contenders(stored())) == suites
