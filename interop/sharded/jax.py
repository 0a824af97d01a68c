"""JAX's arrays on several devices."""

import functools
import sys
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from interop.device import CUDA, Device, as_device
from interop.errors import ArgumentError, ShardedError, UnsupportedError
from interop.frameworks.jax import FRAMEWORK
from interop.frameworks.jax.devices import compute_stream
from interop.runtime import gpus
from interop.sharded.record import Order, Placing, Sharded
from interop.sharded.split import Block, Grid, Sizes, Split

_Spec: Any = PartitionSpec  # whose constructor has no types
# From JAX 0.12.1, the terms of a sum are one array, with a leading axis for each summed mesh axis.
_STACKS_TERMS = jax.__version_info__ >= (0, 12, 1)
_START = (
    "before any other use of JAX, call jax.distributed.initialize(address, world_size, rank) with "
    "torch's world size and rank"
)


def is_sharded(x: Any, or_on_a_mesh: bool) -> bool:
    """`or_on_a_mesh` counts a mesh of one device too."""
    if isinstance(x, jax.core.Tracer) or not isinstance(x, jax.Array) or x.is_deleted():
        return False
    return x.sharding.num_devices > 1 or (or_on_a_mesh and isinstance(x.sharding, NamedSharding))


def check_ranks() -> None:
    """JAX's processes must be torch's ranks. To learn any other mapping would take a collective."""
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_initialized():
        raise UnsupportedError("torch has no ranks; call torch.distributed.init_process_group")
    _check_rank(dist.get_rank(), dist.get_world_size())


@functools.cache
def _check_rank(rank: int, count: int) -> None:
    # Counting the processes would start JAX, and make it too late for the remedy.
    if count > 1 and not jax.distributed.is_initialized():
        raise UnsupportedError(f"torch has {count} ranks, and JAX knows of one process; {_START}")
    if (jax.process_index(), jax.process_count()) != (rank, count):
        raise UnsupportedError(
            f"torch's rank {rank} of {count} is JAX's process {jax.process_index()} of "
            f"{jax.process_count()}; {_START}"
        )


@functools.lru_cache(64)
def grid_of(mesh: Mesh) -> Grid:
    ranks = tuple(device.process_index for device in mesh.devices.flat)
    if len(set(ranks)) < len(ranks):
        raise ShardedError(
            "the JAX mesh has several devices of one process, and torch has one for each rank; run "
            "a process for each device, or leave mesh= out to gather an array of one process"
        )
    return Grid(tuple(mesh.axis_names), mesh.devices.shape, ranks)


class Shards(Sharded):
    framework = "jax"
    reducing = "jax.sharding.reshard(x, jax.NamedSharding(x.sharding.mesh, jax.P()))"
    unsharding = (
        "pass mesh= for a torch DTensor, or x.addressable_shards[i].data, or gather it with "
        "jax.experimental.multihost_utils.process_allgather(x, tiled=True)"
    )

    def __init__(self, x: jax.Array) -> None:
        sharding = x.sharding
        self.tensor, self.shape, self.pending = x, x.shape, frozenset()
        spec: Any = getattr(sharding, "spec", None)
        if getattr(spec, "unreduced", None):
            kind = getattr(spec, "unreduced_kind", None)
            self.pending = frozenset({"sum" if kind is None else kind.name})
            self.unsharding = f"pass {self.reducing}"  # JAX gathers no terms
        self._count = len(sharding.addressable_devices)
        self.is_replicated = sharding.is_fully_replicated and not self.pending
        self.is_at_hand = self._count > 0 and (self.is_replicated or x.is_fully_addressable)
        if self._count and self.pending and _STACKS_TERMS:
            (stacked,) = jax.typeof(x).lower_val(x)
            terms = [shard.data for shard in stacked.addressable_shards]
            self.shards = [_reshaped(term, term.shape[len(spec.unreduced) :]) for term in terms]
        elif self._count > 1:
            self.shards = [shard.data for shard in x.addressable_shards]
        elif self._count:
            self.shards = [x.addressable_data(0)]
        else:
            self.shards = [jax.device_put(np.zeros((0,) * x.ndim, x.dtype), jax.local_devices()[0])]

    def blocks(self) -> list[Block]:
        sharding = self.tensor.sharding
        if not self._count:
            return [(slice(0, 0),) * len(self.shape)]
        if self.pending:  # JAX gives no indices for terms
            sharding = NamedSharding(sharding.mesh, _Spec(*_partitions(sharding.spec)))
        indices = sharding.addressable_devices_indices_map(self.shape)
        return [
            tuple(
                slice(*part.indices(size)[:2])
                for part, size in zip(indices[shard.device], self.shape, strict=True)
            )
            for shard in self.shards
        ]

    def split(self) -> Split:
        if self.pending - {"sum"}:
            raise ShardedError(
                f"this JAX array of shape {self.shape} awaits a reduction other than a sum; pass "
                f"{self.reducing}"
            )
        return _split(self.tensor.sharding, len(self.shape))

    def holders(self) -> frozenset[int]:
        return frozenset(self.split().grid.ranks)

    def alike(self, device: Device | None, detach: bool) -> Placing:
        def join(shards: list[Any], order: Order) -> Any:
            if all(new is old for new, old in zip(shards, self.shards, strict=True)):
                return self.tensor
            sharding = self.tensor.sharding
            if self._count and sharding.memory_kind != shards[0].sharding.memory_kind:
                sharding = sharding.with_memory_kind(shards[0].sharding.memory_kind)
            return _joined(self.shape, sharding, shards)

        return Placing([as_device(shard.device) for shard in self.shards], join)


