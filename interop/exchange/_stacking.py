"""Compiled. Makes one batch of many tensors, each copied straight into its place."""

import operator
from collections.abc import Iterable, Mapping

import cython
import numpy as np
from cython.cimports.interop._strides import MAX_RANK
from cython.cimports.interop.copying._move import flush
from cython.cimports.interop.exchange._adapters import Adapter, origin_of
from cython.cimports.interop.exchange._containers import at_leaf, check_kinds
from cython.cimports.interop.exchange._decision import (
    ASKED,
    CAST,
    LEAVE,
    NARROWED,
    REPACKED,
    Step,
    check_autograd,
    choose,
    choose_cast,
    new_step,
    read,
)
from cython.cimports.interop.exchange._execution import allocate, fill, finish, note_use, stream_for
from cython.cimports.interop.exchange._options import Options
from cython.cimports.interop.views._view import UNVIEWABLE, View

from interop.errors import ArgumentError, InteropError, TransformedError, UnsupportedError
from interop.exchange import casting, reasons
from interop.exchange._adapters import classify
from interop.exchange.trees import Tree, path_text
from interop.views.protocols import Handle

NUMBERS = cython.declare(frozenset, frozenset({bool, int, float, complex}))


@cython.final
@cython.cclass
class Stack:
    """One batch: the step of the whole, and one for each input."""

    whole: Step
    inputs: list
    axis: cython.int
    path: str


@cython.cfunc
def stack(samples: object, goal: Adapter, axis: object, options: Options) -> object:
    if isinstance(samples, Handle):
        samples = samples._open()
    if isinstance(samples, (Mapping, str)) or not isinstance(samples, Iterable):
        raise ArgumentError(
            f"stack takes a list of tensors or containers, not a {type(samples).__name__}"
        )
    samples = list(samples)
    if not samples:
        raise ArgumentError("there is nothing to stack, and so no shape; pass at least one tensor")
    if origin_of(samples[0]) is not None:
        return run([decide_stack(samples, "", goal, axis, options)], options)[0]

    trees = [Tree(sample, classify, options.strict, True) for sample in samples]
    trees[0].untie(set(range(len(trees[0].tensors))))
    places = [tree.places(False) for tree in trees]
    for index, others in enumerate(places):
        if others.keys() != places[0].keys():
            path = next(iter(others.keys() ^ places[0].keys()))
            names = [f"tensors[{index}]", "tensors[0]"]
            raise reasons.other_structure(
                path_text(path), *(names if path in others else names[::-1])
            )
    results: list = list(trees[0].tensors)
    for place, index in places[0].items():
        column = [tree.tensors[where[place]] for tree, where in zip(trees, places, strict=True)]
        path = path_text(place)
        kinds = set(map(type, column))
        is_private = "._" in path  # such as a state_dict's _metadata
        if (kinds.issubset(NUMBERS) and not is_private) or any(map(classify, column)):
            results[index] = decide_stack(column, path[1:], goal, axis, options)
        elif not is_private and kinds != {type(None)}:
            results[index] = column
    return trees[0].rebuild(run(results, options))


@cython.cfunc
def as_arrays(numbers: list) -> list:
    """Of one dtype and no axes, which are read far quicker than NumPy's scalars."""
    together = np.array(numbers)
    return [together[index, ...] for index in range(len(numbers))]


