"""The suite. Each probe is a few lines of source, so what reproduces a fault is what found it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from interop.check.cases import BY_NAME, CASES, DTYPES, Case
from interop.check.libraries import Subject

_MODULES = {"consumer": "importing", "producer": "exporting"}
_PLAIN = BY_NAME["row-major"]


class Probe(NamedTuple):
    role: str
    group: str
    name: str
    function: str
    arguments: tuple[str, ...] = ()

    @property
    def ends_process(self) -> bool:
        return self.group == "exit"

    def script(self, subject: Subject) -> str:
        module = _MODULES[self.role]
        used = re.findall(r"\b(?:Case|Imported|Producer)\b", " ".join(self.arguments))
        names = ", ".join(sorted({*used, module}))
        arguments = ", ".join((subject.function, *self.arguments))
        return (
            f"{subject.imports}\nfrom interop.check import {names}\n"
            f"verdict = {module}.{self.function}({arguments})\n"
        )


def _case(case: Case) -> str:
    extras = [f", {key}={value}" for key, value in list(vars(case).items())[3:] if value]
    return f"Case({case.name!r}, shape={case.shape}, strides={case.strides}{''.join(extras)})"


def _group(case: Case) -> str:
    return "alignment" if case.shift or case.nudge else "layout"


def _has_idle_strides(case: Case) -> bool:
    """Whether it is row-major but for strides that mean nothing."""
    return bool({0, 1} & set(case.shape)) and case.build().array.flags.c_contiguous


def consumer_probes() -> Iterator[Probe]:
    def probe(
        group: str,
        name: str,
        function: str = "arrives",
        case: Case = _PLAIN,
        options: str = "",
        **source: object,
    ) -> Probe:
        settings = "".join(f", {key}={value!r}" for key, value in source.items())
        arguments = filter(None, (f"Producer({_case(case)}{settings})", options))
        return Probe("consumer", group, name, function, tuple(arguments))

    for case in CASES:
        if not case.readonly:
            function = "arrives_as_row_major" if _has_idle_strides(case) else "arrives"
            yield probe(_group(case), case.name, function, case)
    empty = BY_NAME["empty rows"]
    yield probe("layout", "empty, null data", "arrives_as_row_major", empty, fields={"data": 0})
    yield probe("layout", "null strides", fields={"strides": None})
    null_axes = {"shape": None, "strides": None}
    yield probe("layout", "scalar, null shape", case=BY_NAME["scalar"], fields=null_axes)
    for dtype in DTYPES:
        yield probe("dtype", dtype, dtype=dtype)
    yield probe("dtype", "unknown code", "is_refused", fields={"dtype": (200, 32, 1)})
    for name in ("row-major", "stepped"):
        yield probe(
            "offset", f"byte offset, {name}", case=BY_NAME[name], fields={"byte_offset": 256}
        )
    yield probe("offset", "byte offset, null strides", fields={"byte_offset": 256, "strides": None})
    yield probe("capsule", "producer from before 1.0", speaks="legacy")
    yield probe("capsule", "versioned only", speaks="versioned")
    yield probe("capsule", "newer minor version", speaks="versioned", fields={"version": (1, 99)})
    future = {"version": (2, 0)}
    yield probe("capsule", "unknown major version", "is_refused", speaks="versioned", fields=future)
    yield probe("capsule", "unknown device", "is_refused", fields={"device": (99, 0)})
    yield probe("capsule", "wrong name", "is_refused", fields={"name": b"other", "deleter": False})
    yield probe("capsule", "bare legacy", "arrives_bare")
    yield probe("capsule", "bare versioned", "arrives_bare", options="max_version=(1, 0)")
    for options in ("copy=True", "copy=False"):
        yield probe("keyword", options, options=options)
    yield probe(
        "keyword", "copy=True, producer from before 1.0", options="copy=True", speaks="legacy"
    )
    unaligned = BY_NAME["aligned to one element"]
    yield probe("keyword", "copy=False, unaligned", case=unaligned, options="copy=False")
    yield probe("read-only", "flagged", "stays_unwritten", BY_NAME["read-only"])
    yield probe("deleter", "null deleter", fields={"deleter": False})
    yield probe("deleter", "null context", fields={"context": False})
    yield probe("deleter", "exception pending", "survives_an_exception")
    yield probe("exit", "tensor still alive", "survives_exit")


def producer_probes() -> Iterator[Probe]:
    def probe(group: str, name: str, function: str, *arguments: str) -> Probe:
        return Probe("producer", group, name, function, arguments)

    plain = _case(_PLAIN)
    for case in CASES:
        if not case.readonly:
            yield probe(_group(case), case.name, "leaves", _case(case))
    for view in ("x.T", "x[:, ::2]", "x[::-1]"):
        yield probe("layout", view, "leaves_derived", f"lambda x: {view}")
    for view in ("x[1:]", "x[1, 1:]"):
        yield probe("offset", view, "leaves_derived", f"lambda x: {view}")
    for dtype in DTYPES:
        yield probe("dtype", dtype, "leaves", plain, repr(dtype))
    for view in ("x.conj()", "x.imag", "x.conj().imag"):
        yield probe("dtype", view, "leaves_derived", f"lambda x: {view}", "'complex64'")
    yield probe("capsule", "legacy", "leaves", plain, "stream=None")
    for version in ((0, 8), (1, 0), (1, 99)):
        yield probe("capsule", f"max_version={version}", "leaves", plain, f"max_version={version}")
    yield probe("capsule", "device", "names_its_device")
    for copy in ("copy=True", "copy=False"):
        yield probe("keyword", copy, "leaves", plain, "max_version=(1, 0)", copy)
    for device in ("dl_device=(1, 0)", "dl_device=(12, 0)"):
        yield probe("keyword", device, "names_its_device", "max_version=(1, 0)", device)
    yield probe("read-only", "versioned", "guards_read_only", "max_version=(1, 0)")
    yield probe("read-only", "legacy", "guards_read_only", "stream=None")
    yield probe("deleter", "tensor dropped first", "outlives_its_tensor", "Imported.delete")
    yield probe(
        "deleter", "foreign thread", "outlives_its_tensor", "Imported.delete_on_foreign_thread"
    )
    yield probe("deleter", "capsule never used", "frees_an_unused_capsule")
    yield probe("exit", "deleter after exit", "outlives_its_tensor", "Imported.delete_after_exit")


SUITE = {"consumer": consumer_probes, "producer": producer_probes}
