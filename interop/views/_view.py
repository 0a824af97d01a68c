"""Compiled. `View`: checked memory with a layout, an element type, a device and an owner."""

from __future__ import annotations

import cython
from cython.cimports.cpython.buffer import (
    PyBUF_ANY_CONTIGUOUS,
    PyBUF_C_CONTIGUOUS,
    PyBUF_F_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_ND,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
)
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.interop._strides import (
    BACKWARDS,
    CANONICAL,
    COLUMN_MAJOR,
    MAX_RANK,
    ROW_MAJOR,
    WILD,
    as_tuple,
    byte_extent,
    canonicalise,
    complete_shape,
    invalid_layout,
    measure,
    pack_strides,
    read_shape,
    read_sizes,
    restride,
)
from cython.cimports.interop.copying._axes import Copy, add_axis, merge_axes, start_copy
from cython.cimports.interop.copying._move import move
from cython.cimports.interop.runtime._storage import new_storage, storage_of
from cython.cimports.interop.runtime.ordering import before_use
from cython.cimports.interop.runtime.stream import as_stream
from cython.cimports.interop.views._capsules import export_capsule
from cython.cimports.interop.views._view import (
    BYTE_STRIDES,
    CONJUGATED,
    INLINE_RANK,
    LAZY,
    NEGATED,
    NO_CHANNEL,
    PROMISED,
    READ_ONLY,
    SWAPPED,
    UNVIEWABLE,
    VETTED,
)
from cython.cimports.interop.views.abi import (
    CPU,
    CUDA,
    FLAG_COPIED,
    FLAG_PADDED,
    FLAG_READ_ONLY,
    MANAGED,
    DataType,
    Tensor,
)
from cython.cimports.libc.stdint import int64_t, uint64_t, uintptr_t
from cython.cimports.libc.string import memcpy

from interop import device as devices
from interop import dtypes
from interop._strides import collapsed
from interop.cast import Cast
from interop.errors import ArgumentError, CopyRequiredError, InvalidTensorError
from interop.layout import Layout
from interop.runtime import cuda, gpus, memory, ordering
from interop.views import exports, subbyte


@cython.final
@cython.cclass
class Element:
    """A dtype in the form that compiled code reads."""


elements = cython.declare(dict, {})
last_element = cython.declare(Element, None)
# By code and width in bytes, for types of one lane and whole bytes.
plain_elements = cython.declare(list, [None] * (256 * 32))


@cython.cfunc
def element_of(dtype: object) -> Element:
    global last_element
    if last_element is not None and last_element.dtype is dtype:  # a dtype is slow to hash
        return last_element
    element: Element = elements.get(dtype)
    if element is None:
        element = Element.__new__(Element)
        element.dtype, element.padded, element.bits = dtype, dtype.padded, dtype.storage_bits
        element.code = DataType(dtype.code, dtype.bits, dtype.lanes)
        element.size, element.is_complex = element.bits // 8, dtype.is_complex
        element.align, element.is_bool = max(1, element.size & -element.size), dtype.name == "bool"
        element.casts = {}
        element = elements.setdefault(dtype, element)
    last_element = element
    return element


@cython.cfunc
def element_numbered(code: DataType, padded: cython.bint) -> Element:
    plain: cython.bint = code.lanes == 1 and code.bits % 8 == 0
    place: cython.int = code.code * 32 + code.bits // 8
    if plain and plain_elements[place] is not None:
        return cython.cast(Element, plain_elements[place])
    element: Element = element_of(dtypes.from_dlpack(code.code, code.bits, code.lanes, padded))
    if plain:
        plain_elements[place] = element
    return element


@cython.cfunc
def numpy_dtype_of(element: Element) -> object:
    if element.numpy_dtype is None:
        element.numpy_dtype = dtypes.to_numpy(element.dtype)
    return element.numpy_dtype


