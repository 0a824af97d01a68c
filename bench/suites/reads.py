"""A consumer that reads the strided view, against one that reads its compacted copy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import interop

from .. import tensors
from ..cases import Case
from ..results import OURS, READ_COPY, READ_VIEW, Row
from ..trials import Entries, Entry, Selection, Trial
from ..units import MIB


def trials(chosen: Selection) -> Iterator[Trial]:
    usual = 8 * MIB if chosen.place.name == "cpu" else 256 * MIB
    for size, case in chosen.cases(usual, each_class_once=True):
        row = Row("reads", case.kind, size, case.nbytes, case)
        yield Trial(row, partial(_entries, chosen, case))


def _entries(chosen: Selection, case: Case) -> Entries:
    place, xp = chosen.place, chosen.place.xp
    view, clock = place.array(case), place.clock(case.nbytes)
    copy = view.copy(order="C")
    is_doubled = tensors.holds(copy + copy, place)

    def reading(x: Any) -> Entry:
        # The row-major output makes this consumer, like most, care about the order of its input.
        out = place.poisoned(case.nbytes).view(case.dtype).reshape(case.shape)
        return Entry("add(x, x, out)", {"add": xp.add, "x": x, "out": out}, is_doubled, clock)

    names = {"compact": interop.compact, "x": view}
    return {
        OURS: partial(Entry, "compact(x)", names, tensors.holds(copy, place), clock),
        READ_VIEW: partial(reading, view),
        READ_COPY: partial(reading, copy),
    }
