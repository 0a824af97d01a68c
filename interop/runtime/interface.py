"""All that interop asks of CUDA. Most methods are one CUDA call, with CuPy's arguments."""

from typing import Any, Protocol

from interop.device import Device
from interop.runtime.stream import Stream


class Runtime(Protocol):
    """Streams and events are handles, and belong to the device whose context is current."""

    def device_count(self) -> int: ...

    def current_device(self) -> int: ...

    def primary_context(self, device: int) -> int:
        """Starts the device."""

    def current_context(self) -> int:
        """0 if the thread has none."""

    def set_context(self, context: int) -> None: ...

    def ignore_captures(self) -> None:
        """From now on, this thread's queries do not break another thread's graph capture."""

    def current_stream(self, device: int) -> Any:
        """CuPy's own object."""

    def locate(self, pointer: int) -> Device:
        """Where an address points; host memory that CUDA does not know is the CPU's."""

    def allocate(self, nbytes: int, stream: Stream) -> tuple[int, object]:
        """An address and its owner. Once the owner is dropped, `stream` may reuse the block."""

    def free_cached(self) -> None:
        """Give the driver back the blocks that the pool of `allocate` keeps on this device."""

    def allocate_pinned(self, nbytes: int) -> tuple[int, object]: ...

    def uuid(self, device: int) -> bytes:
        """A GPU's name in every process, whatever its number there."""

    def create_exportable(self, device: int, nbytes: int) -> tuple[int, int, int]:
        """New memory: a descriptor for other processes, its address here, and its whole size."""

    def map_exported(self, device: int, descriptor: int, nbytes: int) -> int:
        """The memory lasts while any process has a descriptor or a mapping of it."""

    def unmap(self, address: int, nbytes: int) -> None:
        """It need not wait for the work that uses the memory."""

    def new_event(self) -> int: ...

    def record(self, event: int, stream: int) -> None: ...

    def record_context(self, context: int, event: int) -> bool:
        """Record an event after all the work now on a device; False if the driver cannot."""

    def wait(self, stream: int, event: int) -> None:
        """It takes a snapshot of the event, which may be recorded again at once."""

    def is_done(self, event: int) -> bool: ...

    def is_capturing(self, stream: int) -> bool:
        """Of the default stream, it raises while a blocking stream captures."""

    def synchronize(self, event: int) -> None: ...

    def synchronize_stream(self, stream: int) -> None: ...

    def synchronize_device(self) -> None: ...

    def memcpy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        """A source in pageable host memory has been read when this returns."""

    def memcpy_peer(
        self, dst: int, src: int, src_device: int, nbytes: int, stream: int
    ) -> None: ...

    def compile(self, options: tuple[str, ...]) -> Any:
        """The copy kernel for these options. Its `ptr` is good for as long as it lives."""

    def launch(self, kernel: int, *configuration: int) -> None:
        """The arguments are those of cuLaunchKernel."""
