"""Compiled. The options of a call, checked once and never changed."""

import contextlib
import operator

import cython
from cython.cimports.interop._strides import COLUMN_MAJOR, ROW_MAJOR
from cython.cimports.interop.exchange._options import ALWAYS, IF_NEEDED, NEVER
from cython.cimports.interop.views._view import element_of
from cython.cimports.interop.views.abi import CUDA

from interop.device import as_device
from interop.errors import ArgumentError
from interop.exchange import casting
from interop.runtime import cuda, gpus
from interop.runtime.stream import read_stream

NAMES = (
    "copy, order, align, device, stream, readonly, detach, narrow, dtype, scale, shift, strict, "
    "mesh"
)
FORMATS = {
    "channels_last": (0, 2, 3, 1),
    "channels_last_3d": (0, 2, 3, 4, 1),
    "contiguous_format": "C",
    "preserve_format": None,
}


@cython.final
@cython.no_gc
@cython.freelist(4)
@cython.cclass
class Options:
    """Its fields are in the .pxd."""


# Such values mean the same whenever they are read, unless they name the current GPU or stream.
FIXED = cython.declare(frozenset, frozenset({bool, int, float, str, type(None)}))
last_given = cython.declare(list, [])  # names and values in turn
last_options = cython.declare(Options, None)


@cython.cfunc
def options_of(given: dict) -> Options:
    """From the keywords of `to`, which its docstring describes. None is each one's default."""
    global last_given, last_options
    place: cython.Py_ssize_t = 0
    if last_options is not None and len(last_given) == 2 * len(given):
        for name, value in given.items():  # a loop passes the same ones again
            if name is not last_given[place] or value is not last_given[place + 1]:
                break
            place += 2
        else:
            return last_options
    options: Options = parse(given)
    flat: list = []
    for name, value in given.items():
        if type(value) not in FIXED and not (name == "dtype" and options.element is not None):
            return options
        flat += (name, value)
    if options.device_type != CUDA and options.stream is None:
        last_given, last_options, options.given = flat, options, dict(given)
    return options


@cython.cfunc
def parse(given: dict) -> Options:
    options: Options = Options.__new__(Options)
    options.align, options.strict, options.given = 1, True, given
    name: str
    for name, value in given.items():
        if name == "readonly":
            options.readonly = value
        elif name == "narrow":
            options.narrow = value
        elif name == "detach":
            options.detach = value
        elif name == "copy":
            options.copying = copying_of(value)
        elif name == "order":
            set_order(options, value)
        elif name == "align":
            options.align = 1 if value is None else alignment_of(value)
        elif name == "device":
            set_device(options, value)
        elif name == "stream":
            options.stream = None if value is None else read_stream(value)
        elif name == "dtype":
            set_dtype(options, value)
        elif name == "scale":
            options.scale = casting.read_operand(name, value)
        elif name == "shift":
            options.shift = casting.read_operand(name, value)
        elif name == "strict":
            options.strict = value
        elif name == "mesh":
            options.mesh = value
        else:
            raise TypeError(f"{name!r} is not an option; use one of {NAMES}")
    options.converts = not (
        options.dtype is None and options.scale is None and options.shift is None
    )
    options.asks_nothing = not (
        options.copying == ALWAYS
        or options.order
        or options.axes is not None
        or options.align > 1
        or options.has_device
        or options.stream is not None
        or options.detach
        or options.converts
    )
    return options


@cython.cfunc
def changed(options: Options, changes: dict) -> Options:
    other: Options = parse(options.given | changes)
    other.canonical = options.canonical
    return other


@cython.cfunc
def set_dtype(options: Options, dtype: object) -> cython.int:
    options.dtype = None if dtype is None else casting.read_dtype(dtype)
    if dtype is not None and type(options.dtype) is not dict:
        options.element = element_of(options.dtype)
    return 0


@cython.cfunc
def copying_of(copy: object) -> cython.int:
    if copy is None:
        return IF_NEEDED
    if copy not in (True, False):
        raise ArgumentError(f"copy={copy!r} must be True, False or None")
    return ALWAYS if copy else NEVER


@cython.cfunc
def set_order(options: Options, order: object) -> cython.int:
    name = order if type(order) is str else str(order).removeprefix("torch.")
    if name in FORMATS:
        order, options.is_format = FORMATS[name], True
    if isinstance(order, str) and order in ("C", "F"):
        options.order = ROW_MAJOR if order == "C" else COLUMN_MAJOR
    elif order is not None:
        with contextlib.suppress(TypeError):
            given = [operator.index(axis) for axis in order]
            options.axes = tuple([axis + len(given) * (axis < 0) for axis in given])
        if options.axes is None or sorted(options.axes) != list(range(len(options.axes))):
            raise ArgumentError(
                f"order={order!r} is not an order; use 'C', 'F', 'channels_last', or each axis "
                "once, from the slowest to the fastest"
            )
    return 0


@cython.cfunc
def alignment_of(align: object) -> object:
    nbytes = operator.index(align) if hasattr(align, "__index__") else 0
    if not 0 < nbytes <= 1 << 30 or nbytes & (nbytes - 1):
        raise ArgumentError(f"align={align!r} must be a power of two up to 2**30, such as 64")
    return nbytes


@cython.cfunc
def set_device(options: Options, device: object) -> cython.int:
    options.has_device = device is not None
    if options.has_device:
        options.device_type, options.device_id = as_device(device)
        if options.device_type == CUDA and (options.device_id < 0 or gpus.available()):
            options.device_id = cuda.existing_device(options.device_id)
    return 0


def order_of(order):
    """For plain Python: None, "C", "F" or the axes; and whether other ranks are left alone."""
    options: Options = parse({"order": order})
    named = {ROW_MAJOR: "C", COLUMN_MAJOR: "F"}.get(options.order)
    return named if options.axes is None else options.axes, options.is_format
