from typing import Any

from interop.dtypes import DType
from interop.frameworks.record import Sizes
from interop.runtime.stream import Stream
from interop.views._view import View
from interop.views.protocols import WorkStream

def read(x: Any, work_stream: WorkStream) -> View: ...
def wrap(view: View, /) -> Any: ...
def allocate(shape: Sizes, strides: Sizes, dtype: DType, stream: Stream, /) -> tuple[Any, int]: ...
