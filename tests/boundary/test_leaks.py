"""Memory stays flat on every route. `make soak` runs a million exchanges of each."""

import contextlib
import ctypes
import gc
import os
import pickle
import sys

import jax
import numpy as np
import pytest
import torch

import interop
from interop import InteropError, to, view
from interop.check import Export
from tests.support.dlpack import TableOffering, offering

EXCHANGES = int(os.environ.get("INTEROP_TEST_EXCHANGES", 10_000))

ARRAY = np.arange(12, dtype=np.float32).reshape(3, 4)
FLIPPED, EMPTY, DEEP = ARRAY[::-1], ARRAY[:0], ARRAY.reshape(1, 1, 1, 1, 1, 1, 3, 4)
TENSOR = torch.arange(12.0).reshape(3, 4)
TRACKED, CONJUGATE = torch.ones(3, requires_grad=True), torch.ones(3, dtype=torch.cfloat).conj()
FROZEN = jax.device_put(ARRAY.copy(), jax.devices("cpu")[0])
VIEW, BUFFER = view(ARRAY), bytearray(16)
INTERFACE = offering(__array_interface__=ARRAY.__array_interface__)
BROKEN = offering(__array_interface__={"shape": (99,), "typestr": "<f4", "data": BUFFER})
SOURCES = (ARRAY, FLIPPED, EMPTY, DEEP, TENSOR, TRACKED, FROZEN, VIEW, BUFFER, INTERFACE, BROKEN)

ROUTES = {
    "numpy to torch": lambda: to(ARRAY, "torch"),
    "numpy to torch, copied": lambda: to(FLIPPED, "torch"),
    "numpy to jax": lambda: to(ARRAY, "jax"),
    "torch to numpy": lambda: to(TENSOR, "numpy"),
    "torch to numpy, lazy": lambda: to(CONJUGATE, "numpy"),
    "torch to jax": lambda: to(TENSOR, "jax", readonly=True),
    "jax to numpy": lambda: to(FROZEN, "numpy"),
    "jax to torch": lambda: to(FROZEN, "torch"),
    "rank 8": lambda: to(DEEP, "torch"),
    "empty to torch": lambda: to(EMPTY, "torch"),
    "empty to jax": lambda: to(EMPTY, "jax"),
    "empty, null data": lambda: to(view(EMPTY).__dlpack__(), "numpy"),
    "empty, copied": lambda: to(EMPTY, "numpy", copy=True),
    "legacy capsule": lambda: view(ARRAY.__dlpack__()),
    "versioned capsule": lambda: view(VIEW.__dlpack__(max_version=(1, 0))),
    "unused capsule": lambda: VIEW.__dlpack__(),
    "explained capsule": lambda: interop.explain(ARRAY.__dlpack__(), "torch"),
    "exchange table": lambda: view(TableOffering(Export(ARRAY.ctypes.data, None))),
    "from_dlpack": lambda: np.from_dlpack(VIEW),
    "buffer in": lambda: view(BUFFER),
    "buffer out": lambda: memoryview(VIEW),
    "interface in": lambda: view(INTERFACE),
    "interface out": lambda: VIEW.__array_interface__,
    "compact": lambda: interop.compact(FLIPPED),
    "copy_into": lambda: interop.copy_into(interop.empty((3, 4), "float32"), TENSOR),
    "container": lambda: to({"a": [FLIPPED, ARRAY]}, "torch"),
    "pickle": lambda: pickle.loads(pickle.dumps(VIEW, 5)),
}
FAILURES = {
    "malformed capsule": lambda: view(Export(0, [1] * 8).capsule()),
    "malformed table export": lambda: view(TableOffering(Export(0, None))),
    "broken interface": lambda: view(BROKEN),
    "copy required": lambda: to(FLIPPED.__dlpack__(), "torch", copy=False),
    "tracked": lambda: to(TRACKED, "numpy"),
    "late in a container": lambda: to([FLIPPED, TRACKED], "dlpack"),
}


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def bytes_in_use():
    """Exact, unlike the resident size: malloc's bytes, and Python's blocks at their least size."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo
    gc.collect(1)
    counts = mallinfo().counts
    return counts[4] + counts[7] + 16 * sys.getallocatedblocks()  # mapped, and on the heap


def leak_per_exchange(exchange):
    def repeat(times):
        for _ in range(times):
            with contextlib.suppress(InteropError):
                exchange()
        return bytes_in_use(), [sys.getrefcount(source) for source in SOURCES]

    before, references = repeat(1000)
    after, references_after = repeat(EXCHANGES)
    assert references_after == pytest.approx(references, abs=2)  # JAX lets go a call late
    return (after - before) / EXCHANGES


@pytest.mark.parametrize("exchange", ROUTES.values(), ids=ROUTES)
def test_flat(exchange):
    exchange()
    assert leak_per_exchange(exchange) < 4


@pytest.mark.parametrize("exchange", FAILURES.values(), ids=FAILURES)
def test_flat_when_failing(exchange):
    with pytest.raises(InteropError):
        exchange()
    assert leak_per_exchange(exchange) < 4


def test_the_smallest_leaks_would_show():
    malloc, kept = ctypes.CDLL(None).malloc, []
    assert leak_per_exchange(lambda: malloc(1)) > 8
    assert leak_per_exchange(lambda: kept.append(object())) > 8
