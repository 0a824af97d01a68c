import mlx.core as mx
import numpy as np

import interop
from examples.register_mlx import MLX
from interop.check.cases import NUMPY_DTYPES, numpy_dtype
from tests.frameworks.drivers import Driver, is_forward, steps


class DRIVER(Driver):
    dtypes = copied = (*NUMPY_DTYPES, "bfloat16")
    narrowed = ("float64", "complex128")
    layouts, immutable = "forward", True

    def __init__(self):
        interop.register(MLX)

    def holds(self, dtype):
        return dtype in self.dtypes and dtype != "complex128"

    def make(self, array):
        """Three elements into its buffer, so that the capsule has a byte offset."""
        if not is_forward(array) or not array.size:
            return None
        reach = sum((size - 1) * step for size, step in zip(array.shape, steps(array), strict=True))
        storage = np.zeros(reach + 4, array.dtype)
        np.lib.stride_tricks.as_strided(storage[3:], array.shape, array.strides)[...] = array
        dtype = getattr(mx, array.dtype.name.replace("bool", "bool_"))
        flat = mx.array(storage.view(np.uint8)).view(dtype)
        return mx.as_strided(flat, array.shape, steps(array), 3)

    def values(self, tensor):
        if tensor.dtype == mx.bfloat16:
            return np.array(tensor.view(mx.uint16)).view(numpy_dtype("bfloat16"))
        return np.array(tensor)

    def doubled(self, tensor, dtype):
        return np.array(tensor.astype(getattr(mx, dtype)) * 2)
