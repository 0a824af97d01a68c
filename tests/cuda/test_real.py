"""What only real frameworks on a real GPU can show."""

import os
import subprocess
import sys
import threading

import cupy
import jax
import ml_dtypes
import numpy as np
import pytest
import torch

import interop
from interop.runtime import cuda, gpus

pytestmark = pytest.mark.gpu
VALUES = np.arange(1, 1 + 40 * 56, dtype=np.float32).reshape(40, 56)


def test_results_come_from_the_targets_allocators():
    source = cupy.asarray(VALUES).T
    pool = cupy.get_default_memory_pool()
    before = torch.cuda.memory_allocated(), pool.used_bytes()
    tensor = interop.to(source, "torch", order="C")
    assert torch.cuda.memory_allocated() >= before[0] + VALUES.nbytes
    assert pool.used_bytes() <= before[1]
    assert tensor.untyped_storage().resizable()
    assert isinstance(interop.compact(source).data.mem, cupy.cuda.memory.PooledMemory)


@pytest.mark.parametrize(
    "name", ["bool", "uint16", "float16", "bfloat16", "float8_e4m3fn", "complex64", "int32"]
)
def test_dtypes_cross_bit_for_bit(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = np.random.default_rng(0).integers(0, 2 if name == "bool" else 256, (16, 64), np.uint8)
    values = tensor = bits.view(dtype).T
    for target in ("torch", "jax", "cupy", "jax", "torch"):
        if not (target == "cupy" and name.startswith("float8")):
            tensor = interop.to(tensor, target, device="cuda")
    assert tensor.dtype == getattr(torch, name)
    assert tensor.contiguous().view(torch.uint8).cpu().numpy().tobytes() == values.tobytes()


def test_float4_reaches_jax_and_comes_back():
    values = np.arange(-6, 6).astype(ml_dtypes.float4_e2m1fn).reshape(3, 4)
    array = interop.to(interop.to(values, "torch", device="cuda"), "jax")
    np.testing.assert_array_equal(np.asarray(array.astype("float32")), values.astype("float32"))
    assert interop.to(array, "numpy").tobytes() == values.tobytes()


def test_jax_computes_on_a_transpose():
    tensor = torch.tensor(VALUES, device="cuda").T
    array = interop.to(tensor, "jax", readonly=True)
    np.testing.assert_array_equal(jax.jit(lambda x: (x * 2).ravel())(array), 2 * VALUES.T.ravel())


def test_lazy_bits_on_the_gpu():
    negated = torch.tensor([1 + 2j, 3 - 4j], device="cuda").conj().imag
    assert interop.to(negated, "cupy").tolist() == [-2, 4]


def test_cupys_negative_strides_survive_its_own_capsule():
    array = cupy.arange(12, dtype="uint32").reshape(3, 4).T[::-1]
    assert interop.view(array.__dlpack__()).strides == (-1, 4)
    assert torch.from_dlpack(interop.view(array)).tolist() == array.tolist()


def test_pinned_memory_is_shared_on_the_host():
    pinned = torch.tensor(VALUES).pin_memory()
    assert interop.to(pinned, "numpy", copy=False).ctypes.data == pinned.data_ptr()
    assert interop.to(pinned, "jax", copy=False).unsafe_buffer_pointer() == pinned.data_ptr()
    sharding = jax.numpy.zeros(1).sharding.with_memory_kind("pinned_host")
    np.testing.assert_array_equal(interop.to(jax.device_put(VALUES, sharding), "torch"), VALUES)


def test_the_cuda_array_interface_both_ways():
    view = interop.view(torch.tensor(VALUES, device="cuda").T)
    assert cupy.asarray(view).data.ptr == view.ptr
    np.testing.assert_array_equal(cupy.asarray(view).get(), VALUES.T)
    array = jax.numpy.asarray(VALUES).block_until_ready()
    holder = type("Holder", (), {"__cuda_array_interface__": array.__cuda_array_interface__})()
    assert interop.view(holder).readonly
    assert interop.to(holder, "torch").data_ptr() != array.unsafe_buffer_pointer()


def test_device_objects():
    for device in (torch.device("cuda"), cupy.cuda.Device(0), jax.devices()[0]):
        assert str(interop.to(VALUES, "dlpack", device=device).device) == "cuda:0"


def test_past_two_to_the_31_bytes():
    numbers = cupy.arange(2 * (2**28 + 1), dtype="int32").view("complex64")
    dense = interop.compact(numbers.real).view("int32")
    assert bool((dense == cupy.arange(0, 2 * dense.size, 2, dtype="int32")).all())


def test_28_reversed_axes():
    source = cupy.arange(2**28, dtype="int32").reshape((2,) * 28).T
    assert bool((interop.compact(source) == source).all())


def test_a_thread_that_has_made_no_cuda_call():
    source, results = torch.tensor(VALUES, device="cuda").T, []
    interop.compact(source)
    thread = threading.Thread(target=lambda: results.append(interop.compact(source)))
    thread.start()
    thread.join()
    assert torch.equal(results[0], source)


def test_a_stream_set_by_use_stays_current():
    stream = cupy.cuda.Stream().use()
    try:
        interop.to(VALUES, "cupy", stream=torch.cuda.Stream())
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream.null.use()


def test_out_of_memory():
    source = torch.ones(1, device="cuda").expand(1 << 20, 1 << 20)
    with pytest.raises(torch.OutOfMemoryError):
        interop.compact(source)
    with pytest.raises(MemoryError):
        interop.to(source, "cupy", order="C")
    assert interop.compact(source[:2, :2]).tolist() == [[1, 1], [1, 1]]


def test_a_failed_compile_names_its_remedy():
    with pytest.raises(interop.InteropError, match="did not compile"):
        gpus.numbered(0).launch(("--no-such-option",), 1, 1, 0, 1)


@pytest.mark.parametrize(
    "script",
    [
        # A download without torch, with memory still held at exit.
        "x = cupy.arange(6).reshape(2, 3).T\n"
        "assert interop.to(x, 'numpy').tolist() == [[0, 3], [1, 4], [2, 5]]\n"
        "kept = interop.view(x.__dlpack__())\n"
        "assert 'torch' not in sys.modules",
        # The thread's first CUDA call is one of ours.
        "import numpy\nx = interop.to(numpy.ones((2, 3)).T, 'cupy', order='C')\n"
        "x += 1\nassert x.sum() == 12",
        # torch's first CUDA tensor is one of ours.
        "import torch\nassert (interop.to(cupy.arange(3), 'torch') + 1).tolist() == [1, 2, 3]",
    ],
)
@pytest.mark.parametrize("per_thread", ["0", "1"])
def test_in_a_fresh_process(script, per_thread):
    run_script(script, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread)


def run_script(script, **settings):
    environment = os.environ | settings
    command = [sys.executable, "-c", f"import sys, cupy, interop\n{script}"]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.returncode, "Exception" in finished.stderr) == (0, False), finished.stderr


