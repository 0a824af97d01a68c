"""Compiled. The one decision behind every public call: keep, share, copy or refuse.

It reads a tensor and changes nothing. `_execution` carries it out, and `explain` prints it.
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.interop._strides import (
    BACKWARDS,
    CANONICAL,
    COLUMN_MAJOR,
    MAX_RANK,
    ROW_MAJOR,
    is_dense,
    pack_strides,
    sort_axes,
)
from cython.cimports.interop.exchange._adapters import (
    ANY,
    ASSUMES_FROZEN,
    DENSE,
    ROWS,
    WRITES,
    Adapter,
    unattached,
)
from cython.cimports.interop.exchange._decision import (
    ASKED,
    BYTE_ORDER,
    CAST,
    COPY,
    COULD_BE_WRITTEN,
    COULD_CHANGE,
    KEEP,
    LAZY_VALUES,
    LEAVE,
    LONG_STRIDES,
    MISALIGNED,
    NARROWED,
    NEGATIVE_STRIDES,
    NOT_DENSE,
    OBJECTION,
    ODD_BOOLEANS,
    OTHER_DEVICE,
    PART_ELEMENTS,
    REPACKED,
    SHARE,
    SOURCE_COPIES,
    TARGET_COPIES,
    WRITTEN_AS_ROWS,
    WRONG_ORDER,
)
from cython.cimports.interop.exchange._options import ALWAYS, NEVER, Options
from cython.cimports.interop.runtime.gpus import default_stream
from cython.cimports.interop.views._capsules import Claim
from cython.cimports.interop.views._view import (
    BYTE_STRIDES,
    FRESH,
    LAZY,
    PROMISED,
    READ_ONLY,
    SWAPPED,
    UNVIEWABLE,
    VETTED,
    Element,
    View,
    described,
    element_numbered,
    element_of,
)
from cython.cimports.interop.views.abi import CPU, CUDA, DataType, PyCapsule_CheckExact
from cython.cimports.libc.stdint import int64_t, uintptr_t

from interop import device as devices
from interop import dtypes
from interop.cast import Cast
from interop.device import Device
from interop.errors import ShardedError, TransformedError, UnsupportedError
from interop.exchange import casting, reasons
from interop.frameworks import array_likes
from interop.runtime import cuda, memory
from interop.runtime.stream import stream_on
from interop.views import exports, subbyte

# How a target takes a dtype.
BY_ITS_COPY = cython.declare(cython.int, 1)
HALF_WIDTH = cython.declare(cython.int, 2)
ON_HOST = cython.declare(cython.int, 4)
LACKING = cython.declare(cython.int, 8)
CURRENT = cython.declare(cython.int, devices.CURRENT)
MOST_BITS = cython.declare(cython.double, 2**59)
Temporary = cython.declare(object, array_likes.Temporary)


@cython.final
@cython.no_gc
@cython.freelist(8)
@cython.cclass
class Step:
    """One tensor's way through a call."""

    def __call__(self, device: cython.int, /):
        """The stream that a producer with no known stream must make wait."""
        self.told = self.work_stream(device, None)
        return self.told

    @cython.cfunc
    def work_stream(self, device: cython.int, fallback: object) -> object:
        """The caller's stream, else the target's current one, else `fallback`, else CuPy's."""
        if self.options.stream is not None and (
            self.device_type != CUDA or self.device_id == device
        ):
            return stream_on(device, *self.options.stream)
        if self.goal.current_stream is not None and self.device_type != CPU:
            return self.goal.current_stream(device)
        return default_stream(device) if fallback is None else fallback

    @cython.cfunc
    def again(self) -> Step:
        """The same decision, to give a result of its own."""
        other: Step = new_step(self.tensor, self.origin, self.goal, self.options)
        other.action, other.reasons, other.align = self.action, self.reasons, self.align
        other.device_type, other.device_id = self.device_type, self.device_id
        other.source, other.cast, other.scaled = self.source.clone(), self.cast, self.scaled
        other.result = None if self.result is None else self.result.clone()
        other.pieces = self.pieces
        return other


