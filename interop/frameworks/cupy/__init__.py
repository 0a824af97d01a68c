"""CuPy."""

import contextlib
from collections.abc import Iterator

import cupy

from interop import dtypes
from interop.frameworks.cupy import _arrays
from interop.frameworks.record import Framework, Needs
from interop.runtime import cuda, gpus
from interop.runtime.stream import Stream

_BEFORE_14 = int(cupy.__version__.partition(".")[0]) < 14


def _is_capturing() -> bool:
    if not gpus.available():
        return False
    return cuda.is_capturing(gpus.default_stream(gpus.runtime().current_device()))


@contextlib.contextmanager
def _use_stream(stream: Stream) -> Iterator[None]:
    from interop.runtime.cupy_runtime import using

    with cupy.cuda.Device(stream.device), using(stream):
        yield


FRAMEWORK = Framework(
    name="cupy",
    tensor_types=(cupy.ndarray,),
    read=_arrays.read,
    wrap=_arrays.wrap,
    needs=Needs(
        dtypes=dtypes.STANDARD if _BEFORE_14 else dtypes.STANDARD | {"bfloat16"},
        ranks=range(33 if _BEFORE_14 else 65),
        layouts="any",
        canonical=False,
        host_align=None,
        cuda_align=1,
    ),
    current_stream=gpus.default_stream,
    use_stream=_use_stream,
    is_capturing=_is_capturing,
    allocate=_arrays.allocate,
)
