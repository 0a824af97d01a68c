"""What a probe can find, and how values are read back and judged."""

import contextlib
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Outcome(StrEnum):
    SHARED = "shared"
    COPIED = "copied"
    REFUSED = "refused"
    WRONG = "WRONG"
    CRASH = "CRASH"


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


class Wrong(AssertionError):
    """The library broke the protocol without a word."""


class Refusal(Exception):
    """The library raised, which it may."""


@contextlib.contextmanager
def may_refuse(step: str = "") -> Iterator[None]:
    """Goes around calls of the library only, so that no error of the checker's passes for one."""
    try:
        yield
    except Exception as error:
        raise Refusal(f"{step}{type(error).__name__}: {' '.join(str(error).split())}") from None


def own_values(tensor: Any) -> NDArray[Any] | None:
    """A copy of the values by the library's own conversion to NumPy, if it has one that works."""
    converters = [getattr(tensor, name, None) for name in ("numpy", "to_numpy")]
    for convert in (*filter(None, converters), lambda: tensor):
        with contextlib.suppress(Exception):
            array = np.asarray(convert())
            if array.dtype != object:
                return array.copy()
    return None


def are_same(got: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Python compares numbers of any two types exactly, so a wider type may hold them too."""
    return got.shape == expected.shape and bool(got.tolist() == expected.tolist())


def expect_values(got: NDArray[Any], expected: NDArray[Any]) -> None:
    if got.shape != expected.shape:
        raise Wrong(f"shape {expected.shape} arrived as {got.shape}")
    pairs = zip(np.ndindex(got.shape), got.ravel().tolist(), expected.ravel().tolist(), strict=True)
    for index, found, wanted in pairs:
        if found != wanted:
            kinds = f"{expected.dtype} arrived as {got.dtype}: " * (got.dtype != expected.dtype)
            raise Wrong(f"{kinds}element {list(index)} is {found}, and should be {wanted}")
