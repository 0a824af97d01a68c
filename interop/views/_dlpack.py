"""Compiled. DLPack structs to views and back: capsules, and C exchange tables both ways."""

import cython
from cython.cimports.cpython.ref import Py_DECREF, Py_INCREF
from cython.cimports.cpython.type import PyType_Modified
from cython.cimports.interop._strides import MAX_RANK, pack_strides
from cython.cimports.interop.runtime._storage import storage_of
from cython.cimports.interop.views._capsules import (
    Claim,
    claim_capsule,
    claim_struct,
    export_struct,
    table_of,
)
from cython.cimports.interop.views._view import (
    READ_ONLY,
    View,
    element_numbered,
    new_view,
)
from cython.cimports.interop.views.abi import (
    CPU,
    CUDA,
    FLAG_PADDED,
    FLAG_READ_ONLY,
    MAJOR,
    MANAGED,
    MINOR,
    ExchangeTable,
    PyCapsule_CheckExact,
    PyCapsule_New,
    SetError,
    Tensor,
    Versioned,
    type_dictionary,
)
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t, uintptr_t

from interop import device as devices
from interop.errors import InvalidTensorError
from interop.runtime import gpus
from interop.runtime.stream import LEGACY, stream_on
from interop.views import exports


@cython.cfunc
def malformed(fault: str) -> object:
    return InvalidTensorError(f"the DLPack tensor has {fault}; report this to its producer")


@cython.cfunc
def describe(tensor: cython.pointer[Tensor], flags: uint64_t) -> View:
    """A view with its own copy of the axes, since a producer's can change under us."""
    if not 0 <= tensor.ndim <= MAX_RANK:
        raise malformed(f"rank {tensor.ndim}, outside 0 to {MAX_RANK}")
    if tensor.ndim and not tensor.shape:
        raise malformed(f"rank {tensor.ndim} and a null shape")
    view: View = new_view(tensor.ndim, element_numbered(tensor.dtype, flags & FLAG_PADDED != 0))
    view.flags = READ_ONLY if flags & FLAG_READ_ONLY else 0
    view.device_type = tensor.device_type
    if tensor.device_type == CUDA and tensor.device_id >= 0:
        view.device_id = tensor.device_id
    elif tensor.device_type != CPU:
        view.device_id = devices.from_dlpack(tensor.device_type, tensor.device_id).id
    axis: cython.int
    for axis in range(tensor.ndim):
        view.sizes[axis] = tensor.shape[axis]
        if tensor.strides:
            view.steps[axis] = tensor.strides[axis]
    if not tensor.strides:
        pack_strides(view.rank, view.sizes, cython.NULL, view.steps)
    elif view.on_gpu():
        restore_signs(view)
    return view


@cython.cfunc
@cython.exceptval(check=False)
def restore_signs(view: View) -> cython.void:
    """CuPy divides negative byte strides as unsigned: -4 bytes of uint32 arrive as 2**62 - 1."""
    size: uint64_t = view.element.size
    axis: cython.int
    if size > 1:
        for axis in range(view.rank):
            stride: uint64_t = view.steps[axis]
            in_bytes: int64_t = stride * size
            if -(1 << 56) <= in_bytes < 0 and cython.cast(uint64_t, in_bytes) // size == stride:
                view.steps[axis] = in_bytes // view.element.size


@cython.cfunc
def import_tensor(tensor: cython.pointer[Tensor], flags: uint64_t) -> View:
    view: View = describe(tensor, flags)
    view.storage = storage_of(None)
    base: uintptr_t = cython.cast(uintptr_t, tensor.data)
    view.data = cython.cast(cython.p_char, base + tensor.byte_offset)
    view.validate()
    if view.measured.size and not base:
        raise InvalidTensorError(
            f"the {view.dtype} tensor of shape {view.shape} has elements but no memory, as a fake "
            "or traced tensor does; pass one that holds its values"
        )
    if view.measured.size and (tensor.byte_offset > 1 << 56 or base + tensor.byte_offset < base):
        raise malformed(f"a byte offset of {tensor.byte_offset}, which overflows")
    return view


@cython.cfunc
def import_claim(claim: Claim) -> View:
    tensor: cython.pointer[Tensor] = claim.tensor()
    view: View = import_tensor(tensor, claim.versioned.flags if claim.versioned else 0)
    view.storage.owner = claim
    return view


def is_capsule(x):
    return PyCapsule_CheckExact(x)


def read_capsule(capsule, work_stream, home=None):
    """A view of a capsule, whose data is ready on the work stream. `home` is its producer's.

    The capsule stays usable until its claim is taken.
    """
    view: View = import_claim(claim_capsule(capsule))
    if view.device_type == MANAGED and view.measured.size and gpus.available():
        located = gpus.runtime().locate(view.ptr)  # the capsule may say 0 for every GPU
        view.device_id = located.id if located.type == MANAGED else view.device_id
    return on_streams(view, work_stream(view.device_id), home) if view.on_gpu() else view


@cython.cfunc
def on_streams(view: View, ready: object, home: object) -> View:
    view.storage.ready, view.storage.home = ready, home
    view.storage.nbytes = view.stop - view.start
    return view


