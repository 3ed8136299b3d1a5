"""Finds NVRTC, NVIDIA's headers and g++."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from harness.backends.cuda.cache import cache_folder
from harness.errors import Unsupported

_INSTALL = "install the `cuda` extra of kernel-harness (`cuda12` if torch is built for CUDA 12)"
# The folders under `nvidia` that hold each major version's wheels.
_WHEELS = {"13": ("cu13",), "12": ("cuda_runtime", "cuda_nvcc", "cuda_cccl")}


@cache
def nvrtc_bindings() -> ModuleType:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # the first call loads the library
    except (ImportError, RuntimeError) as error:
        raise Unsupported(f"NVRTC is not available: {_INSTALL}") from error
    return nvrtc


def nvrtc_version() -> str:
    _, major, minor = nvrtc_bindings().nvrtcVersion()
    return f"{major}.{minor}"


@cache
def header_folders() -> tuple[Path, ...]:
    """Finds NVIDIA's headers, in wheels or a toolkit. A complete set wins: torch installs only a part."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(str(Path(nvcc).resolve().parents[1]))
    # Both versions' wheels may be installed, and then those of the bindings come first.
    bindings = next((each.version for each in metadata.distributions(name="cuda-bindings")), "")
    majors = sorted(_WHEELS, key=lambda major: not bindings.startswith(major))
    places = [
        [Path(entry, "nvidia", part) for part in _WHEELS[major]] for major in majors for entry in sys.path
    ]
    places += [[Path(root)] for root in toolkits if root]
    found = [
        (*(root.absolute() / "include" for root in roots), roots[0].absolute() / "include/cccl")
        for roots in places
        if (roots[0] / "include/cuda_fp16.h").is_file()
    ]
    if not found:
        raise Unsupported(f"NVIDIA's headers were not found: {_INSTALL}, or set CUDA_HOME")
    return max(found, key=_is_complete)


def headers_stamp() -> tuple[str, int]:
    """Returns the headers' folder and date, which change when they are upgraded in place."""
    folder = header_folders()[0]
    return str(folder), (folder / "cuda_fp16.h").stat().st_mtime_ns


def host_compiler() -> str:
    if sys.platform != "linux":
        raise Unsupported("the CUDA emulator runs on Linux only")
    for program in ("g++", "readelf", "addr2line"):
        if not shutil.which(program):
            raise Unsupported(f"running CUDA C++ without a GPU needs {program}, which is not on the PATH")
    if not _is_complete(header_folders()):
        raise Unsupported(f"running CUDA C++ without a GPU needs NVIDIA's crt and cccl headers: {_INSTALL}")
    return "g++"


@cache
def host_compiler_version() -> str:
    banner = subprocess.run([host_compiler(), "--version"], capture_output=True, text=True, check=True)
    return banner.stdout.splitlines()[0]


def toolchain_report() -> dict[str, str]:
    """Returns, for each part of the toolchain, what was found or why it is missing."""
    parts: dict[str, Callable[[], object]] = {
        "NVRTC": nvrtc_version,
        "CUDA headers": lambda: header_folders()[0],
        "CUDA emulator": host_compiler_version,
        "CUDA cache": cache_folder,
    }
    report = {}
    for part, find in parts.items():
        try:
            report[part] = str(find())
        except Unsupported as reason:
            report[part] = f"missing: {reason}"
    return report


def _is_complete(folders: tuple[Path, ...]) -> bool:
    needed = ("nv/target", "crt/host_defines.h")
    return all(any((folder / header).is_file() for folder in folders) for header in needed)
