"""Makes this process believe in a GPU that does nothing, for good, to time interop's host side.

The stand-ins replace only calls that need a driver, so all of interop's own code runs. The tensors
of CuPy and torch are real ones, over addresses that nobody reads.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import interop
from interop.check import Export
from interop.device import CUDA
from interop.dtypes import as_dtype
from interop.runtime import libcuda
from interop.views._dlpack import is_capsule

from .cases import Case

SOURCES, RESULTS = 1 << 40, 1 << 41
SIDE_STREAM, _XLA_STREAM, _ARRIVAL_STREAM = 0x1000, 0x2000, 0x3000
_CONTEXT = 1
torch_stream = SimpleNamespace(cuda_stream=0)  # torch's current one


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


_logs: list[list[Call]] = []


@contextlib.contextmanager
def logged() -> Iterator[list[Call]]:
    """The calls that reach the stand-ins meanwhile."""
    _logs.append([])
    try:
        yield _logs[-1]
    finally:
        _logs.pop()


def _stand_in(name: str, answer: Any) -> Callable[..., Any]:
    computed = callable(answer)

    def call(*arguments: Any) -> Any:
        if _logs:
            # A capsule kept here would put off its release, and the calls that are made then.
            kept = tuple(None if is_capsule(each) else each for each in arguments)
            _logs[-1].append(Call(name, call, kept))
        return answer(*arguments) if computed else answer

    return call


def _replace(owner: object, **answers: Any) -> None:
    for name, answer in answers.items():
        setattr(owner, name, _stand_in(name, answer))


@functools.cache
def install() -> None:
    if "interop.runtime.cupy_runtime" in sys.modules:
        raise ValueError("CUDA is in use already; run the overhead suite in a process of its own")
    try:
        import cupy
    except ImportError:
        raise ValueError("the overhead suite needs CuPy; install interop's cuda12 extra") from None
    _replace(libcuda, primary_context=_CONTEXT, relax_capture_mode=None, record_context=True)
    _replace(cupy.cuda.driver, ctxGetCurrent=_CONTEXT, ctxSetCurrent=None, launchKernel=None)
    _replace(
        cupy.cuda.runtime,
        getDeviceCount=1,
        getDevice=0,
        getDeviceProperties={"name": b"none (a runtime that does nothing)", "major": 0, "minor": 0},
        pointerGetAttributes=SimpleNamespace(type=cupy.cuda.runtime.memoryTypeDevice, device=0),
        streamIsCapturing=False,
        eventCreateWithFlags=1,
        eventQuery=0,
        **dict.fromkeys(("eventRecord", "streamWaitEvent", "eventSynchronize", "memcpyAsync")),
        streamSynchronize=None,
    )
    _replace(cupy, RawKernel=SimpleNamespace(kernel=SimpleNamespace(ptr=1)))
    _replace(
        cupy.cuda,
        get_current_stream=cupy.cuda.Stream.null,
        alloc=_cupy_pointer(RESULTS, 1 << 30),
        PinnedMemory=_pinned,
    )
    if "torch" in sys.modules:
        _install_torch()
        if "jax" in sys.modules:
            _install_jax()


def _cupy_pointer(address: int, nbytes: int) -> Any:
    import cupy

    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, nbytes, None, 0), 0)


def _pinned(nbytes: int, flags: int) -> Any:
    block = ctypes.create_string_buffer(nbytes)
    return SimpleNamespace(ptr=ctypes.addressof(block), block=block)


def _install_torch() -> None:
    torch: Any = sys.modules["torch"]

    @functools.cache
    def empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: object) -> Any:
        case = Case("", str(dtype).removeprefix("torch."), shape, strides)
        return tensor("torch", case, RESULTS)

    _replace(torch.cuda, is_available=True, init=None, _lazy_init=None, current_device=0)
    _replace(torch.cuda, current_stream=lambda _: SimpleNamespace(**vars(torch_stream)))
    _replace(torch._C, _cuda_getCurrentRawStream=lambda _: torch_stream.cuda_stream)
    _replace(torch.cuda, get_allocator_backend="native")
    _replace(torch._C, _cuda_getDevice=0)
    _replace(torch._C._dynamo.guards, _empty_strided_cuda=empty)
    _replace(torch.Tensor, record_stream=None)


@functools.cache
def _jax_array() -> Any:
    """JAX has no GPU arrays without a driver, so a torch tensor plays the buffer of each."""
    jax, torch = sys.modules["jax"], sys.modules["torch"]
    client = SimpleNamespace(platform_version="cuda")
    gpu = type("Gpu", (), {"platform": "gpu", "local_hardware_id": 0, "client": client})
    _replace(gpu, get_stream_for_external_ready_events=_ARRIVAL_STREAM)

    def create(self: Any, capsule: object) -> None:
        self.capsule = capsule

    members = {
        "__module__": "jaxlib",
        "__init__": create,
        "sharding": SimpleNamespace(num_devices=1, device_set=[gpu()], memory_kind="device"),
        "buffer": functools.cached_property(lambda x: torch._C._from_dlpack(x.capsule)),
        "shape": property(lambda x: x.buffer.shape),
        "unsafe_buffer_pointer": lambda x: x.buffer.data_ptr(),
    }
    array = type("Array", (jax.Array,), members)
    _replace(array, is_deleted=False, addressable_data=lambda x, _: x)
    return array


def _install_jax() -> None:
    from interop.frameworks.jax import devices

    jax, torch, array = sys.modules["jax"], sys.modules["torch"], _jax_array()
    interop.view(jax.numpy.zeros(1, device=jax.devices("cpu")[0]))  # its probe needs the real calls
    jax.local_devices = lambda backend: array.sharding.device_set  # type: ignore[attr-defined]
    _replace(devices, in_callback=_XLA_STREAM)
    _replace(
        sys.modules["jaxlib"]._jax,
        buffer_to_dlpack_managed_tensor=lambda x, stream: torch._C._to_dlpack(x.buffer),
        dlpack_managed_tensor_to_buffer=lambda capsule, *_: array(capsule),
    )


def tensor(framework: str, case: Case, base: int = SOURCES) -> Any:
    """The case's source on the idle GPU."""
    first = base + case.offset * case.itemsize
    if framework == "cupy":
        strides = [stride * case.itemsize for stride in case.strides]
        pointer = _cupy_pointer(first, case.nbytes)
        return sys.modules["cupy"].ndarray(case.shape, case.dtype, pointer, strides)
    dtype, torch = as_dtype(case.dtype), sys.modules["torch"]
    code = dtype.code, dtype.bits, 1
    export = Export(first, case.shape, case.strides, dtype=code, device=(CUDA, 0), version=None)
    return (
        torch._C._from_dlpack(export.capsule())
        if framework == "torch"
        else _jax_array()(export.capsule())
    )
