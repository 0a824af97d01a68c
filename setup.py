"""Builds the compiled modules: `_name.py`, and plain Python that opens with `# cython:`."""

import copy
import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup

# Top-level folders that install inside the package.
GRAFTED = {"interop.kernels": "kernels", "interop.bench": "bench"}

FLAGS = ["-g0", "-fno-strict-aliasing", "-Wno-unused-function", "-Wno-array-bounds"]
FLAGS += ["-O3", "-finline-limit=1000", "-fno-plt"]  # a small call is mostly calls

KERNELS = "interop.copying.host._kernels"
# Its loops are specialised by constant arguments, which takes inlining.
KERNELS_FLAGS = ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
ELEMENTS = "interop.copying.host._elements"
# Its loops must be vectorised, and must round a product before they add to it.
ELEMENTS_FLAGS = [
    "-fno-trapping-math",
    "-ffp-contract=off",
    "-funroll-loops",
    "--param=max-unroll-times=4",
]
WIDER_BUILDS = {KERNELS: KERNELS_FLAGS, ELEMENTS: ELEMENTS_FLAGS}  # built again at each level
LEVEL_FLAGS = {
    "avx2": ["-DVECTOR=32", "-mavx2", "-mf16c"],
    "avx512": ["-DVECTOR=64", "-mavx512vbmi", "-mavx512vl", "-mavx512dq", "-mf16c"],
}


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    return Extension(
        name,
        [str(source)],
        include_dirs=["kernels", numpy.get_include()],
        depends=[str(header) for header in Path("kernels").glob("*.h")],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_1_22_API_VERSION"),  # for an array's own allocator
        ],
        extra_compile_args=FLAGS + WIDER_BUILDS.get(name, []),
    )


def packages(name: str, folder: str) -> list[str]:
    below = find_namespace_packages(folder, exclude=["*__pycache__"])
    return [name, *(f"{name}.{package}" for package in below)]


def widened(module: Extension, level: str) -> Extension:
    """A module once more, for wider vectors. Only a processor that has them loads it."""
    (generated,) = module.sources
    stem = Path(generated).stem
    wrapper = Path(generated).with_stem(f"{stem}_{level}")  # so that it has its own object file
    if not wrapper.exists():
        wrapper.write_text(f'#include "{Path(generated).name}"\n')
    wide = copy.deepcopy(module)
    wide.name, wide.sources = f"{module.name}_{level}", [str(wrapper)]
    wide.depends.append(generated)
    wide.define_macros.append((f"PyInit_{stem}", f"PyInit_{stem}_{level}"))
    wide.extra_compile_args += LEVEL_FLAGS[level]
    return wide


def is_compiled(source: Path) -> bool:
    return source.match("_[a-z]*.py") or source.read_text("utf-8").startswith("# cython:")


compiled = filter(is_compiled, sorted(Path("interop").rglob("*.py")))
extensions = cythonize(
    [extension(source) for source in compiled],
    build_dir="build/cython",
    compiler_directives={
        "language_level": 3,
        "cdivision": True,
        "auto_pickle": False,
        "optimize.unpack_method_calls": False,
    },
)
if sysconfig.get_platform().endswith("x86_64"):
    kernels = [each for each in extensions if each.name in WIDER_BUILDS]
    extensions += [widened(each, level) for each in kernels for level in LEVEL_FLAGS]

setup(
    packages=[
        package
        for name, folder in {"interop": "interop", **GRAFTED}.items()
        for package in packages(name, folder)
    ],
    package_dir={"interop": "interop", **GRAFTED},
    package_data={"": ["py.typed", "*.pyi", "*.cu", "*.cuh", "*.h", "*.cpp"]},
    ext_modules=extensions,
    options={"build_ext": {"parallel": os.cpu_count()}},
)
