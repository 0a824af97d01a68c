import pytest

from interop.devices import cuda


@pytest.fixture
def no_driver(monkeypatch):
    """Keeps made-up CUDA pointers away from a real device."""
    monkeypatch.setattr(cuda, "_load", lambda: "CUDA work needs an NVIDIA GPU and its driver")
