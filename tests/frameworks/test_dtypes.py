"""Every bit pattern of the small floats, and the three ways to store types under a byte."""

import ctypes

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import interop
from interop.check.cases import CASES, DTYPES, numpy_dtype
from tests.frameworks.drivers import driver
from tests.frameworks.drivers.jax import on_cpu

SMALL_FLOATS = [name for name in DTYPES if "float" in name and numpy_dtype(name).itemsize < 4]
FLOAT4 = numpy_dtype("float4_e2m1fn")
# By code, from the OCP microscaling formats.
FLOAT4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
CODES = np.random.default_rng(0).integers(0, 16, (3, 4, 6), np.uint8)
EVEN_LAYOUTS = {
    "whole": lambda x: x,
    "rows": lambda x: x[1:, ::2],
    "transposed": lambda x: x.swapaxes(0, 1),
    "vector": lambda x: x[1, 2],
    "empty": lambda x: x[:, :0],
}


def in_pairs(codes):
    return codes[..., 0::2] | codes[..., 1::2] << 4


def packed_bytes(codes, bits):
    stream = np.unpackbits(codes.reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(stream, bitorder="little").tobytes()


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_bit_pattern_survives_nans_included(name):
    dtype = numpy_dtype(name)
    patterns = np.arange(1 << 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)[::-1]
    for target in ("torch", "jax", "dlpack"):
        if name in driver(target).dtypes:
            there = interop.to(patterns, target)
            assert driver(target).values(there).tobytes() == patterns.tobytes()
            back = interop.to(there, "numpy", copy=False)
            assert (back.dtype, back.tobytes()) == (dtype, patterns.tobytes())


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_complex32_is_shared_with_torch():
    x = torch.tensor([1 + 2j, -3j]).to(torch.complex32)
    back = interop.to(interop.view(x), "torch")
    assert (back.dtype, back.data_ptr()) == (torch.complex32, x.data_ptr())
    with pytest.raises(interop.UnsupportedError, match="jax has no complex32"):
        interop.to(x, "jax")


@pytest.mark.parametrize("layout", EVEN_LAYOUTS)
def test_float4_between_pairs_padded_and_packed(layout):
    take = EVEN_LAYOUTS[layout]
    codes = take(CODES)
    sources = {
        "numpy": take(CODES.view(FLOAT4)),
        "torch": take(torch.from_numpy(in_pairs(CODES))).view(torch.float4_e2m1fn_x2),
        "jax": on_cpu(codes.view(FLOAT4)),
    }
    for x in sources.values():
        assert_array_equal(interop.to(x, "numpy").view(np.uint8), codes, strict=True)
        assert_array_equal(interop.to(x, "torch").view(torch.uint8), in_pairs(codes))
        doubled = interop.to(x, "jax").astype(jnp.float32) * 2
        assert_array_equal(doubled, FLOAT4_VALUES[codes] * 2)


def test_float4_is_copied_only_to_repack_it():
    padded = CODES.view(FLOAT4)
    packed = on_cpu(padded)
    assert interop.to(packed, "torch", readonly=True).data_ptr() == packed.unsafe_buffer_pointer()
    assert interop.to(interop.view(padded), "numpy").ctypes.data == CODES.ctypes.data
    for x, target in [(padded, "torch"), (packed, "numpy"), (padded, "jax")]:
        assert interop.explain(x, target, readonly=True).copies
        with pytest.raises(interop.CopyRequiredError):
            interop.to(x, target, copy=False)


def test_float4_copied_for_torch_is_independent_of_jax():
    packed = on_cpu(CODES.view(FLOAT4))
    interop.to(packed, "torch").view(torch.uint8).zero_()
    assert_array_equal(packed.astype(jnp.float32), FLOAT4_VALUES[CODES])


@pytest.mark.parametrize("shape", [(), (3,), (2, 5)])
def test_torch_cannot_pair_an_odd_axis(shape):
    with pytest.raises(interop.UnsupportedError, match="pad it to an even size"):
        interop.to(np.zeros(shape, FLOAT4), "torch")


def test_one_pair_is_two_values():
    pair = torch.tensor(0x72, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert interop.to(pair, "numpy").astype(float).tolist() == [1, 6]


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4"])
def test_narrow_integers_reach_jax(name):
    x = np.arange(-8, 16).astype(numpy_dtype(name)).reshape(4, 6)[::-1, 1:]
    result = interop.to(x, "jax")
    assert result.dtype == x.dtype
    assert_array_equal(result.astype(jnp.int8), x.astype(np.int8))


@pytest.mark.parametrize(("name", "bits"), [("int2", 2), ("uint4", 4), ("float6_e2m3fn", 6)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_packed_memory_in_every_layout(case, name, bits):
    codes = case.build("uint8").array.copy() % np.uint8(1 << bits)
    values = np.asarray(codes).view(numpy_dtype(name))
    dense = interop.empty(case.shape, name)
    interop.copy_into(dense, values)
    stored, wanted = ctypes.string_at(dense.ptr, dense.nbytes), packed_bytes(codes, bits)
    assert stored[:-1] == wanted[:-1]  # the last byte has bits that belong to no element
    assert interop.to(dense, "numpy").tobytes() == values.tobytes()

    if not interop.Layout(case.shape, case.strides).may_overlap:
        strided = interop.empty(case.shape, name, strides=case.strides)
        interop.copy_into(strided, dense)
        for x in (strided, interop.compact(strided), interop.compact(strided, order="F")):
            assert interop.to(x, "numpy").tobytes() == values.tobytes()


def test_a_packed_copy_keeps_the_other_half_of_each_byte():
    every_second = interop.empty((3,), "uint4", strides=(2,))
    ctypes.memset(every_second.ptr, 0xA0, 3)
    interop.copy_into(every_second, np.array([1, 2, 3], numpy_dtype("uint4")))
    assert ctypes.string_at(every_second.ptr, 3) == b"\xa1\xa2\xa3"


@pytest.mark.parametrize("dtype", ["U3", "O", "M8[s]", "i4,f4", np.longdouble])
def test_other_numpy_dtypes_are_refused(dtype):
    with pytest.raises(interop.UnsupportedError, match="astype"):
        interop.to(np.zeros(2, dtype), "torch")
