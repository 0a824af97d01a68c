"""Strided tensors crossing between the host and a GPU, to arrive row-major."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import interop

from .. import tensors
from ..cases import Case
from ..places import Host
from ..results import OURS, PLAIN_COPY, Row
from ..trials import Entries, Entry, Selection, Trial
from ..units import MIB
from .copies import flipped


def uploads(chosen: Selection) -> Iterator[Trial]:
    return _trials("upload", chosen, _uploading)


def downloads(chosen: Selection) -> Iterator[Trial]:
    return _trials("download", chosen, _downloading)


def _trials(
    suite: str, chosen: Selection, entries: Callable[[Selection, Host, Case], Entries]
) -> Iterator[Trial]:
    host = Host(chosen.place.seed)
    for size, case in chosen.cases(16 * MIB, each_class_once=True):
        row = Row(suite, case.kind, size, case.nbytes, case)
        yield Trial(row, partial(entries, chosen, host, case))


def _uploading(chosen: Selection, host: Host, case: Case) -> Entries:
    gpu, cupy = chosen.place, chosen.place.xp
    x, flat = host.array(case), host.noise(case.nbytes)
    is_right = tensors.holds(cupy.asarray(np.ascontiguousarray(x)), gpu)

    def entry(statement: str, x: Any, test: Callable[[Any], bool] = is_right) -> Entry:
        return Entry(statement, {"to": interop.to, "cupy": cupy, "x": x}, test, gpu.wall_clock)

    entries: Entries = {
        OURS: lambda: entry("to(x, 'cupy', order='C')", x),
        "cupy": lambda: entry("cupy.ascontiguousarray(cupy.asarray(x))", x),
        "torch": lambda: entry(
            f"{flipped('x.cuda()', case)}.contiguous()", tensors.unflipped_torch(case, host)
        ),
        PLAIN_COPY: lambda: entry("cupy.asarray(x)", flat, tensors.holds(cupy.asarray(flat), gpu)),
    }
    return chosen.chosen(entries, OURS, PLAIN_COPY)


def _downloading(chosen: Selection, host: Host, case: Case) -> Entries:
    gpu = chosen.place
    x, flat = gpu.array(case), gpu.noise(case.nbytes)
    is_right = tensors.holds(gpu.xp.ascontiguousarray(x).get(), host)

    def entry(statement: str, x: Any, test: Callable[[Any], bool] = is_right) -> Entry:
        return Entry(statement, {"to": interop.to, "x": x}, test, gpu.wall_clock)

    entries: Entries = {
        OURS: lambda: entry("to(x, 'numpy', order='C')", x),
        "cupy": lambda: entry("x.get(order='C')", x),
        "torch": lambda: entry(
            f"{flipped('x', case)}.contiguous().cpu()", tensors.unflipped_torch(case, gpu)
        ),
        PLAIN_COPY: lambda: entry("x.get()", flat, tensors.holds(flat.get(), host)),
    }
    return chosen.chosen(entries, OURS, PLAIN_COPY)
