"""Compiled. torch tensors to views and back, through torch's C exchange table."""

import sys

import cython
import torch
from cython.cimports.interop._strides import as_tuple
from cython.cimports.interop.frameworks.torch._loans import Guard, lend
from cython.cimports.interop.frameworks.torch._tracing import is_tracing
from cython.cimports.interop.frameworks.torch.cuda import current_stream
from cython.cimports.interop.runtime._host_memory import ask_for_huge_pages, is_recycled
from cython.cimports.interop.views._capsules import table_of
from cython.cimports.interop.views._dlpack import borrow, hand_to
from cython.cimports.interop.views._view import CONJUGATED, NEGATED, View
from cython.cimports.interop.views.abi import ExchangeTable
from cython.cimports.libc.stdint import uintptr_t
from torch.autograd import forward_ad

from interop.errors import ShardedError, TransformedError, UnsupportedError
from interop.frameworks.torch import cuda, new_tensors
from interop.frameworks.torch._loans import allocator_field, allow_resizing, keep_in_place
from interop.runtime import mappings
from interop.views._dlpack import import_capsule

table = cython.declare(cython.pointer[ExchangeTable], table_of(torch.Tensor))
Tensor = cython.declare(object, torch.Tensor)
Parameter = cython.declare(object, torch.nn.Parameter)
HostMapping = cython.declare(object, mappings.HostMapping)
BYTES = cython.declare(tuple, (torch.uint8, torch.int8))
# torch's own methods, whatever a subclass puts in their place.
is_neg = cython.declare(object, torch._C.TensorBase.is_neg)
is_conj = cython.declare(object, torch._C.TensorBase.is_conj)
storage_of = cython.declare(object, torch._C.TensorBase.untyped_storage)
address_of = cython.declare(object, torch._C.TensorBase.data_ptr)
nbytes_of = cython.declare(object, torch._C.StorageBase.nbytes)
base_of = cython.declare(object, torch._C.StorageBase.data_ptr)
forward_state = cython.declare(dict, vars(forward_ad))
empty_on_host = cython.declare(object, new_tensors.on_host())
torch_dtypes = cython.declare(dict, {})  # by element