def import_capsule(capsule, work_stream, home=None):
    """The same, for a capsule that nobody else has."""
    view: View = read_capsule(capsule, work_stream, home)
    cython.cast(Claim, view.storage.owner).take()
    return view


@cython.cfunc
def import_ready(capsule: object, ready: object, home: object) -> View:
    """The same, where the capsule names its device rightly. The host has no streams."""
    claim: Claim = claim_capsule(capsule)
    view: View = import_claim(claim)
    claim.take()
    return view if ready is None else on_streams(view, ready, home)


def renumber(capsule, change):
    """Change the id of a capsule's GPU, for a library that does not number them as CUDA does."""
    claim: Claim = claim_capsule(capsule)
    tensor: cython.pointer[Tensor] = claim.tensor()
    if tensor.device_type == CUDA:
        tensor.device_id = change(tensor.device_id)


def has_table(tensor_type):
    return table_of(tensor_type) != cython.NULL


def read_table(tensor):
    """A view through the type's exchange table."""
    table: cython.pointer[ExchangeTable] = table_of(type(tensor))
    managed: cython.pointer[Versioned] = cython.NULL
    table.export_owned(cython.cast(cython.p_void, tensor), cython.address(managed))
    if not managed:
        raise malformed("a null struct")
    view: View = import_claim(claim_struct(managed))
    handle: cython.p_void = cython.NULL
    if view.on_gpu():
        table.work_stream(view.device_type, view.device_id, cython.address(handle))
        stream = stream_on(view.device_id, cython.cast(uintptr_t, handle))
        view.storage.ready = view.storage.home = stream
    return view


@cython.cfunc
def borrow(table: cython.pointer[ExchangeTable], tensor: object) -> View:
    """A view that owns nothing yet: the caller sets what keeps the memory alive."""
    borrowed = cython.declare(Tensor)
    table.export_borrowed(cython.cast(cython.p_void, tensor), cython.address(borrowed))
    return import_tensor(cython.address(borrowed), 0)


@cython.cfunc
def export_view(view: View) -> cython.pointer[Versioned]:
    tensor = cython.declare(Tensor)
    flags: uint64_t = view.describe(cython.address(tensor))
    return export_struct(cython.address(tensor), flags, view)


@cython.cfunc
def hand_to(table: cython.pointer[ExchangeTable], view: View) -> object:
    """The tensor that another library's table makes of a view."""
    made: cython.p_void = cython.NULL
    table.adopt(export_view(view), cython.address(made))
    tensor = cython.cast(object, made)
    Py_DECREF(tensor)  # the table's reference is now ours
    return tensor


# View's own exchange table.


@cython.cfunc
@cython.with_gil
@cython.exceptval(check=False)
def table_allocate(
    prototype: cython.pointer[Tensor],
    out: cython.pointer[cython.pointer[Versioned]],
    context: cython.p_void,
    fail: SetError,
) -> cython.int:
    try:
        view: View = describe(prototype, 0)
        pack_strides(view.rank, view.sizes, cython.NULL, view.steps)
        view.validate()
        if view.device_type != CPU and view.device_type != CUDA:
            raise BufferError(f"interop does not allocate on {view.device}; use 'cpu' or 'cuda'")
        view.allocate(0, None)
        out[0] = export_view(view)
    except Exception as error:
        kind: bytes = b"MemoryError" if isinstance(error, MemoryError) else b"BufferError"
        message: bytes = str(error).encode()
        fail(context, kind, message)
        return -1
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def table_export_owned(
    source: cython.p_void, out: cython.pointer[cython.pointer[Versioned]]
) -> cython.int:
    out[0] = export_view(
        cython.cast(View, exports.for_table(cython.cast(View, source))).exportable()
    )
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def table_export_borrowed(source: cython.p_void, out: cython.pointer[Tensor]) -> cython.int:
    view: View = exports.for_table(cython.cast(View, source))
    if view.describe(out) & FLAG_PADDED:
        raise BufferError(f"a borrowed export has no flag to say that {view!r} is padded")
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def table_adopt(
    stolen: cython.pointer[Versioned], out: cython.pointer[cython.p_void]
) -> cython.int:
    view: View = import_claim(claim_struct(stolen))
    if view.on_gpu():
        view.storage.ready = gpus.default_stream(view.device_id)
    Py_INCREF(view)
    out[0] = cython.cast(cython.p_void, view)
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def table_work_stream(
    device_type: int32_t, device_id: int32_t, out: cython.pointer[cython.p_void]
) -> cython.int:
    handle: uintptr_t = LEGACY
    if devices.from_dlpack(device_type, device_id).is_gpu:
        handle = gpus.default_stream(device_id).handle
    out[0] = cython.cast(cython.p_void, 0 if handle == LEGACY else handle)
    return 0


view_table = cython.declare(
    ExchangeTable,
    ExchangeTable(
        MAJOR,
        MINOR,
        cython.NULL,
        table_allocate,
        table_export_owned,
        table_adopt,
        table_export_borrowed,
        table_work_stream,
    ),
)
# A compiled type refuses new attributes, and View's module cannot import this one.
type_dictionary(View)["__dlpack_c_exchange_api__"] = PyCapsule_New(
    cython.address(view_table), "dlpack_exchange_api", cython.NULL
)
PyType_Modified(View)
