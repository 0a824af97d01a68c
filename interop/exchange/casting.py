# cython: annotation_typing=False
"""What `dtype`, `scale` and `shift` mean for each tensor of a call."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop import dtypes
from interop.cast import CASTABLE, Cast, arithmetic
from interop.dtypes import DType, as_dtype
from interop.errors import ArgumentError, UnsupportedError
from interop.sharded.split import Block

Choice = DType | dict[str, DType]  # one dtype, or one for each dtype name or kind
Operand = NDArray[np.float64] | None
Scaled = tuple[Cast, int | None, tuple[int, int] | None]

_KINDS = {"floating": "floating", "float": "floating", "complex": "complex"}
_KINDS |= {"integer": "integer", "integral": "integer", "int": "integer"}
_MOST_REMEMBERED = 4096  # bytes of a scale and a shift
_CHOOSE = (
    "give one number for each channel, or scale only some leaves, as dtype={'uint8': 'f4'} does"
)


def read_dtype(dtype: object) -> Choice:
    if not isinstance(dtype, Mapping):
        return as_dtype(dtype)
    return {
        (isinstance(key, str) and _KINDS.get(key)) or as_dtype(key).name: as_dtype(value)
        for key, value in dtype.items()
    }


def kind_of(dtype: DType) -> str:
    if dtype.is_complex:
        return "complex"
    return "floating" if "float" in dtype.name else "bool" if dtype.name == "bool" else "integer"


def check_reach(sources: set[DType], choice: Choice | None, scales: bool) -> None:
    """Refuse to treat labels as the images are treated, and a scale that would reach nothing."""
    if isinstance(choice, dict):
        if scales and sources and not any(chosen(source, choice) for source in sources):
            raise ArgumentError(
                f"dtype= names none of {_names(sources)}, so nothing would be scaled or shifted; "
                "name the dtype that the tensors have, as in dtype={'uint8': 'float32'}"
            )
        return
    whole = {source for source in sources if kind_of(source) in ("integer", "bool")}
    stay_whole = not scales and choice is not None and kind_of(choice) == "integer"
    if whole and (whole != sources or (len(whole) > 1 and not stay_whole)):
        raise ArgumentError(
            f"the container mixes {_names(sources)}, which one dtype, scale or shift would change "
            "alike; name those to change, as in dtype={'floating': 'bfloat16', 'uint8': 'float32'}"
        )


def _names(sources: set[DType]) -> str:
    return ", ".join(sorted(source.name for source in sources))


def chosen(source: DType, choice: dict[str, DType]) -> DType | None:
    return choice.get(source.name) or choice.get(kind_of(source))


def read_operand(name: str, value: Any) -> Operand:
    if value is None:
        return None
    try:
        numbers = np.asarray(value)
        if (
            numbers.dtype.kind not in "biuf"
            and numbers.dtype.name not in dtypes.BY_NAME.keys() - dtypes.COMPLEX
        ):
            raise TypeError(f"it holds {numbers.dtype}")
    except (RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(
            f"{name}= must be a real number, or an array of them on the host ({error}); convert it "
            "with interop.to(x, 'numpy') first"
        ) from error
    return numbers.astype(np.float64)


def result_dtype(
    source: DType, choice: Choice | None, scale: Operand, shift: Operand
) -> DType | None:
    """None if the tensor is to be left alone."""
    if isinstance(choice, dict):
        choice = chosen(source, choice)
    elif choice is None:
        choice = source
        operands = [each for each in (scale, shift) if each is not None]
        if kind_of(source) in ("integer", "bool") and any((each % 1).any() for each in operands):
            raise ArgumentError(
                f"a {source} tensor would lose the fractions of this scale or shift; pass dtype=, "
                "such as 'float32'"
            )
    if choice is None or (choice.name == source.name and scale is None and shift is None):
        return None
    check_cast(source, choice)
    return choice


def check_cast(source: DType, result: DType) -> None:
    for dtype in (source, result):
        if dtype.name not in CASTABLE:
            raise UnsupportedError(
                f"interop does not cast {dtype}, as {source} to {result} needs; use the "
                "framework's own cast"
            )
    if source.is_complex and kind_of(result) in ("floating", "integer"):
        raise UnsupportedError(
            f"{source} to {result} would drop the imaginary parts; pass x.real, or a complex dtype"
        )


def scaled(cast: Cast, shape: tuple[int, ...], scale: Operand, shift: Operand) -> list[Scaled]:
    """The casts that apply the operands, each with its channel axis and the slice that it is for.

    There is one, for the whole tensor, unless the two operands vary along different axes. Axes
    count from the end, as in broadcasting.
    """
    axes = _axis("scale", scale, shape), _axis("shift", shift, shape)
    scales = None if scale is None else scale.tobytes()
    shifts = None if shift is None else shift.tobytes()
    is_short = len(scales or b"") + len(shifts or b"") <= _MOST_REMEMBERED
    return (_remembered if is_short else _scaled)(cast, scales, shifts, *axes)


def _scaled(
    cast: Cast,
    scale: bytes | None,
    shift: bytes | None,
    scale_axis: int | None,
    shift_axis: int | None,
) -> list[Scaled]:
    dtype = arithmetic(cast.source, cast.result).name
    with np.errstate(over="ignore"):
        scales = None if scale is None else np.frombuffer(scale).astype(dtype).tobytes()
        shifts = None if shift is None else np.frombuffer(shift).astype(dtype)
    if shifts is None or shift_axis is None or scale_axis in (None, shift_axis):
        whole = cast._replace(scale=scales, shift=None if shifts is None else shifts.tobytes())
        return [(whole, scale_axis or shift_axis, None)]
    within = scale_axis and scale_axis + (scale_axis < shift_axis)  # a slice lacks that axis
    return [
        (cast._replace(scale=scales, shift=each.tobytes()), within, (shift_axis, index))
        for index, each in enumerate(shifts)
    ]


_remembered = functools.lru_cache(16)(_scaled)  # a loop, or a container, asks for the same again


def part_of(
    name: str, operand: NDArray[np.float64], shape: tuple[int, ...], block: Block
) -> Operand:
    """The part of a scale or shift that is for one block of a tensor."""
    axis = _axis(name, operand, shape)
    if axis is None:
        return operand
    return operand.take(range(block[axis].start, block[axis].stop), axis)


def keeps_sums(source: DType, result: DType, scale: Operand, shift: Operand) -> bool:
    """Whether the cast may be made on each term of a sum, in place of the sum itself."""
    is_whole = kind_of(source) in ("integer", "bool")
    if (shift is not None and shift.any()) or (scale is not None and is_whole):
        return False
    exact = np.can_cast(dtypes.to_numpy(source), dtypes.to_numpy(result))
    return exact and kind_of(source) == kind_of(result)


def _axis(name: str, operand: Operand, shape: tuple[int, ...]) -> int | None:
    if operand is None or operand.size == 1:
        return None
    sizes = operand.shape
    varying = [axis for axis in range(-len(sizes), 0) if sizes[axis] != 1]
    axis = varying[0]
    if len(varying) > 1:
        raise ArgumentError(
            f"{name}= of shape {operand.shape} varies along more than one axis; give one number, "
            "or one for each channel, and do the rest in the framework"
        )
    if -axis > len(shape) or shape[axis] != operand.size:
        fitting = [place for place, size in enumerate(shape) if size == operand.size]
        example = (operand.size, *[1] * (len(shape) - 1 - fitting[0])) if fitting else None
        remedy = f"reshape it to {example}" if example else _CHOOSE
        raise ArgumentError(
            f"{name}= of shape {operand.shape} does not broadcast against shape {shape}; {remedy}"
        )
    return axis
