"""Compiled. The public calls that take tensors."""

from collections.abc import Iterator

import cython
from cython.cimports.interop.copying._axes import Copy
from cython.cimports.interop.copying._move import job_of
from cython.cimports.interop.exchange import _filling, _shards, _stacking
from cython.cimports.interop.exchange._adapters import (
    Adapter,
    goal_of,
    origin_of,
    single_origin,
    unattached,
)
from cython.cimports.interop.exchange._containers import (
    check_kinds,
    decide_all,
    explain_all,
    run_all,
)
from cython.cimports.interop.exchange._decision import COPY, Step, decide, new_step, plan_of, read
from cython.cimports.interop.exchange._execution import carry_out, finish, rehearse
from cython.cimports.interop.exchange._options import Options, options_of, parse
from cython.cimports.interop.views._view import NO_CHANNEL, View
from cython.cimports.interop.views.abi import PyGC_Disable, PyGC_Enable

from interop.device import CPU, CURRENT, Device
from interop.errors import ArgumentError, InteropError, ShardedError, TransformedError
from interop.exchange import reasons
from interop.exchange._adapters import classify, classify_own
from interop.exchange.trees import Tree
from interop.frameworks import registry


@cython.cfunc
def compacting(order: object, stream: object, detach: object) -> Options:
    if order is None:
        raise ArgumentError("order=None is not an order to compact into; use 'C' or 'F'")
    options: Options = parse({"order": order, "stream": stream, "detach": detach})
    options.canonical = True
    return options


# Those of the commonest calls, made once.
DEFAULTS = cython.declare(Options, options_of({}))
VIEWING = cython.declare(Options, options_of({"copy": False}))
COMPACTING = cython.declare(Options, compacting("C", None, False))


def view(x, /, *, stream=None, detach=False):
    """Describe any tensor, and keep its memory alive. Never copies.

    On a GPU the data is ready on `stream`: by default the producer's current stream where that is
    known, and else CuPy's. Raises `CopyRequiredError` if the memory does not hold the values.
    """
    options: Options = VIEWING
    if stream is not None or detach:
        options = options_of({"copy": False, "stream": stream, "detach": detach})
    return run(decide(x, single_origin(x), unattached, options))


# torch.compile takes a substitute only for a built-in, whose docstring holds its signature.
@cython.binding(False)
def to(x, target, /, **options):
    """to(x, target, /, **options)\n--\n
    Hand a tensor, or each one in a container, to a framework: shared if safe, else copied once.

    target: a framework's name, module or tensor type; a tensor, for its framework and device; or
        "dlpack", for a row-major `View`.
    copy: None shares if it can, True always copies, False shares or raises.
    dtype: cast to this; for a container also a mapping, as in {"floating": "bf16"}.
    scale, shift: cast ``x * scale + shift``. Each is a number, or one for each index of one axis.
    order: "C", "F", "channels_last", the axes from the slowest, or None for any that fits.
    align: the least byte alignment of the first element.
    device: "cpu", "cuda", "cuda:1" or a device object. None stays put if the target can.
    stream: the CUDA stream on which the result will be used, and any copy runs.
    readonly: a promise that nothing will write to the memory, which lets more be shared.
    detach: accept a tensor that autograd tracks.
    narrow: for a target with no 64-bit types, round floats and do not check that integers fit.
    strict: if false, a leaf that cannot be converted is left as it is.
    mesh: the mesh of a sharded result: a DeviceMesh, or for JAX also one of its own. Without it a
        DTensor goes to JAX on its own mesh, and a JAX array of one process is gathered.
    """
    goal: Adapter = goal_for(target, options)
    try:
        return convert(x, goal, options_of(options) if options else DEFAULTS)
    except TransformedError as refusal:
        return transformed().to(x, goal.framework, options, refusal)


def explain(x, target, /, **options):
    """The `Plan` of what `to` would do with these arguments, or the error that it would raise."""
    goal: Adapter = goal_for(target, options)
    try:
        return plan_for(x, goal, options_of(options))
    except TransformedError as refusal:
        return transformed().explain(x, goal.framework, options, refusal)


@cython.cfunc
def plan_for(x: object, goal: Adapter, checked: Options) -> object:
    origin: Adapter = origin_of(x)
    if origin is None or checked.mesh is not None:
        tree = Tree(x, classify, checked.strict)
        steps: list = decide_plain(tree, goal, checked)
        return _shards.explain(tree, goal, checked) if steps is None else explain_all(tree, steps)
    try:
        step: Step = decide_alone(x, origin, goal, checked)
    except ShardedError:
        step = None
    if step is None:
        return _shards.explain(Tree(x, classify), goal, checked)
    rehearse(step)
    return plan_of(step)


