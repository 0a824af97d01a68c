"""JAX."""

import jax

from interop import dtypes
from interop.frameworks.jax import _arrays, devices
from interop.frameworks.record import Framework, Needs

_SUB_BYTE = frozenset({"float4_e2m1fn", "int2", "int4", "uint2", "uint4"})


class _Sparse:
    """Matches JAX's sparse arrays without loading their experimental package."""

    @classmethod
    def __subclasscheck__(cls, kind: type) -> bool:
        return any(base.__name__ == "JAXSparse" for base in kind.__mro__)


FRAMEWORK = Framework(
    name="jax",
    tensor_types=(jax.Array, jax.core.Tracer, _Sparse()),  # type: ignore[arg-type]
    read=_arrays.read,
    wrap=_arrays.wrap,
    immutable=True,
    host_number=devices.host_number,
    record_stream=_arrays.follows_compute_stream,
    needs=Needs(
        dtypes=dtypes.STANDARD | dtypes.FLOAT8 | _SUB_BYTE | {"bfloat16"},
        layouts="row-major",  # it imports other dense orders, and device_put then scrambles them
        host_align=64,
        cuda_align=16,
        memory="assumes-frozen",
        copied=_SUB_BYTE,
        narrowed=dtypes.WIDE,
        keeps_wide=_arrays.keeps_wide,
        sub_byte="padded",
    ),
)
