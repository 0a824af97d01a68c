"""The record that describes a framework to interop."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

from interop import dtypes
from interop.dtypes import DType
from interop.errors import ArgumentError
from interop.frameworks import array_likes
from interop.runtime.stream import Stream
from interop.views._view import View
from interop.views.protocols import WorkStream

Sizes = tuple[int, ...]

LAYOUTS = ("any", "forward", "dense", "row-major")
MEMORY_USES = ("honours-readonly", "writes", "assumes-frozen")
_PACKINGS = ("padded", "packed", "pairs", None)


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a framework can share safely. The defaults suit the strictest of them."""

    #: The names of its dtypes; None takes them all.
    dtypes: frozenset[str] | None = dtypes.STANDARD
    #: "forward" has no negative stride; "dense" also has no gap or overlap, in any axis order.
    layouts: Literal["any", "forward", "dense", "row-major"] = "row-major"
    #: Whether the strides that mean nothing must have their row-major values too.
    canonical: bool = True
    #: The least alignment in bytes, on each kind of device; None if it lacks that kind.
    host_align: int | None = 64
    cuda_align: int | None = None
    #: Whether each element must also be aligned to its own size.
    aligned_elements: bool = True
    #: The most that a size, or a stride in bytes, may be.
    largest_stride: int = 2**63 - 1
    #: Whether it keeps to a read-only flag, may write regardless, or never writes and assumes
    #: that nobody else does.
    memory: Literal["honours-readonly", "writes", "assumes-frozen"] = "writes"
    #: Whether a write of its own takes any tensor for row-major.
    writes_rows: bool = False
    #: Whether it miscounts booleans whose bytes are not 0 or 1.
    plain_booleans: bool = True
    ranks: range = range(65)
    #: Dtypes that it takes only by a copy of its own, which must be over when `wrap` returns.
    copied: frozenset[str] = frozenset()
    #: Dtypes that it holds on the host alone.
    host_only: frozenset[str] = frozenset()
    #: Dtypes that it holds only in half the width, unless `keeps_wide()`.
    narrowed: frozenset[str] = frozenset()
    keeps_wide: Callable[[], bool] = bool
    #: How it stores types narrower than a byte: a byte each, packed, or packed and counted in
    #: pairs along the last axis. None takes each as it comes.
    sub_byte: Literal["padded", "packed", "pairs"] | None = "packed"
    #: For a limit that no field above expresses: a sentence that says why a view must be copied,
    #: or None. It raises `UnsupportedError` where no copy would help.
    objection: Callable[[View], str | None] | None = None

    def __post_init__(self) -> None:
        fields = {"layouts": LAYOUTS, "memory": MEMORY_USES, "sub_byte": _PACKINGS}
        for name, choices in fields.items():
            if getattr(self, name) not in choices:
                raise ArgumentError(f"{name}={getattr(self, name)!r} must be one of {choices}")
        named = {*(self.dtypes or ()), *self.copied, *self.host_only}
        if unknown := (named - dtypes.BY_NAME.keys()) | (set(self.narrowed) - dtypes.WIDE):
            raise ArgumentError(
                f"{unknown} are not dtype names that fit there; use {', '.join(dtypes.BY_NAME)}"
            )
        if not self.ranks:
            raise ArgumentError(f"ranks={self.ranks!r} is empty; give one such as range(1, 5)")
        for align in (self.host_align, self.cuda_align):
            if align and (align < 0 or align & (align - 1)):
                raise ArgumentError(f"an alignment of {align} must be a power of two")


@dataclass(frozen=True, kw_only=True, eq=False)
class Framework:
    """A source and target of tensors. Pass one to `interop.register`."""

    name: str
    #: Its tensors are instances of these.
    tensor_types: tuple[type, ...]
    #: Makes a tensor that shares a view's memory and keeps it alive. The view meets `needs`.
    wrap: Callable[[View], Any]
    needs: Needs = Needs()
    #: Makes a new view of a tensor, or refuses it with a remedy.
    read: Callable[[Any, WorkStream], View] = array_likes.read
    #: Whether its tensors never change, though their exports do not say so.
    immutable: bool = False
    #: Given a tensor and the view that `read` made of it, stops its memory from moving. What it
    #: returns is kept for as long as the memory is shared.
    anchor: Callable[[Any, View], object] | None = None
    #: Makes a host tensor of its own, aligned to 64 bytes, with the layout and dtype of a view
    #: that has no memory. Returns it and its address. Without this, a copy goes to `wrap`.
    allocate_host: Callable[[View], tuple[Any, int]] | None = None
    #: If it numbers its host devices: the number of a tensor's, or of the default one for None.
    #: `wrap` finds the number to use in the view's `__dlpack_device__()`.
    host_number: Callable[[Any], int] | None = None

    # Autograd.
    requires_grad: Callable[[Any], bool] | None = None
    grad_enabled: Callable[[], bool] = lambda: True
    #: Hears that `copy_into` has changed a tensor.
    written: Callable[[Any], object] | None = None
    #: As `wrap`, for a view of one of its own tensors. The result has no history, but autograd
    #: counts a write to it as a write to that tensor.
    alias: Callable[[Any, View], Any] | None = None

    # CUDA. Without these, work runs on the source's stream, and results go to `wrap`.
    current_stream: WorkStream | None = None
    #: Makes a stream of another library's, and its device, current within a `with` block.
    use_stream: Callable[[Stream], AbstractContextManager[object]] | None = None
    #: Whether it is capturing a graph in this thread.
    is_capturing: Callable[[], bool] | None = None
    #: Tells its pool that a tensor is in use on the stream that `read` gave, wherever it was
    #: allocated. True if the pool will now reuse it only in that stream's order. Without this,
    #: memory that is lent to another stream is held until that stream is done.
    record_stream: Callable[[Any, Stream], bool] | None = None
    #: Takes shape, strides, dtype and stream; returns a new tensor and its address, or None if
    #: its pool cannot serve that stream.
    allocate: Callable[[Sizes, Sizes, DType, Stream], tuple[Any, int] | None] | None = None
