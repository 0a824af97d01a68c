"""Random tensor descriptions, and what the design says of each, in Python's unbounded integers."""

import math
from dataclasses import dataclass

from interop import InvalidTensorError, UnsupportedError

# The widths that each DLPack type code comes in.
WIDTHS = {
    0: (2, 4, 8, 16, 32, 64),
    2: (16, 32, 64),
    4: (16,),
    5: (32, 64, 128),
    15: (6,),
    18: (32,),
}
WIDTHS |= {1: WIDTHS[0], 16: (6,), 17: (4,)} | dict.fromkeys(range(6, 15), (8,))
TYPES = [(code, bits) for code, widths in WIDTHS.items() for bits in widths]
PADDED = 4
MOST_BYTES = 2**56


def extreme(rng, bits=64):
    """A signed number near a power of two, where arithmetic goes wrong."""
    value = rng.choice((1, 1, -1)) * ((1 << rng.randrange(bits)) + rng.choice((-1, 0, 0, 1)))
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def row_major(shape):
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@dataclass
class Descriptor:
    """The arguments of an `Export`."""

    shape: list | None
    strides: list | None
    ndim: int
    dtype: tuple
    device: tuple
    version: tuple | None
    flags: int
    deleter: bool
    byte_offset: int
    data: int = 0

    @property
    def sizes(self):
        return (self.shape or [])[: self.ndim]

    @property
    def steps(self):
        return row_major(self.sizes) if self.strides is None else self.strides[: self.ndim]

    @property
    def padded(self):
        return bool(self.version and self.flags & PADDED and self.dtype[1] < 8)

    @property
    def bits(self):
        return (8 if self.padded else self.dtype[1]) * self.dtype[2]

    def byte_range(self):
        if 0 in self.sizes:
            return 0, 0
        reaches = [(size - 1) * step for size, step in zip(self.sizes, self.steps, strict=True)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return low * self.bits // 8, -(-(high + 1) * self.bits // 8)

    def errors(self):
        """The errors of which one must be raised. Empty for a sound tensor."""
        code, bits, lanes = self.dtype
        unsupported = (
            (self.version and self.version[0] != 1)
            or (code, bits) not in TYPES
            or (lanes > 1 and (self.padded or bits * lanes % 8))
            or self.device[0] not in (1, 2, 3, 13)
        )
        return (UnsupportedError,) * bool(unsupported) + (InvalidTensorError,) * self.is_invalid()

    def is_invalid(self):
        if not 0 <= self.ndim <= 64 or (self.ndim and self.shape is None) or not self.bits:
            return True
        if not self.dtype[1] or min(self.sizes, default=0) < 0:
            return True
        if self.device[0] in (2, 13) and self.device[1] < 0:
            return True
        if math.prod(filter(None, self.sizes)) * -(-self.bits // 8) >= 2**63:
            return True
        start, stop = self.byte_range()
        first = self.data + self.byte_offset
        return start != stop and (
            stop - start > MOST_BYTES
            or self.byte_offset > MOST_BYTES
            or not self.data
            or first + start < 0
            or first + stop >= 2**64
        )

    def may_be_cupys(self):
        """On a GPU, a stride that looks like a negative one divided as unsigned is read as one."""
        size = self.bits // 8
        return (
            self.device[0] in (2, 13)
            and size > 1
            and any(2**64 - MOST_BYTES <= step * size < 2**64 for step in self.strides or ())
        )


def sound(rng):
    """Small and legal, but as awkward as may be. `data` is left to the caller."""
    rank = rng.choice((0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, rng.randrange(65)))
    shape, room = [], rng.choice((30, 30, 30, 600, 20_000))
    for _ in range(rank):
        shape.append(rng.randint(1, max(1, min(room, rng.choice((1, 2, 4, 20, 300))))))
        room //= shape[-1]
    rng.shuffle(shape)
    strides, step = [0] * rank, 1
    for axis in rng.sample(range(rank), rank):
        if shape[axis] == 1:
            strides[axis] = rng.choice((step, 0, 1, extreme(rng)))
        elif rng.random() < 0.15:
            strides[axis] = rng.choice((0, 0, 1, -1, 2))
        else:
            step *= rng.choice((1, 1, 1, 1, 2))
            strides[axis] = step * rng.choice((1, 1, -1))
            step = step * shape[axis] + rng.choice((0, 0, 0, 0, 3))
    if rank and rng.random() < 0.05:
        shape[rng.randrange(rank)] = 0
    code, bits = rng.choice(TYPES)
    lanes = rng.choice((2, 3, 4, 12, 100)) if rng.random() < 0.1 else 1
    return Descriptor(
        shape,
        None if rng.random() < 0.1 else strides,
        rank,
        (code, bits, lanes),
        (rng.choice((1, 1, 1, 3)), 0),
        rng.choice((None, (1, 0), (1, 3), (1, 77))),
        rng.getrandbits(3),
        rng.random() < 0.98,
        rng.choice((0, 0, 0, 1, 8, 1000)),
    )


def wild(rng):
    """A sound one with a few fields spoiled, over memory that must never be touched."""
    made = sound(rng)
    made.data = rng.choice((1 << 60, 1 << 60, (1 << 60) + 1, 0, 16, extreme(rng) % 2**64))
    made.device = rng.choice(((1, 0), (1, 0), (2, 0), (2, 3), (13, 0)))
    for _ in range(rng.randint(1, 4)):
        match rng.randrange(16):
            case 0:
                made.ndim = rng.choice((-1, 65, 2**31 - 1, -(2**31), 0))
            case 1:
                made.shape = None
            case 2:
                made.dtype = (
                    rng.randrange(21),
                    rng.choice((0, 1, 4, 8, 24, 255)),
                    rng.randrange(3),
                )
            case 3:
                made.dtype = (*made.dtype[:2], rng.choice((0, 2, 8, 65535)))
            case 4:
                made.device = (
                    rng.choice((2, rng.randrange(22), extreme(rng, 32))),
                    extreme(rng, 32),
                )
            case 5:
                made.version = (rng.choice((0, 1, 2, 2**32 - 1)), rng.getrandbits(32))
                made.flags = rng.getrandbits(64)
            case 6:
                made.byte_offset = extreme(rng) % 2**64
            case 7 | 8 | 9 | 10 if made.shape:
                made.shape[rng.randrange(len(made.shape))] = extreme(rng, rng.choice((24, 40, 64)))
            case _ if made.strides:
                made.strides[rng.randrange(len(made.strides))] = extreme(rng, rng.choice((40, 64)))
    return made
