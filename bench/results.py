"""What a run measured."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .cases import Case
from .units import bytes_text

# Contenders that are not peers.
OURS, PLAIN_COPY, READ_VIEW, READ_COPY = "interop", "plain copy", "read view", "read copy"
FRAMEWORK_CALLS = "frameworks"


@dataclass(frozen=True)
class Timing:
    """One contender's call, and the seconds that it took in each round."""

    statement: str
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        low, _, high = statistics.quantiles(self.seconds, method="inclusive")
        return (high - low) / 2 / self.median


@dataclass
class Row:
    """One job, done by each contender. `size` is the size asked for, and `nbytes` the real one."""

    suite: str
    label: str
    size: int
    nbytes: int
    case: Case | None = None
    traffic: float = 1.0  # the memory that the job must touch, over what a plain copy touches
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None

    @property
    def layout_text(self) -> str:
        if self.case is None:
            return ""
        shape = "x".join(map(str, self.case.shape))
        return shape if self.suite == "cast" else f"{self.case.dtype} {shape}"  # its label says

    @property
    def title(self) -> str:
        size = bytes_text(self.nbytes) if self.nbytes and not self.case else ""
        return f"{self.label} {self.layout_text or size}".strip()

    def lead(self, rivals: Iterable[str] | None = None) -> float | None:
        """interop's speed over that of the fastest rival: by default, of every peer."""
        names = self.timings.keys() - {OURS, PLAIN_COPY} if rivals is None else rivals
        times = [self.timings[name].median for name in names if name in self.timings]
        return min(times) / self.timings[OURS].median if times and OURS in self.timings else None

    def share_of_copy(self) -> float | None:
        lead = self.lead([PLAIN_COPY])
        return None if lead is None else lead * self.traffic

    def own_seconds(self) -> float | None:
        """interop's time, less that of the calls that it makes of others."""
        if not {OURS, FRAMEWORK_CALLS} <= self.timings.keys():
            return None
        return max(self.timings[OURS].median - self.timings[FRAMEWORK_CALLS].median, 1e-9)

    def reads_to_pay(self) -> float | None:
        """The reads after which a copy has saved its cost; infinite if it saves only noise."""
        if not {OURS, READ_VIEW, READ_COPY} <= self.timings.keys():
            return None
        view, copy = self.timings[READ_VIEW], self.timings[READ_COPY]
        saved = view.median - copy.median
        noise = view.median * max(view.spread + copy.spread, 0.05)
        return math.ceil(self.timings[OURS].median / saved) if saved > noise else math.inf


def grouped[Key](rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


@dataclass
class Run:
    command: str
    started: str
    device: str
    seed: int
    machine: dict[str, str]
    absent: dict[str, str]  # peers that were asked for and left out, with the cause
    planned: int = 0
    rows: list[Row] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(OURS in row.failures for row in self.rows)

    def of(self, suite: str) -> list[Row]:
        return [row for row in self.rows if row.suite == suite]
