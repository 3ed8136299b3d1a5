"""Triton kernels: counted and steered on a GPU, interpreted on a CPU. Importable without Triton."""

import sys
from importlib.util import find_spec
from typing import Literal

from harness.errors import CompileError

__all__ = ["as_compile_error", "interpreter_report", "prepare"]


def prepare(device: Literal["cpu", "cuda"]) -> None:
    """Hooks Triton's launches, whether or not the kernels are imported yet. Safe before a fork.

    Once called for `cpu`, a launch on CPU tensors is interpreted. Launches on a GPU stay compiled.
    """
    if find_spec("triton") is None:
        return
    from harness.backends.triton import hooks

    hooks.install()
    if device == "cpu":
        hooks.interpret_cpu_launches()


def as_compile_error(error: BaseException) -> CompileError | None:
    """Returns what a compiler refused, and where, if that is what an exception is about.

    A launch raises Triton's own exceptions on either device, as the autotuner and wrappers catch them.
    """
    if isinstance(error, CompileError):
        return error
    if "triton.compiler" not in sys.modules:
        return None
    from harness.backends.triton.compiler.errors import translated

    return translated(error)


def interpreter_report() -> dict[str, str]:
    """For each dtype, `ok` or why the interpreter refuses it. Empty without Triton."""
    if find_spec("triton") is None:
        return {}
    from harness.backends.triton.interpreter.self_check import CHECKED, refusals

    return {dtype: refusals().get(dtype, "ok") for dtype in CHECKED}
