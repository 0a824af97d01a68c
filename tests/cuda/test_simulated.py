"""What only the simulated GPUs can show: counts of work, a second device, and failures."""

import numpy as np
import pytest

import interop

VALUES = np.arange(1, 1 + 40 * 56, dtype=np.float32).reshape(40, 56)


def test_a_same_stream_compaction_is_one_launch(simulated):
    for library in (simulated.torch, simulated.cupy):
        source = library.late(VALUES.T)
        simulated.gpu.counts.clear()
        interop.compact(source)
        assert simulated.gpu.counts == {"launch": 1}


def test_a_broadcast_uploads_only_its_row(simulated):
    gigabyte = np.broadcast_to(np.arange(1024, dtype=np.float32), (1 << 18, 1024))
    simulated.gpu.abandoned = True  # count the work, without emulating a gigabyte of it
    assert interop.to(gigabyte, "cupy").nbytes == 1 << 30
    assert simulated.gpu.counts["uploaded"] == 4096


@pytest.mark.parametrize(
    ("values", "nbytes"),
    [
        (VALUES[::2, ::-4].T, 20 * 14 * 4),
        (np.lib.stride_tricks.sliding_window_view(VALUES[0], 8), 56 * 4),
    ],
)
def test_an_upload_sends_only_distinct_bytes(simulated, values, nbytes):
    result = interop.to(values, "cupy", order="C")
    assert simulated.gpu.counts["uploaded"] == nbytes
    np.testing.assert_array_equal(simulated.cupy.read_late(result)(), values)


def test_a_download_compacts_and_transfers_once(simulated):
    source = simulated.cupy.late(VALUES[::2, ::4])
    np.testing.assert_array_equal(interop.to(source, "numpy"), VALUES[::2, ::4])
    counts = simulated.gpu.counts
    assert (counts["launch"], counts["transfer"], counts["downloaded"]) == (1, 1, 20 * 14 * 4)


def test_pinned_buffers_are_reused_but_never_early(simulated):
    results = [interop.to((VALUES + index)[::2], "cupy") for index in range(300)]
    assert simulated.gpu.counts["pinned"] == 128
    for index, result in enumerate(results):
        np.testing.assert_array_equal(simulated.cupy.read_late(result)(), VALUES[::2] + index)


def test_a_tree_is_one_launch_for_each_variant(simulated, monkeypatch):
    trees = [
        [
            simulated.torch.late(VALUES[: 2 + index % 9, : 3 + index % 7].T + tree)
            for index in range(200)
        ]
        for tree in range(2)
    ]
    # A free would run the stream, and the first table must still be waiting for the second's turn.
    monkeypatch.setattr(simulated.gpu, "free", lambda *block: None)
    results = [interop.compact(tree) for tree in trees]
    assert simulated.gpu.counts["launch"] == 2
    assert not simulated.gpu.counts["synchronisation"]
    for tree in range(2):
        np.testing.assert_array_equal(
            simulated.torch.read_late(results[tree][199])(), VALUES[:3, :6].T + tree
        )


@pytest.mark.parametrize("values", [VALUES, VALUES[::2].T, np.broadcast_to(VALUES[0], (9, 56))])
@pytest.mark.parametrize("order", [None, "F"])
def test_between_gpus(simulated, values, order):
    first, second = simulated.stream("user", 0), simulated.stream("user", 1)
    with simulated.cupy.on(first), simulated.torch.on(second):
        source = simulated.cupy.late(values)
        result = interop.to(source, simulated.torch.target, device="cuda:1", order=order)
        assert (result.device, simulated.gpu.current_device()) == (1, 0)
        np.testing.assert_array_equal(simulated.torch.read_late(result)(), values)
        assert simulated.gpu.counts["crossed"] == np.unique(values).nbytes

        result = interop.to(source, simulated.torch.target, device="cuda:1", order=order)
        simulated.cupy.scribble(source)
        np.testing.assert_array_equal(simulated.torch.read_late(result)(), values)


def test_copy_into_another_gpu_on_a_third_stream(simulated):
    dst = simulated.torch.late(-VALUES, device=1)
    interop.copy_into(dst, simulated.cupy.late(VALUES), stream=simulated.stream("user", 1))
    np.testing.assert_array_equal(simulated.torch.read_late(dst)(), VALUES)


