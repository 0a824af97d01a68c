"""Checks that a target holds memory for as long as it needs it, and no longer."""

import gc
import weakref

import numpy as np

import interop
from interop.check.cases import BY_NAME
from tests.frameworks.drivers import driver


def is_freed(reference):
    if reference() is not None:
        gc.collect()
    return reference() is None


def check_holds_and_releases(name):
    """Two imports of one address, and an import of a slice of an import."""
    target = driver(name)
    array, expected = BY_NAME["row-major"].build()
    owner = weakref.ref(array)
    first, second = (interop.to(memoryview(array), name, readonly=True) for _ in range(2))
    nested = interop.to(interop.to(second, "numpy")[:2], name, readonly=True)
    assert target.address(first) == target.address(nested) == array.ctypes.data
    del array, first, second
    assert not is_freed(owner)
    np.testing.assert_array_equal(target.values(nested), expected[:2])
    del nested
    if name == "jax":  # it frees host buffers during its next call
        interop.to(np.zeros(1, np.float32), name).block_until_ready()
    assert is_freed(owner)


def check_outlives_its_source(name):
    source, expected = driver(name), np.arange(1 << 18, dtype=np.float32)
    result = interop.to(source.make(expected.copy()), "numpy", copy=False)
    gc.collect()
    litter = [source.make(np.zeros_like(expected)) for _ in range(4)]
    np.testing.assert_array_equal(result, expected)
    assert all(source.address(tensor) != result.ctypes.data for tensor in litter)