@cython.cfunc
def new_step(tensor: object, origin: Adapter, goal: Adapter, options: Options) -> Step:
    step: Step = Step.__new__(Step)
    step.tensor, step.origin, step.goal, step.options = tensor, origin, goal, options
    step.device_type, step.device_id = options.device_type, options.device_id
    return step


@cython.cfunc
def read(step: Step) -> View:
    """A view that only this call knows of, and so may change; on a GPU, its storage too."""
    source: View
    if type(step.tensor) is View:
        source = cython.cast(View, step.tensor).clone()
        source.flags &= ~(VETTED | FRESH)
        if source.on_gpu():
            source.storage = source.storage.borrowed()
    else:
        source = cython.cast(View, step.origin.read(step.tensor, step), typecheck=True)
        step.is_temporary = type(source.storage.owner) is Temporary
        if step.is_temporary and step.options.copying == NEVER:  # nobody can tell a scalar's copy
            step.is_temporary = not isinstance(step.tensor, np.generic)
        if step.origin.immutable:
            source.flags |= READ_ONLY
            source.storage.frozen = True
        if PyCapsule_CheckExact(step.tensor):
            step.claim = cython.cast(Claim, source.storage.owner)
    step.source = source
    return source


@cython.cfunc
def check_autograd(step: Step) -> cython.int:
    if (
        step.origin.requires_grad is not None
        and not step.options.detach
        and step.origin.requires_grad(step.tensor)
        and step.origin.framework.grad_enabled()
    ):
        raise reasons.tracked(step.source)
    return 0


@cython.cfunc
def decide(tensor: object, origin: Adapter, goal: Adapter, options: Options) -> Step:
    """Raises if the target cannot have this tensor at all."""
    step: Step = new_step(tensor, origin, goal, options)
    own: cython.bint = origin is goal and (not goal.is_view or type(tensor) is View)
    step.action = KEEP
    if own and options.asks_nothing:
        return step
    try:
        source: View = read(step)
    except UnsupportedError as error:
        # Such calls go on to `_shards` and to `transformed`.
        if (
            options.strict
            or type(error) is ShardedError
            or (own and type(error) is TransformedError)
        ):
            raise
        step.action = LEAVE
        return step
    if own and is_as_asked(step):
        return step
    check_autograd(step)
    step.action = SHARE
    plain: cython.bint = not (source.flags & UNVIEWABLE or source.on_gpu() or options.canonical)
    if goal is unattached and plain and not step.is_temporary:  # the common `view`
        step.device_type = CPU
        return step
    choose(step)
    if step.action == COPY:
        choose_cast(step, step.result, step.reasons & CAST)
    return step


@cython.cfunc
def choose(step: Step) -> cython.int:
    """Whether to share or to copy a tensor that has been read."""
    goal: Adapter = step.goal
    options: Options = step.options
    if step.source.element.code.bits < 8:
        step.source = subbyte.relabelled(step.source, goal.needs.sub_byte)
    source: View = step.source
    element: Element = asked_element(step)
    use: cython.int = dtype_use(element, goal)
    if use & LACKING or not goal.least_rank <= source.rank <= goal.most_rank:
        if options.strict and use & LACKING:
            raise reasons.lacks_dtype(source, element.dtype, goal.framework)
        if options.strict:
            raise reasons.lacks_rank(source, goal.framework)
        step.action, step.reasons = LEAVE, 0
        return 0
    element = held_element(step, element, use)
    choose_device(step, use)
    if goal.aligned_elements:
        step.align = max(step.align, element.align)
    if goal.layouts == ROWS and (options.order == COLUMN_MAJOR or options.axes is not None):
        check_rows(step)
    if source.measured.size:
        step.reasons |= layout_reasons(step)
        if not (use & BY_ITS_COPY or step.reasons & (CAST | NARROWED)):
            step.reasons |= sharing_reasons(step)
        if not step.reasons and source.element.is_bool and goal.plain_booleans:
            step.reasons |= ODD_BOOLEANS * exports.has_odd_booleans(source)
    if goal.objection is not None and goal.objection(source):
        step.reasons |= OBJECTION
    if options.copying == ALWAYS and not use & BY_ITS_COPY:
        step.reasons |= ASKED

    if step.reasons:
        plan_copy(step, element)
    if use & BY_ITS_COPY:
        if options.align > (goal.host_align if step.device_type == CPU else goal.cuda_align) > 1:
            raise reasons.cannot_align(source, goal.framework)
        step.reasons |= TARGET_COPIES
    step.reasons |= SOURCE_COPIES * step.is_temporary
    if step.reasons and options.copying == NEVER:
        raise reasons.copy_required(source, plan_of(step))
    return 0