def is_dtensor(x):
    return isinstance(x, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def read(x, work_stream):
    if is_tracing():
        raise TransformedError(
            "torch is tracing, and would record this result as a constant; call interop outside "
            "the traced code, or wrap the other framework's code in interop.function"
        )
    if type(x) is Tensor or type(x) is Parameter:
        return read_plain(x)
    if is_dtensor(x):
        raise ShardedError(
            "this multi-device DTensor has no one buffer; pass x.full_tensor() or x.to_local()"
        )
    x = arrived(x)
    with torch._C.DisableTorchFunctionSubclass():
        return read_plain(x)


@cython.cfunc
def arrived(x: object) -> object:
    """A tensor-parallel layer returns a wrapper, whose collective may still be running."""
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    return x.trigger_wait() if type(x) is getattr(collectives, "AsyncCollectiveTensor", None) else x


@cython.cfunc
def read_plain(x: object) -> View:
    view: View
    try:
        view = (
            borrow(table, x) if table else import_capsule(torch.to_dlpack(x), cuda.current_stream)
        )
        # The storage, not the tensor: `x.data = y`, as in Module.to(), would free it under us.
        storage = view.storage.owner = storage_of(x)
        guard: Guard = None if view.on_gpu() else getattr(storage, "_interop_guard", None)
        room: uintptr_t = 0 if guard is None else guard.fixed_nbytes
        if room:  # on the host a further loan changes nothing, and saves a call of `anchor`
            view.storage.anchor = lend(storage, False, guard)
        else:
            room = nbytes_of(storage)
        # torch adds the offset even to a null base, which leaves an address below the size.
        unbacked: cython.bint = cython.cast(uintptr_t, view.data) <= room and not storage.data_ptr()
    except (BufferError, NotImplementedError, RuntimeError) as error:
        raise refusal(x, error) from error
    if view.measured.size and (unbacked or cython.cast(uintptr_t, view.stop) > room):
        raise refusal(x, None)
    if not view.measured.size and torch.nn.parameter.is_lazy(x):
        raise refusal(x, None)
    if view.element.bits == 8 and view.element.code.code < 2 and x.dtype not in BYTES:
        raise refusal(x, None)  # a placeholder such as torch.int4, which is exported as int8
    # No export of torch's applies these two bits.
    if is_neg(x):
        view.flags |= NEGATED
    if view.element.is_complex and is_conj(x):
        view.flags |= CONJUGATED
    if view.on_gpu():
        view.storage.base, view.storage.nbytes = base_of(storage), room
        view.storage.ready = view.storage.home = current_stream(view.device_id)
    return view


@cython.cfunc
def refusal(x: object, error: object) -> object:
    if torch.nn.parameter.is_lazy(x):
        kind, remedy = "uninitialised", "run its lazy module once"
    elif x.is_nested:
        kind, remedy = "nested", "pass x.unbind() or x.to_padded_tensor(0)"
    elif x.layout != torch.strided:
        kind, remedy = str(x.layout).removeprefix("torch.").lstrip("_"), "pass x.to_dense()"
    elif x.is_quantized:
        kind, remedy = "quantised", "pass x.dequantize() or x.int_repr()"
    elif x.is_meta:
        kind, remedy = "meta", "give it values on a real device first"
    elif hasattr(x, "full_tensor"):
        kind, remedy = "multi-device", "pass x.full_tensor() or x.to_local()"
    elif hasattr(x, "get_mask"):
        kind, remedy = "masked", "pass x.to_tensor(value)"
    elif isinstance(error, UnsupportedError):
        return type(error)(*error.args)
    else:
        return TransformedError(
            f"this fake, traced, wrapped, freed or opaque {x.dtype} tensor has no plain memory to "
            "share; pass a plain tensor of a numeric dtype, outside vmap, grad and tracing, or "
            "wrap the other framework's code in interop.function"
        )
    return UnsupportedError(f"this {kind} {x.dtype} tensor has no plain memory to share; {remedy}")


def requires_grad(x, /):
    """In reverse mode, or in forward mode, where a tensor carries a tangent and no flag."""
    if forward_state["_current_level"] >= 0 and forward_ad.unpack_dual(x).tangent is not None:
        return True
    if type(x) is Tensor or type(x) is Parameter:
        return x.requires_grad
    with torch._C.DisableTorchFunctionSubclass():
        return x.requires_grad


def grad_enabled():
    """no_grad stops no tangent."""
    return torch.is_grad_enabled() or forward_state["_current_level"] >= 0


def wrap(view: View, /):
    tensor = hand_to(table, view) if table else torch.from_dlpack(view.export(False, False))
    if type(view.storage.owner) is HostMapping:
        keep_in_place(storage_of(tensor))
    return tensor


def alias(x, view: View):
    if type(x) is Tensor or type(x) is Parameter:
        return alias_plain(x, view)
    x = arrived(x)
    with torch._C.DisableTorchFunctionSubclass():
        return alias_plain(x, view)


@cython.cfunc
def alias_plain(x: object, view: View) -> object:
    """What `detach` gives shares the count of writes by which autograd sees a changed input."""
    result = x.detach()
    in_order: cython.bint = not view.on_gpu() or view.storage.ready is view.storage.home
    if in_order and result.data_ptr() == view.ptr and result.dtype is dtype_of(view):
        shape, strides = view.shape, view.strides
        same: cython.bint = result.stride() == strides and result.shape == shape
        return result if same else result.as_strided(shape, strides)
    with torch.inference_mode(x.is_inference()):
        result.data = wrap(view)
    return result


@cython.cfunc
def dtype_of(view: View) -> object:
    return torch_dtypes.get(view.element) or torch_dtypes.setdefault(
        view.element, getattr(torch, view.dtype.name, None)
    )


def allocate_host(view: View, /):
    if is_recycled(view.stop) and allocator_field():
        block: View = view.clone()
        block.allocate(64, None)
        tensor = wrap(block)
        allow_resizing(storage_of(tensor))
        return tensor, block.ptr
    shape, strides = as_tuple(view.rank, view.sizes), as_tuple(view.rank, view.steps)
    tensor = empty_on_host(shape, strides, dtype_of(view))
    address: uintptr_t = address_of(tensor)
    ask_for_huge_pages(cython.cast(cython.p_char, address), view.stop)
    return tensor, address
