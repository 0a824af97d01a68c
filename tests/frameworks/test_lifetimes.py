import pytest

from tests.frameworks.drivers import QUICK
from tests.frameworks.lifetimes import check_holds_and_releases, check_outlives_its_source


@pytest.mark.parametrize("name", QUICK)
def test_a_target_holds_and_releases(name):
    check_holds_and_releases(name)


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_result_outlives_its_source(name):
    check_outlives_its_source(name)
