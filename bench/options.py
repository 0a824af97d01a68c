"""The command line of `interop-bench`, read and checked."""

import argparse
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import interop

from . import peers, units
from .cases import CLASSES, Case, dense
from .counts import read_transposes
from .places import PLACES
from .suites import SUITES

COUNTS = "counts"
_EXAMPLES = """
examples:
  interop-bench --output results
  interop-bench compact --classes transpose,mirror --sizes 1MiB,64MiB --seed 7
  interop-bench --shape 1080x1920x3 --strides 5760,3,-1 --dtype uint8 --pair numpy:torch
  interop-bench compact --device cuda --peers torch,cupy
"""


def _typed(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Let argparse show a reader's own message."""

    def checked(text: str) -> Any:
        try:
            return read(text)
        except (ValueError, interop.InteropError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _listed(read: Callable[[str], Any]) -> Callable[[str], Any]:
    return _typed(lambda text: [read(word.strip()) for word in text.split(",") if word.strip()])


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def read(word: str) -> str:
        if word.lower() not in names:
            raise ValueError(f"{word!r} is unknown; choose from {', '.join(names)}")
        return word.lower()

    return read


def _dtype(text: str) -> str:
    """Any type that interop can hand to NumPy. Doing so teaches NumPy names such as bfloat16."""
    return str(interop.to(interop.empty((1,), text), "numpy").dtype.name)


def _pair(text: str) -> tuple[str, str]:
    names = re.split(r"\s*(?:->|:|-)\s*", text)
    if len(names) != 2:
        raise ValueError(f"{text!r} is not a pair of frameworks; write it like numpy:torch")
    source, target = map(_one_of(("numpy", "torch", "jax", "cupy")), names)
    return source, target


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 63:
        raise ValueError(f"{text!r} is not a whole number from 0 to 2^63")
    return int(text)


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*(s|m|min)?", text)
    if not found or not float(found[1]):
        raise ValueError(f"{text!r} is not a time above zero; write it like 90, 90s or 2m")
    return float(found[1]) * (60 if found[2] in ("m", "min") else 1)


def _parser() -> argparse.ArgumentParser:
    titles = {name: suite.title for name, suite in SUITES.items()}
    titles[COUNTS] = (
        "the CUDA kernels' accesses and instructions, counted on the host (only if named)"
    )
    parser = argparse.ArgumentParser(
        prog="interop-bench",
        description="Times interop's views and copies beside its peers, in the same run.",
        epilog="suites:\n" + "".join(f"  {n:<10} {t}\n" for n, t in titles.items()) + _EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add_list(name: str, read: Callable[[str], Any], text: str) -> None:
        group.add_argument(name, type=_listed(read), action="extend", metavar="A,B", help=text)

    parser.add_argument(
        "suites", nargs="*", type=_listed(_one_of(titles)), help="default: all that apply"
    )
    group = parser.add_argument_group("what to time")
    group.add_argument("--device", choices=PLACES, default="cpu")
    add_list("--peers", _one_of(peers.MODULES), f"{', '.join(peers.MODULES)} (only if named)")
    add_list("--pairs", _pair, "source and target, such as numpy:torch; default: all")
    add_list("--sizes", units.parse_bytes, "such as 64,1MiB,1GiB; default: each suite's own")
    add_list("--classes", _one_of(CLASSES), ", ".join(CLASSES))
    add_list("--dtypes", _dtype, "keep only drawn cases of these; with --shape, its type")
    group.add_argument("--seed", type=_typed(_count), default=0, help="draws shapes and data")
    group.add_argument(
        "--budget",
        type=_typed(_seconds),
        metavar="SECONDS",
        help="stop by then, with fewer rounds or trials",
    )
    group.add_argument(
        "--compiled",
        type=_typed(_count),
        metavar="N",
        help="time JAX and torch.compile on only N cases; default: all on cpu, 12 on cuda",
    )
    group = parser.add_argument_group("your own cases, in place of drawn ones")
    integers = _typed(units.parse_integers)
    group.add_argument("--shape", type=integers, help="such as 3x1080x1920")
    group.add_argument("--strides", type=integers, help="in elements; default: row-major")
    group.add_argument("--cases", type=Path, metavar="FILE", help="a JSON list of transposes")
    group = parser.add_argument_group("output")
    group.add_argument("--every-case", action="store_true", help="do not fold long tables")
    group.add_argument("--json", type=Path, metavar="FILE", help="store the run")
    group.add_argument("--plots", type=Path, metavar="FOLDER", help="draw the run as PNG files")
    group.add_argument("--output", type=Path, metavar="FOLDER", help="both: run.json and the plots")
    group.add_argument("--load", type=Path, metavar="FILE", help="show a stored run; time nothing")
    return parser


def parse(words: Sequence[str] | None) -> argparse.Namespace:
    """The options, with the user's own cases as `given`. Raises ValueError for bad ones."""
    joined: list[str] = []
    for word in sys.argv[1:] if words is None else words:
        # argparse would take "-4,1" for an option.
        if joined and joined[-1].startswith("--") and re.match(r"-\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    options = _parser().parse_intermixed_args(joined)
    options.words = joined
    if options.output:
        options.json = options.json or options.output / "run.json"
        options.plots = options.plots or options.output
    options.given = [*_shaped_cases(options), *_listed_cases(options.cases)]
    if options.given and (options.sizes or options.classes):
        raise ValueError("--sizes and --classes draw cases; leave them out with your own cases")
    options.suites = _suites(options)
    if options.compiled is None and options.device == "cuda":
        options.compiled = 12
    if options.peers is None:
        options.peers = peers.USUAL
    return options


def _suites(options: argparse.Namespace) -> list[str]:
    named = list(dict.fromkeys(name for names in options.suites for name in names))
    for name in named:
        if name in SUITES and options.device not in SUITES[name].devices:
            raise ValueError(f"the {name} suite needs --device {SUITES[name].devices[0]}")
    if named:
        return named
    if options.shape:
        return ["share", "copy", "compact", "copy-into", "reads"]
    if options.cases or options.classes:
        return ["compact", "copy-into"]
    if options.pairs:
        return ["view", "share", "copy"]
    return [name for name, suite in SUITES.items() if options.device in suite.devices]


def _shaped_cases(options: argparse.Namespace) -> list[Case]:
    if options.shape is None:
        if options.strides is not None:
            raise ValueError("--strides needs a shape; add one, such as --shape 3x4")
        return []
    if min(options.shape) < 1:
        raise ValueError(f"shape {options.shape} has nothing to time; give sizes of 1 or more")
    layout = interop.Layout(options.shape, options.strides)
    cases = [dense("yours", dtype, layout.shape) for dtype in options.dtypes or ["float32"]]
    strided = [replace(case, strides=layout.strides) for case in cases]
    return [replace(case, offset=-case.lowest) for case in strided]


def _listed_cases(path: Path | None) -> list[Case]:
    if path is None:
        return []
    try:
        cases = read_transposes(path)
        for case in cases:
            _dtype(case.dtype)
            if interop.Layout(case.shape, case.strides).size != case.storage_size:
                raise ValueError(f"the axes of shape {case.shape} are not a permutation")
    except (LookupError, TypeError, ValueError, interop.InteropError) as error:
        raise ValueError(
            f"{path} is not a list of transposes ({error!r}); write it like "
            '{"dtype": "float32", "cases": [{"shape": [3, 4], "axes": [1, 0]}]}'
        ) from None
    return cases
