"""JAX's devices, and the streams that it uses on them."""

import contextlib
import functools
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from interop.device import CPU, CUDA, HOST, Device
from interop.errors import UnsupportedError
from interop.runtime import gpus
from interop.runtime.stream import Stream, stream_on

_PROBE_SECONDS = 10


def place_of(sharding: Any) -> Device | None:
    """The one device whose own memory holds such arrays, if it is the host or a CUDA GPU."""
    if sharding.num_devices > 1:
        return None
    (device,) = sharding.device_set
    if device.platform == "cpu":
        return HOST
    on_cuda = "cuda" in device.client.platform_version and sharding.memory_kind == "device"
    return Device(CUDA, device.local_hardware_id) if on_cuda else None


@functools.cache
def jax_device(kind: int, index: int) -> Any:
    with contextlib.suppress(RuntimeError):  # no such backend
        for device in jax.local_devices(backend="cpu" if kind == CPU else "cuda"):
            if device.local_hardware_id == index:
                return device
    if kind == CPU:
        raise UnsupportedError(f"JAX has no cpu:{index}; pass one of jax.local_devices('cpu')")
    raise UnsupportedError(
        f"JAX cannot use cuda:{index} here; install its CUDA plugin, or pass device='cpu'"
    )


def host_number(x: Any) -> int:
    device = jax.config.jax_default_device if x is None else next(iter(x.devices()))
    return device.local_hardware_id if getattr(device, "platform", None) == "cpu" else 0


def in_callback[T](device: Any, ask: Callable[[Any], T]) -> T:
    """What `ask` learns from the context of a callback that XLA runs on a device."""
    from jax.experimental.buffer_callback import buffer_callback

    answers: queue.SimpleQueue[T] = queue.SimpleQueue()
    result = jax.ShapeDtypeStruct((1,), np.uint8)  # type: ignore[no-untyped-call]
    call = buffer_callback(lambda context, out: answers.put(ask(context)), result)
    mesh, whole = jax.sharding.Mesh([device], "x"), jax.sharding.PartitionSpec()  # type: ignore[no-untyped-call]
    jitted = jax.jit(call, out_shardings=jax.NamedSharding(mesh, whole))
    with ThreadPoolExecutor(1) as thread:  # which has none of the caller's mesh, trace or modes
        thread.submit(jitted).result()
    # XLA calls back as it queues the work, so this waits for none that is queued before it.
    return answers.get(timeout=_PROBE_SECONDS)


@functools.cache
def compute_stream(index: int) -> Stream | None:
    """The stream that JAX computes and reuses memory on, which only a callback is told."""
    if gpus.available():
        with contextlib.suppress(ImportError, RuntimeError, TypeError, ValueError, queue.Empty):
            device = jax_device(CUDA, index)
            return stream_on(index, in_callback(device, lambda context: context.stream), device)
    return None
