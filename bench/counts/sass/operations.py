"""What the integer and memory instructions do. Each takes its opcode's suffixes and its operands.

NVIDIA names these instructions but does not specify them. The tests hold this reading to NumPy's
results, on every variant.
"""

import operator
import re
from collections.abc import Callable

import numpy as np

from .state import WORD, Bytes, Lanes, State

Operation = Callable[..., None]
Space = Callable[[State, str], tuple[Bytes, Lanes]]

_COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]
}
_SIZES = {"U8": 1, "U16": 2, "64": 8, "128": 16}


def _number(word: Lanes, suffixes: list[str]) -> Lanes:
    word = word & WORD
    return word if "U32" in suffixes else word - (word >> 31 << 32)


def _size(suffixes: list[str]) -> int:
    return next((_SIZES[suffix] for suffix in suffixes if suffix in _SIZES), 4)


def _take_carries(operands: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Splits off the leading predicates, which an instruction writes."""
    count = next(i for i, operand in enumerate(operands) if not re.fullmatch(r"U?P.", operand))
    return list(operands[:count]), list(operands[count:])


def _write_sum(state: State, target: str, carries: list[str], terms: list[Lanes]) -> None:
    total = np.sum(terms, axis=0)
    state.write(target, total)
    for index, carry in enumerate(carries):
        state.write(carry, (total >> 32 > index).astype(np.int64))


def _add(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    carries, terms = _take_carries(operands)
    _write_sum(state, target, carries, [state.read(term) for term in terms])


def _multiply_add(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    a, b, c, *carry = operands
    product = _number(state.read(a), suffixes) * _number(state.read(b), suffixes)
    if "WIDE" in suffixes or "HI" in suffixes:
        total = product + state.read_pair(c)
        state.write(target, *([total] if "WIDE" in suffixes else []), total >> 32)
    else:
        _write_sum(state, target, [], [product, *map(state.read, (c, *carry))])


def _shift_add(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    carries, (a, b, *rest) = _take_carries(operands)
    carry = [state.read(rest.pop())] if "X" in suffixes else []
    low, shift = state.read(a) & WORD, state.read(rest.pop())
    if "HI" in suffixes:
        whole = _number(low, []) if "SX32" in suffixes else state.read(rest[0]) << 32 | low
        shifted = whole >> (32 - shift)
    else:
        shifted = low << shift
    _write_sum(state, target, carries, [shifted & WORD, state.read(b), *carry])


def _funnel_shift(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    low, shift, high = map(state.read, operands)
    bits = 64 if "U64" in suffixes or "S64" in suffixes else 32
    shift = shift % bits if "W" in suffixes else np.minimum(shift, bits)
    whole = high << 32 | low
    if "L" in suffixes:
        whole <<= shift
    elif "S32" in suffixes or "S64" in suffixes:
        whole >>= shift
    else:
        whole = (whole.view(np.uint64) >> shift.view(np.uint64)).view(np.int64)
    state.write(target, whole >> 32 if "HI" in suffixes else whole)


def _truth_table(table: str, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    result = np.zeros_like(a)
    for row in range(8):
        if int(table, 16) >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result & WORD


def _logic(state: State, suffixes: list[str], *operands: str) -> None:
    flags, (target, a, b, c, table, _) = _take_carries(operands)
    result = _truth_table(table, state.read(a), state.read(b), state.read(c))
    state.write(target, result)
    for flag in flags:
        state.write(flag, np.minimum(result, 1))


def _predicate_logic(state: State, suffixes: list[str], *operands: str) -> None:
    inputs = [state.read(operand) for operand in operands[2:5]]
    for target, table in zip(operands[:2], operands[5:], strict=True):
        state.write(target, _truth_table(table, *inputs) & 1)


def _compare(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    """With EX these are the high words, and the last operand is the outcome for the low ones."""
    a, b = (_number(state.read(operand), suffixes) for operand in operands[1:3])
    holds, other = _COMPARISONS[suffixes[0]](a, b), state.read(operands[3])
    if "EX" in suffixes:
        holds = np.where(a == b, state.read(operands[4]), holds)
    state.write(target, holds | other if "OR" in suffixes else holds & other)


def _select(state: State, suffixes: list[str], target: str, a: str, b: str, first: str) -> None:
    state.write(target, np.where(state.read(first), state.read(a), state.read(b)))


def _least_or_most(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    """Compares the sum of the first operands with the next. The last is true for the least."""
    *terms, other, least = map(state.read, operands)
    a, b = _number(np.sum(terms, axis=0), suffixes), _number(other, suffixes)
    state.write(target, np.where(least, np.minimum(a, b), np.maximum(a, b)))


def _permute(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    low, selector, high = map(state.read, operands)
    result = np.zeros_like(low)
    for place in range(4):
        digit = selector >> 4 * place
        byte = (high << 32 | low) >> 8 * (digit & 7) & 0xFF
        result |= np.where(digit & 8, (byte >> 7) * 0xFF, byte) << 8 * place
    state.write(target, result)


def _move(state: State, suffixes: list[str], target: str, source: str) -> None:
    state.write(target, state.read(source))


def _move_pair(state: State, suffixes: list[str], target: str, source: str) -> None:
    state.write(target, *state.read_words(source, 2))


def _move_halves(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    """The assembler loads some constants as 0 * 0 plus a pair of half floats."""
    halves = np.array([float(operands[3]), float(operands[2])], np.float16)
    state.write(target, halves.view(np.uint32).astype(np.int64))


def _bits_to_predicates(state: State, suffixes: list[str], _: str, source: str, mask: str) -> None:
    name, _, byte = source.partition(".B")
    for bit in range(7):
        if int(mask, 16) >> bit & 1:
            state.write(f"P{bit}", state.read(name) >> (8 * int(byte or 0) + bit) & 1)


def _predicates_to_bits(state: State, suffixes: list[str], target: str, *operands: str) -> None:
    _, rest, mask = operands
    bits = np.sum([state.read(f"P{bit}") << bit for bit in range(7)], axis=0)
    state.write(target, bits & state.read(mask) | state.read(rest) & ~state.read(mask))


def _load_constant(state: State, suffixes: list[str], target: str, place: str) -> None:
    state.write(target, *state.load_constant(place, _size(suffixes)))


def _loading(space: Space) -> Operation:
    def load(state: State, suffixes: list[str], target: str, place: str) -> None:
        state.write(target, *state.load(*space(state, place), _size(suffixes)))

    return load


def _storing(space: Space) -> Operation:
    def store(state: State, suffixes: list[str], place: str, source: str) -> None:
        size = _size(suffixes)
        state.store(*space(state, place), size, state.read_words(source, max(1, size // 4)))

    return store


def _stage(state: State, suffixes: list[str], target: str, source: str) -> None:
    words = state.load(*state.in_global(source), _size(suffixes))
    state.in_flight.append((state.active, state.in_shared(target)[1], words))


def _finish_staging(state: State, suffixes: list[str], *operands: str) -> None:
    waiting, copies = state.active, state.in_flight
    for lanes, offsets, words in copies:
        state.active = lanes & waiting
        if state.active.any():
            state.store(state.shared, offsets, 4 * len(words), words)
    state.in_flight = [(lanes & ~waiting, offsets, words) for lanes, offsets, words in copies]


def _nothing(state: State, suffixes: list[str], *operands: str) -> None:
    """For convergence barriers, since lanes here join again as early as they can."""


_OPCODES: dict[str, Operation] = {
    "IADD3 UIADD3 VIADD": _add,
    "IMAD UIMAD": _multiply_add,
    "LEA ULEA": _shift_add,
    "SHF USHF": _funnel_shift,
    "LOP3 ULOP3": _logic,
    "PLOP3 UPLOP3": _predicate_logic,
    "ISETP UISETP": _compare,
    "SEL USEL": _select,
    "VIMNMX VIADDMNMX": _least_or_most,
    "PRMT UPRMT": _permute,
    "MOV UMOV S2R S2UR R2UR": _move,
    "CS2R": _move_pair,
    "HFMA2": _move_halves,
    "R2P": _bits_to_predicates,
    "P2R": _predicates_to_bits,
    "LDC ULDC": _load_constant,
    "LDG": _loading(State.in_global),
    "LDS": _loading(State.in_shared),
    "STG": _storing(State.in_global),
    "STS": _storing(State.in_shared),
    "LDGSTS": _stage,
    "DEPBAR": _finish_staging,
    "NOP BSSY BSYNC BREAK WARPSYNC LDGDEPBAR": _nothing,
}
OPERATIONS = {opcode: action for names, action in _OPCODES.items() for opcode in names.split()}
