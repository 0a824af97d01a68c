"""CUDA sources for NVRTC, and the vector primitives of the host kernels."""

import functools
import re
from pathlib import Path


@functools.cache
def source() -> str:
    """The CUDA kernels as one text, so that a cache keyed on it sees every edit."""
    folder = Path(__file__).parent
    return re.sub(
        r'^#include "(.+)"\n',
        lambda include: (folder / include[1]).read_text(encoding="utf-8"),
        (folder / "strided_copy.cu").read_text(encoding="utf-8"),
        flags=re.MULTILINE,
    )
