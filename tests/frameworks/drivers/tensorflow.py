import numpy as np
import tensorflow as tf

from interop.check.cases import DTYPES, NUMPY_DTYPES
from tests.frameworks.drivers import Driver, is_plain


class DRIVER(Driver):
    copied = tuple(name for name in DTYPES if hasattr(tf.dtypes.experimental, name))
    dtypes = (*NUMPY_DTYPES, "bfloat16", *copied)
    align, frozen, immutable = 64, True, True

    def make(self, array):
        return tf.constant(array) if is_plain(array) else None

    def address(self, tensor):
        return tf.reshape(tensor, [-1])._numpy().ctypes.data

    def values(self, tensor):
        return np.asarray(tensor.numpy())

    def doubled(self, tensor, dtype):
        if tensor.dtype.name.endswith("fnuz"):  # it has no arithmetic on these
            return self.values(tf.reshape(tensor, tensor.shape)).astype(dtype) * 2
        return (tf.cast(tensor, dtype) * 2).numpy()
