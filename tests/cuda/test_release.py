"""Lent memory goes back to its pool with no stall, and with no further call of ours."""

import gc
import os
import threading
import time

import numpy as np
import pytest

import interop
from interop.runtime import holds
from tests.cuda.simulated_rig import Torch

VALUES = np.arange(1, 1 + 40 * 56, dtype=np.float32).reshape(40, 56)
PAIRS = [(a, b) for a in ("torch", "cupy", "jax") for b in ("torch", "cupy", "jax") if a != b]


def eventually(condition):
    """The watcher is a thread, so it needs a moment."""
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


@pytest.mark.parametrize(("producer", "consumer"), PAIRS)
@pytest.mark.parametrize("copy", [False, True])
def test_a_loop_holds_nothing_and_never_waits(simulated, producer, consumer, copy):
    source, target = getattr(simulated, producer), getattr(simulated, consumer)
    reads = []
    with simulated.torch.on(simulated.stream("user")), simulated.cupy.on(simulated.stream("user")):
        for step in range(20):
            result = interop.to(source.late(VALUES + step), target.target, copy=copy, readonly=True)
            reads.append(target.read_late(result))
            del result
            assert producer == "cupy" or (simulated.gpu.live, holds.held) == (0, {})
    for step, read in enumerate(reads):
        np.testing.assert_array_equal(read(), VALUES + step)
    # CuPy does not say which stream its pool follows, so its blocks go back once they are idle.
    assert eventually(lambda: not (simulated.gpu.live or holds.held))
    assert not simulated.gpu.counts["synchronisation"]


