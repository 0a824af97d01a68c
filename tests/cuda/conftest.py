"""`rig` runs a test on the simulated GPUs, and on a real one where there is one."""

import gc
import zlib

import pytest

import interop
from interop.runtime import gpus, memory
from tests.cuda.simulated_rig import SimulatedRig


@pytest.fixture
def simulated(request, monkeypatch):
    gc.collect(1)
    interop.release_memory() if gpus.available() else None
    rig = SimulatedRig(seed=zlib.crc32(request.node.name.encode()))
    gpus.use(rig.gpu)
    rings = tuple(memory._Ring(ring.nbytes, ring._most) for ring in memory._rings)
    monkeypatch.setattr(memory, "_rings", rings)
    yield rig
    rig.gpu.abandoned = True
    gc.collect(1)
    interop.release_memory()
    gpus.use(None)


@pytest.fixture
def real():
    from tests.cuda.real_rig import RealRig

    rig = RealRig()
    yield rig
    rig.finish()
    interop.release_memory()


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def rig(request):
    return request.getfixturevalue(request.param)
