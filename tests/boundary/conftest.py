import pytest

import interop
from interop.runtime import gpus


@pytest.fixture
def no_driver(monkeypatch):
    """Keeps made-up CUDA pointers away from a real device."""
    interop.release_memory()  # what earlier tests left, while the driver is still there
    monkeypatch.setattr(gpus, "_load", lambda: "CUDA work needs an NVIDIA GPU and its driver")
    gpus.use(None)