@cython.binding(False)
def stack(tensors, target, /, *, axis=0, order="C", **options):
    """stack(tensors, target, /, *, axis=0, order='C', **options)\n--\n
    One batch of tensors of one shape, from any mix of layouts, frameworks and devices.

    Containers of one structure give a container of batches: numbers are stacked too, and other
    leaves become lists. The options are those of `to`, but for `copy` and `mesh`. `order` is
    the batch's; `scale` and `shift` broadcast against one input.
    """
    if "copy" in options:
        raise TypeError("stack always copies; leave copy= out")
    if "mesh" in options:
        raise TypeError("stack makes a plain tensor; leave mesh= out, and shard the batch after")
    if "dim" in options:
        raise TypeError("'dim' is not an option; stack calls it axis")
    options["order"] = order
    goal: Adapter = goal_for(target, options)
    tensors = list(tensors) if isinstance(tensors, Iterator) else tensors  # it may be read twice
    try:
        return _stacking.stack(tensors, goal, axis, options_of(options))
    except TransformedError as refusal:
        return transformed().stack(tensors, goal.framework, axis, options, refusal)


def planned_copy(source, target, /, **options):
    """The `StridedCopy`, to address 0, that `to` would run, and its device; or None if none."""
    step: Step = decide(source, unattached, goal_of(target), options_of(options))
    if step.action != COPY or not (step.result.element.size and step.source.element.size):
        return None
    copy = cython.declare(Copy)
    step.result.describe_copy(step.source, step.cast is not None, NO_CHANNEL, cython.address(copy))
    return job_of(cython.address(copy), step.cast), step.result.device


@cython.binding(False)
def compact(x, /, *, order="C", stream=None, detach=False):
    """compact(x, /, *, order='C', stream=None, detach=False)\n--\n
    A dense tensor with canonical strides in x's own framework, or a `View` if it has none.

    Copies nothing if `x` is dense in that order already. Takes containers too.
    """
    usual: cython.bint = type(order) is str and order == "C" and stream is None and not detach
    try:
        return convert(x, None, COMPACTING if usual else compacting(order, stream, detach))
    except TransformedError as refusal:
        options = {"order": order, "stream": stream, "detach": detach}
        return transformed().to(x, None, options, refusal)


def copy_into(dst, src, /, *, stream=None, detach=False, cast=False, scale=None, shift=None):
    """Copy `src`, broadcast as NumPy does, into `dst`, between any layouts and devices.

    Takes two containers of one structure too. Another dtype needs `cast=True`. `scale` and `shift`
    are as in `to`.
    """
    options: Options = DEFAULTS
    if stream is not None or detach or scale is not None or shift is not None:
        options = options_of({"stream": stream, "detach": detach, "scale": scale, "shift": shift})
    _filling.copy_into(dst, src, options, cast)


@cython.cfunc
def transformed() -> object:
    """Only a program that needs it loads it."""
    from interop.exchange import transformed as module

    return module


@cython.cfunc
def goal_for(target: object, options: dict) -> Adapter:
    """A tensor as the target stands for its framework, and adds its device to the options."""
    goal: Adapter = goal_of(target)
    if goal is not None:
        return goal
    goal = origin_of(target)
    if goal is None or (goal is unattached and type(target) is not View):
        raise registry.not_a_target(target)
    if options.get("device") is None:
        try:
            like: View = read(new_step(target, goal, goal, DEFAULTS))
        except TransformedError:  # a JAX tracer has no device yet
            options["device"] = getattr(target, "device", None)
            return goal
        number = CURRENT if goal.host_number is None else goal.host_number(target)
        options["device"] = like.device if like.on_gpu() else Device(CPU, number)
    return goal_of("dlpack") if goal is unattached else goal


@cython.cfunc
def convert(x: object, goal: Adapter | None, options: Options) -> object:
    origin: Adapter = origin_of(x)
    step: Step
    if origin is not None and options.mesh is None:
        try:
            step = decide_alone(x, origin, origin if goal is None else goal, options)
        except ShardedError:
            step = None
        return _shards.convert(Tree(x, classify), goal, options) if step is None else run(step)
    # The steps would set off collections that find nothing, and take a third of the time.
    was_collecting: cython.bint = PyGC_Disable()
    try:
        return convert_all(x, goal, options)
    finally:
        if was_collecting:
            PyGC_Enable()


@cython.cfunc
def convert_all(x: object, goal: Adapter | None, options: Options) -> object:
    tree = Tree(x, classify_own if goal is None else classify, options.strict)
    steps: list = decide_plain(tree, goal, options)
    if steps is None:
        return _shards.convert(tree, goal, options)
    return tree.rebuild(run_all(tree, steps))


@cython.cfunc
def decide_plain(tree: object, goal: Adapter | None, options: Options) -> list:
    """None if the tree has sharded tensors. Reading one raises, so plain ones pay for no search."""
    try:
        return decide_all(tree, goal, options) if options.mesh is None else None
    except InteropError:  # any refusal, since the other ranks may have to hear of it
        if _shards.has_shards(tree):
            return None
        raise


@cython.cfunc
@cython.inline
def decide_alone(x: object, origin: Adapter, goal: Adapter, options: Options) -> Step:
    step: Step = decide(x, origin, goal, options)
    if (
        options.axes is not None
        and step.source is not None
        and step.source.rank != len(options.axes)
    ):
        raise reasons.other_rank(step.source, options.axes)
    if type(options.dtype) is dict:
        check_kinds([step], options)
    return step


@cython.cfunc
@cython.inline
def run(step: Step) -> object:
    carry_out(step, None)
    result = finish(step)
    if step.claim is not None:
        step.claim.take()
    return result
