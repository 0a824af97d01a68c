"""Making strided tensors row-major, into new memory or into memory that exists."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import interop

from .. import tensors
from ..cases import Case, dense
from ..results import OURS, PLAIN_COPY, Row
from ..trials import Entries, Entry, Selection, Trial
from ..units import MIB

EVERYDAY = (
    dense("4096 transpose", "float32", (4096, 4096)).permuted((1, 0)),
    dense("1080p interleave", "uint8", (3, 1080, 1920)).permuted((1, 2, 0)),
)


def compact_trials(chosen: Selection) -> Iterator[Trial]:
    sizes = (MIB, 16 * MIB) if chosen.place.name == "cpu" else (256 * MIB,)
    return _trials("compact", chosen, chosen.cases(*sizes), _allocating)


def everyday_trials(chosen: Selection) -> Iterator[Trial]:
    return _trials("everyday", chosen, [(case.nbytes, case) for case in EVERYDAY], _allocating)


def copy_into_trials(chosen: Selection) -> Iterator[Trial]:
    size = 4 * MIB if chosen.place.name == "cpu" else 256 * MIB
    return _trials("copy-into", chosen, chosen.cases(size), _preallocated)


def _trials(
    suite: str,
    chosen: Selection,
    cases: Iterable[tuple[int, Case]],
    entries: Callable[[Selection, Case], Entries],
) -> Iterator[Trial]:
    sized = list(cases)
    sampled = chosen.sample([case for _, case in sized])

    def prepare(case: Case) -> Entries:
        left_out = () if case in sampled else ("jax", "torch.compile")
        offered = chosen.chosen(entries(chosen, case), OURS, PLAIN_COPY)
        return {name: make for name, make in offered.items() if name not in left_out}

    for size, case in sized:
        row = Row(suite, case.kind, size, case.nbytes, case, chosen.place.traffic(case))
        yield Trial(row, partial(prepare, case))


def flipped(operand: str, case: Case) -> str:
    """torch's expression for the case's values."""
    return f"{operand}.flip({case.flips})" if case.flips else operand


def _allocating(chosen: Selection, case: Case) -> Entries:
    place, xp = chosen.place, chosen.place.xp
    x, flat, clock = place.array(case), place.noise(case.nbytes), place.clock(case.nbytes)
    is_right = tensors.holds(xp.ascontiguousarray(x), place)
    place.poisoned(case.nbytes)  # the block that a pool hands out next must not hold the answer
    contiguous = f"{flipped('x', case)}.contiguous()"

    def entry(statement: str, **names: Any) -> Entry:
        return Entry(statement, names, is_right, clock)

    def jitted() -> Entry:
        function, base = tensors.jax_program(case, place)
        # On a GPU the calls queue up, on a stream of JAX's own that our events do not see.
        statement = "jitted(x).block_until_ready()" if place.name == "cpu" else "jitted(x)"
        return Entry(statement, {"jitted": function, "x": base}, is_right, place.wall_clock)

    def compiled() -> Entry:
        torch, flips = chosen.peers["torch.compile"], case.flips
        torch.compiler.reset()  # past a few shapes it would fall back to eager mode
        function = torch.compile(
            lambda x: (x.flip(flips) if flips else x).contiguous(), dynamic=False, fullgraph=True
        )
        return entry("compiled(x)", compiled=function, x=tensors.unflipped_torch(case, place))

    return {
        OURS: lambda: entry("compact(x)", compact=interop.compact, x=x),
        xp.__name__: lambda: entry(
            "ascontiguousarray(x)", ascontiguousarray=xp.ascontiguousarray, x=x
        ),
        "torch": lambda: entry(contiguous, x=tensors.unflipped_torch(case, place)),
        "jax": jitted,
        "torch.compile": compiled,
        PLAIN_COPY: lambda: Entry(
            "plain_copy(empty_like(x), x)",
            {"plain_copy": place.plain_copy, "empty_like": xp.empty_like, "x": flat},
            tensors.holds(flat, place),
            clock,
        ),
    }


def _preallocated(chosen: Selection, case: Case) -> Entries:
    place, xp = chosen.place, chosen.place.xp
    x, flat, clock = place.array(case), place.noise(case.nbytes), place.clock(case.nbytes)
    is_right = tensors.holds(xp.ascontiguousarray(x), place)

    def entry(statement: str, **names: Any) -> Entry:
        out = place.poisoned(case.nbytes).view(case.dtype).reshape(case.shape)
        return Entry(statement, {"x": x, "out": out, **names}, lambda _: is_right(out), clock)

    def torch() -> Entry:
        out = tensors.typed_torch(place.poisoned(case.nbytes), case.dtype).reshape(case.shape)
        names = {"x": tensors.unflipped_torch(case, place), "out": out}
        return Entry(f"out.copy_({flipped('x', case)})", names, is_right, clock)

    return {
        OURS: lambda: entry("copy_into(out, x)", copy_into=interop.copy_into),
        xp.__name__: lambda: entry("copyto(out, x)", copyto=xp.copyto),
        "torch": torch,
        PLAIN_COPY: lambda: Entry(
            "plain_copy(out, x)",
            {"plain_copy": place.plain_copy, "out": place.poisoned(case.nbytes), "x": flat},
            tensors.holds(flat, place),
            clock,
        ),
    }
