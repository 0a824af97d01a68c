"""Compiled. A container is planned whole: each tensor is decided before any is carried out."""

import cython
import numpy as np
from cython.cimports.interop.copying._move import flush
from cython.cimports.interop.exchange._adapters import (
    ASSUMES_FROZEN,
    Adapter,
    origin_of,
    unattached,
)
from cython.cimports.interop.exchange._decision import LEAVE, REPEAT, Step, decide, plan_of
from cython.cimports.interop.exchange._execution import carry_out, finish, rehearse
from cython.cimports.interop.exchange._options import Options
from cython.cimports.interop.views._view import READ_ONLY, View
from cython.cimports.libc.stdint import uintptr_t

from interop.errors import InteropError
from interop.exchange import casting, trees
from interop.plan import combine

Scalar = cython.declare(object, np.generic)


@cython.cfunc
def at_leaf(error: object, where: str) -> object:
    kind = type(error) if isinstance(error, InteropError) else MemoryError
    return kind(f"{where}: {error}")


@cython.cfunc
def decide_all(
    tree: object, goal: Adapter | None, options: Options, decided: dict | None = None
) -> list:
    """A step for each of the tree's tensors. With no goal, each stays in its own framework.

    `decided` has the steps that are known already, by the tensor's id.
    """
    steps: list = []
    separate: set = set()
    copies: dict = {}  # by the address copied from
    try:
        for tensor in tree.tensors:
            origin: Adapter = origin_of(tensor)
            step: Step = None if decided is None else decided.get(id(tensor))
            if step is None:
                step = decide(tensor, origin, origin if goal is None else goal, options)
            is_scalar: cython.bint = origin is unattached and isinstance(tensor, Scalar)
            if step.reasons and may_tie(step) and not is_scalar:
                tie(step, copies)
            elif step.reasons or is_scalar:
                separate.add(len(steps))
            steps.append(step)
    except (InteropError, MemoryError) as error:
        raise at_leaf(error, trees.path_text(tree.paths[len(steps)])) from error
    for index in tree.untie(separate):
        step = steps[index]
        fresh: cython.bint = isinstance(step.tensor, Scalar)  # each reading gives it new memory
        steps.append(
            decide(step.tensor, step.origin, step.goal, options) if fresh else step.again()
        )
    check_kinds(steps, options)
    return steps


@cython.cfunc
def check_kinds(steps: list, options: Options) -> cython.int:
    sources: set = set()
    step: Step
    if options.converts:
        for step in steps:
            if step.action != LEAVE:
                sources.add(step.source.element.dtype)
        scales = options.scale is not None or options.shift is not None
        casting.check_reach(sources, options.dtype, scales)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def may_tie(step: Step) -> cython.bint:
    """One array in two places is a tie only if a write to it would show in both, on both sides."""
    never_written: cython.bint = step.goal.immutable or step.goal.memory == ASSUMES_FROZEN
    return not (step.source.flags & READ_ONLY or never_written)


@cython.cfunc
def tie(step: Step, copies: dict) -> cython.int:
    """Make a step repeat an earlier one that copies the same elements."""
    if step.source.measured.size == 0:
        return 0
    first: Step = copies.setdefault(cython.cast(uintptr_t, step.source.data), step)
    if first is not step:  # rare, so only then is a whole key made
        copies.setdefault(key_of(first), first)
        first = copies.setdefault(key_of(step), step)
    if first is not step:
        step.action, step.earlier = REPEAT, first
    return 0


@cython.cfunc
def key_of(step: Step) -> tuple:
    view: View = step.source.clone()
    view.make_canonical()
    return view.ptr, view.shape, view.strides, view.element, view.flags, step.goal


@cython.cfunc
def run_all(tree: object, steps: list) -> list:
    """The copies of all the steps go out together."""
    batches: dict = {}
    step: Step
    index: cython.Py_ssize_t = 0
    try:
        for index in range(len(steps)):
            carry_out(steps[index], batches)
    except (InteropError, MemoryError) as error:
        raise at_leaf(error, trees.path_text(tree.paths[index])) from error
    flush(batches)
    results: list = [finish(step) for step in steps]
    for step in steps:
        if step.claim is not None:
            step.claim.take()
    return results


@cython.cfunc
def explain_all(tree: object, steps: list) -> object:
    plans: list = []
    left: list = []
    step: Step
    for path, step in zip(tree.paths, steps, strict=True):
        try:
            rehearse(step)
        except (InteropError, MemoryError) as error:
            raise at_leaf(error, trees.path_text(path)) from error
        if step.action == LEAVE:
            left.append(trees.path_text(path))
        elif step.action != REPEAT:
            plans.append((trees.path_text(path), plan_of(step)))
    return combine(plans, left)