def _partitions(spec: Any) -> tuple[Any, ...]:
    return tuple(getattr(spec, "partitions", spec))


@functools.lru_cache(1024)
def _split(sharding: Any, rank: int) -> Split:
    if not isinstance(sharding, NamedSharding):
        raise ShardedError(
            f"this JAX array has a {type(sharding).__name__}, which names no mesh; give it a "
            "NamedSharding, by jax.device_put or jit's out_shardings"
        )
    grid = grid_of(sharding.mesh)
    cuts = [
        tuple(map(grid.names.index, each if isinstance(each, tuple) else [each]))
        if each is not None
        else ()
        for each in _partitions(sharding.spec)[:rank]
    ]
    summed = frozenset(map(grid.names.index, getattr(sharding.spec, "unreduced", ())))
    return Split(grid, (*cuts, *[()] * (rank - len(cuts))), summed)


@functools.lru_cache(64)
def _mesh(grid: Grid, place: Device, explicit: bool) -> Mesh:
    on_gpu = place.type == CUDA
    try:
        devices = jax.devices("cuda" if on_gpu else "cpu")
    except RuntimeError as error:
        raise UnsupportedError(
            f"JAX lacks the device of this DTensor ({error}); install its plugin, or pass device="
        ) from error
    if jax.process_count() == 1:
        devices = [device for device in devices if device.local_hardware_id == place.id] or devices
    firsts = {device.process_index: device for device in reversed(devices)}
    if on_gpu and len(firsts) < len(devices):
        raise UnsupportedError(
            "JAX has several GPUs in one process, and cannot tell which one a rank uses; pass "
            "local_device_ids=[local_rank] to jax.distributed.initialize, or a JAX mesh as mesh="
        )
    kind = jax.sharding.AxisType.Explicit if explicit else jax.sharding.AxisType.Auto
    chosen = np.reshape([firsts[rank] for rank in grid.ranks], grid.sizes)
    return Mesh(chosen, grid.names, axis_types=(kind,) * len(grid.names))


@functools.lru_cache(1024)
def _sharding(split: Split, mesh: Mesh) -> tuple[NamedSharding, Device | None]:
    """With the device of this process, if it has one there."""
    names = split.grid.names
    parts = [tuple(names[axis] for axis in axes) or None for axes in split.cuts]
    while parts and parts[-1] is None:
        parts.pop()
    summed = {names[axis] for axis in split.summed}
    if summed and not summed.issubset(mesh.explicit_axes):
        raise ShardedError(
            "JAX holds partial sums only along explicit axes; pass a mesh whose axis_types are "
            "AxisType.Explicit, leave mesh= out, or reduce the tensor first"
        )
    spec = _Spec(*parts, unreduced=summed) if summed else _Spec(*parts)
    return NamedSharding(mesh, spec), next(map(as_device, mesh.local_devices), None)


def _reshaped(shard: Any, shape: Sizes) -> Any:
    """JAX's own reshape would copy it."""
    view = FRAMEWORK.read(shard, lambda index: compute_stream(index) or gpus.default_stream(index))
    return jax.device_put(FRAMEWORK.wrap(view.reshape(shape)), shard.device, may_alias=True)


def _joined_terms(shape: Sizes, sharding: Any, shards: list[Any]) -> Any:
    whole = jax.ShapeDtypeStruct(shape, shards[0].dtype, sharding=sharding)  # type: ignore[no-untyped-call]
    kind: Any = jax.typeof(whole)
    (stacked,) = kind.lo_ty()
    terms = [_reshaped(shard, (1,) * (stacked.ndim - len(shape)) + shard.shape) for shard in shards]
    return kind.raise_val(
        _joined(stacked.shape, sharding.update(spec=stacked.sharding.spec), terms)
    )


def _joined(shape: Sizes, sharding: Any, shards: list[Any]) -> Any:
    if _STACKS_TERMS and isinstance(sharding, NamedSharding) and sharding.spec.unreduced:
        return _joined_terms(shape, sharding, shards)
    if sharding.addressable_devices:
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)
    return jax.make_array_from_single_device_arrays(shape, sharding, [], dtype=shards[0].dtype)


def placing(split: Split, source: Sharded, mesh: object, asked: Device | None) -> Placing:
    """Without a JAX mesh, it makes one on the kind of device that is asked for, or the source's."""
    if not isinstance(mesh, Mesh):
        mesh = _mesh(split.grid, asked or as_device(source.shards[0].device), bool(split.summed))
    elif asked is not None and asked.type != as_device(mesh.devices.flat[0]).type:
        raise ArgumentError(
            f"the JAX mesh is on {mesh.devices.flat[0].platform}; leave device= out"
        )
    sharding, device = _sharding(split, mesh)
    return Placing([device], lambda shards, order: _joined(source.shape, sharding, shards))
