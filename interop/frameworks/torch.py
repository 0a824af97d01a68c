"""PyTorch."""

import torch

from interop import dtypes
from interop.frameworks import _torch, torch_cuda
from interop.frameworks.record import Framework, Needs

_BEYOND_NUMPY = {"bfloat16", "complex32", "float4_e2m1fn_x2", *dtypes.FLOAT8}

FRAMEWORK = Framework(
    name="torch",
    tensor_types=(torch.Tensor,),
    read=_torch.read,
    wrap=_torch.wrap,
    needs=Needs(
        dtypes=frozenset(name for name in dtypes.STANDARD | _BEYOND_NUMPY if hasattr(torch, name)),
        layouts="forward",  # a negative stride aborts the process
        canonical=False,  # it reads channels-last from the stride of a size-1 axis
        host_align=0,
        cuda_align=0,
        sub_byte="pairs",
    ),
    anchor=_torch.anchor,
    requires_grad=_torch.requires_grad,
    grad_enabled=_torch.grad_enabled,
    written=torch.autograd.graph.increment_version,
    resolve=_torch.resolve,
    current_stream=torch_cuda.current_stream,
    allocate=torch_cuda.allocate,
)
