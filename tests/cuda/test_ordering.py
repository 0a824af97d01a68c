"""No consumer reads too early, and no producer overwrites or reuses memory too soon."""

import gc
import itertools
import threading

import numpy as np
import pytest

import interop
from interop.runtime import gpus

LIBRARIES = ["torch", "cupy", "jax"]
PRODUCERS = [*LIBRARIES, "dlpack object", "capsule", "cuda array interface"]
STREAMS = [
    ("legacy", "legacy"),
    ("legacy", "non-blocking"),
    ("non-blocking", "legacy"),
    ("user", "user"),
    ("per-thread", "non-blocking"),
    ("blocking", "per-thread"),
]
_serial = itertools.count(1)


def fresh_values():
    """Never the same twice, so that stale memory cannot pass for the right answer."""
    return np.arange(48 * 64, dtype=np.float32).reshape(48, 64) + next(_serial)


def handle_of(stream):
    return stream.__cuda_stream__()[1] or 1


class Exporter:
    def __init__(self, library, tensor, stream):
        self.library, self.tensor, self.stream = library, tensor, stream

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        with self.library.on(self.stream):
            return self.library.export(self.tensor, stream)


class Interface:
    def __init__(self, tensor, stream):
        self.tensor, self.stream = tensor, stream
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": tensor.shape,
            "strides": tensor.strides,
            "typestr": tensor.dtype.str,
            "data": (tensor.data.ptr, False),
            "stream": handle_of(stream),
        }


class Exchange:
    """A producer on one stream, and a consumer on another."""

    def __init__(self, rig, producer, consumer, streams):
        self.rig, self.kind = rig, producer
        self.producer = getattr(rig, producer if producer in LIBRARIES else "cupy")
        self.consumer = getattr(rig, consumer)
        self.first, self.second = (rig.stream(kind) for kind in streams)

    def produce(self, values):
        with self.producer.on(self.first):
            return self.producer.late(values)

    def send(self, tensor, copy):
        options = {"copy": copy, "readonly": True}
        if self.kind == "dlpack object":
            tensor = Exporter(self.producer, tensor, self.first)
        elif self.kind == "capsule":
            tensor = Exporter(self.producer, tensor, self.first).__dlpack__(
                stream=handle_of(self.second)
            )
            options["stream"] = self.second
        elif self.kind == "cuda array interface":
            tensor = Interface(tensor, self.first)
        if self.kind in LIBRARIES and self.producer is self.consumer:
            options["stream"] = self.second  # a library has one current stream at a time
        with self.consumer.on(self.second):
            if self.kind not in LIBRARIES:
                return interop.to(tensor, self.consumer.target, **options)
            with self.producer.on(self.first):
                return interop.to(tensor, self.consumer.target, **options)

    def read(self, result, delay=False):
        with self.consumer.on(self.second):
            return self.consumer.read_late(result, delay)


def twice(test):
    """The first round warms up: compiling and allocating synchronise, which hides races."""
    test()
    test()


every_exchange = pytest.mark.parametrize(
    ("producer", "consumer", "streams", "copy"),
    list(itertools.product(PRODUCERS, LIBRARIES, STREAMS, [False, True])),
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else None,
)


@every_exchange
def test_the_consumer_waits_for_the_producer(rig, producer, consumer, streams, copy):
    exchange = Exchange(rig, producer, consumer, streams)

    @twice
    def _():
        values = fresh_values()
        source = exchange.produce(values)
        result = exchange.send(source, copy)
        np.testing.assert_array_equal(exchange.read(result)(), values)
        assert (exchange.consumer.pointer(result) != exchange.producer.pointer(source)) == copy


@every_exchange
def test_both_tensors_may_be_dropped_at_once(rig, producer, consumer, streams, copy):
    exchange = Exchange(rig, producer, consumer, streams)

    @twice
    def _():
        values, other = fresh_values(), exchange.produce(fresh_values())
        source = exchange.produce(values)
        rig.finish()
        rig.keep_busy(exchange.second)
        seen = exchange.read(exchange.send(source, copy), delay=True)
        del source
        interop.view(other)  # a later call, which lets go of whatever it thinks is finished
        with exchange.producer.on(exchange.first):
            exchange.producer.churn(values)
        np.testing.assert_array_equal(seen(), values)


