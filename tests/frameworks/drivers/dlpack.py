from interop.check.cases import TYPE_CODES, numpy_dtype
from tests.frameworks.drivers import Driver, Exported, row_major_at

NAMES = {(code, 8 * numpy_dtype(name).itemsize): name for name, code in TYPE_CODES.items()}


class DRIVER(Driver):
    """The strictest importer: legacy capsules, product strides and no byte offset."""

    def make(self, array):
        return None

    def values(self, tensor):
        exported = Exported.of(tensor.__dlpack__())
        shape, product = exported.shape[: exported.ndim], 1
        for axis in reversed(range(exported.ndim)):
            assert exported.strides[axis] == product
            product *= shape[axis]
        assert exported.byte_offset == 0
        dtype = numpy_dtype(NAMES[exported.code, exported.bits])
        return row_major_at(exported.data, shape, dtype)

    def doubled(self, tensor, dtype):
        return self.values(tensor).astype(dtype) * 2
