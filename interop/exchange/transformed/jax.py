"""Conversions of JAX's tracers, as JAX operations that round and saturate as our kernels do."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from interop import dtypes
from interop.cast import NO_CODE, SMALL_FLOATS, arithmetic
from interop.dtypes import as_dtype
from interop.errors import UnsupportedError
from interop.exchange import reasons
from interop.exchange.transformed import Request
from interop.frameworks.jax import FRAMEWORK
from interop.frameworks.jax.devices import jax_device

_HALVES = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


def is_transformed(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def needs_copy(x: Any, request: Request) -> bool:
    return request.copy or request.dtype is not None


def convert(x: Any, request: Request) -> Any:
    long_axes = [axis for axis in request.axes or () if x.shape[axis] != 1]
    if long_axes != sorted(long_axes):
        raise reasons.only_rows(FRAMEWORK)
    x = lax.stop_gradient(x) if request.detach else x
    if request.dtype is not None:
        operands = [_as_operand(each) for each in (request.scale, request.shift)]
        x = _cast(
            _held_as(x, request), arithmetic(as_dtype(x.dtype), request.dtype).name, x, *operands
        )
    if request.device is not None:
        x = jax.device_put(x, jax_device(request.device.type, max(request.device.id, 0)))
    return jnp.copy(x) if request.copy else x


def device_of(tensors: list[Any]) -> object:
    return None


def stack(tensors: list[Any], axis: int) -> Any:
    return jnp.stack(tensors, axis)


def _as_operand(operand: Any) -> Any:
    if isinstance(operand, jax.core.Tracer):
        raise UnsupportedError("scale= and shift= cannot be traced; multiply and add in JAX")
    if operand is None:
        return None
    # Hashable, so that JAX takes it for a constant and does not narrow it.
    return operand.shape * (operand.size != 1), tuple(operand.ravel().tolist())


def _held_as(x: Any, request: Request) -> str:
    assert request.dtype is not None
    name = request.dtype.name
    if name not in _HALVES or FRAMEWORK.needs.keeps_wide():
        return name
    unscaled = request.scale is None and request.shift is None
    whole = x.dtype.name in dtypes.INTEGERS | {"bool"} and name in dtypes.INTEGERS
    if request.narrow or (unscaled and whole and np.can_cast(x.dtype, _HALVES[name])):
        return _HALVES[name]
    raise UnsupportedError(
        f"jax would narrow this cast of a traced {x.dtype} array to 32 bits; pass narrow=True to "
        "accept that, or turn on its 64-bit mode"
    )


def _constant(operand: Any, dtype: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.array(operand[1]).reshape(operand[0]).astype(dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 3, 4))
def _cast(result: str, work: str, x: Any, scale: Any, shift: Any) -> Any:
    with jax.enable_x64(True):  # for the steps between, whatever the caller's mode
        parts = [x.real, x.imag] if jnp.iscomplexobj(x) else [x]
        if scale is not None or shift is not None:
            parts = [part.astype(work) for part in parts]
        if scale is not None:
            # The select keeps XLA from fusing the two steps into one, which would round once.
            parts = [_quiet(part * _constant(scale, work)) for part in parts]
        if shift is not None:
            parts[0] = parts[0] + _constant(shift, work)
        if result == "bool":
            return functools.reduce(jnp.logical_or, [_widened(part) != 0 for part in parts])
        if result in dtypes.INTEGERS:
            return _to_integer(parts[0], result)
        if result not in dtypes.COMPLEX:
            return _to_float(parts[0], result)
        real, *imaginary = [_to_float(part, jnp.finfo(result).dtype.name) for part in parts]  # type: ignore[no-untyped-call]
        return lax.complex(real, imaginary[0] if imaginary else jnp.zeros_like(real))


@_cast.defjvp
def _cast_jvp(
    result: str, work: str, scale: Any, shift: Any, primals: tuple[Any], tangents: tuple[Any]
) -> tuple[Any, Any]:
    y, (tangent,) = _cast(result, work, primals[0], scale, shift), tangents
    if not jnp.issubdtype(y.dtype, jnp.inexact):
        return y, np.zeros(y.shape, jax.dtypes.float0)
    if tangent.dtype == jax.dtypes.float0:
        return y, jnp.zeros_like(y)
    if scale is not None:
        held = jax.dtypes.canonicalize_dtype(work)
        tangent = (tangent if jnp.iscomplexobj(tangent) else tangent.astype(held)) * _constant(
            scale, held
        )
    return y, tangent.astype(result)


def _quiet(x: Any) -> Any:
    return jnp.where(jnp.isnan(x), np.array(np.nan, x.dtype), x)


def _widened(x: Any) -> Any:
    return x.astype("float32") if x.dtype.name in SMALL_FLOATS else x


def _to_integer(x: Any, result: str) -> Any:
    limits = np.iinfo(result)
    if x.dtype.name in dtypes.INTEGERS:
        own, number = np.iinfo(x.dtype), x.dtype.type
        x = jnp.clip(x, number(max(limits.min, own.min)), number(min(limits.max, own.max)))
    elif x.dtype != bool:
        # StableHLO leaves a conversion out of range undefined.
        x = _widened(x)
        under, over = x <= float(limits.min), x >= float(limits.max + 1)
        inside = jnp.where(under | over | jnp.isnan(x), 0, x).astype(result)
        lowest, highest = np.array([limits.min, limits.max], result)
        return jnp.where(under, lowest, jnp.where(over, highest, inside))
    return x.astype(result)


def _to_float(x: Any, result: str) -> Any:
    if result not in SMALL_FLOATS:
        return _quiet(x.astype(result))
    x = (
        _rounded_to_odd(x)
        if x.dtype.itemsize >= 4 and x.dtype != "float32"
        else x.astype("float32")
    )
    if result == "float8_e8m0fnu":  # only an exponent, and ties go up
        bits = lax.bitcast_convert_type(x, "int32")
        code = jnp.where(bits > 0, jnp.minimum((bits.astype("uint32") + (1 << 22)) >> 23, 254), 255)
        return lax.bitcast_convert_type(jnp.where(jnp.isnan(x), 255, code).astype("uint8"), result)
    if SMALL_FLOATS[result][3] == NO_CODE:  # it has no infinity
        largest = float(jnp.finfo(result).max)  # type: ignore[no-untyped-call]
        x = jnp.clip(x, -largest, largest)
    return _quiet(x).astype(result)


def _rounded_to_odd(x: Any) -> Any:
    """As float32, with the last bit set if any was lost, so that rounding it again is exact."""
    if x.dtype.name in ("int64", "uint64"):
        x = jnp.where(abs(x.astype("float64")) < 2.0**53, x, _sticky(x, 11))
    bits = lax.bitcast_convert_type(x.astype("float64"), "uint64")
    return lax.bitcast_convert_type(_sticky(bits, 29), "float64").astype("float32")


def _sticky(bits: Any, lost: int) -> Any:
    low = bits & bits.dtype.type((1 << lost) - 1)
    return (bits - low) | ((low != 0).astype(bits.dtype) << lost)
