"""What a run of the suite found."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from interop.check.verdicts import Outcome


@dataclass(frozen=True)
class Finding:
    """The result of one probe, and the lines that run it again."""

    role: str
    group: str
    name: str
    outcome: Outcome
    detail: str
    script: str

    @property
    def is_fault(self) -> bool:
        return self.outcome in (Outcome.WRONG, Outcome.CRASH)

    def __str__(self) -> str:
        """Runnable as it is."""
        heading = f"{self.outcome} as {self.role}, {self.group}: {self.name}"
        return f"# {heading}\n# {self.detail}\n{self.script}"


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_fault]

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(finding.outcome for finding in self.findings)
        return {str(outcome): found[outcome] for outcome in Outcome}

    def summary(self) -> str:
        total = len(self.findings)
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items())
        return f"{total} probe{'s' * (total != 1)}: {counts}"

    def as_dict(self) -> dict[str, Any]:
        return {"counts": self.counts, "findings": [asdict(each) for each in self.findings]}

    def assert_no_faults(self) -> None:
        """For a test: fails with the lines that reproduce each fault."""
        if self.faults:
            raise AssertionError("\n".join(map(str, (self.summary(), *self.faults))))
