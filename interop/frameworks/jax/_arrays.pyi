from typing import Any

import jax

from interop.runtime.stream import Stream
from interop.views._view import View
from interop.views.protocols import WorkStream

def read(x: Any, work_stream: WorkStream) -> View: ...
def wrap(view: View, /) -> jax.Array: ...
def follows_compute_stream(array: jax.Array, stream: Stream, /) -> bool: ...
def keeps_wide() -> bool: ...

private_dlpack: Any
