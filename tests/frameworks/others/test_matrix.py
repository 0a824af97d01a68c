import pytest

from interop.check.cases import DTYPES
from tests.frameworks.drivers import OTHERS, QUICK, driver
from tests.frameworks.matrix import check_dtype

SOURCES = [name for name in QUICK + OTHERS if name != "dlpack"]


@pytest.mark.parametrize("target", QUICK + OTHERS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_from_every_source(dtype, target):
    sources = [name for name in SOURCES if name in OTHERS or target in OTHERS]
    if not any(driver(name).holds(dtype) for name in sources):
        sources = ["numpy"]  # which has them all
    (check_dtype(dtype, [(name, target) for name in sources]))
