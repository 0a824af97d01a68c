"""Serve the models beside this file on loopback, with the server in the nvidia-pytriton wheel.

make .venv-triton/installed
.venv-triton/bin/python examples/triton/serve.py 8000
"""

import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = Path(str(importlib.metadata.distribution("nvidia-pytriton").locate_file("")))
SERVER = PACKAGES / "pytriton" / "tritonserver"
STUB = "triton_python_backend_stub"


def lay_out_backend(backends: Path) -> None:
    """The wheel has a stub for each Python, and the backend wants the right one beside it."""
    shutil.copytree(SERVER / "backends" / "python", backends / "python")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    shutil.copy(SERVER / "python_backend_stubs" / version / STUB, backends / "python")
    (backends / "python" / STUB).chmod(0o755)


def serve(port: int) -> int:
    libraries = (Path(sys.base_prefix, "lib"), PACKAGES / "nvidia_pytriton.libs", SERVER / "lib")
    environment = {
        **os.environ,
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": str(PACKAGES),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
    }
    with tempfile.TemporaryDirectory() as backends:
        lay_out_backend(Path(backends))
        command = [
            str(SERVER / "bin" / "tritonserver"),
            f"--model-repository={Path(__file__).resolve().parent / 'models'}",
            f"--backend-directory={backends}",
            "--http-address=127.0.0.1",
            f"--http-port={port}",
            *(f"--allow-{part}=false" for part in ("grpc", "metrics", "sagemaker", "vertex-ai")),
            "--exit-timeout-secs=3",
        ]
        server = subprocess.Popen(command, env=environment)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.terminate())
        return server.wait()


if __name__ == "__main__":
    sys.exit(serve(int(sys.argv[1])))
