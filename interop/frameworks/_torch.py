"""Compiled. torch tensors to views and back, through torch's C exchange table."""

import cython
import torch
from cython.cimports.interop._capsules import table_of
from cython.cimports.interop._dlpack import borrow, hand_to
from cython.cimports.interop._view import LAZY, View
from cython.cimports.interop.abi import ExchangeTable

from interop._dlpack import read_capsule
from interop.errors import InteropError, UnsupportedError
from interop.frameworks import torch_cuda

table = cython.declare(cython.pointer[ExchangeTable], table_of(torch.Tensor))
# torch's own methods, whatever a subclass puts in their place.
is_neg = cython.declare(object, torch._C.TensorBase.is_neg)
is_conj = cython.declare(object, torch._C.TensorBase.is_conj)
storage_of = cython.declare(object, torch._C.TensorBase.untyped_storage)
current_stream = cython.declare(object, torch_cuda.current_stream)


def read(x, work_stream):
    view: View
    try:
        view = borrow(table, x) if table else read_capsule(torch.to_dlpack(x))
        # The storage, not the tensor: `x.data = y`, as in Module.to(), would free it under us.
        view._owner = storage_of(x) if table else (view._owner, storage_of(x))
    except (BufferError, NotImplementedError, RuntimeError) as error:
        raise refusal(x, error) from error
    # No export of torch's applies these two bits.
    if is_neg(x) or (view.element.is_complex and is_conj(x)):
        view.flags |= LAZY
    if view.on_gpu():
        view._ready = view._home = current_stream(view.device_id)
    return view


@cython.cfunc
def refusal(x: object, error: object) -> object:
    if x.is_nested:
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
    elif isinstance(error, InteropError):
        return type(error)(*error.args)
    else:
        kind = "traced or unexportable"
        remedy = "convert it outside vmap, grad and tracing, or cast it to a plain dtype"
    return UnsupportedError(f"this {kind} {x.dtype} tensor has no plain memory to share; {remedy}")


def wrap(view: View):
    return hand_to(table, view) if table else torch.from_dlpack(view._capsule(False))
