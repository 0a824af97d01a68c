"""JAX."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np

from interop import dtypes
from interop._dlpack import read_capsule
from interop._view import View, from_pointer
from interop.device import CPU, HOST
from interop.errors import UnsupportedError
from interop.frameworks.record import Framework, Needs
from interop.protocols import WorkStream, read_dlpack

# JAX's DLPack takes none of these, so they go in as bytes.
_SUB_BYTE = frozenset({"float4_e2m1fn", "int2", "int4", "uint2", "uint4"})


def _refuse_unplain(x: Any) -> None:
    if isinstance(x, jax.core.Tracer):
        kind, remedy = "traced", "convert it outside jit, grad and vmap, or in jax.pure_callback"
    elif not isinstance(x, jax.Array):
        kind, remedy = "sparse", "pass x.todense()"
    elif jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
        kind, remedy = "random-key", "pass jax.random.key_data(x)"
    elif x.is_deleted():
        kind, remedy = "deleted or donated", "convert it before it is donated"
    elif len(x.sharding.device_set) > 1:
        kind, remedy = "multi-device", "pass x.addressable_shards[i].data or jax.device_get(x)"
    else:
        return
    raise UnsupportedError(f"this {kind} JAX array of shape {x.shape} has no one buffer; {remedy}")


def _read_publicly(x: Any, work_stream: WorkStream) -> View:
    _refuse_unplain(x)
    try:
        return read_dlpack(x, work_stream)
    except jax.errors.JaxRuntimeError as error:
        if "DLPack" not in str(error):
            raise
        raise UnsupportedError(
            f"JAX cannot export an array of {x.dtype}; cast it with astype(), or use jax.device_get"
        ) from error


def _read(x: Any, work_stream: WorkStream) -> View:
    export = _shortcuts()[0]
    try:
        # platform() of a deleted array crashes.
        on_host = not x.is_deleted() and x.platform() == "cpu" and x.sharding.num_devices == 1
        capsule = export(x) if export and on_host else None
    except (AttributeError, RuntimeError, TypeError, ValueError):
        capsule = None  # the public way names the cause
    return _read_publicly(x, work_stream) if capsule is None else read_capsule(capsule)


def _wrap(view: View) -> jax.Array:
    name, adopt = view.dtype.name, _shortcuts()[1]
    if name in _SUB_BYTE:
        padded = jnp.from_dlpack(view._with_layout(view.layout, dtypes.BY_NAME["uint8"])._tame())
        return jax.lax.bitcast_convert_type(padded, name)[..., 0].block_until_ready()
    if name in dtypes.WIDE and not _keeps_wide():
        return jnp.from_dlpack(view).block_until_ready()
    if adopt is not None and view.__dlpack_device__()[0] == CPU:
        return adopt(view._capsule(False))
    return jnp.from_dlpack(view)


def _keeps_wide() -> bool:
    return bool(jax.config.jax_enable_x64)  # type: ignore[attr-defined]


@functools.cache
def _shortcuts() -> tuple[Callable[[Any], object] | None, Callable[[object], jax.Array] | None]:
    """jaxlib's own export and import on the host, five times as fast, if a round trip works."""
    try:
        private: Any = jaxlib._jax
        device = jax.local_devices(backend="cpu")[0]

        def adopt(capsule: object) -> Any:
            return private.dlpack_managed_tensor_to_buffer(capsule, device, None, None)

        values = np.arange(6, dtype=np.float32)
        source = from_pointer(
            values.ctypes.data, (3, 2), (1, 3), dtypes.as_dtype("f4"), HOST, values
        )
        array = adopt(source._capsule(False))
        back = read_capsule(private.buffer_to_dlpack_managed_tensor(array))
        if np.asarray(array).tolist() == np.asarray(back).tolist() == [[0, 3], [1, 4], [2, 5]]:
            return private.buffer_to_dlpack_managed_tensor, adopt
    except (AttributeError, RuntimeError, TypeError, ValueError):
        pass
    return None, None


class _Sparse:
    """Matches JAX's sparse arrays without loading their experimental package."""

    @classmethod
    def __subclasscheck__(cls, kind: type) -> bool:
        return any(base.__name__ == "JAXSparse" for base in kind.__mro__)


FRAMEWORK = Framework(
    name="jax",
    tensor_types=(jax.Array, jax.core.Tracer, _Sparse()),  # type: ignore[arg-type]
    read=_read,
    wrap=_wrap,
    immutable=True,
    needs=Needs(
        dtypes=dtypes.STANDARD | dtypes.FLOAT8 | _SUB_BYTE | {"bfloat16"},
        # Before 0.8 another axis order is refused, or accepted and then misread under jit.
        layouts="dense" if jax.version.__version_info__ >= (0, 8) else "row-major",
        host_align=64,
        cuda_align=16,
        memory="assumes-frozen",
        copied=_SUB_BYTE,
        narrowed=dtypes.WIDE,
        keeps_wide=_keeps_wide,
        sub_byte="padded",
    ),
)
