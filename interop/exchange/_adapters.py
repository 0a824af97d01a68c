"""Compiled. Finds the framework of a tensor or a target, in the form that compiled code reads."""

import dataclasses
from types import ModuleType

import cython
import numpy as np

from interop import dtypes
from interop.errors import UnsupportedError
from interop.exchange import pytrees, trees
from interop.frameworks import dlpack, registry
from interop.frameworks.record import LAYOUTS, MEMORY_USES
from interop.views import protocols

# Inside a container these are plain leaves, though some of them have buffers.
PLAIN = cython.declare(tuple, (str, bytes, int, float, complex, type(None)))

Scalar = cython.declare(object, np.generic)
adapters = cython.declare(dict, {})
origins = cython.declare(dict, {})  # by type; None for a container, or UNSETTLED
goals = cython.declare(dict, {})
# The type alone does not say whether its objects are tensors or containers.
UNSETTLED = cython.declare(object, object())


@cython.final
@cython.cclass
class Adapter:
    def __init__(self, framework):
        needs = self.needs = framework.needs
        self.framework, self.read, self.wrap = framework, framework.read, framework.wrap
        self.anchor, self.immutable = framework.anchor, framework.immutable
        self.allocate_host, self.host_number = framework.allocate_host, framework.host_number
        self.requires_grad, self.written = framework.requires_grad, framework.written
        self.alias, self.allocate = framework.alias, framework.allocate
        self.current_stream, self.record_stream = framework.current_stream, framework.record_stream
        self.layouts, self.memory = LAYOUTS.index(needs.layouts), MEMORY_USES.index(needs.memory)
        self.has_host, self.has_cuda = needs.host_align is not None, needs.cuda_align is not None
        self.host_align, self.cuda_align = needs.host_align or 1, needs.cuda_align or 1
        self.least_rank, self.most_rank = needs.ranks[0], needs.ranks[-1]
        self.aligned_elements, self.plain_booleans = needs.aligned_elements, needs.plain_booleans
        self.limits_strides, self.writes_rows = needs.largest_stride < 1 << 62, needs.writes_rows
        self.canonical, self.is_view = needs.canonical, not framework.tensor_types
        self.objection, self.dtype_uses = needs.objection, {}


unattached = Adapter(dlpack.UNATTACHED)
# A loop asks for the same ones again.
last_type = cython.declare(object, None)
last_origin = cython.declare(Adapter, None)
last_target = cython.declare(object, None)
last_goal = cython.declare(Adapter, None)


def register(framework):
    """Add a framework as a source and a target. A later one of the same name replaces it."""
    global last_type, last_target, last_goal
    registry.add(framework)
    last_type = last_target = last_goal = None
    origins.clear()
    goals.clear()


@cython.cfunc
def adapter_for(framework: object) -> Adapter:
    return adapters.get(framework) or adapters.setdefault(framework, Adapter(framework))


@cython.cfunc
def origin_of(x: object) -> Adapter:
    """The adapter that reads `x`, or None if it is a container."""
    global last_type, last_origin
    if type(x) is last_type:
        return last_origin
    origin = origins.get(type(x), False)
    if origin is False:
        origin = origin_of_type(type(x))
        if len(origins) > 1024:  # some programs make types without end
            origins.clear()
        origins[type(x)] = origin
    if type(origin) is Adapter:
        last_type, last_origin = type(x), cython.cast(Adapter, origin)
    if origin is UNSETTLED:
        return None if is_container(x) else unattached
    return cython.cast(Adapter, origin)


@cython.cfunc
def origin_of_type(kind: object) -> object:
    framework = registry.of_type(kind)
    if framework is not None:
        return adapter_for(framework)
    if kind in (dict, list, tuple):
        return None
    is_builtin = kind.__module__ == "builtins" and not trees.is_container_type(kind)
    return unattached if is_builtin or protocols.is_tensor_type(kind) else UNSETTLED


@cython.cfunc
def is_container(x: object) -> cython.bint:
    if protocols.is_tensor_instance(x):
        return False
    if not trees.is_container_type(type(x)):
        return pytrees.is_registered(x)
    # A dataclass with no tensor in it may stand for one, as a zarr array does.
    if dataclasses.is_dataclass(x) and hasattr(type(x), "__array__"):
        return bool(trees.Tree(x, classify_by_type, False).tensors)
    return True


def classify_by_type(node):
    return None if trees.is_container_type(type(node)) else classify_own(node)


@cython.cfunc
def single_origin(x: object) -> Adapter:
    origin: Adapter = origin_of(x)
    if origin is None:
        raise UnsupportedError(
            f"one tensor is needed here, and not a {type(x).__name__}; pass each tensor in it, or "
            "make one with numpy.asarray"
        )
    return origin


@cython.cfunc
def goal_of(target: object) -> Adapter:
    """The adapter that a name, a module or a type stands for, or None for anything else."""
    global last_target, last_goal
    if target is last_target:
        return last_goal
    if type(target) is not str and not isinstance(target, (str, ModuleType, type)):
        return None
    goal = goals.get(target)
    if goal is None:
        goal = goals[target] = adapter_for(registry.of_target(target))
    last_target, last_goal = target, cython.cast(Adapter, goal)
    return last_goal


@cython.ccall
def classify(node):
    """True for a tensor, False for a plain leaf, None for a container."""
    origin: Adapter = origin_of(node)
    if origin is None:
        return None
    if origin is not unattached or type(node) in PLAIN:
        return origin is not unattached
    if isinstance(node, Scalar):  # of numbers, those of ml_dtypes included
        return node.dtype.name in dtypes.BY_NAME
    return not isinstance(node, PLAIN) and protocols.is_tensor(node)


def classify_own(node):
    """The same, where each tensor stays in its framework: a NumPy scalar has none."""
    return False if origin_of(node) is unattached and isinstance(node, Scalar) else classify(node)
