"""Tensors that are far larger than memory."""

import mmap
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch

import interop

from .children import run_child


@pytest.mark.parametrize("size", [2**21, 2**26, 2**30])
@pytest.mark.parametrize(
    "materialise",
    [
        interop.compact,
        lambda x: interop.to(x, "torch"),
        lambda x: interop.to(x, "jax"),
        lambda x: interop.to([x], "dlpack"),
        lambda x: interop.view(x).__dlpack__(copy=True),
        lambda x: pickle.dumps(interop.view(x)),
        lambda x: interop.compact(torch.ones(1).expand(x.shape)),
        lambda x: interop.to(torch.ones(1, dtype=torch.cfloat).conj().imag.expand(x.shape), "jax"),
        lambda x: interop.to(
            np.broadcast_to(np.zeros(1, ml_dtypes.float4_e2m1fn), x.shape), "torch"
        ),
    ],
)
def test_a_broadcast_too_large_to_materialise(materialise, size):
    with pytest.raises(MemoryError):
        materialise(np.broadcast_to(np.float32(1), (size, size)))


def test_such_a_broadcast_is_still_shared_and_explained():
    huge = np.broadcast_to(np.float32(7), (2**25, 2**25))
    assert interop.to(huge, "torch", readonly=True)[-1, -1] == 7
    assert interop.explain(huge, "jax").nbytes == 2**52


def test_a_sparse_file_is_read_only_where_the_view_points(tmp_path):
    rows, width = 64, 1 << 30  # 64 GiB
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(rows * width)
        for row in range(rows):
            file.seek(row * width + mmap.PAGESIZE - 48)
            file.write(bytes(range(row, row + 48)))
    printed = run_child(f"""
        import ctypes, mmap
        mapped = np.memmap({str(tmp_path / "sparse")!r}, np.uint8, "r", shape=({rows}, {width}))
        # Any read outside the first page of each row is now a segmentation fault.
        for row in mapped:
            rest = ctypes.c_void_p(row.ctypes.data + mmap.PAGESIZE)
            length = ctypes.c_size_t(row.size - mmap.PAGESIZE)
            assert ctypes.CDLL(None).mprotect(rest, length, 0) == 0
        expected = np.add.outer(range({rows}), range(48))
        for pick in (lambda x: x, lambda x: x.T, lambda x: x[::-1, ::-1], lambda x: x[:, 2::3]):
            window = pick(mapped[:, mmap.PAGESIZE - 48 : mmap.PAGESIZE])
            print(np.array_equal(interop.compact(window), pick(expected)))
        print(interop.view(mapped).storage_nbytes)
    """)
    assert printed.split() == ["True"] * 4 + [str(rows * width)]
