"""`dtype`, `scale`, `shift`, `order`, `strict` and tensors as targets, through the public calls."""

import itertools
import tracemalloc
from collections import OrderedDict, UserDict

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import interop
from interop.cast import CASTABLE, Cast
from interop.dtypes import BY_NAME, to_numpy
from tests.support import casts

IMAGE = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
SCALE, SHIFT = np.float32([0.017, 0.018, 0.019]), np.float32([-2.1, -2.0, -1.8])


@pytest.mark.parametrize("source", sorted(CASTABLE))
def test_every_pair_equals_the_oracle(source):
    values = casts.hard_values(to_numpy(BY_NAME[source]))[::-1]
    for result in sorted(CASTABLE - {source}):
        if "complex" in source and "complex" not in result and result != "bool":
            with pytest.raises(interop.UnsupportedError, match="imaginary"):
                interop.to(values, "numpy", dtype=result)
            continue
        made = interop.to(values, "numpy", dtype=result)
        wanted = casts.expected(values, Cast(BY_NAME[source], BY_NAME[result]), None)
        assert (made.dtype, made.tobytes()) == (to_numpy(BY_NAME[result]), wanted.tobytes()), result


@pytest.mark.parametrize("target", ["numpy", "torch", "jax", "dlpack"])
@pytest.mark.parametrize("dtype", ["float16", "fp16", np.float16, torch.float16, jnp.float16])
def test_an_image_is_normalised(target, dtype):
    result = interop.to(IMAGE[..., ::-1], target, dtype=dtype, scale=SCALE, shift=SHIFT.tolist())
    assert_array_equal(
        np.asarray(result), (IMAGE[..., ::-1] * SCALE + SHIFT).astype("f2"), strict=True
    )
    plan = interop.explain(IMAGE, target, dtype=dtype)
    assert (plan.copies, plan.nbytes) == (True, 2 * IMAGE.size)


SHAPES = [(), (1,), (3,), (7, 1), (5, 1, 1), (1, 1, 7, 1)]


@pytest.mark.parametrize(("scales", "shifts"), list(itertools.product(SHAPES, SHAPES)))
def test_each_operand_varies_along_any_one_axis(scales, shifts):
    scale, shift = (np.random.default_rng(1).random(shape, "f4") for shape in (scales, shifts))
    expected = (IMAGE * scale + shift).reshape(IMAGE.shape)
    assert_array_equal(interop.to(IMAGE, "numpy", dtype="f4", scale=scale, shift=shift), expected)
    into = np.zeros((2, *IMAGE.shape), "f4")[:, ::-1, ::-1, ::-1]
    interop.copy_into(into, IMAGE, cast=True, scale=torch.from_numpy(np.array(scale)), shift=shift)
    assert_array_equal(into, [expected, expected])


def test_wide_types_are_scaled_in_float64():
    values = np.array([2**24 + 1, -5], np.int32)
    assert interop.to(values, "numpy", scale=3, shift=1).tolist() == [3 * 2**24 + 4, -14]
    assert interop.to(np.array([1.0]), "numpy", scale=0.1).tolist() == [0.1]


def test_lazy_and_foreign_sources_are_cast_too():
    lazy = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert interop.to(lazy, "numpy", dtype="complex128", scale=2).tolist() == [2 - 4j, 6 + 8j]
    assert interop.to(lazy.imag, "numpy", dtype="int8").tolist() == [-2, 4]
    assert interop.to(np.array([1, 258], ">i2"), "torch", dtype="f4").tolist() == [1, 258]
    assert interop.to(np.array([1, 258], ">f4"), "torch", scale=2).tolist() == [2, 516]
    foreign = np.zeros(2, ">f4")
    interop.copy_into(foreign, np.array([1, 258]), cast=True)
    assert foreign.tolist() == [1, 258]


def test_the_dtype_that_a_tensor_has_costs_nothing():
    tensor = torch.ones(3, requires_grad=True)
    assert interop.to(tensor, "torch", dtype="float32") is tensor
    assert np.shares_memory(interop.to(IMAGE, "torch", dtype="uint8", copy=False).numpy(), IMAGE)


def test_a_cast_decides_what_the_target_must_hold():
    assert interop.to(np.array([0.5]), "jax", dtype="float32").tolist() == [0.5]
    assert interop.to(np.array([2.5], ml_dtypes.float8_e3m4), "torch", dtype="bf16").item() == 2.5
    with pytest.raises(interop.UnsupportedError, match="narrow=True"):
        interop.to(IMAGE, "jax", dtype="float64")


