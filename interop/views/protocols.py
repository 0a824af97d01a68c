"""Reads tensors that belong to no framework we know, by whichever protocol they speak."""

import array
import contextlib
import math
import mmap
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from interop import device as devices
from interop.errors import InteropError, InvalidTensorError, UnsupportedError
from interop.layout import Layout
from interop.runtime import cuda, gpus
from interop.runtime.stream import LEGACY, PER_THREAD, Stream, stream_on
from interop.views import _dlpack
from interop.views._buffers import read_buffer
from interop.views._view import View

# Gives the stream on which the caller will use a tensor of that GPU.
WorkStream = Callable[[int], Stream]

_MAX_VERSION = (1, 3)
_ATTRIBUTES = ("__dlpack__", "__cuda_array_interface__", "__array_interface__")
_ONLY_BUFFERS = frozenset({bytes, bytearray, memoryview, array.array, mmap.mmap})
ARROW_EXPORTS = ("__arrow_c_array__", "__arrow_c_stream__")


class Handle:
    """Stands for a tensor or a container whose memory is mapped only when it is used."""

    _is_tensor: bool

    def _open(self) -> Any:
        """A new `View`, or a container of them."""
        raise NotImplementedError


def is_tensor_type(kind: type) -> bool:
    return any(hasattr(kind, name) for name in _ATTRIBUTES) or _dlpack.has_table(kind)


def is_tensor_instance(x: object) -> bool:
    if isinstance(x, Handle):
        return x._is_tensor
    own = getattr(x, "__dict__", ())
    return any(name in own for name in _ATTRIBUTES)


def is_tensor(x: object) -> bool:
    if is_tensor_type(type(x)) or _dlpack.is_capsule(x):
        return True
    if any(hasattr(type(x), name) for name in ("__array__", *ARROW_EXPORTS)):
        return True
    if isinstance(x, type):
        return False
    return is_tensor_instance(x) or _as_buffer(x) is not None


def read_any(x: Any, work_stream: WorkStream) -> View | None:
    """A view by the best protocol in which `x` describes its memory, if there is one."""
    if type(x) in _ONLY_BUFFERS and (buffer := _as_buffer(x)) is not None:
        return read_buffer(buffer)
    if _dlpack.is_capsule(x):
        return _dlpack.read_capsule(x, work_stream)
    if hasattr(x, "__dlpack__") and not isinstance(x, type):
        return read_dlpack(x, work_stream)
    # Second, because a table skips the checks that a library makes in __dlpack__.
    if _dlpack.has_table(type(x)):
        return _dlpack.read_table(x)
    if (interface := getattr(x, "__cuda_array_interface__", None)) is not None:
        return read_cuda_interface(x, interface)
    if (interface := getattr(x, "__array_interface__", None)) is not None:
        return _read_interface(x, interface, devices.HOST)
    if (buffer := _as_buffer(x)) is not None:
        return read_buffer(buffer)
    return x._open() if isinstance(x, Handle) else None


def read_dlpack(x: Any, work_stream: WorkStream) -> View:
    try:
        device = _announced_device(x)
        if not device.is_gpu:
            return _dlpack.import_capsule(_export(x, {}), work_stream)
        stream = work_stream(device.id)
        # Not every producer takes the per-thread stream, which follows the default one anyway.
        options = {"stream": LEGACY if stream.handle == PER_THREAD else stream.handle}
        if not gpus.available():
            return _dlpack.import_capsule(_export(x, options), work_stream)
        return _dlpack.import_capsule(cuda.on_device(device.id, _export, x, options), work_stream)
    except InteropError:
        raise
    except BufferError as error:
        raise _refused(x, error) from error


def _refused(x: object, error: Exception) -> UnsupportedError:
    return UnsupportedError(
        f"the {type(x).__name__} refused to export itself ({error}); make it a plain dense "
        "tensor on one device with its own library first"
    )


def _announced_device(x: Any) -> devices.Device:
    if not hasattr(x, "__dlpack_device__"):
        return devices.HOST
    answer = x.__dlpack_device__()
    with contextlib.suppress(TypeError, ValueError):
        kind, index = answer
        if operator.index(index or 0) < 1 << 31:  # Paddle's CPU has the id None
            return devices.from_dlpack(kind, index or 0)
    raise InvalidTensorError(
        f"__dlpack_device__ of the {type(x).__name__} gave {answer!r}, which is not a device type "
        "and an id; report this to its producer"
    )


