"""`Layout` against the offsets that it stands for, listed by brute force."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest

import interop
from interop import Layout


def offsets(shape, strides):
    indices = itertools.product(*map(range, shape))
    return [sum(i * stride for i, stride in zip(index, strides, strict=True)) for index in indices]


def random_layouts(seed, count=1500):
    rng = random.Random(seed)
    for _ in range(count):
        shape = [rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6]) for _ in range(rng.randint(0, 4))]
        axes, strides, step = list(range(len(shape)))[::-1], [0] * len(shape), 1
        if rng.random() < 0.4:
            rng.shuffle(axes)
        for axis in axes:
            strides[axis] = step if rng.random() < 0.75 else rng.randint(-7, 13)
            step *= shape[axis]
        yield Layout(shape, strides), offsets(shape, strides)


def strides_that_give(shape, listed):
    """The only strides that could give these offsets, if they do."""
    if not listed:
        return [0] * len(shape)
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = [listed[step] if size > 1 else 0 for size, step in zip(shape, steps, strict=True)]
    return strides if offsets(shape, strides) == listed else None


def test_sizes_and_bounds():
    for layout, listed in random_layouts(0):
        assert layout.size == len(listed)
        assert layout.bounds == ((min(listed), max(listed)) if listed else None)
        for dtype, bits in [("float32", 32), ("float4_e2m1fn", 4), ("float6_e2m3fn", 6)]:
            touched = [(offset * bits + bit) // 8 for offset in listed for bit in (0, bits - 1)]
            assert layout.storage_nbytes(dtype) == (
                max(touched) - min(touched) + 1 if listed else 0
            )


def test_contiguity_density_and_overlap():
    overlaps_seen = 0
    for layout, listed in random_layouts(1):
        counting = list(range(len(listed)))
        assert layout.is_contiguous() == (listed == counting)
        columns = offsets(layout.shape[::-1], layout.strides[::-1])
        assert layout.is_contiguous("F") == (columns == counting)
        assert layout.is_dense == ([offset - min(listed) for offset in sorted(listed)] == counting)
        if len(set(listed)) < len(listed):
            overlaps_seen += 1
            assert layout.may_overlap
        assert not (layout.is_dense and layout.may_overlap)
    assert overlaps_seen > 50


def test_canonical_keeps_the_offsets():
    for layout, listed in random_layouts(2):
        shape, strides = layout.canonical().shape, layout.canonical().strides
        assert (shape, offsets(shape, strides)) == (layout.shape, listed)
        for axis, size in enumerate(shape):
            if size == 1 or not listed:
                following = strides[axis + 1] * shape[axis + 1] if axis + 1 < len(shape) else 1
                assert strides[axis] == following


def check_view(make, shape, listed):
    if strides_that_give(shape, listed) is None:
        with pytest.raises(interop.CopyRequiredError):
            make()
    else:
        assert (make().shape, offsets(shape, make().strides)) == (shape, listed)


def test_any_range_collapses_exactly_when_its_offsets_allow():
    for layout, listed in random_layouts(3):
        for start, stop in itertools.combinations(range(len(layout.shape) + 1), 2):
            merged = math.prod(layout.shape[start:stop])
            shape = (*layout.shape[:start], merged, *layout.shape[stop:])
            possible = strides_that_give(shape, listed) is not None
            assert layout.can_collapse(start, stop) == possible
            check_view(lambda: layout.collapse(start, stop), shape, listed)  # noqa: B023


def test_reshape_finds_a_view_whenever_there_is_one():
    rng = random.Random(4)
    for layout, listed in random_layouts(4, count=4000):
        shape, left = [], len(listed)
        for _ in range(rng.randint(0, 3)):
            shape.append(rng.choice([n for n in range(1, 13) if left % n == 0]))
            left //= shape[-1]
        shape = (*shape, left)
        check_view(lambda: layout.reshape(shape), shape, listed)  # noqa: B023


def test_the_founding_layouts():
    for shape, strides in [((0, 0, 0), (1, 1, 1)), ((0, 0, 2), (2, 2, 1)), ((1, 0, 2), (2, 2, 1))]:
        assert Layout(shape, strides).is_contiguous()
    assert Layout((1, 0, 2), (2, 2, 1)).canonical().strides == (0, 2, 1)
    assert Layout((3, 3), (12, 2)).storage_nbytes("float32") == 116
    assert Layout((3, 3), (-12, 2)).storage_nbytes("float32") == 116
    assert [Layout(shape).storage_nbytes("float32") for shape in [(), (0, 10)]] == [4, 0]
    assert Layout((2, 1, 3), (3, 1, 1)).canonical().strides == (3, 3, 1)
    broadcast = Layout((3, 3), (0, 0))
    assert (broadcast.is_contiguous(), broadcast.storage_nbytes("float32")) == (False, 4)
    kernel_argument = Layout((7, 1, 5, 3, 2), (30, 1234, 6, 2, 1))
    assert kernel_argument.is_contiguous()
    assert kernel_argument.collapse(0, 2) == Layout((7, 5, 3, 2), (30, 6, 2, 1))


def test_a_layout_is_a_value():
    layout = Layout(np.array([2, 3]))
    assert {layout, Layout([2, 3], [3, 1]), pickle.loads(pickle.dumps(layout))} == {layout}
    assert repr(layout) == "Layout(shape=(2, 3), strides=(3, 1))"
    assert layout.reshape(-1) == Layout(6)
    with pytest.raises(AttributeError):
        layout.shape = (6,)


@pytest.mark.parametrize(
    ("shape", "strides"),
    [
        ((-1,), None),
        ((2.5,), None),
        ((2, 2), (1,)),
        ((1,) * 65, None),
        ((2**32, 2**32), (0, 0)),
        ((0, 2**40, 2**40), None),
        ((3,), (2**62,)),
        ((2,), (-(2**63),)),
        ((2,), (2**64,)),
        ((2,), (2**54,)),
    ],
)
def test_past_the_limits(shape, strides):
    with pytest.raises(interop.InvalidTensorError):
        Layout(shape, strides).storage_nbytes("float32")


@pytest.mark.parametrize(
    "call",
    [
        lambda layout: layout.reshape((4, 2)),
        lambda layout: layout.reshape((-1, -1)),
        lambda layout: layout.collapse(1, 3),
        lambda layout: layout.is_contiguous("K"),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(interop.ArgumentError):
        call(Layout((2, 3)))


@pytest.mark.parametrize("strides", [None, (12, 2), (-12, 2), (0, 0), (1, -3)])
def test_empty_spans_the_stride_extent(strides):
    view = interop.empty((3, 3), np.float32, strides=strides)
    listed = offsets((3, 3), strides or (3, 1))
    assert (view.storage_nbytes, view.ptr % 64) == (4 * (max(listed) - min(listed) + 1), 0)
    array = np.asarray(view)
    array[...] = np.reshape(listed, (3, 3))
    assert (array.ravel().tolist(), view.strides) == (listed, strides or (3, 1))
