"""Describes and prepares the device. It runs in a worker, since asking about a GPU initialises it."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

import harness
from harness.backends import triton
from harness.errors import UsageError
from harness.results.records import Device
from harness.workers.footprint import host_memory
from harness.workers.tasks import Machine


def describe_machine(wanted: str) -> Machine:
    """Returns the device and the versions. `wanted` is auto, cpu or cuda."""
    has_gpu = wanted != "cpu" and torch.cuda.is_available()
    if wanted == "cuda" and not has_gpu:
        why = "no GPU is visible" if torch.version.cuda else "it was built without CUDA"
        raise UsageError(f"--device cuda: torch {torch.__version__} cannot use a GPU here, as {why}")
    versions = {
        "harness": harness.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
    }
    for package in ("triton", "numpy", "cuda-bindings"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Machine(_gpu() if has_gpu else _cpu(), versions)


def prepare_device(kind: str) -> torch.device:
    triton.prepare("cuda" if kind == "cuda" else "cpu")
    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else torch.device("cpu")


def _gpu() -> Device:
    properties = torch.cuda.get_device_properties(0)
    return Device(
        kind="cuda",
        name=properties.name,
        capability=(properties.major, properties.minor),
        driver=_first_match("/proc/driver/nvidia/version", r"\s(\d+\.\d+[.\d]*)\s"),
        memory_bytes=properties.total_memory,
        count=torch.cuda.device_count(),
    )


def _cpu() -> Device:
    name = _first_match("/proc/cpuinfo", r"model name\s*:\s*(.+)") or platform.processor()
    return Device(kind="cpu", name=name or platform.machine(), memory_bytes=host_memory())


def _first_match(path: str, pattern: str) -> str:
    with suppress(OSError):
        if found := re.search(pattern, Path(path).read_text()):
            return found[1]
    return ""