@cython.cfunc
def is_as_asked(step: Step) -> cython.bint:
    """Whether a tensor of the target's own can come back as it is."""
    source: View = step.source
    options: Options = step.options
    goal: Adapter = step.goal
    traits: cython.int = source.measured.traits
    if options.copying == ALWAYS or source.flags & UNVIEWABLE:
        return False
    if not is_in_order(source, options) or (options.canonical and not traits & CANONICAL):
        return False
    if options.converts and cast_element(step) is not None:
        return False
    if cython.cast(uintptr_t, source.data) & (options.align - 1):
        return False
    if options.has_device and not is_on_device(step):
        return False
    elsewhere: cython.bint = options.stream is not None and source.on_gpu()
    if elsewhere and step.work_stream(source.device_id, None) is not source.storage.home:
        return False
    return not (
        options.detach and goal.requires_grad is not None and goal.requires_grad(step.tensor)
    )


@cython.cfunc
def is_on_device(step: Step) -> cython.bint:
    if step.source.on_gpu():
        return step.device_type == CUDA and step.device_id == step.source.device_id
    if step.device_type != CPU or step.device_id < 0 or step.goal.host_number is None:
        return step.device_type == CPU
    return step.goal.host_number(step.tensor) == step.device_id


@cython.cfunc
def cast_element(step: Step) -> Element:
    """What the options cast the tensor to, or None if they leave its values alone."""
    options: Options = step.options
    source: Element = step.source.element
    if options.element is not None:
        if options.element is source and options.scale is None and options.shift is None:
            return None
        if options.element is not source and source in options.element.casts:
            return options.element  # such a cast has been made, so it is a sound one
    dtype = casting.result_dtype(source.dtype, options.dtype, options.scale, options.shift)
    return None if dtype is None else element_of(dtype)


@cython.cfunc
def asked_element(step: Step) -> Element:
    element: Element = cast_element(step) if step.options.converts else None
    if element is None:
        return step.source.element
    step.reasons |= CAST
    return element


@cython.cfunc
def dtype_use(element: Element, goal: Adapter) -> cython.int:
    if element is goal.last_element:
        return goal.last_use
    use = goal.dtype_uses.get(element)
    if use is None:
        needs = goal.needs
        name = subbyte.dtype_for(element.dtype, needs.sub_byte).name
        use = goal.dtype_uses[element] = (
            LACKING * (needs.dtypes is not None and name not in needs.dtypes)
            | BY_ITS_COPY * (name in needs.copied)
            | HALF_WIDTH * (name in needs.narrowed)
            | ON_HOST * (name in needs.host_only)
        )
    goal.last_element, goal.last_use = element, use
    return use


@cython.cfunc
def held_element(step: Step, element: Element, use: cython.int) -> Element:
    """How the target holds such numbers."""
    if element.code.bits < 8:
        element = element_of(subbyte.dtype_for(element.dtype, step.goal.needs.sub_byte))
        step.reasons |= REPACKED * (element is not step.source.element)
    elif use & HALF_WIDTH and not step.goal.needs.keeps_wide():
        if not (step.options.narrow or element.dtype.name in dtypes.INTEGERS):
            raise reasons.narrowed(step.source, step.goal.framework)
        half: DataType = element.code
        half.bits //= 2
        element = element_numbered(half, False)
        step.reasons |= NARROWED
    return element


