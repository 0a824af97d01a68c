"""Takes a library through the suite."""

import contextlib
import math
import textwrap
from collections import deque
from collections.abc import Callable, Generator
from typing import Any

from interop.check import libraries
from interop.check.libraries import Subject
from interop.check.probes import SUITE, Probe
from interop.check.report import Finding, Report
from interop.check.verdicts import Outcome
from interop.check.worker import Worker
from interop.errors import ArgumentError

Function = str | Callable[..., Any]


def run(
    library: str | None = None,
    *,
    consumer: Function | None = None,
    producer: Function | None = None,
    only: str = "",
    timeout: float = 60,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Report:
    """Check a known library, or any consumer or producer, on host memory.

    consumer: takes a `__dlpack__` object or a capsule, and returns the library's tensor.
    producer: takes a NumPy array, and returns the library's tensor with those values.
    only: run just the probes with this text in their "role group name".
    timeout: the seconds after which a probe counts as a crash.
    """
    subjects = {} if library is None else libraries.known(library)
    for role, function in (("consumer", consumer), ("producer", producer)):
        if function is not None:
            subjects[role] = libraries.located(function)
    if not subjects:
        raise ArgumentError("there is nothing to check; name a library, a consumer or a producer")
    if not 0 < timeout < math.inf:
        raise ArgumentError(f"timeout={timeout} must be a number of seconds above 0")
    chosen = {
        role: [probe for probe in SUITE[role]() if only in " ".join(probe[:3])] for role in subjects
    }
    total = sum(map(len, chosen.values()))
    if not total:
        raise ArgumentError(f"no probe has {only!r} in its role, group or name; try 'layout'")

    findings: list[Finding] = []
    progress(0, total)
    for role, subject in subjects.items():
        with contextlib.closing(_isolated(subject, chosen[role], timeout)) as results:
            for finding in results:
                findings.append(finding)
                progress(len(findings), total)
        own = [finding for finding in findings if finding.role == role]
        if not only and all(finding.outcome == Outcome.REFUSED for finding in own):
            raise ArgumentError(
                f"the {role} {subject.function} refused every probe, so nothing was checked "
                f"({own[0].detail}); see `interop check --help` for what it must take and return"
            )
    return Report(tuple(findings))


def _isolated(
    subject: Subject, probes: list[Probe], timeout: float
) -> Generator[Finding, None, None]:
    """One process runs probes until it dies, since importing a library takes seconds."""
    waiting = deque(probes)
    while waiting:
        with contextlib.closing(Worker(subject, timeout)) as worker:
            damaged = False
            while waiting:
                probe = waiting[0]
                script = probe.script(subject)
                outcome, detail = worker.run(script, probe.ends_process)
                if outcome == Outcome.CRASH and damaged:
                    break  # an earlier fault may be the cause, so try again in a fresh process
                waiting.popleft()
                yield Finding(*probe[:3], outcome, textwrap.shorten(detail, 300), script)
                if outcome == Outcome.CRASH or probe.ends_process:
                    break
                damaged |= outcome == Outcome.WRONG
