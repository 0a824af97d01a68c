"""Wrapped functions on CUDA: in order with both sides' streams, and with no wait on the host."""

import threading
from types import SimpleNamespace

import cupy
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import interop
from interop.frameworks import registry
from interop.functions import outlines
from interop.functions.callers.xla import Callback
from interop.functions.signature import Definition, Signature
from interop.functions.sources.op import new_op
from tests.functions import test_in_jax, test_in_torch
from tests.functions.common import assert_same, jax_arguments, layer, torch_arguments

VALUES = np.arange(1, 1 + 40 * 56, dtype=np.float32).reshape(40, 56)
STREAMS = pytest.mark.parametrize("kind", ["legacy", "user"])
gpu = pytest.mark.gpu


class Buffer:
    """As XLA's: it owns nothing, and orders no stream."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self):
        return self.array.export(versioned=False, owner=object())


def as_xla_would(rig, fn, source, like, *arrays, then=lambda: None):
    """Call back between work that fills the arrays and work that overwrites them."""
    outline = outlines.flatten((arrays, {}), lambda node: True, [])
    signature = Signature(
        Definition(fn, registry.of_target(source), None, None), outline, "jax", False
    )
    result = rig.jax.late(np.zeros_like(like))
    context = SimpleNamespace(stream=rig.jax.queue().handle)
    Callback(new_op(signature, [], ()))(context, [Buffer(result)], *map(Buffer, arrays))
    then()
    for array in arrays:
        rig.jax.scribble(array)
    return rig.jax.read_late(result)


@STREAMS
@pytest.mark.parametrize("source", ["torch", "jax"])
def test_a_callback_only_queues_work(simulated, source, kind):
    """The second stands for a framework that cannot be moved to XLA's stream."""
    rig, target = simulated, getattr(simulated, source).target
    with rig.torch.on(rig.stream(kind)):
        read = as_xla_would(
            rig,
            lambda x: interop.to(x, target, scale=2, shift=1),
            target,
            VALUES,
            rig.jax.late(VALUES),
        )
    assert (rig.gpu.counts["synchronisation"], rig.gpu.counts["transfer"]) == (0, 0)
    np.testing.assert_array_equal(read(), 2 * VALUES + 1)


def with_weights(rig):
    """Weights that are written late before the call, and overwritten after it."""
    streams, kept, own = [], [], rig.stream("user")

    def fn(x):
        streams.append(rig.torch.queue())
        # Kept, since the simulator runs a stream's work as soon as a block of it is freed.
        kept.extend([x, interop.to(weights, rig.torch.target, copy=True)])
        return kept[-1]

    def overwrite():
        rig.torch.scribble(weights)

    with rig.torch.on(own):
        weights = rig.torch.late(-VALUES)
        read = as_xla_would(rig, fn, rig.torch.target, VALUES, rig.jax.late(VALUES), then=overwrite)
        assert (streams, rig.torch.queue()) == ([rig.jax.queue()], own)
    return np.array_equal(read(), -VALUES)


def test_a_callback_runs_on_xlas_stream_in_order_with_its_weights(simulated):
    assert with_weights(simulated)
    assert (simulated.gpu.waits, simulated.gpu.counts["synchronisation"]) == (2, 0)


@pytest.mark.parametrize("lost", [1, 2])
def test_it_needs_both_of_its_waits(simulated, lost):
    simulated.gpu.lost_wait = lost
    assert not with_weights(simulated)


def test_a_callback_that_fails_restores_the_stream(simulated):
    rig, own = simulated, simulated.stream("user")
    with rig.torch.on(own):
        with pytest.raises(ZeroDivisionError):
            as_xla_would(rig, lambda x: 1 / 0, rig.torch.target, VALUES, rig.jax.late(VALUES))
        assert rig.torch.queue() is own


def test_a_callback_takes_a_numpy_function_through_the_host(simulated):
    read = as_xla_would(simulated, np.negative, "numpy", VALUES, simulated.jax.late(VALUES))
    np.testing.assert_array_equal(read(), -VALUES)


@STREAMS
@pytest.mark.parametrize(
    ("caller", "source"), [("torch", "jax"), ("torch", "cupy"), ("cupy", "torch"), ("cupy", "jax")]
)
def test_an_eager_call_is_in_order_with_both_streams(rig, caller, source, kind):
    caller, target = getattr(rig, caller), getattr(rig, source).target
    is_real = not hasattr(rig, "gpu")
    fn = (lambda x: x * 2) if is_real else (lambda x: interop.to(x, target, scale=2))
    wrapped = interop.function(fn, target)
    with rig.torch.on(rig.stream(kind)), rig.cupy.on(rig.stream(kind)):
        for values in (VALUES, VALUES + 1):  # the first may compile, which hides a missing wait
            x = caller.late(values)
            y = wrapped(x)
            caller.scribble(x)
            read = caller.read_late(y, delay=True)
            del x, y
            junk = getattr(rig, source).churn(values), caller.churn(values)
            assert is_real or not rig.gpu.counts["synchronisation"]
            np.testing.assert_array_equal(read(), 2 * values)
            del junk