@pytest.mark.parametrize("streams", STREAMS, ids="+".join)
@pytest.mark.parametrize("consumer", LIBRARIES)
@pytest.mark.parametrize("producer", ["torch", "cupy", "cuda array interface"])
def test_the_source_may_be_overwritten_after_a_copy(rig, producer, consumer, streams):
    exchange = Exchange(rig, producer, consumer, streams)

    @twice
    def _():
        values = fresh_values()
        source = exchange.produce(values.T)
        rig.finish()
        rig.keep_busy(exchange.second)
        result = exchange.send(source, copy=True)
        with exchange.producer.on(exchange.first):
            exchange.producer.scribble(source)
        np.testing.assert_array_equal(exchange.read(result)(), values.T)


class WithoutWaits:
    def __init__(self, runtime):
        self.runtime = runtime

    def __getattr__(self, name):
        return (lambda *streams: None) if name == "wait" else getattr(self.runtime, name)


@pytest.mark.parametrize(
    "scenario", [test_the_consumer_waits_for_the_producer, test_both_tensors_may_be_dropped_at_once]
)
def test_these_scenarios_see_a_missing_wait(rig, request, scenario):
    runtime = gpus.runtime()
    request.addfinalizer(lambda: gpus.use(runtime))
    gpus.use(WithoutWaits(runtime))
    with pytest.raises(AssertionError, match="not equal"):
        scenario(rig, "torch", "cupy", ("user", "user"), False)


@pytest.mark.parametrize("from_host", [False, True])
def test_copy_into_on_a_third_stream(rig, from_host):
    first, second, third = (rig.stream("user") for _ in range(3))

    @twice
    def _():
        values = fresh_values()
        with rig.torch.on(first), rig.cupy.on(second):
            src = values.T if from_host else rig.cupy.late(values.T)
            dst = rig.torch.late(-values.T.copy())
            interop.copy_into(dst, src, stream=third)
            seen = rig.torch.read_late(dst)
        np.testing.assert_array_equal(seen(), values.T)
        rig.finish()
        np.testing.assert_array_equal(rig.torch.read_late(dst)(), values.T)


def test_a_container_is_ordered_like_its_tensors(rig):
    first, second = rig.stream("user"), rig.stream("user")

    @twice
    def _():
        values = [fresh_values().T for _ in range(3)]
        with rig.torch.on(first), rig.cupy.on(second):
            sources = [rig.torch.late(each) for each in values]
            results = interop.to(sources, "cupy", order="C")
            for source in sources:
                rig.torch.scribble(source)
            for result, expected in zip(results, values, strict=True):
                np.testing.assert_array_equal(rig.cupy.read_late(result)(), expected)


@pytest.mark.parametrize("kind", ["legacy", "per-thread", "non-blocking"])
def test_a_views_consumer_is_ordered_and_outlives_it(rig, kind):
    first, second = rig.stream("user"), rig.stream(kind)

    @twice
    def _():
        values = fresh_values()
        with rig.torch.on(first):
            view = interop.view(rig.torch.late(values))
        assert view.stream == handle_of(first)
        with rig.cupy.on(second):
            early = rig.cupy.read_late(rig.cupy.adopt(view))
            late = rig.cupy.read_late(rig.cupy.adopt(view), delay=True)
        np.testing.assert_array_equal(early(), values)
        del view
        with rig.torch.on(first):
            interop.empty(1, "uint8", device="cuda")
            rig.torch.churn(values)
        np.testing.assert_array_equal(late(), values)


