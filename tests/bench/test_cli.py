"""`interop-bench` from end to end. What it measures is never asserted."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import interop
from interop.bench import cli, counts, machine, runner, timing
from interop.bench.places import CUDA_SOURCE
from interop.bench.suites import functions
from tests.conftest import has_gpu

VERSION_1 = Path(__file__).with_name("version_1.json")
TRANSPOSE = {"shape": [2, 3], "axes": [1, 0]}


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


def test_casts_and_stacks_run_beside_every_peer(quick):
    status, shown, _ = quick("cast stack --sizes 8KiB --json run.json")
    assert status == 0
    both = {"interop", "numpy", "torch", "jax", "plain copy"}
    assert contenders(stored()) == {"cast": both, "stack": both | {"opencv"}}
    assert "narrowing two numbers / jnp.asarray" in shown


def test_the_everyday_cases_are_judged(quick):
    _, shown, _ = quick("everyday --peers torch --json run.json")
    assert [row["nbytes"] for row in stored()["rows"]] == [4096 * 4096 * 4, 1080 * 1920 * 3]
    _, _, *judged = shown.partition("\ntargets\n")[2].splitlines()
    assert [line.split(" / ")[0] for line in judged] == ["4096 transpose", "1080p interleave"]


def test_a_run_that_no_target_covers_lists_none(quick):
    status, shown, _ = quick("reads --shape 3x4 --peers numpy")
    assert status == 0
    assert "target" not in shown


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
    assert shown.count("copy_into, TTC cases") == 2


def test_a_shape_with_thousands(quick):
    quick("compact --shape 1,000x2 --peers '' --json run.json")
    assert stored()["rows"][0]["case"]["shape"] == [1000, 2]


def test_each_listed_case_may_have_its_own_dtype_by_any_name(quick):
    cases = [TRANSPOSE, TRANSPOSE | {"dtype": "uint8"}, TRANSPOSE | {"dtype": "torch.bfloat16"}]
    Path("cases.json").write_text(json.dumps({"dtype": "f4", "cases": cases}))
    status, _, said = quick("compact --cases cases.json --peers numpy --json run.json")
    assert (status, "warning" in said) == (0, False)
    found = [(row["case"]["dtype"], row["nbytes"]) for row in stored()["rows"]]
    assert found == [("float32", 24), ("uint8", 6), ("bfloat16", 12)]


@pytest.mark.parametrize(
    ("cases", "fault"),
    [
        ([], "cases is empty"),
        ([None], "cases[0] must be an object, not null"),
        ([TRANSPOSE, {"shape": [2, 3]}], "cases[1].axes is missing"),
        ([TRANSPOSE | {"dtype": "floot"}], "'floot' is not a known dtype"),
        ([TRANSPOSE | {"shape": "2x3"}], "cases[0].shape must be a list"),
        ([TRANSPOSE | {"shape": [2, 0]}], "sizes of 1 or more"),
        ([TRANSPOSE | {"axes": [True, False]}], "axes[0] must be a whole number"),
        ([{"shape": [2, 1, 3], "axes": [2, 0]}], "each axis once"),
    ],
)
def test_a_wrong_list_of_cases_is_refused_by_field(quick, cases, fault):
    Path("cases.json").write_text(json.dumps({"dtype": "float32", "cases": cases}))
    status, _, said = quick("compact --cases cases.json --peers ''")
    assert status == 2
    assert fault in said


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("compact --cases cases.json", "are not read: note, cases[].strides"),
        ("compact --cases cases.json --dtype uint8", "--dtypes has no effect on --cases"),
        ("small --sizes 1k", "--sizes has no effect on small"),
        ("small --shape 3x4", "--shape has no effect on small"),
        ("view --dtype uint8", "--dtypes has no effect on view"),
        ("view --classes mirror", "--classes has no effect on view"),
        ("compact --shape 3 --pair numpy:numpy", "--pairs has no effect on compact"),
        ("--classes step --sizes 64 --dtypes uint8,int8", "no drawn case is of int8"),
        ("--load run.json view", "view has no effect with --load"),
        ("--load run.json --seed 3", "--seed has no effect with --load"),
    ],
)
def test_input_with_no_effect_is_named(quick, line, warning):
    listing = {"dtype": "int8", "note": "", "cases": [{**TRANSPOSE, "strides": [6, 2]}]}
    Path("cases.json").write_text(json.dumps(listing))
    Path("run.json").write_text(VERSION_1.read_text())
    status, _, said = quick(f"{line} --peers numpy")
    assert status == 0
    assert warning in said


def leaves(value, path=()):
    """The path of every value in a JSON document."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from leaves(each, (*path, key))


def write_changed(path, value):
    parent = document = stored(VERSION_1)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    Path("run.json").write_text(json.dumps(document))


