"""What interop finds on this machine."""

import importlib.metadata
import platform

from interop.copying.host import _executor, threads
from interop.errors import UnsupportedError
from interop.frameworks import registry
from interop.runtime import gpus


def _frameworks() -> dict[str, str]:
    providers = importlib.metadata.packages_distributions()
    found = {}
    for name in registry.names():
        packages = registry.BUILT_IN.get(name)
        if packages is None:
            found[name] = "registered"
        elif packages:
            versions = [
                f"{importlib.metadata.version(provider)} ({provider})"
                for provider in dict.fromkeys(providers.get(packages[0], ()))
            ]
            found[name] = ", ".join(versions) or "not installed"
    return found


def _cuda() -> dict[str, str]:
    try:
        from interop.runtime.cupy_runtime import describe_devices, describe_nvrtc

        nvrtc = describe_nvrtc()
    except (ImportError, RuntimeError) as error:
        nvrtc = f"not found ({str(error).strip()}); interop's cuda12 and cuda13 extras install it"
    try:
        gpus.runtime()
    except UnsupportedError as error:
        return {"NVRTC": nvrtc, "CUDA": str(error)}
    return {"NVRTC": nvrtc, **describe_devices()}


def configuration() -> dict[str, str]:
    return {
        "interop": importlib.metadata.version("tensor-interop"),
        "Python": platform.python_version(),
        "cpu": f"{platform.machine()}, vector level {_executor.vector_level()}",
        "threads": f"{threads.count()} (set {threads.SETTING} to change)",
        **_frameworks(),
        **_cuda(),
    }