@cython.cfunc
def choose_device(step: Step, use: cython.int) -> cython.int:
    source: View = step.source
    goal: Adapter = step.goal
    on_gpu: cython.bint = source.on_gpu()
    has_cuda: cython.bint = goal.has_cuda and not use & ON_HOST
    if not step.options.has_device:
        step.device_type, step.device_id = CPU, CURRENT
        if has_cuda and (on_gpu or not goal.has_host):
            step.device_type = CUDA
            step.device_id = source.device_id if on_gpu else cuda.existing_device(CURRENT)
    if step.device_type == CUDA:
        step.align = max(step.options.align, goal.cuda_align)
        step.reasons |= OTHER_DEVICE * (not on_gpu or source.device_id != step.device_id)
    else:
        step.align = max(step.options.align, goal.host_align)
        step.reasons |= OTHER_DEVICE * (source.device_type == CUDA)
        if goal.host_number is None:
            step.device_id = 0
        elif step.device_id < 0:
            step.device_id = goal.host_number(step.tensor if step.origin is goal else None)
    if not (has_cuda if step.device_type == CUDA else goal.has_host):
        raise reasons.lacks_device(source, goal.framework, Device(step.device_type, step.device_id))
    return 0


@cython.cfunc
def asked_axes(view: View, options: Options, axes: cython.p_int) -> cython.bint:
    """Fill `axes`, fastest first, with the order that was asked for; else false, and row-major."""
    given: cython.bint = options.axes is not None and len(options.axes) == view.rank
    if options.axes is not None and not given and not options.is_format:
        raise reasons.other_rank(view, options.axes)
    axis: cython.int
    for axis in range(view.rank):
        axes[axis] = axis if options.order == COLUMN_MAJOR else view.rank - 1 - axis
        if given:
            axes[axis] = options.axes[axes[axis]]
    return given or options.order or options.canonical


@cython.cfunc
def is_in_order(view: View, options: Options) -> cython.bint:
    if options.axes is None:
        return view.measured.traits & options.order == options.order
    axes = cython.declare(cython.int[MAX_RANK])
    steps = cython.declare(int64_t[MAX_RANK])
    if not asked_axes(view, options, axes) or view.measured.size == 0:
        return True
    pack_strides(view.rank, view.sizes, axes, steps)
    axis: cython.int
    for axis in range(view.rank):
        if view.sizes[axis] > 1 and view.steps[axis] != steps[axis]:
            return False
    return True


@cython.cfunc
def check_rows(step: Step) -> cython.int:
    """Another order passes only where it is the same as row-major."""
    if not is_in_order(step.source.blank(step.source.element, cython.NULL), step.options):
        raise reasons.only_rows(step.goal.framework)
    return 0


@cython.cfunc
def layout_reasons(step: Step) -> cython.int:
    view: View = step.source
    layouts: cython.int = step.goal.layouts
    traits: cython.int = view.measured.traits
    found: cython.int = LAZY_VALUES * (view.flags & LAZY != 0)
    found |= BYTE_ORDER * (view.flags & SWAPPED != 0)
    found |= MISALIGNED * (cython.cast(uintptr_t, view.data) & (step.align - 1) != 0)
    if view.flags & BYTE_STRIDES:
        return found | PART_ELEMENTS
    if layouts != ANY and traits & BACKWARDS:
        return found | NEGATIVE_STRIDES
    if not is_in_order(view, step.options) or (layouts == ROWS and not traits & ROW_MAJOR):
        return found | WRONG_ORDER
    if layouts == DENSE and not (traits & ROW_MAJOR or is_dense(view.rank, view.sizes, view.steps)):
        return found | NOT_DENSE
    return found | LONG_STRIDES * (step.goal.limits_strides and is_too_long(view, step.goal))


