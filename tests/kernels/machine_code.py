"""Compiles a variant with NVRTC and reads the result. Neither needs a driver."""

import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cupy.cuda import nvrtc

from interop import kernels


@functools.cache
def compiled(options, architecture):
    """The cubin, and the assembler's report on it."""
    program = nvrtc.createProgram(kernels.source(), "strided_copy.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, f"-arch={architecture}", "--ptxas-options=-v"])
        # CuPy takes the last byte for a terminator and drops it.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def disassembled(options):
    """The sm_90 code as a list of instructions and labels."""
    wheels = (tool for folder in sys.path for tool in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    tool = next(wheels, None) or shutil.which("nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled(options, "sm_90")[0])
        file.flush()
        command = [tool, "--print-code", file.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;", listing, re.MULTILINE)
    return [label or instruction for label, instruction in found]


def shortest_path(code, wanted):
    """Of the paths from entry to exit that take in most `wanted` lines, the one with fewest others.

    No path goes round a loop twice.
    """
    labels = {line: number for number, line in enumerate(code) if line.startswith(".")}
    paths, finished = {0: (0, 0, ())}, []

    def offer(number, path):
        paths[number] = min(paths.get(number, path), path)

    for number, line in enumerate(code):
        if number not in paths:
            continue
        path = score, length, lines = paths.pop(number)
        if line not in labels:
            path = score - (number in wanted), length + 1, (*lines, line)
        target = re.search(r"\bBRA\b.*\((\.L_\w+)\)", line)
        if target and labels[target[1]] > number:
            offer(labels[target[1]], path)
        if "EXIT" in line:
            finished.append(path)
        if re.match(r"@|BRA\S* !?U?P\d", line) or not (target or "EXIT" in line):
            offer(number + 1, path)
    return min(finished)[2]
