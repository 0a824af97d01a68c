"""The host executor for casts, bit for bit against the oracle, at every vector level."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

from interop.cast import CASTABLE, Cast, arithmetic
from interop.copying.host import _cast, _executor
from interop.dtypes import BY_NAME, COMPLEX, INTEGERS, to_numpy
from tests.support.casts import expected, hard_values, saturates
from tests.support.layouts import GUARD, place, random_shape, random_strides

NAMES = sorted(CASTABLE)
LEVELS = (0, 16, 32, 64)


@pytest.fixture(autouse=True)
def restore_vectors():
    yield
    _executor.use_vectors(64)


def cast_of(source, result, **fields):
    return Cast(BY_NAME[source], BY_NAME[result], **fields)


def results_of(source):
    return sorted({*COMPLEX, "bool"}) if source in COMPLEX else NAMES


def run(dst, src, cast, channel_axis=None):
    axes = list(zip(src.shape, dst.strides, src.strides, strict=True))
    channel = 0 if channel_axis is None else dst.strides[channel_axis]
    return _cast.run(dst.ctypes.data, src.ctypes.data, axes, channel, cast)


def check(src, cast, channel_axis=None, output=None, dst_of=None):
    """Compare the whole of the buffer `output`, in which `dst_of` views the destination."""
    result = to_numpy(cast.result)
    if output is None:
        output = np.full(src.size * result.itemsize, 0xA5, np.uint8)
        dst_of = lambda buffer: buffer.view(result).reshape(src.shape)  # noqa: E731
    bits = f"V{result.itemsize}"
    wanted = output.copy()
    dst_of(wanted).view(bits)[...] = expected(src, cast, channel_axis).view(bits)
    saturated = cast.checked and saturates(src, cast, channel_axis)
    for level in LEVELS:
        _executor.use_vectors(level)
        written = output.copy()
        dst = dst_of(written)
        case = (level, cast[:5], src.shape, src.strides, dst.strides, channel_axis)
        assert run(dst, src, cast, channel_axis) is saturated, case
        assert np.array_equal(written, wanted), case


def random_operands(rng, cast, channels):
    work = to_numpy(arithmetic(cast.source, cast.result))
    counts = rng.choice([0, 1, channels, channels], 2)
    scale, shift = ((3 * rng.normal(size=count)).astype(work).tobytes() or None for count in counts)
    return cast._replace(scale=scale, shift=shift)


def check_random_layout(rng, source, result, most):
    swapped, conjugate, negate, checked = (rng.random(4) < (0.2, 0.3, 0.2, 0.5)).tolist()
    cast = cast_of(
        source, result, swapped=swapped, conjugate=conjugate, negate=negate, checked=checked
    )
    shape = random_shape(rng, most)
    channel_axis = int(rng.integers(len(shape))) if shape and rng.random() < 0.5 else None
    if rng.random() < 0.6:
        cast = random_operands(rng, cast, 1 if channel_axis is None else shape[channel_axis])
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    if rng.random() < 0.5:
        strides = random_strides(rng, shape, overlap=False)
    if channel_axis is not None:
        strides[channel_axis] = abs(strides[channel_axis])
    buffer, src_of = place(rng, shape, random_strides(rng, shape, True), to_numpy(cast.source))
    output, dst_of = place(rng, shape, strides, to_numpy(cast.result), GUARD)
    check(src_of(buffer), cast, channel_axis, output, dst_of)


@pytest.mark.parametrize("source", NAMES)
def test_hard_values_to_every_type(source):
    values = hard_values(to_numpy(BY_NAME[source]))
    for result in results_of(source):
        check(values, cast_of(source, result, checked=True))


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_floats_to_integers_unchecked_and_after_many_that_fit(source):
    values = hard_values(np.dtype(source))
    with np.errstate(invalid="ignore"):
        fitting = values[np.abs(values) < 2**31 - 128]
    for result, checked in itertools.product(sorted(INTEGERS), (False, True)):
        cast = cast_of(source, result, checked=checked)
        check(np.concatenate([np.resize(fitting, fitting.size + 3000), values]), cast)


@pytest.mark.parametrize("source", NAMES)
def test_hard_values_with_each_option(source):
    values = hard_values(to_numpy(BY_NAME[source]))
    for result in (source, "complex64"):
        for option in ("swapped", "conjugate", "negate"):
            check(values, cast_of(source, result, **{option: True}))
        work = to_numpy(arithmetic(BY_NAME[source], BY_NAME[result]))
        for operand in ("scale", "shift"):
            check(values, cast_of(source, result, **{operand: np.array(0.3, work).tobytes()}))


@pytest.mark.parametrize("source", NAMES)
def test_every_pair_on_random_layouts(source):
    rng = np.random.default_rng(NAMES.index(source))
    for result in results_of(source):
        for most in (20, 600, 600, 20_000):
            check_random_layout(rng, source, result, most)


@pytest.mark.parametrize("source", ["bool", "uint8", "float16", "float32", "int64", "complex128"])
def test_random_layouts_of_many_boxes(source):
    rng = np.random.default_rng(NAMES.index(source))
    for most in [600_000] * 54 + [3_000_000] * 6:
        check_random_layout(rng, source, str(rng.choice(results_of(source))), most)


@pytest.mark.parametrize("result", ["float16", "float32"])
@pytest.mark.parametrize(("axes", "channel_axis"), [((0, 3, 1, 2), 1), ((0, 1, 2, 3), 3)])
@pytest.mark.parametrize("shape", [(2, 281, 203, 3), (2, 40, 37, 4), (1, 1, 5, 3), (9, 1, 17, 3)])
def test_normalised_frames(result, axes, channel_axis, shape):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[..., :3]
    scale, shift = (row.tobytes() for row in np.float32([[0.017, 0.018, 0.019], [-2.1, -2, -1.8]]))
    cast = cast_of("uint8", result, scale=scale, shift=shift)
    check(frames.transpose(axes), cast, channel_axis)
    check(frames[..., ::-1].transpose(axes), cast, channel_axis)
    check(frames[:, :, 1:].transpose(axes), cast, channel_axis)
    not_finite = np.float32([np.inf, -np.nan, 1e38]).tobytes()
    check(frames.transpose(axes), cast._replace(scale=not_finite), channel_axis)


@pytest.mark.parametrize("rows", [2, 31, 50, 700])
def test_a_scale_for_each_of_many_channels(rows):
    rng = np.random.default_rng(rows)
    for source, result in (("uint8", "float16"), ("int32", "float32"), ("complex64", "complex64")):
        src = rng.integers(0, 256, (rows, 140_000 // rows)).astype(source)
        cast = random_operands(rng, cast_of(source, result), src.shape[1])
        check(src, cast, 1)
        check(src.T, cast, 0)


@pytest.mark.parametrize("at_end", [False, True])
def test_never_reads_outside_the_source(at_end):
    """The source touches a page that faults when read."""
    whole = np.frombuffer(mmap.mmap(-1, 130 * mmap.PAGESIZE), np.uint8)
    inside = whole[mmap.PAGESIZE : -mmap.PAGESIZE]
    inside[:] = np.random.default_rng(1).integers(0, 256, inside.size)
    for fence in (whole, whole[-mmap.PAGESIZE :]):
        address = ctypes.c_void_p(fence.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    cast = cast_of("uint8", "float32", scale=np.float32(2).tobytes())
    for shape in ((40, 3), (61, 4), (50_001, 3), (50_001, 5), (333, 1001), (7, 30_001)):
        size = shape[0] * shape[1]
        src = (inside[-size:] if at_end else inside[:size]).reshape(shape)
        check(src.T, cast)
        check(src[::-1, ::-1], cast)


@pytest.mark.parametrize(("source", "result"), [("uint8", "float32"), ("float32", "float16")])
def test_transposes_too_large_to_cache(source, result):
    src = np.random.default_rng(0).integers(0, 256, (3001, 4303), np.uint8).astype(source).T
    for level in LEVELS:
        _executor.use_vectors(level)
        dst = np.zeros(src.shape, result)
        run(dst, src, cast_of(source, result))
        assert np.array_equal(dst, src)


def test_source_strides_need_not_be_whole_elements():
    records = np.zeros((70, 300), [("tag", "u1"), ("value", "f4")])
    records["value"] = np.random.default_rng(0).normal(size=records.shape)
    check(records["value"], cast_of("float32", "bfloat16"))
    check(records["value"].T, cast_of("float32", "float64"))


@pytest.mark.parametrize("result", sorted(INTEGERS))
@pytest.mark.parametrize("source", ["float32", "float64", "int8", "int32", "int64", "uint64"])
def test_saturation_starts_exactly_at_the_limits(source, result):
    values = hard_values(to_numpy(BY_NAME[source]))
    limits = np.iinfo(result)
    with np.errstate(invalid="ignore"):
        edges = [np.abs(values.astype(float) - float(edge)) for edge in (limits.min, limits.max)]
    for distance, edge in zip(edges, (limits.min, limits.max), strict=True):
        near = np.unique(values[distance <= max(1.5, abs(edge) * 1e-6)])
        for value in near[np.abs(near.astype(float)) >= 0.9]:
            check(np.full(1, value), cast_of(source, result, checked=True))


def test_any_thread_reports_saturation():
    src, dst = np.zeros(1 << 20, np.int64), np.empty(1 << 20, np.int32)
    cast = cast_of("int64", "int32", checked=True)
    assert not run(dst, src, cast)
    for index in (0, src.size // 2, -1):
        src[:], src[index] = 0, 2**31
        assert run(dst, src, cast)


@pytest.mark.parametrize("result", [name for name in NAMES if "float" in name])
def test_the_oracle_equals_astype_in_range(result):
    values, dtype = hard_values(np.dtype(np.float32)), to_numpy(BY_NAME[result])
    with np.errstate(all="ignore"):
        # Versions of ml_dtypes differ on float32's subnormals as float8_e8m0fnu.
        values = values[np.isfinite(values.astype(dtype)) & (np.abs(values) >= 2.0**-126)]
    assert expected(values, cast_of("float32", result)).tobytes() == values.astype(dtype).tobytes()


def test_refuses_what_it_cannot_do():
    src, dst = np.zeros(3, np.complex64), np.zeros(3, np.complex64)
    with pytest.raises(ValueError, match="no cast from complex64 to float32"):
        run(dst, src, cast_of("complex64", "float32"))
    with pytest.raises(ValueError, match="8 bytes for 3 channels"):
        run(dst, src, cast_of("complex64", "complex64", scale=bytes(8)), 0)


@pytest.mark.parametrize("source", ["bfloat16", "float16", "float32", "float64"])
def test_subnormals_survive_a_thread_that_flushes_them(source):
    torch = pytest.importorskip("torch")
    src = hard_values(to_numpy(BY_NAME[source]))
    tiny = np.float32(1e-40)
    for result, level in itertools.product(("bfloat16", "float16", "float32", "float64"), LEVELS):
        work = to_numpy(arithmetic(BY_NAME[source], BY_NAME[result]))
        for scale in (None, np.array(2.0**-20, work).tobytes()):
            cast = cast_of(source, result, scale=scale)
            dst = np.zeros(src.shape, to_numpy(cast.result))
            _executor.use_vectors(level)
            if not torch.set_flush_denormal(True):
                pytest.skip("torch cannot flush subnormals on this processor")
            try:
                run(dst, src, cast)
                assert tiny * np.float32(2) == 0, "the thread's own mode was not restored"
            finally:
                torch.set_flush_denormal(False)
            assert dst.tobytes() == expected(src, cast, None).tobytes(), (result, level, scale)
