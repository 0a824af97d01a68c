"""Compiled. JAX arrays to views and back, by jaxlib's own DLPack calls where they work."""

import contextlib
import functools

import cython
import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from cython.cimports.interop.runtime.stream import Stream
from cython.cimports.interop.views._dlpack import import_ready
from cython.cimports.interop.views._view import View
from cython.cimports.interop.views.abi import CPU

from interop.device import HOST
from interop.errors import ShardedError, TransformedError, UnsupportedError
from interop.frameworks.jax import devices
from interop.runtime.stream import stream_on
from interop.views.protocols import read_dlpack


@cython.final
@cython.cclass
class Place:
    """What a warm call needs to know of one device."""

    key: cython.int
    number: object  # of a GPU; None on the host
    device: object
    compute: Stream
    arrivals: dict  # the streams that JAX waits for, by handle
    next_arrival: object
    export: object
    adopt: object


places = cython.declare(dict, {})  # by key
last_place = cython.declare(Place, None)
# A sharding is slow to hash, and a loop uses the same ones again.
last_sharding = cython.declare(object, None)
last_source = cython.declare(Place, None)


@cython.cfunc
def place_at(kind: cython.int, index: cython.int) -> Place:
    """None if jaxlib's own calls do not work."""
    global last_place
    key: cython.int = 2 * index + (kind != CPU)
    place: Place = (
        last_place if last_place is not None and last_place.key == key else places.get(key)
    )
    if place is None:
        device, private = devices.jax_device(kind, index), private_dlpack()
        if private is None:
            return None
        place = Place.__new__(Place)
        place.key, place.device, place.arrivals = key, device, {}
        place.export = private.buffer_to_dlpack_managed_tensor
        place.adopt = private.dlpack_managed_tensor_to_buffer
        if kind != CPU:
            place.number, place.compute = index, devices.compute_stream(index)
            place.next_arrival = device.get_stream_for_external_ready_events
        places[key] = place
    last_place = place
    return place


@cython.cfunc
def place_of(sharding: object) -> Place:
    global last_sharding, last_source
    if sharding is not last_sharding:
        device = devices.place_of(sharding)
        place: Place = None if device is None else place_at(device.type, device.id)
        last_source, last_sharding = place, sharding
        return place
    return last_source


def read(x, work_stream):
    try:
        place: Place = place_of(x.sharding)
        if place is not None:
            # Through a second array over the buffer, or x.delete() would abort the process.
            # Asking for it raises if `x` has been deleted.
            shard = x.addressable_data(0)
            if place.number is None:
                return import_ready(place.export(shard), None, None)
            stream: Stream = work_stream(place.number)
            return import_ready(place.export(shard, stream.current_handle()), stream, place.compute)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        pass  # the public way names the cause
    return read_publicly(x, work_stream)


def read_publicly(x, work_stream):
    refuse_unplain(x)
    try:
        return read_dlpack(x.addressable_data(0), work_stream)
    except jax.errors.JaxRuntimeError as error:
        if "DLPack" not in str(error):
            raise
        raise UnsupportedError(
            f"JAX cannot export an array of {x.dtype}; cast it with astype(), or use jax.device_get"
        ) from error


def refuse_unplain(x):
    if isinstance(x, jax.core.Tracer):
        raise TransformedError(
            f"this traced JAX array of shape {x.shape} has no buffer; convert it outside jit, grad "
            "and vmap, or wrap the other framework's code in interop.function"
        )
    if not isinstance(x, jax.Array):
        kind, remedy = "sparse", "pass x.todense()"
    elif jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
        kind, remedy = "random-key", "pass jax.random.key_data(x)"
    elif x.is_deleted():
        kind, remedy = "deleted or donated", "convert it before it is donated"
    elif len(x.sharding.device_set) > 1:
        raise ShardedError(
            f"this multi-device JAX array of shape {x.shape} has no one buffer; pass "
            "x.addressable_shards[i].data, or gather it with interop.to(x, 'numpy')"
        )
    else:
        return
    raise UnsupportedError(f"this {kind} JAX array of shape {x.shape} has no one buffer; {remedy}")


def wrap(view: View, /):
    if view.element.code.bits >= 8:
        return adopt(view)
    # JAX's DLPack takes no narrower type. Under jit too, the view must be read before we return.
    with jax.ensure_compile_time_eval():
        padded = adopt(view.as_strided(view.shape, view.strides, dtype="uint8"))
        return jax.lax.bitcast_convert_type(padded, view.dtype.name)[..., 0].block_until_ready()


@cython.cfunc
def adopt(view: View) -> object:
    place: Place = place_at(view.device_type, view.device_id)
    if place is None:
        return jnp.from_dlpack(view)
    if place.number is None:
        return place.adopt(view.legacy_capsule(None, None), place.device, None, None)
    handle = place.next_arrival()
    arrival = place.arrivals.get(handle)
    if arrival is None:
        arrival = place.arrivals[handle] = stream_on(place.number, handle, place.device)
    return place.adopt(view.legacy_capsule(arrival, place.compute), place.device, handle, None)


def follows_compute_stream(array, stream, /):
    """JAX reuses all its memory on that one stream."""
    return True


def keeps_wide():
    return bool(jax.config.jax_enable_x64)


@functools.cache
def private_dlpack():
    """jaxlib's own export and import, five times as fast, if a round trip through them works."""
    try:
        device = devices.jax_device(*HOST)
    except UnsupportedError:  # as with JAX_PLATFORMS=cuda
        device = jax.local_devices()[0]
    with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):
        private, values = jaxlib._jax, np.arange(6, dtype=np.float32).reshape(2, 3)
        with jax.ensure_compile_time_eval():
            array = jax.device_put(values, device).block_until_ready()
            capsule = private.buffer_to_dlpack_managed_tensor(array)
            back = private.dlpack_managed_tensor_to_buffer(capsule, device, None, None)
            if jax.device_get(back).tolist() == values.tolist():
                return private
    return None