def test_a_cupy_function_runs_on_its_tensors_gpu(simulated):
    current = []
    wrapped = interop.function(
        lambda x: current.append(simulated.gpu.current_device()) or x, "cupy"
    )
    result = wrapped(simulated.torch.late(VALUES, device=1))
    assert (current, simulated.gpu.current_device(), result.device) == ([1], 0, 1)
    np.testing.assert_array_equal(simulated.torch.read_late(result)(), VALUES)


def twice_and_one(x):
    return x * 2 + 1


@gpu
@pytest.mark.parametrize("source", ["torch", "cupy"])
def test_under_jit_it_runs_on_xlas_stream_and_waits_for_nothing(real, source):
    from interop.frameworks.jax.devices import compute_stream

    seen = []

    def fn(x):
        stream = cupy.cuda.get_current_stream()
        if source == "torch":
            stream = cupy.cuda.Stream.from_external(torch.cuda.current_stream())
        seen.append((stream.ptr, stream.done))
        return twice_and_one(x)

    wrapped = interop.function(fn, source, out=lambda x: x)
    jitted, handle = jax.jit(lambda x: wrapped(x + 1) - 3), compute_stream(0).handle
    for k in range(3):
        np.testing.assert_array_equal(jitted(real.jax.late(VALUES + k)), 2 * (VALUES + k))
    assert seen[1:] == [(handle, False)] * 2


@gpu
@STREAMS
def test_weights_that_it_closes_over_are_in_order_both_ways(real, kind):
    weights, x = torch.ones(VALUES.shape, device="cuda"), jnp.asarray(VALUES)
    threads = []

    def fn(x):
        threads.append(threading.current_thread())
        return x * weights

    jitted = jax.jit(interop.function(fn, "torch", out=lambda x: x))
    jitted(x).block_until_ready(), real.jax.late(VALUES).block_until_ready()
    with real.torch.on(real.stream(kind)):
        torch.cuda._sleep(100_000_000)
        weights.fill_(7)
        np.testing.assert_array_equal(jitted(x), 7 * VALUES)
        y = jitted(real.jax.late(VALUES))
        weights.fill_(0)
    assert threads == [threading.current_thread()] * 3
    np.testing.assert_array_equal(y, 7 * VALUES)


@gpu
@pytest.mark.parametrize("mode", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", ["call", "grad", "jvp", "vmap of grad", "hessian", "scan"])
def test_jaxs_transforms(name, mode):
    transform, x = test_in_jax.TRANSFORMS[name], jax_arguments()[1]
    wrapped = interop.function(layer(torch), "torch")
    found = mode(lambda x: transform(wrapped, x))(x)
    assert {device.platform for y in jax.tree.leaves(found) for device in y.devices()} == {"gpu"}
    assert_same(found, jax.jit(lambda x: transform(layer(jnp), x))(x), 1e-3)


@gpu
@pytest.mark.parametrize("name", test_in_torch.TRANSFORMS)
def test_torchs_transforms(name):
    transform, arguments = test_in_torch.TRANSFORMS[name], torch_arguments(device="cuda")
    found = transform(interop.function(layer(jnp), "jax"), *arguments)
    assert all(y.is_cuda for y in jax.tree.leaves(found))
    assert_same(found, transform(layer(torch), *arguments), 1e-3)


@gpu
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "bfloat16", "complex64"])
def test_dtypes_and_shapes_under_jit(dtype):
    transposed = jax.jit(interop.function(lambda x: x.t(), "torch"))
    for shape in [(), (0, 3), (2, 3)]:
        x = jnp.arange(np.prod(shape)).reshape(shape).astype(dtype)
        assert (transposed(x).dtype, transposed(x).tolist()) == (x.dtype, x.T.tolist())


@gpu
def test_a_module_on_the_gpu_in_jax():
    module = test_in_jax.network().cuda()
    x, params = jnp.asarray(VALUES[:3, :4] / 99), interop.to(module.state_dict(), "jax")
    apply = test_in_jax.functional(module)
    found = jax.jit(jax.grad(lambda p: apply(p, x).sum()))(params)
    y = module(interop.to(x, "torch"))
    y.sum().backward()
    closed = jax.jit(interop.function(module, "torch"))(x)
    np.testing.assert_allclose(closed, y.detach().cpu(), atol=1e-4)
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(found[name], parameter.grad.cpu(), atol=1e-4)


@gpu
def test_the_gradient_of_a_random_function_is_refused():
    dropout = interop.function(torch.nn.Dropout(), "torch")
    with pytest.raises(interop.UnsupportedError, match="draws random numbers"):
        jax.grad(lambda x: dropout(x).sum())(jnp.ones(8))


@gpu
@pytest.mark.parametrize("xp", [np, cupy], ids=["numpy", "cupy"])
def test_a_vjp_serves_both_callers(xp):
    sine = interop.function(xp.sin, xp, out=lambda x: x, vjp=lambda g, x: g * xp.cos(x))
    x = torch.tensor(VALUES, device="cuda", requires_grad=True)
    sine(x).sum().backward()
    np.testing.assert_allclose(x.grad.cpu(), np.cos(VALUES), atol=1e-4)
    found = jax.jit(jax.vmap(jax.grad(lambda x: sine(x).sum())))(jnp.asarray(VALUES))
    np.testing.assert_allclose(found, np.cos(VALUES), atol=1e-4)