def test_a_shared_tensor_cannot_grow_until_the_share_ends():
    tensor = torch.tensor(VALUES, device="cuda")
    array = interop.to(tensor, "cupy")
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.view(-1).resize_(1 << 22)
    np.testing.assert_array_equal(array.get(), VALUES)
    del array
    assert tensor.untyped_storage().resizable()


def test_jaxs_compute_stream_is_known():
    from interop.frameworks.jax.devices import compute_stream

    assert compute_stream(0).handle > 2


def test_jax_with_no_cpu_backend():
    run_script(
        "import jax\n"
        "array = interop.to(cupy.arange(6, dtype='float32'), 'jax')\n"
        "assert interop.to(array * 2, 'cupy').sum() == 30",
        JAX_PLATFORMS="cuda",
    )


def test_torchs_generic_stream_is_a_stream():
    stream = torch.Stream("cuda")
    view = interop.view(torch.ones(3, device="cuda"), stream=stream)
    with stream:
        assert view.stream == torch.cuda.current_stream().cuda_stream


def test_a_result_outlives_a_stream_of_another_library():
    run_script(
        "import torch\n"
        "cupy.cuda.set_allocator(cupy.cuda.malloc_async)\n"
        "source = cupy.arange(6).reshape(2, 3).T\n"
        "for target, make in [('torch', cupy.cuda.Stream), ('cupy', torch.cuda.Stream)] * 40:\n"
        "    result = interop.to(source, target, order='C', stream=make())\n"
        "    torch.cuda.synchronize()\n"
        "    assert result.tolist() == source.tolist()\n"
        "    torch.cuda.empty_cache()",
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
    )


def test_a_context_of_the_callers_own_stays_current():
    run_script(
        "source = cupy.arange(6).reshape(2, 3).T\n"
        "own = cupy.cuda.driver.ctxCreate(0)\n"
        "result = interop.compact(source)\n"
        "assert cupy.cuda.driver.ctxGetCurrent() == own"
    )


def test_the_driver_fences_a_whole_device():
    if cupy.cuda.runtime.driverGetVersion() < 12050:
        pytest.skip("needs CUDA 12.5")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(60_000_000)
    fence = cuda.record_device(0)
    assert not cuda.is_done(fence)
    cuda.synchronize(fence)
    assert stream.query()


@pytest.mark.parametrize("readonly", [False, True])
def test_an_imported_array_may_be_given_to_a_donating_step(readonly):
    run_script(
        "import jax, torch\n"
        "tensor = torch.ones(1000, device='cuda')\n"
        "for step, expected in ((lambda x: x + 1, 2000), (lambda x: x[:2] + 1, 4)):\n"
        f"    array = interop.to(tensor, 'jax', readonly={readonly})\n"
        "    assert jax.jit(step, donate_argnums=0)(array).sum() == expected\n"
        "assert tensor.sum() == 1000"
    )
