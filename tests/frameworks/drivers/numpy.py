import numpy as np

from tests.frameworks.drivers import Driver


class DRIVER(Driver):
    layouts, align, honours_readonly = "any", 1, True

    def make(self, array):
        return array

    def is_readonly(self, tensor):
        return not tensor.flags.writeable

    def address(self, tensor):
        return tensor.ctypes.data

    def values(self, tensor):
        assert type(tensor) is np.ndarray
        return tensor

    def doubled(self, tensor, dtype):
        return tensor.astype(dtype) * 2
