"""Teach interop a framework that it does not know: MLX. Needs `pip install 'mlx[cpu]'`."""

import mlx.core as mx
import numpy as np

import interop

DTYPES = interop.Needs().dtypes | {"bfloat16"}  # the default is what NumPy has

MLX = interop.Framework(
    name="mlx",
    tensor_types=(mx.array,),
    wrap=mx.from_dlpack,
    # MLX computes lazily, so a write into an array would reach results that were asked for earlier.
    immutable=True,
    needs=interop.Needs(
        dtypes=DTYPES,
        layouts="forward",  # it refuses negative strides
        host_align=0,
        copied=DTYPES,  # on the CPU it copies whatever it imports
        narrowed=frozenset({"float64", "complex128"}),
    ),
)

if __name__ == "__main__":
    interop.register(MLX)

    flipped = np.arange(6, dtype=np.float32).reshape(2, 3)[:, ::-1]
    print(interop.explain(flipped, "mlx"))
    doubled = interop.to(flipped, "mlx") * 2
    print(interop.to(doubled[1:], "numpy"))
