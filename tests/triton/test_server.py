"""The real Triton Inference Server, whose Python backend runs interop on NumPy 1.26."""

import itertools

import numpy as np
import pytest
import torch

from interop.check.cases import CASES

DATA = np.arange(1, 65, dtype=np.float32)
SHAPES = [shape for rank in (1, 2, 3, 4) for shape in itertools.product((0, 1, 2), repeat=rank)]
MATRIX = torch.tensor(DATA)[:12].reshape(4, 3)
SLICES = {
    "column": MATRIX[:, 1],
    "first columns": MATRIX[:, :2],
    "column as a matrix": MATRIX[:, 1:2],
    "every second row": MATRIX[::2],
    "stepped": MATRIX.flatten()[::2],
    "expanded": MATRIX[0].expand(2, 3),
}


def like(tensor):
    return {
        "framework": "torch",
        "shape": list(tensor.shape),
        "strides": tensor.stride(),
        "offset": tensor.storage_offset(),
    }


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_small_shape_passes(infer, shape):
    tensor = torch.empty(shape)
    expected = DATA[: tensor.numel()].reshape(shape)
    np.testing.assert_array_equal(infer(DATA, **like(tensor)), expected, strict=True)


@pytest.mark.parametrize("name", SLICES)
def test_slices_that_triton_misreads_arrive_right(infer, name):
    expected = SLICES[name].numpy()
    np.testing.assert_array_equal(infer(DATA, **like(SLICES[name])), expected, strict=True)
    assert not np.array_equal(infer(DATA, **like(SLICES[name]), native=True), expected)


def test_triton_alone_refuses_an_empty_tensor(infer):
    with pytest.raises(RuntimeError, match="not contiguous"):
        infer(DATA, **like(torch.empty(0, 0, 0)), native=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_its_tensors_import_into_numpy_and_every_layout_comes_back(infer, case):
    data, first = np.arange(10_000, dtype=np.float32), 100
    offsets = np.full(case.shape, first)
    for index, stride in zip(np.indices(case.shape), case.strides, strict=True):
        offsets += index * stride
    got = infer(data, framework="numpy", shape=case.shape, strides=case.strides, offset=first)
    np.testing.assert_array_equal(got, data[offsets], strict=True)
