import sys
from dataclasses import replace
from types import ModuleType

import numpy as np
import pytest

import interop
from interop.frameworks import registry


class Boxed:
    """The tensor of a framework that interop has never heard of."""

    def __init__(self, source):
        self.array = np.from_dlpack(source)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


BOXES = interop.Framework(
    name="boxes",
    tensor_types=(Boxed,),
    wrap=Boxed,
    needs=interop.Needs(dtypes=frozenset({"float64"}), host_align=0, ranks=range(1, 3)),
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    interop.register(BOXES)


def test_it_is_a_target_by_name_and_by_module():
    x = np.arange(6.0).reshape(2, 3)
    for target in ("boxes", ModuleType("boxes")):
        assert interop.to(x, target).array.ctypes.data == x.ctypes.data
    copied = interop.to(x.T, "boxes").array
    assert (copied.tolist(), copied.flags.c_contiguous) == (x.T.tolist(), True)


def test_it_is_a_source():
    x = Boxed(np.arange(6.0)[::2])
    assert interop.to([x], "torch")[0].tolist() == [0, 2, 4]
    assert interop.to(x, "boxes") is x
    assert interop.compact(x).array.strides == (8,)


def test_its_needs_decide_the_refusals():
    with pytest.raises(interop.UnsupportedError, match="boxes has no int8"):
        interop.to(np.ones(2, np.int8), "boxes")
    with pytest.raises(interop.UnsupportedError, match="boxes takes 1 to 2 axes"):
        interop.to(np.ones(()), "boxes")


def test_a_later_record_replaces_it_and_may_object():
    x = np.ones(3)
    assert not interop.explain(x, "boxes").copies
    needs = replace(BOXES.needs, objection=lambda view: "It is odd." if view.shape[0] % 2 else None)
    interop.register(replace(BOXES, needs=needs, immutable=True))
    assert interop.explain(x, "boxes").reasons == ("It is odd.",)
    assert not np.shares_memory(interop.to(x, "boxes").array, x)
    assert np.shares_memory(interop.to(x[:2], "boxes").array, x)
    assert interop.view(Boxed(x)).readonly


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: interop.register("mlx"), "build an interop.Framework"),
        (lambda: interop.register(replace(BOXES, name="torch")), "built in"),
        (lambda: interop.Needs(layouts="C"), "row-major"),
        (lambda: interop.Needs(host_align=48), "power of two"),
        (lambda: interop.Needs(sub_byte="nibbles"), "packed"),
        (lambda: interop.Needs(dtypes=frozenset({"float"})), "float32"),
        (lambda: interop.Needs(ranks=range(0)), "ranks"),
        (lambda: interop.to(np.ones(1), "mxnet"), "'boxes'.*interop.register"),
    ],
)
def test_mistakes(attempt, words):
    with pytest.raises(interop.ArgumentError, match=words):
        attempt()


def test_a_missing_framework_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "warp", None)
    monkeypatch.delitem(sys.modules, "interop.frameworks.warp", raising=False)
    with pytest.raises(interop.UnsupportedError, match="install warp-lang"):
        interop.to(np.ones(1), "warp")
