"""Sizes, shapes and times as people type and read them."""

import re

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def parse_bytes(text: str) -> int:
    """Read `64`, `4k`, `256MiB` or `1.5 GB`. Only `kB`, `MB` and `GB` are powers of 1000."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmg])(i?))?(b?)", text.strip().lower())
    if found:
        number, prefix, binary, suffix = found.groups()
        base = 1000 if suffix and not binary else 1024
        nbytes: int = round(float(number) * base ** " kmg".index(prefix or " "))
        if nbytes:
            return nbytes
    raise ValueError(f"{text!r} is not a size above zero; write it like 64, 4KiB or 256MiB")


def parse_integers(text: str) -> tuple[int, ...]:
    """Read `3x4`, `3,4`, `(3, 4)` or `-4,1`."""
    words = re.split(r"[\s,xX\N{MULTIPLICATION SIGN}]+", text.strip("()[], "))
    try:
        return tuple(map(int, words))
    except ValueError:
        raise ValueError(f"{text!r} is not a list of whole numbers such as 3x4 or -4,1") from None


def bytes_text(nbytes: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if nbytes >= unit:
            return f"{_three_digits(nbytes / unit)} {name}"
    return f"{nbytes:.0f} B"


def seconds_text(seconds: float) -> str:
    for unit, name in ((1.0, "s"), (1e-3, "ms"), (1e-6, "us")):
        if seconds >= unit:
            return f"{_three_digits(seconds / unit)} {name}"
    return f"{seconds * 1e9:.0f} ns"


def _three_digits(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"