@pytest.mark.parametrize("wrong", [None, True, [[]]])
def test_any_stored_field_of_a_wrong_type_is_refused_by_name(quick, wrong):
    for path in leaves(stored(VERSION_1)):
        name = [key for key in path if isinstance(key, str)][-1]
        write_changed(path, wrong)
        status, _, said = quick("--load run.json")
        if wrong is None and name in ("case", "skipped"):
            assert status == 0
        else:
            assert (status, name in said) == (2, True), path


@pytest.mark.parametrize(
    ("path", "value", "fault"),
    [
        (("device",), "tpu", "device must be cpu or cuda"),
        (("rows", 0, "suite"), "compcat", "rows[0].suite must be"),
        (("rows", 0, "nbytes"), -1, "rows[0].nbytes must be above 0"),
        (("rows", 0, "traffic"), float("nan"), "rows[0].traffic is out of range"),
        (("rows", 0, "colour"), "red", "rows[0].colour is not a field"),
        (("rows", 0, "case", "dtype"), "floot", "not a known dtype"),
        (("rows", 0, "case", "strides"), [1], "differ in length"),
        (("rows", 0, "timings", "interop", "seconds"), [0, 0, 0], "times above 0"),
        (("rows", 0, "timings", "interop", "seconds"), [], "two or more times"),
    ],
)
def test_a_stored_value_that_no_run_gives_is_refused(quick, path, value, fault):
    write_changed(path, value)
    status, _, said = quick("--load run.json")
    assert status == 2
    assert fault in said


def test_a_stored_bfloat16_run_opens_in_a_fresh_process(quick):
    quick("compact --shape 1024x1024 --dtype bfloat16 --peers numpy --json run.json")
    shown = subprocess.check_output([sys.executable, "-m", "interop.bench", "--load", "run.json"])
    assert b"bfloat16 1024x1024" in shown


def test_the_shards_suite_is_judged_at_each_size(quick):
    status, shown, _ = quick("shards --sizes 2KiB,64KiB --peers torch,jax --json run.json")
    assert status == 0
    assert contenders(stored()) == {"shards": {"interop", "by hand"}}
    assert len(stored()["rows"]) == 4
    assert "150 us" in shown


def test_the_functions_suite_checks_each_way_and_is_judged(quick, monkeypatch):
    monkeypatch.setattr(functions, "_WIDTH", 8)
    status, shown, _ = quick("functions --sizes 64 --peers torch,jax --json run.json")
    assert status == 0
    assert contenders(stored()) == {
        "functions": {"interop", "pure_callback", "by hand", "jax", "torch"}
    }
    assert "5.00" in shown
    monkeypatch.setattr(interop, "function", lambda fn, source: lambda *each: 2 * each[-1])
    assert quick("functions --sizes 64 --peers torch,jax")[0] == 1


def test_the_overhead_suite_says_that_no_gpu_is_timed(quick):
    command = [sys.executable, "-m", "interop.bench", "overhead", "--json", "run.json"]
    subprocess.run(command, check=True, capture_output=True)
    assert contenders(stored()) == {"overhead": {"interop", "frameworks"}}
    replayed = {row["label"]: row["timings"]["frameworks"]["statement"] for row in stored()["rows"]}
    assert "streamWaitEvent" in replayed["share torch -> cupy, across streams"]
    assert "streamWaitEvent" not in replayed["share torch -> cupy, one stream"]
    _, shown, _ = quick("--load run.json")
    assert "no GPU is timed" in shown


def test_absent_peers_are_named(quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm_ffi", None)
    status, shown, _ = quick("view --peers tvm-ffi,cupy")
    assert status == 0
    assert "Left out: tvm-ffi (not installed)" in shown
    assert "Left out: cupy (needs --device cuda)" in shown


@pytest.mark.parametrize(
    ("call", "fake", "suite"),
    [
        ("compact", lambda x: x, "compact"),
        ("copy_into", lambda dst, src: None, "copy-into"),
        ("to", lambda x, target, **options: x.copy(), "share --pair numpy:numpy"),
        ("to", lambda x, target, **options: x, "copy --pair numpy:numpy"),
        ("to", lambda x, target, **options: x.copy(), "cast"),
        ("to", lambda x, target, dtype, **options: (x + 1).astype(dtype, order="C"), "cast"),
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
        ("view --sizes 1,024", "write 1,024 as 1024"),
        ("view --sizes 1.000", "like 64, 4KiB"),
        ("view --sizes ''", "names nothing"),
        ("view --shape 3,224x224", "thousands or axes"),
        ("view --shape 3 --shape 4", "only once"),
        ("--shape ()", "nothing to time"),
        ("view --cases repeated.json", "dtype is given twice"),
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
        ("overhead view", "run it alone"),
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
    (tmp_path / "repeated.json").write_text('{"dtype": "int8", "dtype": "uint8"}')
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
