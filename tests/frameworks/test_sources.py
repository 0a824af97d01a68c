"""Subclasses and other bearers of tensors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image

import interop
from tests.frameworks.drivers import QUICK, driver


class Plain(torch.Tensor):
    pass


class Unhelpful(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return NotImplemented


@pytest.mark.parametrize("kind", [Plain, Unhelpful])
def test_a_torch_subclass_is_shared(kind):
    x = torch.arange(6.0).reshape(2, 3).T
    result = interop.to(x.as_subclass(kind), "numpy")
    assert (result.tolist(), result.ctypes.data) == (x.tolist(), x.data_ptr())


@pytest.mark.parametrize("kind", [Plain, Unhelpful])
def test_a_torch_subclass_keeps_its_lazy_negation(kind):
    x = torch.tensor([1 + 2j]).conj().imag.as_subclass(kind)
    assert interop.to(x, "numpy").tolist() == [-2]


def test_a_parameter_comes_back_to_torch_with_its_autograd():
    weight = torch.nn.Parameter(torch.ones(2))
    assert interop.to(weight, torch) is weight
    assert not interop.to(weight, torch, detach=True).requires_grad


def test_memory_outlasts_a_module_that_replaces_it():
    layer = torch.nn.Linear(256, 256)
    expected = layer.weight.tolist()
    shared = interop.to(layer.weight, "numpy", detach=True)
    layer.double()
    assert shared.tolist() == expected


def test_an_inference_tensor_and_a_lazy_clone():
    with torch.inference_mode():
        x = torch.ones(3)
    assert interop.to(x, "numpy").tolist() == [1, 1, 1]
    original = torch.ones(3)
    interop.to(original._lazy_clone(), "numpy").fill(5)
    assert original.tolist() == [1, 1, 1]


def test_memmaps(tmp_path):
    path = tmp_path / "values"
    np.arange(6, dtype=np.float32).tofile(path)
    interop.to(np.memmap(path, np.float32, "r"), "torch").add_(10)  # a write to the map would crash
    interop.to(np.memmap(path, np.float32, "r+"), "torch").add_(1)
    assert np.fromfile(path, np.float32).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("target", QUICK)
@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "I", "F", "I;16", "I;16B"])
def test_pillow_images(mode, target):
    image = Image.new(mode, (3, 2))
    for index in range(6):
        value = index % 2 if mode == "1" else index + 40
        bands = len(image.getbands())
        image.putpixel(divmod(index, 2), tuple(range(value, value + bands)) if bands > 1 else value)
    expected = [[image.getpixel((x, y)) for x in range(3)] for y in range(2)]
    result = interop.to(image, target)
    assert_array_equal(driver(target).doubled(result, "float32"), np.array(expected) * 2)


def test_a_bilevel_image_gives_sound_booleans():
    image = Image.new("1", (8, 8), 255)  # Pillow stores true as 255
    assert interop.to(image, "torch").view(torch.uint8).sum() == 64
    assert interop.to(image, "jax").sum() == 64


@pytest.mark.parametrize("target", QUICK)
def test_foreign_byte_order_and_packed_fields(target):
    records = np.zeros(3, "u1,>f4,<i4")
    records["f1"], records["f2"] = [1.5, 2.5, 3.5], [1, 2, 3]
    for field, expected in [("f1", [1.5, 2.5, 3.5]), ("f2", [1, 2, 3])]:
        assert driver(target).values(interop.to(records[field], target)).tolist() == expected
