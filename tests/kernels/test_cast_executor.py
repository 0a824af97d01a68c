"""What the executor for casts asks of CUDA, on the simulated GPUs."""

import gc

import numpy as np
import pytest

from interop.copying.cuda import _cast, _launch, planner
from interop.copying.strided import StridedCopy
from interop.dtypes import to_numpy
from interop.errors import UnsupportedError
from interop.runtime import memory
from tests.cuda.conftest import simulated  # noqa: F401
from tests.support.casts import expected

from .casts import cast_of, with_operands

NARROWING = cast_of("int64", "int32", checked=True)


@pytest.fixture
def rig(request):
    return request.getfixturevalue("simulated")


def stream_of(rig):
    return rig.torch.current_stream(0)


class Job:
    """A cast to a row-major result, whose channels are the last axis."""

    def __init__(self, rig, values, cast):
        self.rig, self.cast = rig, cast
        self.expected = expected(values, cast, values.ndim - 1)
        self.src = rig.torch.late(values)
        self.dst = rig.torch.late(np.zeros(values.shape, to_numpy(cast.result)))

    def run(self, batch=None):
        dst, src = self.dst, self.src
        axes = list(zip(src.shape, dst.strides, src.strides, strict=True))
        channel = dst.strides[-1] if axes else 0
        stream = stream_of(self.rig)
        return _cast.run_cast(dst.pointer, src.pointer, axes, channel, self.cast, stream, batch)

    def verify(self):
        assert self.rig.torch.read_late(self.dst)().tobytes() == self.expected.tobytes()


def frame(rig, shape, scales, shifts):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return Job(rig, values, with_operands(cast_of("uint8", "float16"), scales, shifts))


@pytest.mark.parametrize(
    ("shape", "scales", "shifts"),
    [((), 1, 0), ((9, 3), 0, 3), ((9, 32), 32, 1), ((20_000, 3), 3, 3)],
)
def test_a_few_channels_take_one_launch_and_nothing_else(rig, shape, scales, shifts):
    job = frame(rig, shape, scales, shifts)
    assert job.run() is False
    assert rig.gpu.counts == {"launch": 1}
    job.verify()


def test_a_capture_replays_the_operands_that_it_was_given(rig):
    job = frame(rig, (9, 3), 3, 3)
    with rig.capture() as replay:
        job.run()
    frame(rig, (9, 3), 1, 1).run()
    replay()
    job.verify()


@pytest.mark.parametrize("channels", [33, 40_000])
def test_many_channels_are_uploaded_in_pieces_without_a_wait(rig, monkeypatch, channels):
    monkeypatch.setattr(memory, "STAGING_BYTES", 100_000)
    job = frame(rig, (2, channels), channels, 1)
    job.run()
    assert (rig.gpu.counts["uploaded"], rig.gpu.counts["synchronisation"]) == (8 * channels, 0)
    job.verify()


def test_a_batch_is_one_launch_for_each_variant_and_keeps_its_tables(rig):
    jobs = [frame(rig, (5, 40), 40, 40) for _ in range(3)] + [frame(rig, (5, 50), 0, 50)]
    jobs += [Job(rig, np.arange(7.0), cast_of("float64", name)) for name in ("bool", "bfloat16")]
    src, dst = rig.torch.late(np.arange(4)), rig.torch.late(np.zeros(4, int))
    batch, live = {}, rig.gpu.live
    for job in jobs:
        job.run(batch)
    _launch.run(StridedCopy(dst.pointer, src.pointer, 32, ()), stream_of(rig), batch)
    gc.collect(1)
    assert (rig.gpu.counts["launch"], rig.gpu.counts["transfer"]) == (0, 2)
    _launch.run_batch(batch, stream_of(rig))
    assert (rig.gpu.counts["launch"], rig.gpu.live) == (2, live)
    for job in jobs:
        job.verify()
    assert rig.torch.read_late(dst)().tolist() == [0, 1, 2, 3]


def test_a_checked_cast_is_not_batched_and_reports_saturation(rig):
    for last, saturates in ((2**31, True), (2**31 - 1, False), (-(2**31) - 1, True)):
        job, batch = Job(rig, np.array([0, 1, last]), NARROWING), {}
        assert job.run(batch) is saturates
        assert not batch
        job.verify()
    assert Job(rig, np.array([2**40]), NARROWING._replace(checked=False)).run() is False


def test_a_capture_refuses_a_check_and_an_upload(rig):
    checked, wide = Job(rig, np.arange(3), NARROWING), frame(rig, (2, 33), 33, 0)
    with rig.capture():
        with pytest.raises(UnsupportedError, match="makes the host wait"):
            checked.run()
        with pytest.raises(UnsupportedError, match="more than 32 values"):
            wide.run()


def test_new_operands_need_no_new_plan(rig, monkeypatch):
    frame(rig, (11, 3), 3, 3).run()
    monkeypatch.setattr(planner, "plan_cast", None)
    frame(rig, (11, 3), 3, 1).run()
    with pytest.raises(TypeError, match="not callable"):
        frame(rig, (997, 3), 3, 1).run()


def test_refuses_what_it_cannot_do(rig):
    job = Job(rig, np.zeros(3, np.complex64), cast_of("complex64", "complex64"))
    job.cast = cast_of("complex64", "float32")
    with pytest.raises(ValueError, match="no cast from complex64 to float32"):
        job.run()
    job.cast = cast_of("complex64", "complex64", scale=bytes(8))
    with pytest.raises(ValueError, match="8 bytes for 3 channels"):
        job.run()
