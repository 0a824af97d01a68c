"""The example of a registered framework."""

import runpy

import mlx.core as mx
import numpy as np
import paddle
import pytest

import interop
from examples import register_mlx
from tests.frameworks.drivers import driver

MLX = driver("mlx")  # which registers it


def test_the_example_runs(capsys):
    runpy.run_path(register_mlx.__file__, run_name="__main__")
    assert capsys.readouterr().out.endswith("[[10.  8.  6.]]\n")


def test_its_byte_offset_reaches_paddle():
    assert interop.to(mx.arange(6.0)[2:], paddle, readonly=True).tolist() == [2, 3, 4, 5]


def test_its_copy_is_over_when_the_call_returns():
    x = np.arange(4, dtype=np.float32)
    result = interop.to(x, mx)
    x[:] = 0
    assert result.tolist() == [0, 1, 2, 3]


def test_it_narrows_only_when_allowed():
    with pytest.raises(interop.UnsupportedError, match="narrow=True"):
        interop.to(np.ones(2), mx)
    assert interop.to(np.ones(2), mx, narrow=True).dtype == mx.float32
