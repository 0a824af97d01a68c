"""Probes of a consumer. Each returns a `Verdict`, or raises `Refusal` or `Wrong`."""

import contextlib
import gc
import math
import textwrap
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop.check.cases import BY_NAME
from interop.check.consumer import Imported
from interop.check.producer import VERSION, Producer
from interop.check.verdicts import (
    Outcome,
    Refusal,
    Verdict,
    Wrong,
    are_same,
    expect_values,
    may_refuse,
    own_values,
)

Consumer = Callable[..., Any]

_PATIENCE = 0.5  # seconds, for a library that lets go on another thread
_kept: list[object] = []


def _call(consume: Consumer, source: Producer, **options: Any) -> Any:
    """Offer the object, and a bare capsule to a consumer that never asks it for one."""
    try:
        with may_refuse():
            return consume(source, **options)
    except Refusal as refusal:
        if source.asked:
            raise
        as_object = textwrap.shorten(str(refusal), 100)
    with may_refuse(f"{as_object}; as a capsule: "):
        capsule = source.__dlpack__()
        source.asked = False  # for the next call
        return consume(capsule, **options)


def _exported_values(result: Any) -> NDArray[Any]:
    with may_refuse("imported, but unreadable: "):
        try:
            capsule = result.__dlpack__(max_version=VERSION)
        except TypeError:
            capsule = result.__dlpack__()
    with Imported(capsule) as imported:
        return imported.values()


def _read(result: Any, like: NDArray[Any]) -> NDArray[Any]:
    own = own_values(result)
    if own is None:
        return _exported_values(result)
    if own.dtype != like.dtype:  # some libraries show NumPy the bits of the types that it lacks
        with contextlib.suppress(Refusal):
            exported = _exported_values(result)
            return exported if exported.tobytes() == own.tobytes() else own
    return own


def _is_shared(result: Any, source: Producer) -> bool:
    """Change the source, and see whether the result follows."""
    if not source.array.size:
        return True
    np.frombuffer(source.array.base, np.uint8)[:] ^= 1  # type: ignore[arg-type]
    if not are_same(_read(result, source.expected), source.expected):
        return True
    with contextlib.suppress(Refusal):  # a library may cache what it has shown NumPy
        return _exported_values(result).tobytes() == source.array.tobytes()
    return False


def _judge(result: Any, source: Producer) -> Verdict:
    with contextlib.suppress(Exception):
        own_values(result + result)  # some faults wait for the first operation
    got = _read(result, source.expected)
    expect_values(got, source.expected)
    if not _is_shared(result, source):
        return Verdict(Outcome.COPIED, f"as {got.dtype}" * (got.dtype != source.expected.dtype))
    if source.array.size and all(export.deletions for export in source.exports):
        raise Wrong("the deleter ran while the result still used the memory")
    return Verdict(Outcome.SHARED)


def _settled(consume: Consumer, source: Producer, attempt: Callable[[], Verdict]) -> Verdict:
    """Run an attempt whose results die with it. Each deleter must then have run, once."""
    try:
        verdict = attempt()
    except Refusal as refusal:
        verdict = Verdict(Outcome.REFUSED, str(refusal))
    exports = [export for export in source.exports if export.managed.deleter]
    deadline = time.monotonic() + _PATIENCE
    while not all(export.deletions for export in exports) and time.monotonic() < deadline:
        gc.collect()
        with contextlib.suppress(Refusal):  # some libraries let go during their next call
            _call(consume, Producer(BY_NAME["row-major"]))
        time.sleep(0.01)
    for export in exports:
        if export.deletions != 1:
            raise Wrong(
                f"the deleter ran {export.deletions} times after the tensor was {verdict.outcome}"
            )
    return verdict


def arrives(consume: Consumer, source: Producer, **options: Any) -> Verdict:
    """The values arrive, as `copy` asks if it is given."""
    verdict = _settled(consume, source, lambda: _judge(_call(consume, source, **options), source))
    forbidden = {True: Outcome.SHARED, False: Outcome.COPIED, None: None}[options.get("copy")]
    if verdict.outcome == forbidden:
        raise Wrong(f"the memory was {forbidden} under copy={options['copy']}")
    return verdict


def arrives_as_row_major(consume: Consumer, source: Producer) -> Verdict:
    """A tensor that differs from a row-major one only in fields that mean nothing fares as well."""
    verdict = arrives(consume, source)
    shape = source.case.shape
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    plain = arrives(consume, Producer(replace(source.case, strides=strides), source.dtype))
    outcomes = list(Outcome)
    if outcomes.index(verdict.outcome) > outcomes.index(plain.outcome):
        raise Wrong(
            f"{verdict.outcome}, though the same tensor with data and strides {strides} is "
            f"{plain.outcome}. {verdict.detail}".strip()
        )
    return verdict


def arrives_bare(consume: Consumer, source: Producer, **options: Any) -> Verdict:
    """A capsule that comes with no object arrives, and cannot be imported a second time."""

    def attempt() -> Verdict:
        capsule = source.__dlpack__(**options)
        with may_refuse():
            result = consume(capsule)
        verdict = _judge(result, source)
        try:
            _kept.append(consume(capsule))  # dropping it could run the deleter again
        except Exception:
            return verdict
        raise Wrong("one capsule was imported twice")

    return _settled(consume, source, attempt)


def is_refused(consume: Consumer, source: Producer) -> Verdict:
    """A tensor that no consumer can understand never turns into values."""

    def attempt() -> Verdict:
        got = _read(_call(consume, source), source.expected)
        raise Wrong(f"a tensor with {source.fields} was read as {got.dtype}")

    return _settled(consume, source, attempt)


def stays_unwritten(consume: Consumer, source: Producer) -> Verdict:
    """No assignment to the result reaches memory that is flagged read-only."""

    def attempt() -> Verdict:
        result = _call(consume, source)
        verdict = _judge(result, source)
        before = source.array.tobytes()
        with contextlib.suppress(Exception):
            result[0, 0] = 0
        if source.array.tobytes() != before:
            raise Wrong("result[0, 0] = 0 wrote to read-only memory")
        return verdict

    return _settled(consume, source, attempt)


def survives_an_exception(consume: Consumer, source: Producer) -> Verdict:
    """The result can be dropped while an exception propagates."""

    def attempt() -> Verdict:
        verdict = _judge(_call(consume, source), source)
        drop_while_raising(lambda: _call(consume, source))
        return verdict

    return _settled(consume, source, attempt)


def drop_while_raising(make: Callable[[], object]) -> None:
    try:
        _kept.append([make(), 1 // 0])
    except ZeroDivisionError:
        pass
    except SystemError as error:
        raise Wrong(f"a pending ZeroDivisionError became SystemError: {error}") from None


def survives_exit(consume: Consumer, source: Producer) -> Verdict:
    """The process ends cleanly while the result is alive."""
    _kept.append(_call(consume, source))
    return _judge(_kept[-1], source)