def test_a_container_takes_a_mapping():
    tree = {"w": torch.ones(2, dtype=torch.bfloat16), "x": np.ones(2), "ids": np.arange(2)}
    tree |= {"mask": np.ones(2, bool), "small": np.arange(2, dtype="i2")}
    choice = {"floating": "float32", "float64": "float16", "int64": "int32"}
    result = interop.to(tree, "numpy", dtype=choice, scale=2)
    assert " ".join(x.dtype.name for x in result.values()) == "float32 float16 int32 bool int16"
    assert [x.tolist() for x in result.values()] == [[2, 2], [2, 2], [0, 2], [1, 1], [0, 1]]
    for options in ({"dtype": "bfloat16"}, {"scale": 2}):
        with pytest.raises(interop.ArgumentError, match="'floating': 'bfloat16'"):
            interop.to(tree, "torch", **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "int4"}, "does not cast int4"),
        ({"dtype": "f4", "scale": [1, 2]}, r"x\['image'\]: scale= of shape \(2,\)"),
        ({"dtype": "f4", "shift": np.ones(5)}, r"reshape it to \(5, 1, 1\)"),
        ({"dtype": "f4", "scale": np.ones((7, 3))}, "more than one axis"),
        ({"dtype": "f4", "scale": 1j}, "real number"),
        ({"dtype": "f4", "scale": "big"}, "real number"),
        ({"scale": 1 / 255}, "pass dtype="),
        ({"dtype": "f4", "copy": False}, "cast to float32"),
        ({"dtype": {"floats": "f4"}}, "'floats' is not a known dtype"),
        ({"order": (0, 0, 1)}, "each axis once"),
        ({"order": (1, 0)}, "for 2 axes"),
    ],
)
@pytest.mark.parametrize("call", [interop.to, interop.explain])
def test_bad_options_name_the_remedy(call, options, words):
    with pytest.raises(interop.InteropError, match=words):
        call({"image": IMAGE}, "torch", **options)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="'dytpe' is not an option"):
        interop.to(IMAGE, "torch", dytpe="f4")


@pytest.mark.parametrize(
    "order", [torch.channels_last, "channels_last", (0, 2, 3, 1), [0, -2, -1, 1]]
)
def test_channels_last(order):
    tensor = torch.rand(2, 3, 4, 5)
    for result in (
        interop.compact(tensor, order=order),
        interop.to(tensor.numpy(), "torch", order=order),
    ):
        assert torch.equal(result, tensor)
        assert result.stride() == (60, 1, 15, 3)
        assert interop.to(result, "torch", order=order) is result
        assert not interop.explain(result, "numpy", order=order).copies
    with pytest.raises(interop.ArgumentError, match="row-major only"):
        interop.to(tensor, "jax", order=order)
    with pytest.raises(interop.ArgumentError, match="for 4 axes"):
        interop.to(IMAGE, "torch", order=order)


def test_a_memory_format_leaves_other_ranks_of_a_container_alone():
    result = interop.to(torch.nn.Conv2d(3, 2, 5).state_dict(), "numpy", order=torch.channels_last)
    assert (result["weight"].strides, result["bias"].strides) == ((300, 4, 60, 12), (4,))


def test_a_tensor_as_the_target_gives_its_framework_and_device_but_not_its_dtype():
    assert interop.to(IMAGE, torch.ones(1, requires_grad=True)).dtype == torch.uint8
    assert type(interop.to(torch.ones(1), IMAGE)) is np.ndarray
    assert type(interop.to(IMAGE, interop.empty(1, "f4"))) is interop.View
    third = jax.devices("cpu")[2]
    assert interop.to(IMAGE, jax.device_put(1.0, third)).devices() == {third}
    with pytest.raises(interop.ArgumentError, match="not a target"):
        interop.to(IMAGE, [1, 2])


def test_a_lenient_call_leaves_what_it_cannot_convert():
    odd = {"key": jax.random.key(0), "names": np.array(["a"]), "set": {torch.ones(1)}}
    odd["float6"] = np.zeros(1, ml_dtypes.float6_e2m3fn)
    result = interop.to(odd | {"x": jnp.ones(2)}, "torch", strict=False, dtype={"float32": "f2"})
    assert result.pop("x").dtype == torch.float16
    assert all(result[name] is leaf for name, leaf in odd.items())
    assert "x['key'], x['names'], x['float6']: It cannot" in repr(
        interop.explain(odd, "torch", strict=False)
    )
    with pytest.raises(interop.UnsupportedError, match="detach=True"):
        interop.to([torch.ones(1, requires_grad=True)], "numpy", strict=False)


