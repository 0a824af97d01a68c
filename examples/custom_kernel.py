"""One kernel for every framework's tensors: RMS normalisation, compiled for the host or for CUDA.

interop brings any layout to row-major memory, and hands the result back in the caller's framework.
The host side needs a C compiler.
"""

import ctypes
import functools
import subprocess
import tempfile
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch

import interop

ROW = """
void normalise(float *out, const float *x, long width) {
    float squares = 0;
    for (long i = 0; i < width; i++) squares += x[i] * x[i];
    float scale = 1 / sqrtf(squares / width + 1e-6f);
    for (long i = 0; i < width; i++) out[i] = x[i] * scale;
}
"""
HOST_SOURCE = f"""
#include <math.h>
static {ROW}
void rms_norm(float *out, const float *x, long rows, long width) {{
    for (long row = 0; row < rows; row++) normalise(out + row * width, x + row * width, width);
}}
"""
CUDA_SOURCE = f"""
__device__ {ROW}
extern "C" __global__ void rms_norm(float *out, const float *x, long rows, long width) {{
    long row = long(blockIdx.x) * blockDim.x + threadIdx.x;
    if (row < rows) normalise(out + row * width, x + row * width, width);
}}
"""


@functools.cache
def host_kernel() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-lm", "-o", f"{folder}/kernel.so"]
        subprocess.run(command, input=HOST_SOURCE, text=True, check=True)
        kernel = ctypes.CDLL(f"{folder}/kernel.so").rms_norm
    kernel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_long]
    return kernel


def rms_norm(x: Any) -> Any:
    """Scale the last axis of a float32 tensor to a root mean square of 1."""
    view = interop.view(x)
    if str(view.dtype) != "float32" or not view.shape or not view.layout.size:
        raise ValueError(f"rms_norm takes a float32 tensor with values along an axis, not {view}")
    rows, width = view.layout.size // view.shape[-1], view.shape[-1]

    if view.device.is_gpu:
        import cupy

        with cupy.cuda.Device(view.device.id):
            dense = interop.to(x, "cupy", order="C", readonly=True)
            out = cupy.empty_like(dense)
            kernel = cupy.RawKernel(CUDA_SOURCE, "rms_norm")
            kernel(((rows + 127) // 128,), (128,), (out, dense, rows, width))
    else:
        dense = interop.to(x, "dlpack", readonly=True)
        out = interop.empty(view.shape, "float32")
        host_kernel()(out.ptr, dense.ptr, rows, width)
    return interop.to(out, type(x), copy=False)


def main() -> None:
    values = np.random.default_rng(0).standard_normal((48, 64), np.float32)
    inputs: dict[str, Any] = {
        "NumPy, flipped": values[::-1, ::-1],
        "torch, transposed": torch.from_numpy(values).T,
        "JAX": jnp.asarray(values),
    }
    if torch.cuda.is_available():
        inputs["torch on CUDA, transposed"] = torch.from_numpy(values).cuda().T
    for name, x in inputs.items():
        result = rms_norm(x)
        expected = torch.rms_norm(interop.to(x, "torch", device="cpu"), x.shape[-1:], eps=1e-6)
        torch.testing.assert_close(interop.to(result, "torch", device="cpu"), expected)
        print(f"{name}: {type(result).__name__} on {interop.view(result).device}, as torch's")


if __name__ == "__main__":
    main()
