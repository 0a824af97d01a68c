import numpy as np
import pytest

from interop.check import cases


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_numpy_reads_each_case_as_expected(dtype):
    for case in cases.CASES:
        array, expected = case.build(dtype)
        assert (array.shape, array.dtype.name) == (case.shape, dtype)
        assert array.strides == tuple(stride * array.itemsize for stride in case.strides)
        assert array.ctypes.data % 256 == case.shift * array.itemsize + case.nudge
        assert array.flags.writeable != case.readonly
        assert array.tobytes() == expected.tobytes()
        assert not np.shares_memory(array, expected)
        assert np.isfinite(expected.astype(complex)).all()


@pytest.mark.parametrize(
    ("wide", "narrow"), [("int64", "i4"), ("uint64", "u4"), ("float64", "f4"), ("complex128", "c8")]
)
def test_wide_values_do_not_survive_narrowing(wide, narrow):
    values = cases.values(wide, 100)
    assert (values.astype(narrow) != values).all()
