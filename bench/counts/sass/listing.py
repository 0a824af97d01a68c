"""From a variant's options to its machine code, by NVRTC and nvdisasm."""

import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from interop import kernels


def has_tools() -> bool:
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError):
        return False
    return _disassembler() is not None


@functools.cache
def compiled(options: tuple[str, ...], architecture: str) -> tuple[bytes, str]:
    """The cubin, and the assembler's report on it."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(kernels.source(), "strided_copy.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, f"-arch={architecture}", "--ptxas-options=-v"])
        # CuPy takes the last byte for a terminator and drops it.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def disassembled(options: tuple[str, ...]) -> list[str]:
    """The sm_90 code as a list of instructions and labels."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled(options, "sm_90")[0])
        file.flush()
        command = [str(_disassembler()), "--print-code", file.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;", listing, re.MULTILINE)
    return [label or instruction for label, instruction in found]


def _disassembler() -> Path | str | None:
    wheels = (tool for folder in sys.path for tool in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    return next(wheels, None) or shutil.which("nvdisasm")
