# cython: annotation_typing=False
"""What a `View` gives to consumers that it knows nothing of, protocol by protocol."""

from typing import TYPE_CHECKING, Any

import numpy as np

from interop import device as devices
from interop import dtypes
from interop.errors import ArgumentError, CopyRequiredError, UnsupportedError
from interop.layout import Layout
from interop.runtime import gpus, memory, ordering
from interop.runtime.stream import LEGACY, Stream, as_stream
from interop.views import subbyte

if TYPE_CHECKING:
    from interop.views._view import View

IMAGINARY = 1 << 60  # the block of a view that is only described, and never read
_NO_ORDERING = -1
# Kept here for good, because a buffer borrows its format.
_FORMATS = {name: np.empty(0, name).data.format.encode() for name in dtypes.STANDARD}


def capsule(view: "View", stream: Any, versioned: bool, dl_device: Any, copy: bool | None) -> Any:
    """``View.__dlpack__``, past its common case."""
    device = view.device if dl_device is None else devices.from_dlpack(*dl_device)
    if device != view.device and device.type in (devices.PINNED, devices.MANAGED):
        raise UnsupportedError(f"{view!r} cannot be moved to {device}; ask for the CPU or CUDA")
    if device == devices.HOST and stream not in (None, _NO_ORDERING):
        raise ArgumentError(f"stream={stream!r} means nothing to {view!r} on the CPU; pass None")
    consumer = None
    if device.is_gpu and stream != _NO_ORDERING:
        consumer = as_stream(LEGACY if stream is None else stream, device.id)

    source = view
    if copy or (copy is None and view._unsafe_to_share) or not _addressable(view, device):
        if copy is False:
            raise CopyRequiredError(f"{view!r} reaches {device} only by a copy; drop copy=False")
        view = _row_major_copy(view, view.dtype, device, consumer)
    copied = view is not source
    if not versioned:
        check_legacy(view)
    if view.device.is_gpu and view.nbytes:
        if device.is_gpu:
            ordering.hand_over(view._storage, consumer)
        else:
            ordering.wait_on_host(view._storage)
    return (view if copied else view._on(device))._capsule(versioned, copied)


def check_legacy(view: "View") -> None:
    if view._needs_flags:
        raise CopyRequiredError(
            f"a legacy capsule has no flag to say that {view!r} is "
            f"{'padded' if view.dtype.padded else 'read-only'}; ask for max_version=(1, 0)"
        )


def _row_major_copy(
    view: "View", dtype: dtypes.DType, device: devices.Device, stream: Stream | None
) -> "View":
    if stream is None and device.is_gpu:
        own = view.device.is_gpu and view.device.id == device.id
        stream = view._storage.ready if own else gpus.default_stream(device.id)
    if not device.is_gpu:
        memory.check_room(view.nbytes)
    result = view._new(Layout(subbyte.shape_as(view, dtype)), dtype, device, stream)
    result._write(view, stream or view._storage.ready)
    return result


def has_odd_booleans(view: "View") -> bool:
    """Whether host memory has bytes other than 0 and 1, which compiled code may miscount."""
    if view.device.is_gpu or not view.nbytes or view._storage.base == IMAGINARY:
        return False
    axes = sorted((stride, size) for size, stride in zip(view.shape, view.strides, strict=True))
    strides, shape = zip(*[axis for axis in axes[::-1] if axis[0]] or [(1, 1)], strict=True)
    return bool(np.asarray(view.as_strided(shape, strides, dtype="uint8")).max() > 1)


def _addressable(view: "View", device: devices.Device) -> bool:
    if device.is_gpu:
        return view.device.is_gpu and view.device.id == device.id
    return view.device.type != devices.CUDA


def for_table(view: "View") -> "View":
    """Ready a view for the C exchange table, whose consumers use CuPy's current stream."""
    if view._unsafe_to_share:
        raise CopyRequiredError(
            f"{view!r} {view._unsafe_to_share}, and the C exchange table never copies; pass "
            "interop.to(x, 'dlpack'), with readonly=True if nothing will write to it"
        )
    if view.device.is_gpu and view.nbytes:
        ordering.hand_over(view._storage, gpus.default_stream(view.device.id))
    return view


def array_interface(view: "View", on_gpu: bool) -> dict[str, Any]:
    # AttributeError, so that a consumer goes on to a protocol that can describe the view.
    if view.device.is_gpu != on_gpu or view.dtype.name not in dtypes.STANDARD:
        raise AttributeError(f"this interface cannot describe {view!r}; use interop.to")
    dtype = dtypes.to_numpy(view.dtype)
    strides = tuple(stride * dtype.itemsize for stride in view._exportable().strides)
    interface = {
        "version": 3,
        "shape": view.shape,
        "typestr": dtype.str,
        "strides": None if view.layout.is_contiguous() else strides,
        "data": (view.ptr if view.nbytes or not on_gpu else 0, view.readonly),
    }
    if on_gpu:
        ordering.hand_over(view._storage, None)
        interface["stream"] = view.stream
    return interface


def buffer_format(view: "View") -> bytes:
    if view.device.is_gpu or view.dtype.name not in _FORMATS:
        raise UnsupportedError(f"a buffer cannot describe {view!r}; use interop.to(x, 'numpy')")
    return _FORMATS[view.dtype.name]


def array(view: "View", dtype: Any, copy: bool | None) -> Any:
    """``numpy.asarray`` of the views that no buffer can describe."""
    if view.device.is_gpu:
        raise UnsupportedError(f"{view!r} is on a GPU; download it with interop.to(x, 'numpy')")
    padded = subbyte.dtype_for(view.dtype, "padded")
    element = dtypes.to_numpy(padded)
    if copy or padded is not view.dtype:
        if copy is False:
            raise CopyRequiredError(f"NumPy gives each element of {view!r} a byte; drop copy=False")
        view = _row_major_copy(view, padded, devices.HOST, None)
    view = view._exportable()
    stand_in = view.dtype if padded.name in dtypes.STANDARD else f"uint{8 * element.itemsize}"
    bits = np.asarray(view.as_strided(view.shape, view.strides, dtype=stand_in))
    return np.asarray(bits.view(element), dtype)
