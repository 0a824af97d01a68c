"""Probes of a producer. Each returns a `Verdict`, or raises `Refusal` or `Wrong`."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop.check import structs
from interop.check.cases import BY_NAME, Case
from interop.check.consumer import Imported
from interop.check.importing import drop_while_raising
from interop.check.verdicts import (
    Outcome,
    Refusal,
    Verdict,
    Wrong,
    are_same,
    expect_values,
    may_refuse,
    own_values,
)

Maker = Callable[[NDArray[Any]], Any]

_NEWEST = (1, 3)
_PLAIN = BY_NAME["row-major"]


def _make(produce: Maker, array: NDArray[Any]) -> Any:
    """What a constructor does to the values is no fault of the export."""
    with may_refuse("not constructed: "):
        tensor = produce(array)
    own = own_values(tensor)
    if own is None or are_same(own, array):
        return tensor
    if (own.shape, own.tobytes()) == (array.shape, array.tobytes()):  # a type that NumPy lacks
        return tensor
    raise Refusal(f"not constructed: the library made {own.dtype} of shape {own.shape}")


def _capsule(tensor: Any, **options: Any) -> object:
    """Without options, the newest capsule that the producer has."""
    with may_refuse():
        try:
            return tensor.__dlpack__(**options or {"max_version": _NEWEST})
        except TypeError:
            if options:
                raise
            return tensor.__dlpack__()


def _judge(tensor: Any, expected: NDArray[Any], **options: Any) -> Verdict:
    """Two live exports that start at one address both share the tensor's memory."""
    with Imported(_capsule(tensor, **options)) as one, Imported(_capsule(tensor, **options)) as two:
        expect_values(one.values(), expected)
        asked = options.get("max_version", None if options else _NEWEST) or (0, 0)
        if one.version and asked[0] < 1:
            raise Wrong("a consumer that knows only legacy capsules got a versioned one")
        if one.version and one.version >= (1, 2) and expected.ndim and not one.tensor.strides:
            raise Wrong(f"the strides are null, which DLPack {one.version} forbids")
        shared = one.first == two.first
        if shared and expected.size and (one.flags & structs.COPIED or options.get("copy")):
            raise Wrong("an export that should be a copy shares the tensor's memory")
        if not shared and options.get("copy") is False:
            raise Wrong("the memory was copied under copy=False")
        detail = "DLPack {}.{}".format(*one.version) if one.version else "legacy capsule"
        return Verdict(Outcome.SHARED if shared or not expected.size else Outcome.COPIED, detail)


def leaves(produce: Maker, case: Case, dtype: str = "float32", **options: Any) -> Verdict:
    """The capsule holds the values, and is what the keywords ask for."""
    array, expected = case.build(dtype)
    return _judge(_make(produce, array), expected, **options)


def leaves_derived(produce: Maker, derive: Callable[[Any], Any], dtype: str = "float32") -> Verdict:
    """So does that of a view which the library makes itself."""
    array, expected = _PLAIN.build(dtype)
    tensor = _make(produce, array)
    with may_refuse("not constructed: "):
        derived = derive(tensor)
    return _judge(derived, derive(expected))


def names_its_device(produce: Maker, **options: Any) -> Verdict:
    """The capsule is on the device that was asked for, or else the one that was announced."""
    array, expected = _PLAIN.build()
    tensor = _make(produce, array)
    with may_refuse():
        wanted = options.get("dl_device") or tuple(tensor.__dlpack_device__())
    with Imported(_capsule(tensor, **options)) as imported:
        if imported.device != wanted:
            raise Wrong(f"the capsule is on device {imported.device}, and should be on {wanted}")
    return _judge(tensor, expected, **options)


def guards_read_only(produce: Maker, **options: Any) -> Verdict:
    """Read-only memory leaves with its flag, or as a copy."""
    array, expected = BY_NAME["read-only"].build()
    tensor = _make(produce, array)
    with Imported(_capsule(tensor, **options)) as imported:
        if imported.first == array.ctypes.data and not imported.flags & structs.READ_ONLY:
            raise Wrong("read-only memory was exported with no flag")
    return _judge(tensor, expected, **options)


def _watched(produce: Maker) -> tuple[Verdict, object, NDArray[Any], Callable[[], object]]:
    """A capsule whose tensor is gone, its values, and a weak reference to the source's memory."""
    array, expected = _PLAIN.build()
    tensor = _make(produce, array)
    return _judge(tensor, expected), _capsule(tensor), expected, weakref.ref(array.base)


def _expect_released(produce: Maker, memory: Callable[[], object]) -> None:
    _make(produce, _PLAIN.build().array)  # some libraries let go during their next call
    gc.collect()
    if memory() is not None:
        raise Wrong("the memory is still held after its last export was deleted")


def outlives_its_tensor(produce: Maker, delete: Callable[[Imported], None]) -> Verdict:
    """The capsule alone keeps the memory, until `delete` calls its deleter."""
    verdict, capsule, expected, memory = _watched(produce)
    imported = Imported(capsule)
    del capsule
    gc.collect()
    # These would take the place of memory that was freed too soon.
    others = [_make(produce, np.zeros_like(expected)) for _ in range(32)]
    others += [np.zeros_like(_PLAIN.build().array.base) for _ in range(32)]
    expect_values(imported.values(), expected)
    delete(imported)
    if delete is not Imported.delete_after_exit:
        _expect_released(produce, memory)
    return verdict


def frees_an_unused_capsule(produce: Maker) -> Verdict:
    """A capsule that nobody takes lets go of the memory, even while an exception propagates."""
    verdict, *capsules, _, memory = _watched(produce)
    drop_while_raising(capsules.pop)
    _expect_released(produce, memory)
    return verdict
