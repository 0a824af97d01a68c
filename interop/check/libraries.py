"""How to call each library: nothing here says what to expect of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from interop.errors import ArgumentError


class Subject(NamedTuple):
    """Source code: lines that import a function, and an expression for it."""

    imports: str
    function: str


class Library(NamedTuple):
    imports: str
    consumer: str  # takes a __dlpack__ object or a capsule
    producer: str  # takes a NumPy array, and gives a tensor on the host


LIBRARIES = {
    "interop": Library(
        "import interop", "lambda x, **options: interop.to(x, 'numpy', **options)", "interop.view"
    ),
    "numpy": Library("import numpy", "numpy.from_dlpack", "numpy.asarray"),
    "torch": Library("import torch", "torch.from_dlpack", "torch.as_tensor"),
    "jax": Library(
        "import jax\njax.config.update('jax_platforms', 'cpu')",
        "jax.numpy.from_dlpack",
        "jax.numpy.array",
    ),
    "tensorflow": Library(
        "import tensorflow as tf\ntf.config.set_visible_devices([], 'GPU')",
        "tf.experimental.dlpack.from_dlpack",
        "tf.constant",
    ),
    "paddle": Library(
        "import paddle\npaddle.set_device('cpu')", "paddle.from_dlpack", "paddle.to_tensor"
    ),
    "onnxruntime": Library(
        "from onnxruntime import OrtValue", "OrtValue.from_dlpack", "OrtValue.ortvalue_from_numpy"
    ),
    "arrow": Library("from pyarrow import Tensor", "Tensor.from_dlpack", "Tensor.from_numpy"),
    "warp": Library(
        "import warp\nwarp.init()", "warp.from_dlpack", "lambda x: warp.array(x, device='cpu')"
    ),
    "mlx": Library("import mlx.core as mx", "mx.from_dlpack", "mx.array"),
    "tvm_ffi": Library("import tvm_ffi", "tvm_ffi.from_dlpack", "tvm_ffi.from_dlpack"),
}


def known(name: str) -> dict[str, Subject]:
    """A library's consumer and producer."""
    if name not in LIBRARIES:
        raise ArgumentError(
            f"{name!r} is not a known library; use one of {', '.join(LIBRARIES)}, or name your "
            "own consumer or producer as module:function"
        )
    imports, consumer, producer = LIBRARIES[name]
    return {"consumer": Subject(imports, consumer), "producer": Subject(imports, producer)}


def located(function: str | Callable[..., Any]) -> Subject:
    """A function that another process can import, or its "module:function"."""
    if isinstance(function, str):
        module, _, name = function.partition(":")
    else:
        module, name = (
            getattr(function, part, "") or "" for part in ("__module__", "__qualname__")
        )
    if module == "__main__" or not all(map(str.isidentifier, f"{module}.{name}".split("."))):
        raise ArgumentError(
            f"{function!r} is not a function that another process can import; define it at the "
            "top of a module, and name it as module:function"
        )
    return Subject(f"import {module}", f"{module}.{name}")