def test_a_jax_array_outlives_its_copy_to_another_gpu(simulated):
    result = interop.to(simulated.jax.late(VALUES), "cupy", device="cuda:1")
    np.testing.assert_array_equal(simulated.cupy.read_late(result)(), VALUES)


def test_a_tensor_on_a_device_that_is_not_current(simulated):
    with simulated.torch.on(simulated.stream("user", 1)):
        source = simulated.torch.late(VALUES.T, device=1)
        results = [interop.to(source, "cupy", order=order) for order in (None, "C")]
        np.testing.assert_array_equal(interop.to(source, "numpy"), VALUES.T)
    for result in results:
        assert result.data.device_id == 1
        np.testing.assert_array_equal(simulated.cupy.read_late(result)(), VALUES.T)
    assert simulated.gpu.current_device() == 0
    with pytest.raises(interop.UnsupportedError, match="no cuda:2"):
        interop.to(source, "cupy", device="cuda:2")


@pytest.mark.parametrize("protocol", ["handle", "no ordering", "array interface", "exchange table"])
def test_consumers_whose_stream_cannot_be_used_later(simulated, protocol):
    import tvm_ffi

    view = interop.view(simulated.torch.late(VALUES))
    stream = simulated.stream("user")
    twin = simulated.cupy.make(view.ptr, VALUES.shape, VALUES.strides, VALUES.dtype, 0, None)
    with simulated.cupy.on(stream):
        if protocol == "handle":
            view.__dlpack__(stream=stream.handle)
        elif protocol == "exchange table":
            tvm_ffi.from_dlpack(view)
        else:
            view.__dlpack__(
                stream=-1
            ) if protocol == "no ordering" else view.__cuda_array_interface__
            simulated.finish()
        seen = simulated.cupy.read_late(twin)
    if protocol != "exchange table":
        simulated.gpu.destroy(stream)
    del view
    interop.empty(1, "uint8", device="cuda")
    np.testing.assert_array_equal(seen(), VALUES)


def test_out_of_memory_frees_held_memory_and_then_leaks_nothing(simulated):
    source = simulated.torch.late(VALUES.T)
    interop.view(simulated.torch.late(VALUES)).__dlpack__(stream=-1)
    simulated.gpu.capacity = live = simulated.gpu.live
    result = interop.compact(source)
    for call in (interop.compact, lambda x: interop.to(x, "cupy", order="C")):
        with pytest.raises(MemoryError, match="out of memory"):
            call(source)
    assert simulated.gpu.live == live
    for tensor in (source, result):
        np.testing.assert_array_equal(simulated.torch.read_late(tensor)(), VALUES.T)


@pytest.mark.parametrize("copy", [False, True])
def test_a_branch_of_a_capture_waits_for_the_producer(simulated, copy):
    with simulated.capture():
        branch = simulated.stream("non-blocking")
        branch.graph = simulated.torch.queue().graph
        with simulated.cupy.on(branch):
            array = simulated.cupy.late(VALUES)
            result = interop.to(array, simulated.torch.target, copy=copy)
        branch.graph = None
        assert simulated.gpu.waits >= 1
    del result


def test_a_failed_launch_leaves_a_capsule_usable(simulated):
    capsule = simulated.cupy.export(simulated.cupy.late(VALUES.T), 1)
    live, simulated.gpu.fail_launches = simulated.gpu.live, True
    with pytest.raises(interop.InteropError, match="did not launch"):
        interop.compact(capsule)
    interop.release_memory()
    assert simulated.gpu.live == live
    simulated.gpu.fail_launches = False
    np.testing.assert_array_equal(interop.to(capsule, "numpy", order="C"), VALUES.T)


def test_index_width_follows_the_byte_extent(simulated):
    """The real parts of 2**28 + 1 complex64 numbers; only both ends of them are given values."""
    view = interop.empty(2, "float32", strides=(2**29,), device="cuda")
    interop.copy_into(view, VALUES[0, :2])
    np.testing.assert_array_equal(interop.to(interop.compact(view), "numpy"), VALUES[0, :2])
    simulated.gpu.abandoned = True


def test_a_stream_of_another_device_is_refused(simulated):
    stream = simulated.stream("user", 1)
    stream.device_id = 1
    with pytest.raises(interop.ArgumentError, match="cuda:1"):
        interop.to(simulated.torch.late(VALUES), "cupy", stream=stream)