@gpu
@STREAMS
def test_a_training_step_in_torch_waits_for_nothing(real, kind):
    wrapped = interop.function(lambda x, w: jnp.exp(x / 4096) * w, "jax")
    with real.torch.on(stream := real.stream(kind)):
        for k in range(3):
            x = real.torch.late(VALUES + k).requires_grad_()
            w = torch.full_like(x, 4096.0)
            torch.cuda._sleep(400_000_000)
            (gradient,) = torch.autograd.grad(wrapped(x, w).sum(), x)
            assert not k or real.is_busy(stream)
            np.testing.assert_allclose(gradient.cpu(), np.exp((VALUES + k) / 4096), rtol=1e-4)


@gpu
def test_host_tensors_stay_on_the_host_and_a_host_scalar_goes_along():
    wrapped = interop.function(lambda x, k: (x * k, jnp.ones(2)), "jax")
    assert [y.is_cuda for y in wrapped(torch.ones(3), torch.tensor(2.0))] == [False] * 2
    y, ones = wrapped(torch.ones(3, device="cuda"), torch.tensor(2.0))
    assert (y.is_cuda, ones.is_cuda, y.tolist()) == (True, True, [2] * 3)
    on_host = jax.device_put(VALUES, jax.devices("cpu")[0])
    found = jax.jit(interop.function(twice_and_one, "torch"))(on_host)
    np.testing.assert_array_equal(found, 2 * VALUES + 1)


@gpu
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_torchs_compiler(backend):
    wrapped = interop.function(jnp.tanh, "jax")

    def ours(x):
        return wrapped(interop.to(interop.compact(x.T), "torch", dtype="float16", scale=0.5))

    x = torch.tensor(VALUES / 999, device="cuda", requires_grad=True)
    found, expected = (
        torch.compile(ours, fullgraph=True, backend=backend)(x),
        (x.T / 2).half().tanh(),
    )
    gradients = [torch.autograd.grad(y.sum(), x) for y in (found, expected)]
    assert_same((found, gradients[0]), (expected, gradients[1]), 5e-3)


@gpu
def test_a_tracked_tensor_is_compacted_and_moved_with_its_gradient():
    x = torch.rand(300, 400, device="cuda", requires_grad=True)
    dense, moved = interop.compact(x.T), interop.to(x, "torch", device="cpu", scale=2)
    assert (dense.is_contiguous(), torch.equal(dense, x.T), moved.is_cpu) == (True, True, True)
    (dense.sum() + moved.sum()).backward()
    assert x.grad.unique().tolist() == [3]


@gpu
@pytest.mark.parametrize("result", ["int8", "uint32", "bfloat16", "float8_e4m3fn"])
def test_a_cast_of_a_tracer_has_our_kernels_values(result):
    values = np.append(VALUES.ravel() * 0.37, np.float32([np.nan, np.inf, -np.inf, -1e10, 1e10]))
    options = {"dtype": result, "scale": 1.1, "shift": -300.3}
    found = jax.jit(lambda x: interop.to(x, "jax", **options))(values)
    expected = interop.to(values, "numpy", **options)
    np.testing.assert_array_equal(np.asarray(found).astype(float), expected.astype(float))


@gpu
def test_an_exception_under_jit_reaches_the_caller_and_later_calls_work():
    failures = [KeyError("mine")]

    def fn(x):
        if failures:
            raise failures.pop()
        return twice_and_one(x)

    jitted = jax.jit(interop.function(fn, "torch", out=lambda x: x))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="mine"):
        jitted(jnp.asarray(VALUES)).block_until_ready()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    np.testing.assert_array_equal(jitted(jnp.asarray(VALUES)), 2 * VALUES + 1)


def test_a_call_in_a_graph_capture_is_refused(rig):
    tensor, wrapped = rig.torch.late(VALUES), interop.function(lambda x: x, rig.cupy.target)
    wrapped(tensor)
    interop.release_memory()
    with rig.capture():
        interop.compact(tensor)
        with pytest.raises(interop.UnsupportedError, match="graph would lack"):
            wrapped(tensor)


@gpu
def test_torchs_compiler_keeps_a_call_out_of_its_cuda_graphs():
    wrapped = interop.function(jnp.sin, "jax")
    step = torch.compile(lambda x: wrapped(x * 2) + 1, mode="reduce-overhead")
    for x in torch.rand(5, 8, device="cuda"):
        assert_same(step(x.clone()).clone(), torch.sin(x * 2) + 1)


@gpu
def test_a_constant_result_is_on_its_arguments_device():
    x = torch.ones(3, requires_grad=True)
    interop.function(jnp.floor, "jax")(x).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


@gpu
def test_a_callback_leaves_cupys_stream_current():
    doubled = jax.jit(interop.function(lambda x: 2 * x, "cupy", out=lambda x: x))
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        assert doubled(jnp.ones(3)).tolist() == [2, 2, 2]
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream.null.use()