def test_a_per_thread_view_is_ordered_in_another_thread(rig):
    @twice
    def _():
        values, views = fresh_values(), []

        def produce():
            with rig.cupy.on(rig.stream("per-thread")):
                views.append(interop.view(rig.cupy.late(values.T)))

        thread = threading.Thread(target=produce)
        thread.start()
        thread.join()
        with rig.cupy.on(rig.stream("per-thread")):
            result = interop.to(views[0], "cupy", order="C")
            np.testing.assert_array_equal(rig.cupy.read_late(result)(), values.T)


@pytest.mark.parametrize("consumer", LIBRARIES)
def test_device_work_does_not_block_the_host(rig, consumer):
    exchange = Exchange(rig, "torch", consumer, ("user", "user"))
    for warm in (False, False, True):
        source = exchange.produce(fresh_values())
        rig.keep_busy(exchange.first)
        exchange.send([source, exchange.send(source, copy=False)], copy=True)
        assert not warm or rig.is_busy(exchange.first)


def test_graph_capture(rig):
    values, newer = fresh_values(), fresh_values()
    source, into, twin = (rig.torch.late(each) for each in (values.T, -values.T.copy(), values.T))
    with rig.cupy.on(rig.stream("user")):
        interop.to(source, "cupy")  # leaves a hold, which must not be polled during the capture
    earlier = interop.view(twin)
    with rig.capture() as replay:
        view = interop.view(source)
        dense = interop.compact(source)
        interop.copy_into(into, view)
        from_earlier = interop.to(earlier, rig.torch.target, order="C")
        tree = interop.compact({"a": source, "b": twin})
        with pytest.raises(interop.UnsupportedError, match="capture"):
            interop.to(source, "numpy")
    interop.copy_into(source, newer.T)
    replay()
    for result in (dense, into, tree["a"]):
        np.testing.assert_array_equal(rig.torch.read_late(result)(), newer.T)
    for result in (from_earlier, tree["b"]):
        np.testing.assert_array_equal(rig.torch.read_late(result)(), values.T)


@pytest.mark.parametrize("copy", [False, True])
def test_a_view_on_another_stream_follows_its_producers_later_writes(rig, copy):
    managed = rig.cupy.managed(fresh_values())
    view = interop.view(managed, stream=rig.stream("user"))
    rig.keep_busy(rig.stream("legacy"))
    source = rig.cupy.late(newer := fresh_values())
    interop.copy_into(managed, source)
    np.testing.assert_array_equal(interop.to(view, "numpy", copy=copy), newer)


def test_a_captured_copy_into_another_librarys_tensor(rig):
    values, newer = fresh_values(), fresh_values()
    source, into, outside = rig.torch.late(values), rig.cupy.late(-values), rig.stream("user")
    interop.copy_into(into, source)
    with rig.cupy.on(rig.stream("user")):
        interop.to(source, "cupy")  # leaves a hold
    with rig.capture() as replay:
        interop.copy_into(into, source)
        with pytest.raises(interop.UnsupportedError, match="capture"):
            interop.to(source, "cupy", copy=True)
        with pytest.raises(interop.UnsupportedError, match="capture"):
            interop.copy_into(into, source, stream=outside)
    interop.copy_into(source, newer)
    replay()
    np.testing.assert_array_equal(rig.cupy.read_late(into)(), newer)


def test_copy_into_the_same_memory_still_orders(rig):
    with rig.torch.on(rig.stream("user")), rig.cupy.on(rig.stream("user")):
        tensor, newer = rig.torch.late(fresh_values()), fresh_values()
        shared, source = interop.to(tensor, "cupy"), rig.torch.late(newer)
        interop.copy_into(tensor, source)
        interop.copy_into(shared, tensor)
        np.testing.assert_array_equal(rig.cupy.read_late(shared)(), newer)


def test_a_result_that_dies_in_a_cycle_is_still_held(rig):
    values = fresh_values()
    with rig.cupy.on(rig.stream("user")):
        cycle = [interop.to(rig.torch.late(values), "cupy")]
        seen = rig.cupy.read_late(cycle[0], delay=True)
    cycle.append(cycle)
    del cycle
    gc.collect()
    rig.torch.churn(values)
    np.testing.assert_array_equal(seen(), values)