def test_a_numpy_scalar_converts_inside_a_container_as_outside():
    result = interop.to({"loss": np.float32(0.5), "step": 3}, "torch")
    assert torch.equal(result["loss"], interop.to(np.float32(0.5), "torch"))
    assert (result["loss"].item(), type(result["step"])) == (0.5, int)
    assert type(interop.compact([np.float32(1)])[0]) is np.float32


def test_copy_into_takes_containers():
    model, source = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)
    source(torch.rand(4, 3))
    values = {name: jnp.asarray(x.numpy()) for name, x in reversed(source.state_dict().items())}
    interop.copy_into(model.state_dict(), UserDict(values), cast=True)
    torch.testing.assert_close(model.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_copy_into_reads_every_source_as_it_was():
    a, b = np.zeros(3), np.ones(3)
    interop.copy_into([a, b], [b, a])
    assert (a.tolist(), b.tolist()) == ([1] * 3, [0] * 3)
    interop.copy_into(a, a, scale=3)
    assert a.tolist() == [3] * 3


@pytest.mark.parametrize(
    ("src", "words"),
    [
        ({"a": np.ones(2)}, r"dst\['b'\] has no counterpart in src"),
        ({"a": np.ones(2), "b": np.ones(2), "c": np.ones(2)}, r"src\['c'\] has no counterpart"),
        ({"a": np.ones(2), "b": np.ones(3)}, r"dst\['b'\]: .*does not broadcast"),
        ({"a": np.ones(2), "b": np.ones(1)}, r"dst\['b'\]: .*copy that pair alone"),
        ({"a": np.ones(2), "b": np.ones(2, "f4")}, r"dst\['b'\]: .*cast=True"),
        (torch.nn.Linear(2, 2), r"src is not \(Linear\).*state_dict"),
    ],
)
def test_copy_into_writes_nothing_of_a_bad_container(src, words):
    dst = OrderedDict(a=np.zeros(2), b=np.zeros(2))
    with pytest.raises(interop.InteropError, match=words):
        interop.copy_into(dst, src)
    assert not any(x.any() for x in dst.values())


def test_copy_into_takes_a_numpy_scalar_in_a_container():
    state = {"step": np.array(0), "rate": np.float32(1)}
    interop.copy_into(state, {"step": state["step"] + 1, "rate": np.float32(2)})
    assert state == {"step": 1, "rate": 1}


def test_a_container_of_middling_tensors_of_every_kind():
    rng = np.random.default_rng(5)
    kinds = ["f8", ">f4", "i8", "u1", "?", "c8"]
    layouts = [lambda x: x.T, lambda x: x[::-1, ::2], lambda x: x[:1].repeat(70, 0), lambda x: x]
    tensors = [
        layouts[index % 4](rng.uniform(0, 9, rng.integers(40, 300, 2)).astype(kinds[index % 6]))
        for index in range(200)
    ]
    results = interop.to(tensors, "numpy", dtype={"floating": "float16"}, copy=True, order="C")
    filled = [np.empty_like(result, order="F") for result in results]
    interop.copy_into(filled, tensors, cast=True)
    for tensor, result, other in zip(tensors, results, filled, strict=True):
        expected = tensor.astype("float16") if tensor.dtype.kind == "f" else tensor
        np.testing.assert_array_equal(result, expected, strict=True)
        np.testing.assert_array_equal(other, expected, strict=True)


def test_options_that_change_in_place_are_read_again():
    x, scale, dtype, order = np.ones((2, 3), "f4"), np.float32([1, 2, 3]), {"float": "f2"}, [0, 1]
    for _ in range(2):
        scale += 1
        assert interop.to(x, "numpy", scale=scale).tolist() == [scale.tolist()] * 2
    for name in ("float16", "float64"):
        dtype["float"] = name
        assert interop.to(x, "numpy", dtype=dtype).dtype == name
    for is_fortran in (True, False):
        order.reverse()
        assert interop.to(x, "numpy", order=order).flags.f_contiguous == is_fortran


def test_a_long_scale_is_not_kept():
    x = np.ones(100_000, "f4")
    tracemalloc.start()
    try:
        for step in range(4):
            assert interop.to(x, "numpy", scale=x + step)[-1] == 1 + step
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 2 * x.nbytes  # the last cast's own
