import pytest

from .machines import Device, Emulator


@pytest.fixture(scope="session", params=["emulator", pytest.param("device", marks=pytest.mark.gpu)])
def machine(request):
    return Emulator() if request.param == "emulator" else Device()
