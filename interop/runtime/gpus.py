# cython: annotation_typing=False
"""The one `Runtime` that interop uses, and what it keeps for each GPU."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from interop.errors import InteropError, UnsupportedError
from interop.runtime.interface import Runtime
from interop.runtime.stream import LEGACY, PER_THREAD, Stream, read_stream, stream_on

T = TypeVar("T")
_PER_THREAD = os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0") not in ("", "0")

_runtime: Runtime | None = None  # until it is first needed
_current_stream: Any = None
_last_stream: tuple[object, int, Any] = (None, 0, None)  # CuPy's, its device, and ours
_started: dict[int, "Gpu"] = {}
_last_gpu: "Gpu | None" = None


@functools.cache
def _load() -> Runtime | str:
    """The runtime, or why there is none."""
    try:
        from interop.runtime.cupy_runtime import CupyRuntime
    except ImportError as error:
        return (
            f"CUDA work needs CuPy, which did not import ({error}); in interop's folder run "
            "pip install '.[cuda12]' or pip install '.[cuda13]', as suits your driver"
        )
    loaded = CupyRuntime()
    try:
        loaded.device_count()
    except RuntimeError as error:
        return (
            f"CUDA work needs an NVIDIA GPU and its driver, and CuPy found none ({error}); install "
            "the driver, and check that nvidia-smi lists the card and CUDA_VISIBLE_DEVICES shows it"
        )
    return loaded


def use(other: Runtime | None) -> None:
    """Work with this runtime from now on. None is CuPy's."""
    global _runtime, _current_stream, _last_stream, _last_gpu
    _current_stream, _last_stream = other and other.current_stream, (None, 0, None)
    _started.clear()
    _runtime, _last_gpu = other, None


def available() -> bool:
    if _runtime is None:
        loaded = _load()
        if _runtime is None and not isinstance(loaded, str):  # unless a thread came between
            use(loaded)
    return _runtime is not None


def runtime() -> Runtime:
    if not available() or _runtime is None:
        raise UnsupportedError(_load())
    return _runtime


def default_stream(device: int) -> Stream:
    """CuPy's current stream, without loading CuPy to learn that nobody has changed it."""
    global _last_stream
    if _runtime is None and not ("cupy" in sys.modules and available()):
        return stream_on(device, PER_THREAD if _PER_THREAD else LEGACY)
    current = _current_stream(device)
    last, last_device, stream = _last_stream
    if current is not last or device is not last_device:
        handle, keeper = read_stream(current)
        stream = stream_on(device, handle, keeper if handle else None)
        if handle != PER_THREAD:
            _last_stream = current, device, stream
    return stream  # type: ignore[no-any-return]


class Gpu:
    """A device that is in use. Its calls are looked up once, which takes longer than most do."""

    def __init__(self, cuda: Runtime, device: int) -> None:
        self.runtime, self.device, self.context = cuda, device, cuda.primary_context(device)
        self.process = os.getpid()
        self.spare_events: list[int] = []
        self._joining: int | None = None  # a spare event, which is quicker to take from here
        self._kernels: dict[tuple[str, ...], Any] = {}  # bounded by the kernel family
        self._last_kernel: tuple[object, int] = (None, 0)
        self._current_context, self._launch = cuda.current_context, cuda.launch
        self.is_capturing, self.record, self.wait = cuda.is_capturing, cuda.record, cuda.wait
        self.locate, self.allocate = cuda.locate, cuda.allocate

    def enter(self) -> int | None:
        """Make it current. Returns what `leave` needs, or None if it was so already."""
        # By context, since cudaSetDevice could restore a device only by starting it.
        previous = self._current_context()
        if previous == self.context:
            return None
        # A thread's first use of its own device stays bound, as CuPy assumes from then on.
        stays = not previous and self.runtime.current_device() == self.device
        self.runtime.set_context(self.context)
        return None if stays else previous

    def leave(self, previous: int | None) -> None:
        if previous is not None:
            self.runtime.set_context(previous)

    def call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        """Call something with this device current, and then restore the one that was."""
        previous = self.enter()
        try:
            return function(*arguments)
        finally:
            self.leave(previous)

    def take_event(self) -> int:
        """It must be current. Events go back to `spare_events`, and are never destroyed."""
        return self.spare_events.pop() if self.spare_events else self.runtime.new_event()

    def join(self, stream: int, earlier: int) -> None:
        """It must be current."""
        # Taken out, since CuPy lets other threads run during these calls.
        event, self._joining = self._joining, None
        if event is None:
            event = self.take_event()
        try:
            self.record(event, earlier)
            self.wait(stream, event)
        finally:
            if self._joining is None:
                self._joining = event
            else:
                self.spare_events.append(event)

    def launch(
        self, options: tuple[str, ...], blocks: int, threads: int, arguments: int, stream: int
    ) -> None:
        """Run the kernel that `options` compile. `arguments` is CUDA's array of pointers."""
        previous = self.enter()
        try:
            last_options, kernel = self._last_kernel
            if options is not last_options:
                kernel = (self._kernels.get(options) or self._compile(options)).ptr
                self._last_kernel = options, kernel
            try:
                self._launch(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, 0)
            except RuntimeError as error:
                raise InteropError(
                    f"the copy kernel did not launch on cuda:{self.device} ({error}); check that "
                    "the stream is alive and belongs to that device, and that no earlier kernel "
                    "has failed"
                ) from error
        finally:
            self.leave(previous)

    def _compile(self, options: tuple[str, ...]) -> Any:
        try:
            kernel = self.runtime.compile(options)
        except Exception as error:
            raise InteropError(
                f"the copy kernel {' '.join(options)} did not compile for cuda:{self.device} "
                f"({error}); it needs an NVRTC that supports this GPU, and interop's cuda12 extra "
                "installs one for sm_50 and later, its cuda13 extra for sm_75 and later"
            ) from error
        return self._kernels.setdefault(options, kernel)


def numbered(device: int) -> Gpu:
    """Starts the device."""
    global _last_gpu
    gpu = _last_gpu
    if gpu is None or gpu.device is not device:
        gpu = _started.get(device) or _started.setdefault(device, Gpu(runtime(), device))
        _last_gpu = gpu
    return gpu


def started() -> list[Gpu]:
    """By this process. A forked child cannot use its parent's."""
    return [gpu for gpu in tuple(_started.values()) if gpu.process == os.getpid()]
