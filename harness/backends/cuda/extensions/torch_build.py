"""Builds an extension as torch does, with line information for compute-sanitizer."""

import os
import subprocess
import sys
from pathlib import Path

import torch

from harness.backends.cuda.cache import cached
from harness.backends.cuda.extensions.recipe import Recipe
from harness.backends.cuda.source import compile_error

_SETTINGS = ("CC", "CXX", "PYTORCH_NVCC", "TORCH_CUDA_ARCH_LIST")


def torchs_library(recipe: Recipe) -> Path:
    from torch.utils import cpp_extension

    def build(folder: Path) -> None:
        try:
            cpp_extension._write_ninja_file_and_build_library(
                name=recipe.name,
                sources=[str(source) for source in recipe.sources],
                extra_cflags=list(recipe.cflags),
                extra_cuda_cflags=[*recipe.cuda_cflags, "-lineinfo"],
                extra_sycl_cflags=[],
                extra_ldflags=list(recipe.ldflags),
                extra_include_paths=[str(path) for path in recipe.include_paths],
                build_directory=str(folder),
                verbose=False,
                with_cuda=recipe.with_cuda,
                with_sycl=False,
            )
        except RuntimeError as error:
            if not isinstance(error.__cause__, subprocess.CalledProcessError):
                raise
            raise compile_error("the extension", error.__cause__.output.decode(errors="replace")) from None
        for compiled in folder.glob("*.o"):
            compiled.unlink()

    gpu = torch.cuda.get_device_capability() if recipe.with_cuda else None
    toolchain = (
        sys.version,
        torch.__version__,
        cpp_extension.CUDA_HOME,
        gpu,
        [*map(os.environ.get, _SETTINGS)],
    )
    return cached((recipe.key, toolchain), build) / f"{recipe.name}.so"
