import ctypes

import numpy as np
import onnxruntime as ort
import pytest
import torch
from numpy.testing import assert_array_equal

import interop
from interop.check.cases import Case, numpy_dtype
from tests.frameworks.drivers import driver

ORT = driver("onnxruntime")


def test_a_broadcast_scalar_is_not_contiguous():
    x = torch.tensor(5.0).expand(3, 3)
    view = interop.view(x)
    assert (view.layout.is_contiguous(), view.storage_nbytes) == (False, 4)
    value = interop.to(x, ort)
    assert value.tensor_size_in_bytes() == 36
    assert ORT.doubled(value, "float32").tolist() == [[10] * 3] * 3


def test_a_permuted_array_is_written_in_logical_order():
    array, expected = Case("permuted", (1, 2, 2, 2), (8, 2, 1, 4)).build()
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, np.float32)
    interop.copy_into(value, array)
    assert_array_equal(value.numpy(), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_session_is_fed_small_floats_under_their_true_type(dtype):
    value = interop.to(torch.tensor([1.5, -3]).to(dtype), ort, copy=False)
    assert ORT.doubled(value, "float32").tolist() == [3, -6]


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4"])
def test_packed_integers(name):
    x = np.arange(-8, 7).astype(numpy_dtype(name)).reshape(3, 5).T
    value = interop.to(x, ort)
    assert_array_equal(ORT.doubled(value, "float32"), x.astype(np.float32) * 2)
    assert interop.to(value, "numpy").tolist() == x.tolist()


def test_float4_pairs_are_shared_as_packed_values():
    pairs = torch.tensor([[0x21, 0x43], [0x65, 0x87]], dtype=torch.uint8)
    value = interop.to(pairs.view(torch.float4_e2m1fn_x2), ort)
    assert (value.data_type(), value.shape()) == ("tensor(float4e2m1)", [2, 4])
    assert interop.to(value, torch).data_ptr() == value.data_ptr() == pairs.data_ptr()
    transposed = interop.to(pairs.T.view(torch.float4_e2m1fn_x2), ort)
    assert ctypes.string_at(transposed.data_ptr(), 4) == b"\x21\x65\x43\x87"


def test_a_sparse_value_is_refused():
    parts = np.array([2, 2]), np.ones(1, np.float32), np.array([3]), ort.OrtDevice.make("cpu", 0)
    sparse = ort.SparseTensor.sparse_coo_from_numpy(*parts)
    for x in (sparse, ort.OrtValue.ort_value_from_sparse_tensor(sparse)):
        with pytest.raises(interop.UnsupportedError, match=r"sparse.*make a dense tensor"):
            interop.to(x, "numpy")