@cython.cfunc
def is_too_long(view: View, goal: Adapter) -> cython.bint:
    plain: View = view.clone()
    plain.make_canonical()
    limit: int64_t = goal.needs.largest_stride
    most_elements: int64_t = limit // max(1, plain.element.size)
    axis: cython.int
    for axis in range(plain.rank):
        if plain.sizes[axis] > limit or abs(plain.steps[axis]) > most_elements:
            return True
    return False


@cython.cfunc
@cython.exceptval(check=False)
def sharing_reasons(step: Step) -> cython.int:
    """No write may reach memory that must not change, from either side."""
    view: View = step.source
    if step.options.readonly or view.flags & PROMISED:
        return 0
    if step.goal.memory == ASSUMES_FROZEN:
        # A read-only flag binds only its holder: others may still write, or cut a mapped file.
        return 0 if view.storage.frozen or step.options.copying == NEVER else COULD_CHANGE
    if view.flags & READ_ONLY:
        return COULD_BE_WRITTEN if step.goal.memory == WRITES else 0
    return WRITTEN_AS_ROWS if step.goal.writes_rows and not view.measured.traits & ROW_MAJOR else 0


@cython.cfunc
def plan_copy(step: Step, element: Element) -> cython.int:
    source: View = step.source
    axes = cython.declare(cython.int[MAX_RANK])
    in_rows: cython.bint = (
        step.goal.layouts == ROWS or step.goal.writes_rows or step.reasons & REPACKED
    )
    if not (asked_axes(source, step.options, axes) or in_rows):
        sort_axes(source.rank, source.steps, axes)
    bits: cython.double = cython.cast(cython.double, source.measured.size) * element.bits
    if bits > MOST_BITS:  # no layout spans it
        if step.options.copying == NEVER:
            raise reasons.copy_required(source, plan_of(step))
        memory.check_room(int(bits) // 8)
    shaped: View = source
    if step.reasons & REPACKED:
        shaped = described(subbyte.shape_as(source, element.dtype), None, element)
    in_order: cython.p_int = axes
    result: View = shaped.blank(element, in_order if shaped.rank == source.rank else cython.NULL)
    result.device_type, result.device_id = step.device_type, step.device_id
    if step.goal.canonical or step.options.canonical or result.measured.size == 0:
        result.make_canonical()
    if step.goal.limits_strides and is_too_long(result, step.goal):
        raise reasons.too_long(source, step.goal.framework)
    step.action, step.result = COPY, result
    return 0


@cython.cfunc
def choose_cast(step: Step, result: View, scales: cython.bint) -> cython.int:
    """`scales` is false for a tensor that a mapping of dtypes leaves alone."""
    options: Options = step.options
    source: View = step.source
    step.cast = result.cast_from(source)
    scales = scales and not (options.scale is None and options.shift is None)
    if scales and step.cast is None:
        step.cast = Cast(source.dtype, result.dtype, source.flags & SWAPPED != 0)
    if step.reasons & NARROWED and not options.narrow and step.cast is not None:
        step.cast = step.cast._replace(checked=True)
    if scales:
        step.scaled = casting.scaled(step.cast, source.shape, options.scale, options.shift)
    return 0


@cython.cfunc
def plan_of(step: Step) -> object:
    if step.action == KEEP or step.action == LEAVE:
        return reasons.KEPT if step.action == KEEP else reasons.LEFT
    return reasons.plan(
        step.source,
        step.source if step.result is None else step.result,
        step.reasons,
        target=step.goal.framework.name,
        destination=Device(step.device_type, step.device_id),
        order=step.options.axes
        or ("column" if step.options.order == COLUMN_MAJOR else "row") + "-major",
        align=step.align,
        objection=step.goal.objection(step.source) if step.reasons & OBJECTION else None,
    )