@cython.cfunc
def decide_stack(column: list, path: str, goal: Adapter, axis: object, options: Options) -> object:
    """A `Stack`; or the column as it is, if it cannot be converted and need not be."""
    batch: Stack = Stack.__new__(Stack)
    batch.inputs, batch.path = [], path
    step: Step
    lead: Step = None  # the input whose device the batch stays on, if it can
    index: cython.Py_ssize_t = 0
    given: list = as_arrays(column) if NUMBERS.issuperset(map(type, column)) else column
    try:
        for index in range(len(column)):
            tensor = np.asarray(given[index]) if type(given[index]) in NUMBERS else given[index]
            if origin_of(tensor) is None:
                raise ArgumentError("it is a container, and the first is not; give one structure")
            step = new_step(tensor, origin_of(tensor), goal, options)
            try:
                read(step)
            except UnsupportedError as error:
                if options.strict or (step.origin is goal and isinstance(error, TransformedError)):
                    raise
                return column
            check_autograd(step)
            check_alike(step, batch.inputs[0] if index else step)
            if lead is None or (step.source.on_gpu() and not lead.source.on_gpu()):
                lead = step
            batch.inputs.append(step)
        index = 0
        plan_batch(batch, lead, operator.index(axis))
    except (InteropError, MemoryError) as error:
        raise at_leaf(error, f"tensors[{index}]{path}") from error
    return column if batch.whole.action == LEAVE else batch


@cython.cfunc
def check_alike(step: Step, first: Step) -> cython.int:
    view: View = step.source
    alike: cython.bint = view.rank == first.source.rank
    axis: cython.int
    for axis in range(view.rank if alike else 0):
        alike &= view.sizes[axis] == first.source.sizes[axis]
    if alike and view.element is not first.source.element:
        alike = step.options.dtype is not None and result_name(step) == result_name(first)
    if not alike:
        raise reasons.unlike_first(view, first.source)
    return 0


@cython.cfunc
def result_name(step: Step) -> str:
    dtype = step.source.element.dtype
    return (casting.result_dtype(dtype, step.options.dtype, None, None) or dtype).name


@cython.cfunc
def plan_batch(batch: Stack, lead: Step, axis: object) -> cython.int:
    """Decide as for one input repeated along the new axis."""
    rank: cython.int = lead.source.rank + 1
    if not -rank <= axis < rank or rank > MAX_RANK:
        raise ArgumentError(f"axis={axis} is not an axis of a batch of rank {rank}; count from 0")
    batch.axis = axis + rank if axis < 0 else axis
    whole: Step = new_step(lead.tensor, lead.origin, lead.goal, lead.options)
    batch.whole, whole.reasons = whole, ASKED
    whole.source = lead.source.repeated(batch.axis, len(batch.inputs))
    choose(whole)
    if whole.action == LEAVE:
        return 0
    if whole.reasons & REPACKED or whole.result.element.size == 0:
        raise UnsupportedError(f"stack does not pack {lead.source.dtype}; use the framework's own")
    step: Step
    last: Step = None
    for step in batch.inputs:
        step.device_type, step.device_id = whole.device_type, whole.device_id
        step.reasons = whole.reasons & NARROWED
        alike: cython.bint = last is not None and step.source.element is last.source.element
        if alike and not (step.source.flags ^ last.source.flags) & UNVIEWABLE:
            step.cast, step.scaled = last.cast, last.scaled
        else:
            choose_cast(step, whole.result, whole.reasons & CAST)
        last = step
    return 0


@cython.cfunc
def run(results: list, options: Options) -> list:
    """Fill every `Stack` among the results, and put its batch in its place."""
    batches: dict = {}
    batch: Stack
    step: Step
    index: cython.Py_ssize_t
    stacks: list = [each for each in results if type(each) is Stack]
    check_kinds([cython.cast(Stack, each).whole for each in stacks], options)
    for batch in stacks:
        whole: Step = batch.whole
        stream = stream_for(whole, whole.source.storage.ready)
        allocate(whole, stream)
        for index in range(len(batch.inputs)):
            step = batch.inputs[index]
            if not whole.result.on_gpu():
                stream = stream_for(step, step.source.storage.ready)
            note_use(step, stream)
            try:
                fill(step, whole.result.at(batch.axis, index), stream, batches)
            except InteropError as error:
                raise at_leaf(error, f"tensors[{index}]{batch.path}") from error
    flush(batches)
    made = [
        finish(cython.cast(Stack, each).whole) if type(each) is Stack else each for each in results
    ]
    for batch in stacks:
        for step in batch.inputs:
            if step.claim is not None:
                step.claim.take()
    return made
