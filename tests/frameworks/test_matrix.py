import itertools

import pytest

from interop.check.cases import DTYPES
from tests.frameworks.drivers import QUICK
from tests.frameworks.matrix import check_dtype

PAIRS = [pair for pair in itertools.product(QUICK, QUICK) if pair[0] != "dlpack"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_between_numpy_torch_and_jax(dtype):
    (check_dtype(dtype, PAIRS))
