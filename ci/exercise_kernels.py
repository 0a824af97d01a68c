"""Copies and casts every layout class on a GPU, alone and batched, for compute-sanitizer."""

import cupy
import numpy as np

import interop
from interop.bench.cases import draw
from interop.cast import Cast, arithmetic
from interop.copying.cuda import _launch
from interop.copying.cuda._cast import run_cast
from interop.copying.host import _cast as host_cast
from interop.dtypes import BY_NAME
from interop.runtime import gpus

# By the size of an element: the type that it is read as, and the type that it becomes.
CASTS = {
    1: ("uint8", "float16"),
    2: ("bfloat16", "float8_e4m3fn"),
    4: ("float32", "bfloat16"),
    8: ("int64", "int32"),
    16: ("complex128", "complex64"),
}

# Each tensor gets an allocation of its own exact size, so that a stray access is seen.
cupy.cuda.set_allocator(None)

rng = np.random.default_rng(0)
sources, hosts = [], []
for case in [*draw(0, 1 << 20), *draw(0, 2000)]:
    storage = rng.integers(0, 256, case.storage_size * case.itemsize, np.uint8)
    host = case.over(storage)
    first = cupy.asarray(storage).data + case.offset * case.itemsize
    sources.append(cupy.ndarray(host.shape, host.dtype, first, host.strides))
    hosts.append(host)

expected = [host.tobytes() for host in hosts]
for results in ([interop.compact(source) for source in sources], interop.compact(sources)):
    if [result.get().tobytes() for result in results] != expected:
        raise SystemExit("a copy has wrong values")
print(f"{len(sources)} layouts copied correctly, alone and in a batch")

stream = gpus.default_stream(cupy.cuda.Device().id)
# Batched or not, checked or not, and the elements from one result to the next.
for batch, checked, step in ((None, False, 1), ({}, False, 1), (None, True, 1), (None, False, 2)):
    outputs = []
    for index, (source, host) in enumerate(zip(sources, hosts, strict=True)):
        source_type, result_type = (BY_NAME[name] for name in CASTS[host.itemsize])
        axis = index % host.ndim
        scale = rng.normal(size=host.shape[axis]).astype(arithmetic(source_type, result_type).name)
        cast = Cast(source_type, result_type, scale=scale.tobytes(), checked=checked)
        wanted = np.zeros((*host.shape, step * result_type.bits // 8), np.uint8)
        result = cupy.zeros(wanted.shape, np.uint8)
        axes = list(zip(host.shape, wanted.strides[:-1], host.strides, strict=True))
        job = axes, wanted.strides[axis] if host.shape[axis] > 1 else 0, cast
        saturates = host_cast.run(wanted.ctypes.data, host.ctypes.data, *job)
        if run_cast(result.data.ptr, source.data.ptr, *job, stream, batch) != saturates:
            raise SystemExit("a cast is wrong about saturation")
        outputs.append((result, wanted))
    if batch:
        _launch.run_batch(batch, stream)
    if not all(np.array_equal(result.get(), wanted) for result, wanted in outputs):
        raise SystemExit("a cast has other bits than the host's")
print(f"{len(sources)} layouts cast correctly: alone, in a batch, checked and around gaps")
