"""The server's environment has the oldest NumPy and ml_dtypes that interop supports."""

import numpy as np
import pytest

import interop
from interop.check.cases import CASES, DTYPES
from tests.frameworks.drivers import driver


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_goes_out_and_comes_back(dtype):
    assert np.__version__.startswith("1.26.")
    for target in ("torch", "dlpack") if driver("torch").holds(dtype) else ("dlpack",):
        for case in CASES:
            array, expected = case.build(dtype)
            there = interop.to(array, target)
            for got in (driver(target).values(there), interop.to(there, "numpy")):
                assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
                assert got.tobytes() == expected.tobytes()


def test_more_axes_than_it_has_are_refused():
    with pytest.raises(interop.UnsupportedError, match="0 to 32 axes"):
        interop.to(interop.empty((1,) * 33, "float32"), "numpy")
