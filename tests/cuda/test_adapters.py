"""The real runtime and adapters, over stand-ins for the calls that need a driver."""

import contextlib
import weakref
from types import SimpleNamespace

import jax
import jaxlib
import numpy as np
import pytest
import torch

import interop
from interop.frameworks.jax import devices as jax_devices
from interop.frameworks.jax._arrays import private_dlpack
from interop.frameworks.torch import cuda as torch_cuda
from interop.runtime import cupy_runtime, gpus
from interop.runtime.interface import Runtime
from interop.runtime.stream import read_stream, stream_on


class Keeper:
    pass


@pytest.fixture
def driver():
    """Contexts as the driver keeps them: 100 and 101 are the devices' own, and 0 is none."""
    state = SimpleNamespace(current=0, started=set(), loaded_in=[])

    class Driver(Runtime):
        def current_device(self):
            return 0

        def primary_context(self, device):
            state.started.add(device)
            return 100 + device

        def current_context(self):
            return state.current

        def set_context(self, context):
            state.current = context

        def compile(self, options):
            state.loaded_in.append(state.current)
            return SimpleNamespace(ptr=1)

    gpus.use(Driver())
    yield state
    gpus.use(None)


@pytest.mark.parametrize("callers", [0, 7], ids=["no context", "a context of its own"])
def test_a_launch_leaves_the_callers_context_and_starts_no_other(driver, callers):
    driver.current = callers
    gpus.numbered(1).launch(("-DX",), 1, 1, 0, 1)
    assert (driver.current, driver.started, driver.loaded_in) == (callers, {1}, [101])


def test_a_threads_first_launch_on_its_own_device_leaves_it_bound(driver):
    gpus.numbered(0).launch(("-DX",), 1, 1, 0, 1)
    assert driver.current == 100


def test_a_block_is_freed_while_the_stream_that_allocated_it_lives(monkeypatch):
    """CuPy's MemoryAsync holds its stream weakly, and else frees on the current one."""
    current, freed_on = [], []

    class Wrapper:
        ptr = 0

        def use(self):
            current[:] = [self]
            return self

    class Block:
        ptr = 256

        def __init__(self, nbytes):
            self.stream = weakref.ref(current[0])

        def __del__(self):
            freed_on.append(self.stream() is not None)

    default = Wrapper().use()
    monkeypatch.setattr(cupy_runtime, "_as_cupy_stream", lambda stream: Wrapper())
    monkeypatch.setattr(cupy_runtime.cupy.cuda, "get_current_stream", lambda *device: current[0])
    monkeypatch.setattr(cupy_runtime.cupy.cuda, "alloc", Block)
    block = cupy_runtime.CupyRuntime().allocate(16, stream_on(0, 0x5000, Keeper()))
    assert (current, freed_on) == ([default], [])
    del block
    assert freed_on == [True]


def test_torchs_pool_never_gets_a_stream_that_could_be_destroyed(monkeypatch):
    class Own(Keeper):
        pass

    entered = []
    monkeypatch.setattr(torch_cuda, "_start", lambda: lambda device: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", str)
    monkeypatch.setattr(torch.cuda, "Stream", Own)
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda handle, device: handle)
    monkeypatch.setattr(
        torch.cuda, "stream", lambda s: entered.append(s) or contextlib.nullcontext()
    )
    monkeypatch.setattr(torch, "empty_strided", lambda *layout, **options: torch.zeros(1))
    own, dtype = Own(), interop.view(b"").dtype
    for handle, keeper in {0x6000: Keeper(), 0x6010: None, 0x6020: own}.items():
        made = torch_cuda.allocate((1,), (1,), dtype, stream_on(0, handle, keeper))
        assert entered == [own] * (keeper is own) == [own] * (made is not None)


def test_torchs_generic_stream_is_a_stream(monkeypatch):
    def cuda_stream(stream_id, device_index, device_type):
        return SimpleNamespace(cuda_stream=0x7000 + stream_id, device_index=device_index)

    monkeypatch.setattr(torch.cuda, "Stream", cuda_stream)
    handle, keeper = read_stream(torch.Stream(stream_id=3, device_index=1, device_type=1))
    assert (handle, keeper.device_index) == (0x7003, 1)


@pytest.mark.parametrize("has_cpu", [False, True])
def test_jaxlibs_own_calls_are_found_inside_jit_on_any_backend(monkeypatch, has_cpu):
    def lacking(*device):
        raise interop.UnsupportedError("JAX has no cpu:0")

    if not has_cpu:
        monkeypatch.setattr(jax_devices, "jax_device", lacking)
    found = []
    with jax.set_mesh(jax.make_mesh((3,), ("x",), devices=jax.devices("cpu"))):
        jax.jit(lambda: found.append(private_dlpack.__wrapped__()))()
    assert found == [jaxlib._jax]


@pytest.mark.parametrize("traced", [False, True])
def test_xla_answers_the_question_for_its_stream(traced):
    """The CPU's context has no stream, so it is asked for its stage."""
    answers = []

    def ask(x):
        answers.append(
            jax_devices.in_callback(jax.devices("cpu")[1], lambda context: context.stage)
        )
        return x

    with jax.set_mesh(jax.make_mesh((3,), ("x",), devices=jax.devices("cpu"))):
        (jax.jit(ask) if traced else ask)(np.float32(1))
    assert [answer.name for answer in answers] == ["EXECUTE"]
