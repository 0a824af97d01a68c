"""Deleters on foreign threads, under a pending exception, at exit, and at the end of a chain."""

import ctypes
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pytest

import interop
from interop.check import Export, Imported
from interop.check.importing import drop_while_raising

from .children import run_child


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_foreign_thread_without_the_gil(max_version):
    array = np.arange(4.0)
    export, source = Export.of(array), weakref.ref(array)
    imported = Imported(interop.view(export.capsule()).__dlpack__(max_version=max_version))
    assert export.deletions == 0
    imported.delete_on_foreign_thread()
    assert export.deletions == 1
    del array, export
    assert source() is None


@pytest.mark.parametrize(
    "holder",
    [
        lambda view: view,
        lambda view: view.__dlpack__(),
        lambda view: view.__dlpack__(max_version=(1, 0)),
        memoryview,
        np.from_dlpack,
        lambda view: interop.to(view, "torch"),
    ],
)
def test_a_pending_exception_survives_a_deleter_written_in_python(holder):
    calls = []
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda managed: calls.append(managed))
    export = Export.of(np.arange(4.0))
    export.managed.deleter = ctypes.cast(deleter, ctypes.c_void_p)
    drop_while_raising(lambda: holder(interop.view(export.capsule())))
    assert calls == [ctypes.addressof(export.managed)]


def test_exit_with_everything_alive():
    printed = run_child("""
        import atexit, jax, torch
        array = np.ones((64, 64), np.float32)
        sources = [array, torch.ones(3), jax.numpy.ones(3), bytearray(8), interop.empty(3, "f4")]
        kept = [interop.to(x, to) for x in sources for to in ("numpy", "torch", "jax", "dlpack")]
        kept += [interop.view(x).__dlpack__() for x in sources]
        kept.append(kept)
        for x in sources:
            Imported(interop.view(x).__dlpack__()).delete_after_exit()
        atexit.register(lambda: print(interop.compact(np.ones((1024, 1024)).T).sum()))
        interop.to(array, "jax") @ interop.to(array, "jax")  # still running
    """)
    assert printed == "1048576.0"


def test_a_foreign_thread_that_waits_for_the_gil_as_python_exits(tmp_path):
    library, source = tmp_path / "late.so", Path(__file__).with_name("late_thread.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", "-pthread", "-o", library, source], check=True)
    printed = run_child(f"""
        import atexit, ctypes, os, sys
        imported = Imported(interop.view(np.ones(3)).__dlpack__())
        pointers = map(ctypes.c_void_p, (imported.managed.deleter, imported.address))
        sys.setswitchinterval(0.3)  # the GIL stays ours until the interpreter is finalising
        os.write(1, b"done")
        atexit.register(ctypes.PyDLL({str(library)!r}).delete_soon, *pointers)
        sys.stdout = sys.stderr = None  # flushing them would let go of the GIL
    """)
    assert printed == "done"


HOPS = {
    "View": "interop.view(x)",
    "numpy": "interop.to(interop.view(x), 'numpy')",
    "from_dlpack": "np.from_dlpack(interop.view(x))",
    "capsule": "interop.view(interop.view(x).__dlpack__())",
    "buffer": "interop.view(memoryview(x))",
    "interface": "interop.view(Interface(x))",
    "torch": "interop.to(interop.to(x, 'torch'), 'numpy')",
    "torch alone": "interop.to(interop.view(x), 'torch')",
    "jax": "interop.to(interop.to(x, 'jax', readonly=True), 'numpy')",
    "jax and torch": "interop.to(interop.to(x, 'jax', readonly=True), 'torch', readonly=True)",
}


@pytest.mark.parametrize("hop", HOPS.values(), ids=HOPS)
def test_a_long_chain_of_owners_is_freed_on_a_small_stack(hop):
    printed = run_child(f"""
        import gc, threading

        class Interface:
            def __init__(self, x):
                self.x, self.__array_interface__ = x, x.__array_interface__

        def chain():
            memory = np.asarray(interop.empty(4, "float32"))
            export = Export.of(memory)
            x = interop.view(export.capsule())
            for _ in range(100_000):
                x = {hop}
            print(interop.view(x).ptr == memory.ctypes.data, export.deletions)
            del x
            for _ in range(200_000):  # JAX lets go of a link at each collection
                export.deletions or gc.collect(0)
            print(export.deletions)

        x = interop.empty(4, "float32")
        {hop}  # imports need a stack of the usual size
        threading.stack_size(512 << 10)  # what macOS gives a thread
        threading.Thread(target=chain).start()
    """)
    assert printed.split() == ["True", "0", "1"]