@cython.final
@cython.no_gc_clear
@cython.freelist(8)
@cython.cclass
class View:
    """Any producer's tensor, checked and described, with its owner kept alive."""

    def __init__(self, *arguments, **options):
        raise TypeError("a View comes from interop.view, interop.empty or View.from_address")

    def __dealloc__(self):
        if self.rank > INLINE_RANK:
            PyMem_Free(self.sizes)

    @staticmethod
    def from_address(
        address: object,
        shape,
        dtype,
        *,
        owner,
        strides=None,
        in_bytes: cython.bint = False,
        device="cpu",
        stream=None,
        readonly: cython.bint = False,
        frozen: cython.bint = False,
        negated: cython.bint = False,
        conjugated: cython.bint = False,
        block=None,
    ):
        """A view of the memory at `address`, which `owner` keeps alive and in place.

        strides: in elements, or in bytes if `in_bytes`. None is row-major.
        stream: on a GPU, the stream on which the owner writes; None if that is unknown.
        readonly, frozen: we must not write to it; nobody ever does.
        negated, conjugated: the values are those in memory with this still to be applied.
        block: the address and size of the whole allocation, if it is more than the view.
        """
        swapped: cython.bint = not getattr(dtype, "isnative", True)
        element = element_of(dtypes.from_numpy(dtype) if swapped else dtypes.as_dtype(dtype))
        view: View = described(shape, strides, element)
        if not 0 <= address < 1 << 64:
            raise InvalidTensorError(f"{address} is not an address; give one from 0 to 2**64 - 1")
        view.data = cython.cast(cython.p_char, cython.cast(uintptr_t, address))
        view.flags = READ_ONLY * (readonly or frozen) | SWAPPED * swapped | NEGATED * negated
        view.flags |= CONJUGATED * (conjugated and view.element.is_complex)
        if in_bytes and strides is not None:
            take_byte_strides(view)
        view.validate()
        if view.measured.size and not view.data:
            raise InvalidTensorError(f"{view!r} has elements but a null address; give it memory")
        view.storage = storage_of(owner)
        view.storage.frozen = frozen
        view.storage.base, view.storage.nbytes = block or (0, view.stop - view.start)
        view.device_type, view.device_id = cuda.placed(device)
        if view.on_gpu():
            view.storage.home = None if stream is None else as_stream(stream, view.device_id)
            view.storage.ready = view.storage.home or gpus.default_stream(view.device_id)
        return view

    @cython.cfunc
    def validate(self) -> cython.int:
        """Measure the layout, and check it against the limits and the address."""
        unit: int64_t = 8 if self.flags & BYTE_STRIDES else self.element.bits
        if not measure(self.rank, self.sizes, self.steps, cython.address(self.measured)) or not (
            byte_extent(
                cython.address(self.measured),
                unit,
                cython.address(self.start),
                cython.address(self.stop),
            )
        ):
            raise invalid_layout(self.shape, self.strides)
        if self.flags & BYTE_STRIDES:
            self.stop += self.element.size - 1
            self.measured.traits &= BACKWARDS
        address: uintptr_t = cython.cast(uintptr_t, self.data)
        if address and (address + self.start > address or address + self.stop < address):
            raise InvalidTensorError(
                f"{self!r} runs past an end of the address space; check its pointer and strides"
            )
        return 0

    @cython.cfunc
    def make_canonical(self) -> cython.int:
        if not self.measured.traits & CANONICAL:
            canonicalise(self.rank, self.sizes, self.steps, self.measured.size == 0)
            self.validate()
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def on_gpu(self) -> cython.bint:
        return self.device_type == CUDA or self.device_type == MANAGED

    @cython.cfunc
    @cython.exceptval(check=False)
    def describe(self, tensor: cython.pointer[Tensor]) -> uint64_t:
        """Fill a DLPack tensor that borrows our axes, and return its flags."""
        data: cython.p_char = self.data if self.measured.size else cython.NULL
        tensor[0] = Tensor(
            data,
            self.device_type,
            self.device_id,
            self.rank,
            self.element.code,
            self.sizes,
            self.steps,
            0,
        )
        return (FLAG_READ_ONLY if self.flags & READ_ONLY else 0) | (
            FLAG_PADDED if self.element.padded else 0
        )

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_same(self, other: View) -> cython.bint:
        """Whether both read the same elements, in the same way."""
        if self.data != other.data or self.rank != other.rank or self.element is not other.element:
            return False
        axis: cython.int
        for axis in range(self.rank):
            if self.sizes[axis] != other.sizes[axis]:
                return False
            if self.sizes[axis] > 1 and self.steps[axis] != other.steps[axis]:
                return False
        return not (self.flags ^ other.flags) & UNVIEWABLE

    @cython.cfunc
    def alias(self, rank: cython.int) -> View:
        """Another view of this memory, with its axes left to fill."""
        other: View = new_view(rank, self.element)
        other.data, other.flags, other.storage = self.data, self.flags, self.storage
        other.device_type, other.device_id = self.device_type, self.device_id
        return other

    @cython.cfunc
    def clone(self) -> View:
        other: View = self.alias(self.rank)
        memcpy(other.sizes, self.sizes, 2 * self.rank * cython.sizeof(int64_t))
        other.measured, other.start, other.stop = self.measured, self.start, self.stop
        return other

    @cython.cfunc
    def repeated(self, axis: cython.int, count: int64_t) -> View:
        """With a new axis, along which it is broadcast."""
        other: View = self.alias(self.rank + 1)
        other.sizes[axis], other.steps[axis] = count, 0
        own: cython.int
        for own in range(self.rank):
            other.sizes[own + (own >= axis)] = self.sizes[own]
            other.steps[own + (own >= axis)] = self.steps[own]
        other.validate()
        return other

    @cython.cfunc
    def at(self, axis: cython.int, index: int64_t) -> View:
        """One index of an axis, without that axis. The elements are whole bytes."""
        other: View = self.alias(self.rank - 1)
        other.data += (
            index * self.steps[axis] * (1 if self.flags & BYTE_STRIDES else self.element.size)
        )
        own: cython.int
        for own in range(other.rank):
            other.sizes[own] = self.sizes[own + (own >= axis)]
            other.steps[own] = self.steps[own + (own >= axis)]
        other.validate()
        return other

    @cython.cfunc
    def exportable(self) -> View:
        """This view, or one of the same memory whose meaningless strides upset no consumer."""
        if self.flags & UNVIEWABLE:
            raise CopyRequiredError(
                f"the memory of {self!r} does not plainly hold its values; pass interop.compact(x)"
            )
        if self.measured.size and not self.measured.traits & WILD:
            return self
        other: View = self.clone()
        other.make_canonical()
        return other

    @cython.cfunc
    def export(self, versioned: cython.bint, copied: cython.bint) -> object:
        """Export with no check and no ordering."""
        tensor = cython.declare(Tensor)
        flags: uint64_t = self.describe(cython.address(tensor)) | (FLAG_COPIED if copied else 0)
        return export_capsule(cython.address(tensor), flags, self, versioned)

    @cython.cfunc
    def blank(self, element: Element, order: cython.p_int) -> View:
        """This shape on the host, dense and with no memory yet. `order` is fastest first."""
        other: View = new_view(self.rank, element)
        memcpy(other.sizes, self.sizes, self.rank * cython.sizeof(int64_t))
        pack_strides(self.rank, other.sizes, order, other.steps)
        other.validate()
        return other

    @cython.cfunc
    def allocate(self, align: int64_t, stream: object) -> cython.int:
        """Give a validated view storage of its own, with its first element aligned."""
        if self.device_type == CPU:
            align, stream = max(align, 64), None
        else:
            align, stream = max(align, memory.ALIGN), stream or gpus.default_stream(self.device_id)
        below: int64_t = (align - 1 - self.start) & -align
        self.storage = new_storage(below + self.stop, align, stream)
        self.data = cython.cast(cython.p_char, self.storage.base + below)
        return 0

    @cython.cfunc
    def cast_from(self, source: View) -> object:
        """What a copy from `source` must do to each element; None if it only moves bytes."""
        flags: cython.int = source.flags
        same: cython.bint = self.element is source.element or self.element.code.bits < 8
        if same and not (flags & LAZY or self.element.is_bool):
            return None
        cast = self.element.casts.get(source.element)
        if cast is None:
            cast = self.element.casts[source.element] = Cast(source.dtype, self.dtype)
        if flags & (LAZY | SWAPPED):
            return Cast(
                *cast[:2], flags & SWAPPED != 0, flags & CONJUGATED != 0, flags & NEGATED != 0
            )
        return cast

    @cython.cfunc
    @cython.exceptval(check=False)
    def describe_copy(
        self, source: View, casts: cython.bint, channel: cython.int, out: cython.pointer[Copy]
    ) -> cython.void:
        """`source` broadcasts to this view, and the elements of both are whole bytes."""
        size: int64_t = self.element.size
        start_copy(out, self.data, source.data, 0 if casts else size)
        if not casts and (self.flags ^ source.flags) & SWAPPED:  # one more axis, read backwards
            part: int64_t = size // 2 if self.element.is_complex else size
            start_copy(out, self.data, source.data + part - 1, 1)
            add_axis(out, part, 1, -1)
            add_axis(out, size // part, part, part)
        dst_unit: int64_t = 1 if self.flags & BYTE_STRIDES else size
        src_unit: int64_t = 1 if source.flags & BYTE_STRIDES else source.element.size
        axis: cython.int
        for axis in range(self.rank - 1, -1, -1):
            if self.sizes[axis] > 1:
                own: cython.int = axis + source.rank - self.rank
                moves: cython.bint = own >= 0 and source.sizes[own] > 1
                step: int64_t = self.steps[axis] * dst_unit
                add_axis(out, self.sizes[axis], step, source.steps[own] * src_unit if moves else 0)
                if axis == channel:
                    out.channel = abs(step)
        merge_axes(out)

    @cython.cfunc
    def write(
        self, source: View, cast: object, channel: cython.int, stream: object, batches: dict | None
    ) -> cython.bint:
        """Copy `source` here. `channel` is the axis along which the cast's scale varies."""
        if self.measured.size == 0:
            return False
        if not (self.element.size and source.element.size) or (
            cast is None and self.element is not source.element
        ):
            subbyte.copy(self, source, stream)
            return False
        if channel != NO_CHANNEL and self.steps[channel] < 0:  # the copy walks that axis backwards
            cast = cast.of_channels(slice(None, None, -1))
        copy = cython.declare(Copy)
        self.describe_copy(source, cast is not None, channel, cython.address(copy))
        return move(cython.address(copy), cast, self.storage, source.storage, stream, batches)

    def _write(self, source: View, stream):
        self.write(source, self.cast_from(source), NO_CHANNEL, stream, None)

    @staticmethod
    def _new(layout, dtype, device, stream):
        return uninitialised(layout, dtype, device, stream)

    @property
    def ptr(self):
        """The address of the first element."""
        return cython.cast(uintptr_t, self.data)

    @property
    def shape(self):
        return as_tuple(self.rank, self.sizes)

    @property
    def strides(self):
        """In elements, as the producer gave them."""
        return as_tuple(self.rank, self.steps)

    @property
    def dtype(self):
        return self.element.dtype

    @property
    def device(self):
        return devices.from_dlpack(self.device_type, self.device_id)

    @property
    def readonly(self):
        return self.flags & READ_ONLY != 0

    @property
    def stream(self):
        """The handle of the CUDA stream on which the data is ready; None on the host."""
        return None if self.storage.ready is None else self.storage.ready.handle

    @property
    def layout(self):
        return Layout(self.shape, self.strides)

    @property
    def nbytes(self):
        """The size of a dense copy."""
        size: object = self.measured.size
        return (size * self.element.bits + 7) >> 3

    @property
    def storage_nbytes(self):
        """The bytes from the lowest element to the end of the highest."""
        return self.stop - self.start

    @property
    def byte_range(self):
        """Where those bytes start and stop, counted from the first element."""
        return self.start, self.stop

    def reshape(self, shape):
        """The same memory under another shape, or `CopyRequiredError`."""
        sizes = cython.declare(int64_t[MAX_RANK])
        other: View = self.alias(complete_shape(shape, self.measured.size, sizes))
        memcpy(other.sizes, sizes, other.rank * cython.sizeof(int64_t))
        restride(self.rank, self.sizes, self.steps, other.rank, other.sizes, other.steps)
        other.validate()
        return other

    def collapse(self, start, stop):
        """The same memory with axes ``start..stop-1`` merged, or `CopyRequiredError`."""
        return self.reshape(collapsed(self.shape, start, stop))

    def as_strided(self, shape, strides=None, *, dtype=None, offset: int64_t = 0):
        """Any part of this view's extent, from `offset` bytes past its first element."""
        element: Element = self.element if dtype is None else element_of(dtypes.as_dtype(dtype))
        other: View = described(shape, strides, element)
        other.data, other.flags, other.storage = self.data + offset, self.flags, self.storage
        other.device_type, other.device_id = self.device_type, self.device_id
        other.validate()
        if other.measured.size and not self.start - other.start <= offset <= self.stop - other.stop:
            raise ArgumentError(f"{other!r} reaches outside {self!r}; keep within its extent")
        return other

    def capsule(self, *, ready_on=None, used_on=None):
        """A legacy DLPack capsule, for an importer that takes no part in ordering streams.

        On a GPU the data is ready on the stream `ready_on`; without one, the host waits for it.
        The memory is not reused until `used_on` is done with it; without one, until all are.
        """
        on_gpu: cython.bint = self.on_gpu()
        return self.legacy_capsule(
            as_stream(ready_on, self.device_id) if on_gpu and ready_on is not None else None,
            as_stream(used_on, self.device_id) if on_gpu and used_on is not None else None,
        )

    @cython.cfunc
    def legacy_capsule(self, ready_on: object, used_on: object) -> object:
        exported: View = self.exportable()
        if self.element.padded or not self.flags & VETTED:
            exports.check_legacy(self)
        if self.on_gpu() and self.measured.size:
            if ready_on is None:
                ordering.wait_on_host(self.storage)
            else:
                before_use(ready_on, self.storage, None)
            self.storage.lend(used_on)
        return exported.export(False, False)

    def __copy__(self):
        return self

    @property
    def _storage(self):
        return self.storage

    def _on(self, device):
        """The same memory, labelled with another device that can address it."""
        other: View = self.clone()
        other.device_type, other.device_id = device
        if self.on_gpu() and not other.on_gpu():
            other.storage = self.storage.borrowed()
            other.storage.ready = other.storage.home = None
        return other

    @property
    def _unsafe_to_share(self):
        """Why a consumer that we know nothing of must not get this memory, if it must not."""
        if self.flags & VETTED or self.measured.size == 0:
            return None
        if self.flags & UNVIEWABLE or (self.element.is_bool and exports.has_odd_booleans(self)):
            return "does not plainly hold its values"
        if self.measured.traits & BACKWARDS:
            return "has negative strides"
        return "is read-only" if self.flags & (READ_ONLY | PROMISED) == READ_ONLY else None

    @property
    def _needs_flags(self):
        """Whether a legacy capsule would lose something that the consumer must know."""
        guarded: cython.bint = self.flags & (READ_ONLY | PROMISED | VETTED) == READ_ONLY
        return self.element.padded or (guarded and self.measured.size > 0)

    def _exportable(self):
        return self.exportable()

    def _capsule(self, versioned: cython.bint, copied: cython.bint):
        return self.exportable().export(versioned, copied)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        versioned: cython.bint = max_version is not None and max_version[0] >= 1
        if (
            stream is None
            and not copy
            and not self.on_gpu()
            and (dl_device is None or dl_device == self.__dlpack_device__())
            and self._unsafe_to_share is None
            and not self.element.padded
        ):
            return self.exportable().export(versioned, False)
        return exports.capsule(self, stream, versioned, dl_device, copy)

    def __dlpack_device__(self):
        return self.device_type, self.device_id

    @property
    def __array_interface__(self):
        return exports.array_interface(self, on_gpu=False)

    @property
    def __cuda_array_interface__(self):
        return exports.array_interface(self, on_gpu=True)

    def __array__(self, dtype=None, copy=None):
        return exports.array(self, dtype, copy)

    def __getbuffer__(self, buffer: cython.pointer[cython.Py_buffer], flags: cython.int):
        code: bytes = exports.buffer_format(self)
        traits: cython.int = self.measured.traits
        if flags & PyBUF_WRITABLE and self.flags & READ_ONLY:
            raise BufferError(f"{self!r} is read-only; copy it with interop.to(..., copy=True)")
        if (
            (flags & PyBUF_STRIDES != PyBUF_STRIDES and not traits & ROW_MAJOR)
            or (flags & PyBUF_C_CONTIGUOUS == PyBUF_C_CONTIGUOUS and not traits & ROW_MAJOR)
            or (flags & PyBUF_F_CONTIGUOUS == PyBUF_F_CONTIGUOUS and not traits & COLUMN_MAJOR)
            or (
                flags & PyBUF_ANY_CONTIGUOUS == PyBUF_ANY_CONTIGUOUS
                and not traits & (ROW_MAJOR | COLUMN_MAJOR)
            )
        ):
            raise BufferError(f"{self!r} is not contiguous as asked; use interop.compact first")
        exported: View = self.exportable()
        axes = cython.cast(cython.pointer[cython.Py_ssize_t], PyMem_Malloc(16 * self.rank + 1))
        if not axes:
            raise MemoryError
        axis: cython.int
        for axis in range(self.rank):
            axes[axis] = self.sizes[axis]
            axes[self.rank + axis] = cython.cast(uint64_t, exported.steps[axis]) * self.element.size
        buffer.buf, buffer.obj, buffer.internal = self.data, self, axes
        buffer.len, buffer.itemsize = self.measured.size * self.element.size, self.element.size
        buffer.readonly = self.flags & READ_ONLY
        buffer.format = cython.cast(cython.p_char, code) if flags & PyBUF_FORMAT else cython.NULL
        buffer.ndim = self.rank if flags & PyBUF_ND else 1
        buffer.shape = axes if flags & PyBUF_ND and self.rank else cython.NULL
        strided: cython.bint = flags & PyBUF_STRIDES == PyBUF_STRIDES and self.rank > 0
        buffer.strides = axes + self.rank if strided else cython.NULL
        buffer.suboffsets = cython.NULL

    def __releasebuffer__(self, buffer: cython.pointer[cython.Py_buffer]):
        PyMem_Free(buffer.internal)

    def __repr__(self):
        notes = ", readonly" * self.readonly
        if self.storage is not None and self.storage.ready is not None:
            notes += f", stream={self.stream:#x}"
        return (
            f"View(shape={self.shape}, strides={self.strides}, dtype={self.dtype}, "
            f"device={self.device}, ptr={self.ptr:#x}{notes})"
        )


@cython.cfunc
def new_view(rank: cython.int, element: Element) -> View:
    view: View = View.__new__(View)
    view.element, view.device_type = element, CPU
    view.sizes = view.inline_axes
    if rank > INLINE_RANK:
        view.sizes = cython.cast(cython.pointer[int64_t], PyMem_Malloc(16 * rank))
        if not view.sizes:
            raise MemoryError
    view.rank = rank
    view.steps = view.sizes + rank
    return view


@cython.cfunc
def take_byte_strides(view: View) -> cython.int:
    """Turn strides that count bytes into elements, where those that matter are whole."""
    size: int64_t = view.element.size
    axis: cython.int
    whole: cython.bint = True
    empty: cython.bint = False
    for axis in range(view.rank):
        empty |= view.sizes[axis] == 0
        whole &= view.sizes[axis] == 1 or view.steps[axis] & (size - 1) == 0
    if whole or empty:
        while size > 1:  # a power of two, and shifts are much quicker than division
            size >>= 1
            for axis in range(view.rank):
                view.steps[axis] >>= 1
    else:
        view.flags |= BYTE_STRIDES
    return 0


@cython.cfunc
def described(shape: object, strides: object, element: Element) -> View:
    """A view of no memory yet, and not yet validated. Without strides it is row-major."""
    axes = cython.declare(int64_t[MAX_RANK])
    view: View = new_view(read_shape(shape, axes), element)
    memcpy(view.sizes, axes, view.rank * cython.sizeof(int64_t))
    if strides is None:
        pack_strides(view.rank, view.sizes, cython.NULL, view.steps)
    elif read_sizes(strides, axes) == view.rank:
        memcpy(view.steps, axes, view.rank * cython.sizeof(int64_t))
    else:
        raise InvalidTensorError(
            f"shape {shape} and strides {strides} differ in length; give a stride for each axis"
        )
    return view


def uninitialised(layout, dtype, device, stream):
    """New memory that spans a layout."""
    view: View = described(layout.shape, layout.strides, element_of(dtype))
    view.validate()
    view.device_type, view.device_id = (CUDA, device.id) if device.is_gpu else (CPU, 0)
    view.allocate(1, stream)
    return view