def _export(x: Any, options: dict[str, int]) -> object:
    try:
        return x.__dlpack__(max_version=_MAX_VERSION, **options)
    except TypeError:  # how a producer from before DLPack 1.0 answers
        return x.__dlpack__(**options)


def _as_buffer(x: Any) -> memoryview | None:
    try:
        return memoryview(x)
    except TypeError:
        return None
    except (BufferError, ValueError) as error:  # closed, or of a kind that no format describes
        raise _refused(x, error) from error


def read_cuda_interface(x: object, interface: Any) -> View:
    view = _read_interface(x, interface, devices.HOST, by_pointer=True)
    handle, device = interface.get("stream"), devices.Device(devices.CUDA)
    if handle is not None and not (type(handle) is int and 0 < handle < 1 << 63):
        raise _broken(x, f"its stream is {handle!r}, not None or a handle above 0")
    if gpus.available():  # the interface names no device, so only the driver knows
        current = devices.Device(devices.CUDA, gpus.runtime().current_device())
        device = gpus.runtime().locate(view.ptr) if view.nbytes else current
        if not device.is_gpu and handle is not None:  # pinned memory, which that stream may fill
            cuda.finish(stream_on(current.id, handle))
    return _read_interface(x, interface, device, by_pointer=True, stream=handle)


def _broken(x: object, fault: object) -> InvalidTensorError:
    return InvalidTensorError(
        f"the array interface of the {type(x).__name__} is broken: {fault}; report this to its "
        "producer"
    )


def _read_interface(
    x: object,
    interface: Any,
    device: devices.Device,
    by_pointer: bool = False,
    stream: int | None = None,
) -> View:
    if not isinstance(interface, Mapping):
        raise _broken(x, "it is not a dictionary")
    if interface.get("mask") is not None:
        raise UnsupportedError(
            f"the {type(x).__name__} has a mask, which no tensor keeps; fill the masked values in"
        )
    try:
        shape, typestr = interface["shape"], interface["typestr"]
        strides = None if (given := interface.get("strides")) is None else tuple(given)
        if not isinstance(typestr, str):
            raise TypeError(f"typestr is {typestr!r}")
        dtype = np.dtype(typestr)
        pointer, readonly, extent = _locate_data(x, interface, by_pointer)
        if not pointer and math.prod(shape):
            raise ValueError("it has elements but a null pointer")
        view = View.from_address(
            pointer,
            tuple(shape),
            dtype,
            owner=(x, interface, extent),  # Pillow's pixels live in the dictionary
            strides=strides,
            in_bytes=True,
            device=device,
            stream=stream,
            readonly=readonly,
            frozen=type(interface.get("data")) is bytes,
        )
    except KeyError as error:
        raise _broken(x, f"it lacks {error}") from error
    except InteropError:
        raise
    except (BufferError, OverflowError, SyntaxError, TypeError, ValueError) as error:
        raise _broken(x, error) from error
    if view.nbytes and extent is not None:
        strides = strides or tuple(step * dtype.itemsize for step in view.strides)
        low, high = Layout(view.shape, strides).bounds or (0, 0)
        start = pointer - extent.ctypes.data
        if start + low < 0 or start + high + dtype.itemsize > extent.nbytes:
            raise _broken(x, f"its layout reaches outside its {extent.nbytes} bytes of data")
    return view


def _locate_data(
    x: Any, interface: Mapping[str, Any], by_pointer: bool
) -> tuple[int, bool, np.ndarray[Any, Any] | None]:
    """The first element's address, whether it is read-only, and the buffer it is in, if any."""
    data: Any = interface["data"] if by_pointer else interface.get("data")
    if by_pointer or isinstance(data, tuple):
        pointer, readonly = data
        if not isinstance(pointer, int | np.integer):
            raise TypeError(f"its pointer is {pointer!r}")
        return int(pointer), bool(readonly), None
    if isinstance(data, bytes) and interface["typestr"].endswith("b1"):
        data = data.translate(b"\0" + b"\1" * 255)  # Pillow's fresh bytes have 255 for true
    extent = np.frombuffer(x if data is None else data, np.uint8)
    return extent.ctypes.data + interface.get("offset", 0), not extent.flags.writeable, extent