@pytest.mark.parametrize("producer", ["torch", "cupy"])
def test_slices_of_a_large_tensor_go_to_jax_with_no_stall(simulated, monkeypatch, producer):
    monkeypatch.setattr(holds, "BYTE_CAP", VALUES.nbytes // 2)
    library = getattr(simulated, producer)
    whole = library.late(VALUES)
    for row in range(40):
        part = library.make(library.pointer(whole) + 224 * row, (56,), (4,), VALUES.dtype, 0, whole)
        seen = simulated.jax.read_late(interop.to(part, simulated.jax.target, readonly=True))
    np.testing.assert_array_equal(seen(), VALUES[-1])
    assert eventually(lambda: not holds.held)
    assert not simulated.gpu.counts["synchronisation"]


def test_a_dropped_tensor_returns_to_its_pool_at_once(rig):
    rig.torch.late(VALUES), interop.to(rig.torch.late(VALUES), rig.jax.target, readonly=True)
    rig.finish()
    tensor = rig.torch.late(VALUES)
    before = rig.live_bytes()
    seen = rig.jax.read_late(interop.to(tensor, rig.jax.target, readonly=True))
    np.testing.assert_array_equal(seen(), VALUES)
    del tensor
    assert eventually(lambda: rig.jax.collect() or rig.live_bytes() < before)


@pytest.mark.parametrize(("producer", "consumer"), [("torch", "cupy"), ("cupy", "torch")])
def test_a_tensor_that_was_allocated_on_a_third_stream(rig, producer, consumer):
    source, target = getattr(rig, producer), getattr(rig, consumer)
    allocating, current, consuming = (rig.stream("user") for _ in range(3))
    for copy in (False, True, False, True):
        with source.on(allocating):
            tensor = source.late(VALUES)
        rig.finish()
        rig.keep_busy(consuming)
        with source.on(current), target.on(consuming):
            seen = target.read_late(interop.to(tensor, target.target, copy=copy), delay=True)
        del tensor
        with source.on(allocating):
            source.churn(VALUES)
        np.testing.assert_array_equal(seen(), VALUES)


def test_a_full_collection_waits_for_a_large_block_of_cupys(simulated, monkeypatch):
    """That is what CuPy's pool runs before it gives up."""
    monkeypatch.setattr(holds, "FENCE_BYTES", 1)
    seen = simulated.jax.read_late(
        interop.to(simulated.cupy.late(VALUES), simulated.jax.target, readonly=True)
    )
    assert simulated.gpu.live
    threading.Timer(0.5, seen).start()
    gc.collect()
    assert not holds.held


@pytest.mark.parametrize("target", ["torch", "cupy"])
@pytest.mark.parametrize("in_container", [False, True])
def test_jax_may_donate_right_after_a_copy(rig, target, in_container):
    library = getattr(rig, target)
    for step in range(3):
        array, stream = rig.jax.late(VALUES + step), rig.stream("user")
        rig.finish()
        rig.keep_busy(stream)
        with library.on(stream):
            result = interop.to([array] if in_container else array, library.target)
            assert rig.jax.donate(array)
            seen = library.read_late(result[0] if in_container else result)
        np.testing.assert_array_equal(seen(), VALUES + step)


def test_a_jax_that_does_not_tell_its_stream_is_safe_too(simulated):
    simulated.jax.tells_stream = False
    test_jax_may_donate_right_after_a_copy(simulated, "torch", False)
    shared = interop.to(simulated.torch.late(VALUES), simulated.jax.target, readonly=True)
    seen = simulated.jax.read_late(shared)
    del shared
    np.testing.assert_array_equal(seen(), VALUES)


def test_a_result_that_dies_in_another_thread(simulated):
    with simulated.cupy.on(stream := simulated.stream("user")):
        results = [interop.to(simulated.torch.late(VALUES), "cupy")]
        seen = simulated.cupy.read_late(results[0])
    thread = threading.Thread(target=results.clear)
    thread.start()
    thread.join()
    assert eventually(lambda: all(hold.events for hold in list(holds.held)))
    assert simulated.gpu.live
    np.testing.assert_array_equal(seen(), VALUES)
    simulated.gpu.run(stream.last)
    assert eventually(lambda: not simulated.gpu.live)
    assert not simulated.gpu.counts["synchronisation"]


def test_a_later_call_hands_back_what_another_thread_dropped(simulated, monkeypatch):
    monkeypatch.setattr(holds, "BYTE_CAP", 1)
    results = [
        interop.to(simulated.torch.late(VALUES), simulated.jax.target, readonly=True)
        for _ in range(5)
    ]
    reads = list(map(simulated.jax.read_late, results))
    thread = threading.Thread(target=results.clear)
    thread.start()
    thread.join()
    interop.view(simulated.torch.late(VALUES))
    assert (simulated.gpu.live, simulated.gpu.counts["synchronisation"]) == (0, 0)
    assert all(np.array_equal(read(), VALUES) for read in reads)


def lend_to_nobody(simulated, tensor, stream):
    """Returns a read by a consumer that named no stream."""
    view = interop.view(tensor)
    view.__dlpack__(stream=-1)
    simulated.gpu.run(simulated.gpu.enqueue(simulated.torch.queue()))
    with simulated.cupy.on(stream):
        alias = simulated.cupy.make(view.ptr, view.shape, None, np.dtype("f4"), 0, None)
        return simulated.cupy.read_late(alias)


def test_a_consumer_that_names_no_stream_costs_one_fence(simulated, monkeypatch):
    monkeypatch.setattr(holds, "FENCE_BYTES", 1)
    stream, other = simulated.stream("user"), simulated.torch.late(VALUES)
    before = simulated.gpu.live
    seen = lend_to_nobody(simulated, simulated.torch.late(VALUES), stream)
    interop.view(other)
    assert simulated.gpu.live > before
    np.testing.assert_array_equal(seen(), VALUES)
    assert eventually(lambda: simulated.gpu.live == before)
    assert (simulated.gpu.counts["fence"], simulated.gpu.counts["synchronisation"]) == (1, 0)


@pytest.mark.parametrize("has_fences", [False, True])
def test_memory_held_for_such_consumers_stays_under_the_cap(simulated, monkeypatch, has_fences):
    monkeypatch.setattr(holds, "BYTE_CAP", 8 << 20)
    simulated.gpu.has_fences = has_fences
    values, stream, reads = np.arange(1 << 19, dtype=np.float32), simulated.stream("user"), []
    for _ in range(20):
        reads.append(lend_to_nobody(simulated, simulated.torch.late(values), stream))
        assert simulated.gpu.live <= holds.BYTE_CAP + 2 * values.nbytes
    assert bool(simulated.gpu.counts["device synchronisation"]) != has_fences
    assert all(np.array_equal(read(), values) for read in reads)


def test_a_block_is_charged_once_for_all_its_slices(simulated, monkeypatch):
    monkeypatch.setattr(holds, "BYTE_CAP", 1 << 20)
    whole, stream = simulated.cupy.late(np.zeros(1 << 20, np.float32)), simulated.stream("user")
    for index in range(50):
        lend_to_nobody(simulated, type(whole)((4,), "f4", whole.data + 16 * index), stream)
    assert not simulated.gpu.counts["synchronisation"]


def test_a_stream_that_fails_does_not_block_later_calls(simulated, monkeypatch):
    def refuse(stream):
        raise RuntimeError("invalid resource handle")

    other, before = simulated.torch.late(VALUES), simulated.gpu.live
    shared = interop.to(simulated.torch.late(VALUES), "cupy", stream=simulated.stream("user"))
    monkeypatch.setattr(simulated.gpu, "record", refuse)
    del shared
    interop.view(other)
    interop.release_memory()
    assert simulated.gpu.live == before


def test_release_memory_gives_back_what_is_cached(simulated):
    interop.to(VALUES[::2], "cupy")
    interop.release_memory()
    interop.to(VALUES[::2], "cupy")
    assert (simulated.gpu.counts["emptied"], simulated.gpu.counts["pinned"]) == (1, 2)


def test_that_scenario_sees_a_missing_record_stream(simulated, monkeypatch):
    monkeypatch.setattr(Torch, "_record_stream", lambda self, tensor, stream: True)
    simulated.torch = Torch(simulated.gpu)
    with pytest.raises(AssertionError, match="not equal"):
        test_a_tensor_that_was_allocated_on_a_third_stream(simulated, "torch", "cupy")


@pytest.mark.parametrize(("producer", "consumer"), PAIRS)
@pytest.mark.parametrize("copy", [False, True])
def test_every_wait_of_an_exchange_is_needed(simulated, producer, consumer, copy):
    gpu, source, target = simulated.gpu, getattr(simulated, producer), getattr(simulated, consumer)

    def is_right(lost_wait, end):
        gpu.waits, gpu.lost_wait = 0, lost_wait
        values = VALUES + gpu.rng.random()
        with (
            simulated.torch.on(simulated.stream("user")),
            simulated.cupy.on(simulated.stream("user")),
        ):
            tensor = source.late(values)
            result = interop.to(tensor, target.target, copy=copy, readonly=True)
            seen = target.read_late(result)
            if end == "read":
                return np.array_equal(seen(), values)
            if copy:
                source.scribble(tensor)
            del tensor, result
            return np.array_equal(seen(), values)

    assert is_right(None, "read")
    assert is_right(None, "drop")
    waits = gpu.waits
    assert waits >= 1
    for lost in range(1, waits + 1):
        assert not (is_right(lost, "read") and is_right(lost, "drop")), f"wait {lost} of {waits}"


def test_a_forked_child_that_releases_memory_makes_no_cuda_call(simulated, monkeypatch):
    interop.to(np.ones((200, 200)).T, "cupy", order="C")  # leaves a pinned buffer, and its event
    simulated.gpu.counts.clear()
    with monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: -1)
        interop.release_memory()
    assert not simulated.gpu.counts
    interop.release_memory()
    assert simulated.gpu.counts["synchronisation"] == simulated.gpu.counts["emptied"] == 1


def test_the_watcher_does_not_doze_over_much_memory(simulated, monkeypatch):
    def drop_40_mib():
        with simulated.torch.on(simulated.stream("user")):
            for _ in range(40):
                interop.to(simulated.cupy.late(np.ones(1 << 20, np.uint8)), simulated.torch.target)

    with monkeypatch.context() as sleepy:
        sleepy.setattr(holds, "_DOZE_SECONDS", 3600)
        drop_40_mib()
        deadline = time.monotonic() + 60
        while simulated.gpu.live >= 32 << 20 and time.monotonic() < deadline:
            simulated.finish()
            time.sleep(0.001)
        live = simulated.gpu.live
    drop_40_mib()  # ends a doze that began meanwhile
    assert live < 32 << 20
