import torch

from interop.check.cases import DTYPES, numpy_dtype
from tests.frameworks.drivers import Driver, as_integers, is_forward

INTEGERS = {1: torch.int8, 2: torch.int16}


class DRIVER(Driver):
    dtypes = tuple(name for name in DTYPES if hasattr(torch, name))
    layouts = "forward"

    def make(self, array):
        if not is_forward(array):
            return None
        return torch.from_numpy(as_integers(array)).view(getattr(torch, array.dtype.name))

    def address(self, tensor):
        return tensor.data_ptr()

    def values(self, tensor):
        dtype = numpy_dtype(str(tensor.dtype).removeprefix("torch."))
        return tensor.view(INTEGERS.get(dtype.itemsize, tensor.dtype)).numpy().view(dtype)

    def doubled(self, tensor, dtype):
        return (tensor.to(getattr(torch, dtype)) * 2).numpy()
