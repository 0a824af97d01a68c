"""interop's own host time in a GPU call: the whole call on an idle GPU, less what it calls."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import interop

from .. import idle_gpu, tensors
from ..cases import Case, dense
from ..results import FRAMEWORK_CALLS, OURS, Row
from ..timing import loop_of
from ..trials import Entries, Entry, Selection, Trial
from .small import LEAVES, TRANSPOSE, draw_images, draw_leaves

_DENSE = dense("dense", "float32", TRANSPOSE.shape)
# What a job asks of the real frameworks. JAX's calls all go to stand-ins. Python cannot
# call torch's C table, so data_ptr stands for its export, and from_numpy for its import.
_READ = {
    "torch": "x.data_ptr(), (s := x.untyped_storage()).nbytes(), s.data_ptr(), x.is_neg(), "
    "x.requires_grad",
    "cupy": "(p := x.data).ptr, p.device_id, (m := p.mem).ptr, m.size, x.shape, x.strides, x.dtype",
    "jax": "x.sharding",
}
_ALLOCATED = {"torch": "x.data_ptr()", "cupy": "ndarray(shape, dtype, pointer, None)"}
_WRAP = {
    "torch": "from_numpy(spare)",
    "cupy": "ndarray(shape, dtype, MemoryPointer(UnownedMemory(256, 512, x, 0), 0), None)",
    "jax": "None",
}


def trials(chosen: Selection) -> Iterator[Trial]:
    idle_gpu.install()
    others = [name for name in ("torch", "jax") if {name, "torch"} <= chosen.peers.keys()]
    frameworks = ["cupy", *others]

    def trial(label: str, job: Callable[..., Entries], *names: str, stream: int = 0) -> Trial:
        def prepare() -> Entries:
            idle_gpu.torch_stream.cuda_stream = stream
            return job(chosen, *names)

        return Trial(Row("overhead", label, 0, 0), prepare)

    for name in frameworks:
        yield trial(f"view {name}", _viewing, name)
    for pair in itertools.permutations(frameworks, 2):
        label = f"share {' -> '.join(pair)}"
        if "jax" not in pair:  # which has a stream of its own
            yield trial(f"{label}, one stream", _sharing, *pair)
        yield trial(f"{label}, across streams", _sharing, *pair, stream=idle_gpu.SIDE_STREAM)
    for name in frameworks[:2]:
        yield trial(f"compact {name}", _compacting, name)
        yield trial(f"copy_into {name}", _filling, name)
        yield trial(f"new shape, compact {name}", _compacting_new, name)
        yield trial(f"dict of {LEAVES}, compact {name}", _compacting_tree, name)


def _entries(
    chosen: Selection,
    statement: str,
    asked: str,
    is_right: Callable[[Any], bool],
    *,
    copies: bool = True,
    **data: Any,
) -> Entries:
    """Our statement, what it `asked` of the frameworks, and its calls of stand-ins, replayed."""
    calls = {name: getattr(interop, name) for name in ("view", "to", "compact", "copy_into")}
    names = calls | _framework_names(chosen) | data
    loop = loop_of(statement, names)
    loop(2)
    with idle_gpu.logged() as log:
        loop(1)
    launched = any(call.name == "launchKernel" for call in log)
    replay = "".join(f"{call.name}(*a{index}), " for index, call in enumerate(log))
    for index, call in enumerate(log):
        names |= {call.name: call.function, f"a{index}": call.arguments}

    def entry(text: str, test: Callable[[Any], bool] = lambda _: True) -> Callable[[], Entry]:
        return partial(Entry, text, names, test, chosen.place.wall_clock)

    return {
        OURS: entry(statement, lambda result: launched == copies and is_right(result)),
        FRAMEWORK_CALLS: entry(f"({asked}, {replay})"),
    }


def _framework_names(chosen: Selection) -> dict[str, Any]:
    cupy, x = sys.modules["cupy"], idle_gpu.tensor("cupy", _DENSE)
    names = {name: getattr(cupy.cuda, name) for name in ("MemoryPointer", "UnownedMemory")}
    names |= {"ndarray": cupy.ndarray, "pointer": x.data}
    names |= {"shape": x.shape, "dtype": x.dtype}
    if torch := chosen.peers.get("torch"):
        names |= {"from_numpy": torch.from_numpy, "spare": torch.empty(_DENSE.shape).numpy()}
        names["increment_version"] = torch.autograd.graph.increment_version
    return names


def _viewing(chosen: Selection, source: str) -> Entries:
    x = idle_gpu.tensor(source, _DENSE)
    return _entries(chosen, "view(x)", _READ[source], tensors.shares(x), copies=False, x=x)


def _sharing(chosen: Selection, source: str, target: str) -> Entries:
    x = idle_gpu.tensor(source, _DENSE)
    statement = f"to(x, {target!r}{', readonly=True' * ('jax' in (source, target))})"
    asked = f"{_READ[source]}, {_WRAP[target]}"
    return _entries(chosen, statement, asked, tensors.shares(x), copies=False, x=x)


def _is_new(result: Any) -> bool:
    dense = result.is_contiguous() if hasattr(result, "stride") else result.flags.c_contiguous
    return bool(dense) and tensors.address(result) >= idle_gpu.RESULTS


def _compacting(chosen: Selection, name: str) -> Entries:
    asked = f"{_READ[name]}, {_ALLOCATED[name]}"
    return _entries(chosen, "compact(x)", asked, _is_new, x=idle_gpu.tensor(name, TRANSPOSE))


def _filling(chosen: Selection, name: str) -> Entries:
    x, out = idle_gpu.tensor(name, TRANSPOSE), idle_gpu.tensor(name, _DENSE, idle_gpu.RESULTS)
    asked = f"{_READ[name]}, {_READ[name]}{', increment_version(out)' * (name == 'torch')}"
    return _entries(chosen, "copy_into(out, x)", asked, lambda none: none is None, x=x, out=out)


def _compacting_new(chosen: Selection, name: str) -> Entries:
    images = _all(name, draw_images(chosen.place.seed))
    for image in images:  # so that the stand-in allocator has every result ready
        interop.compact(image)
    data = {"images": itertools.cycle(images), "x": images[0]}
    asked = f"next(images), {_READ[name]}, {_ALLOCATED[name]}"
    return _entries(chosen, "compact(next(images))", asked, _is_new, **data)


def _compacting_tree(chosen: Selection, name: str) -> Entries:
    tree = {f"layer{i}": x for i, x in enumerate(_all(name, draw_leaves(chosen.place.seed)))}
    asked = f"[({_READ[name]}, {_ALLOCATED[name]})[-1] for x in tree.values()]"

    def is_right(result: Any) -> bool:
        return result.keys() == tree.keys() and all(map(_is_new, result.values()))

    return _entries(chosen, "compact(tree)", asked, is_right, tree=tree)


def _all(framework: str, cases: Sequence[Case]) -> list[Any]:
    return [idle_gpu.tensor(framework, case) for case in cases]
