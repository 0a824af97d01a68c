"""`Plan`: what `to` would do with a tensor, and why."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Plan:
    """Whether `to` copies, the reasons as sentences, and how many bytes it copies."""

    copies: bool
    reasons: tuple[str, ...]
    nbytes: int

    def __repr__(self) -> str:
        headline = f"copy of {self.nbytes:,} bytes" if self.copies else "view, no copy"
        return "\n  ".join((headline, *self.reasons))


def combine(plans: Iterable[tuple[str, Plan]]) -> Plan:
    """One plan for a container, from the path and plan of each tensor in it."""
    named = list(plans)
    copied = [(path, plan) for path, plan in named if plan.copies]
    reasons = [f"{path}: {reason}" for path, plan in copied for reason in plan.reasons]
    reasons.append(f"Tensors shared: {len(named) - len(copied)} of {len(named)}.")
    return Plan(bool(copied), tuple(reasons), sum(plan.nbytes for _, plan in copied))
