"""CUDA C++ kernels: compiled by NVRTC for a GPU, or by g++ for an emulator on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.backends.cuda.kernel import CudaKernel
    from harness.backends.cuda.nvrtc import compile_for
    from harness.backends.cuda.source import CompileError
    from harness.backends.cuda.toolchain import toolchain_report

__all__ = ["CompileError", "CudaKernel", "compile_for", "toolchain_report"]

_HOMES = {
    "CompileError": "source",
    "CudaKernel": "kernel",
    "compile_for": "nvrtc",
    "toolchain_report": "toolchain",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
