import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image

import interop

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)
SCALE, SHIFT = np.float32([0.017, 0.018, 0.019]), np.float32([-2.1, -2.0, -1.8])


def mixed():
    return [
        FRAMES[0],
        torch.from_numpy(FRAMES[1].T.copy()).permute(2, 1, 0),
        jnp.asarray(FRAMES[2]),
        Image.fromarray(FRAMES[3]),
        FRAMES[4].copy().__dlpack__(),
    ]


@pytest.mark.parametrize("target", ["numpy", "torch", "jax", "dlpack"])
@pytest.mark.parametrize("axis", [0, 1, 3, -1, -4])
def test_any_mix_of_tensors(target, axis):
    batch = np.asarray(interop.stack(iter(mixed()), target, axis=axis))
    assert_array_equal(batch, np.stack(FRAMES, axis), strict=True)
    assert batch.flags.c_contiguous


@pytest.mark.parametrize("axis", [0, 3])
def test_operands_broadcast_against_one_input(axis):
    batch = interop.stack(mixed(), "torch", axis=axis, dtype="f4", scale=SCALE, shift=SHIFT)
    assert_array_equal(batch, np.stack(FRAMES * SCALE + SHIFT, axis))


def test_the_order_is_the_batchs():
    planes = [frame.transpose(2, 0, 1) for frame in FRAMES]
    batch = interop.stack(planes, "torch", order=torch.channels_last)
    assert batch.is_contiguous(memory_format=torch.channels_last)
    assert_array_equal(batch, FRAMES.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(), (0, 2), (1,)])
def test_one_input_is_still_copied(shape):
    only = np.ones(shape, np.float32)
    batch = interop.stack([only], "numpy")
    assert (batch.shape, batch.sum(), np.shares_memory(batch, only)) == ((1, *shape), only.size, 0)


def test_a_dtype_unites_inputs_of_several():
    inputs = [np.array([1.5]), torch.tensor([2]), torch.tensor([3j]).conj().imag, np.ones(1, ">f4")]
    assert interop.stack(inputs, "jax", dtype="f4").tolist() == [[1.5], [2], [-3], [1]]


@dataclasses.dataclass
class Sample:
    image: np.ndarray
    label: int
    extras: dict


def test_containers_give_a_container_of_batches():
    samples = [
        Sample(frame, index // 2, {"again": frame, "name": "cat", "done": index == 4, "no": None})
        for index, frame in enumerate(FRAMES)
    ]
    samples[1].extras = dict(reversed(samples[1].extras.items())) | {"again": FRAMES[0]}
    batch = interop.stack(samples, "jax", dtype={"uint8": "float32"}, scale=0.5)
    assert_array_equal(batch.image, FRAMES * np.float32(0.5), strict=True)
    assert_array_equal(batch.extras["again"], FRAMES[[0, 0, 2, 3, 4]] * 0.5)
    assert (batch.label.dtype, batch.label.tolist()) == (np.int32, [0, 0, 1, 1, 2])
    assert batch.extras["done"].tolist() == [False] * 4 + [True]
    assert (batch.extras["name"], batch.extras["no"]) == (["cat"] * 5, None)
    assert samples[0].label == 0


def test_state_dicts_keep_their_metadata():
    states = [torch.nn.Linear(2, 3).state_dict() for _ in range(2)]
    batch = interop.stack(states, "torch")
    assert torch.equal(batch["weight"], torch.stack([state["weight"] for state in states]))
    assert batch._metadata == states[0]._metadata


def test_plain_numbers():
    assert interop.stack([1, 2.5, True], "torch").tolist() == [1, 2.5, 1]


def test_a_lenient_stack_lists_what_it_cannot_convert():
    samples = [(np.array(["a"]), np.ones(1)), (np.array(["b"]), np.ones(1))]
    names, values = interop.stack(samples, "torch", strict=False)
    assert ([name.item() for name in names], values.shape) == (["a", "b"], (2, 1))


@pytest.mark.parametrize(
    ("tensors", "options", "words"),
    [
        ([], {}, "nothing to stack"),
        ({"a": FRAMES}, {}, "not a dict"),
        ([FRAMES[0], FRAMES[1, 1:]], {}, r"tensors\[1\]: .*\(5, 8, 3\).*crop or pad"),
        ([{"x": FRAMES[0]}, {"x": FRAMES[1, 0]}], {}, r"tensors\[1\]\['x'\]: "),
        ([FRAMES[0], FRAMES[1] / 2], {}, "pass dtype="),
        ([{"x": FRAMES[0]}, {"y": FRAMES[1]}], {}, "no counterpart"),
        ([FRAMES[0], [FRAMES[1]]], {}, "one structure"),
        ([{"x": FRAMES[0]}, {"x": None}], {}, r"tensors\[1\]\['x'\]: "),
        (FRAMES, {"axis": 4}, "axis=4"),
        (FRAMES, {"dtype": "f4", "scale": np.ones((5, 1, 1, 1))}, "does not broadcast"),
        ([(FRAMES[0] / 2, 1)], {"dtype": "f4"}, "'floating'"),
        ([torch.ones(1), torch.ones(1, requires_grad=True)], {}, "detach=True"),
        ([np.array([1]), np.array([2**40])], {}, r"tensors\[1\]: .*do not fit"),
    ],
)
def test_bad_input_names_the_leaf_and_the_remedy(tensors, options, words):
    with pytest.raises(interop.InteropError, match=words):
        interop.stack(tensors, "jax", **options)


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"dtype": "f4", "scale": 1 / 255}])
@pytest.mark.parametrize("label", [257, np.int64(257), True])
def test_labels_are_never_treated_as_their_images_are(options, label):
    with pytest.raises(interop.ArgumentError, match="'uint8': 'float32'"):
        interop.stack([(FRAMES[0], label)] * 2, "torch", **options)


@pytest.mark.parametrize("call", [interop.to, interop.stack])
@pytest.mark.parametrize("frames", [FRAMES, list(FRAMES)])
def test_a_scale_that_reaches_nothing_is_an_error(call, frames):
    with pytest.raises(interop.ArgumentError, match="names none of uint8"):
        call(frames, "torch", dtype={"floating": "float16"}, scale=1 / 255)


@pytest.mark.parametrize(("count", "side"), [(1, 70), (3, 500), (64, 60), (150, 71)])
def test_frames_that_threads_share_out(count, side):
    frames = np.random.default_rng(count).integers(0, 256, (count, side, side + 3, 3), np.uint8)
    planes = [frame.transpose(2, 0, 1)[::-1] for frame in frames]
    scale, shift = SCALE[:, None, None], SHIFT[:, None, None]
    assert_array_equal(interop.stack(planes, "numpy"), np.stack(planes), strict=True)
    batch = interop.stack(planes, "torch", dtype="float32", scale=scale, shift=shift)
    assert_array_equal(batch, np.stack(planes) * scale + shift, strict=True)
