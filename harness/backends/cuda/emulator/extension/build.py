"""Builds an extension for the emulator, and loads it."""

import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from harness.backends.cuda.cache import cached
from harness.backends.cuda.emulator.build import run_tool
from harness.backends.cuda.emulator.extension import runtime
from harness.backends.cuda.emulator.extension.device_code import TAG, DeviceCode, Instance
from harness.backends.cuda.emulator.extension.host_code import MODULE_NAME, host_code, names_in_host_code
from harness.backends.cuda.emulator.extension.libraries import NATIVE, TORCH_HEADERS, blamed, host_includes
from harness.backends.cuda.emulator.extension.units import Unit, preprocess
from harness.backends.cuda.emulator.widening.syntax import unparse
from harness.backends.cuda.extensions.recipe import Recipe
from harness.backends.cuda.source import CompileError, compile_error, shipped_texts
from harness.backends.cuda.toolchain import (
    header_folders,
    headers_stamp,
    host_compiler,
    host_compiler_version,
)
from harness.errors import Unsupported

_HOST_FLAGS = [
    *("-std=c++20", "-O0", "-w", "-fPIC", "-pipe", "-fvisibility=hidden", "-fno-gnu-unique"),
    *("-fno-diagnostics-show-caret", "-fno-show-column", "-fmax-errors=1"),
    *("-DTORCH_API_INCLUDE_EXTENSION_H", f'-DEXTENSION_RUNTIME="{runtime.__name__}"'),
]
_LINK_FLAGS = [
    *("-shared", "-Wl,-Bsymbolic", f"-L{TORCH_HEADERS.parent / 'lib'}"),
    *("-lc10", "-ltorch_cpu", "-ltorch", "-ltorch_python"),
]
# Torch gives nvcc these, which is why arithmetic on __half does not compile in an extension.
_TORCH_DEFINES = [
    f"__CUDA_NO_{what}__"
    for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
]
_READS_ERRORS = r"cudaGetLastError|KERNEL_LAUNCH_CHECK"
_CLASHES = re.compile(r"redefinition|redeclar|ambigu|conflicting|previous|unresolved overloaded")


@contextmanager
def emulated_library(recipe: Recipe) -> Iterator[tuple[Path, str]]:
    """Yields the library and its module's name. It must be loaded before the block ends."""
    units = [preprocess(source, recipe.flags_for(source)) for source in recipe.sources]
    texts = [_host_text(unit, number, recipe.name) for number, unit in enumerate(units)]
    try:
        host = _host_library(texts, recipe.link_flags)
    except CompileError as error:
        raise blamed(error, [name for unit in units for name in unit.missing]) from None
    instances = [Instance.of(tag) for tag in (host / "kernels.txt").read_text().splitlines()]
    code = {
        number: _device_code(recipe, number, units[number]) for number in {each.unit for each in instances}
    }
    for number, each in code.items():
        each.check([instance for instance in instances if instance.unit == number])

    def copy(folder: Path) -> None:
        shutil.copy(host / "host.so", folder)

    # Each extension has its own copy, as a library keeps its runtime and its statics.
    library = cached((host, recipe.key), copy) / "host.so"
    token = runtime.loading.set(runtime.Runtime(code, recipe.names(_READS_ERRORS)))
    try:
        yield library, MODULE_NAME
    finally:
        runtime.loading.reset(token)


def _device_code(recipe: Recipe, number: int, host: Unit) -> DeviceCode:
    source = recipe.sources[number]
    flags = recipe.flags_for(source)
    spoken_of = " ".join([*flags, source.read_text(errors="replace")])
    options = ["-std=c++20", *(f"-D{name}" for name in _TORCH_DEFINES if name not in spoken_of)]
    unit = preprocess(source, [*flags, "-D__CUDA_ARCH__=900"])
    return DeviceCode(unit, names_in_host_code(host.nodes), options)


def _host_text(unit: Unit, number: int, module: str) -> str:
    includes = "".join(f"#include {name}\n" for name in host_includes(unit.headers))
    return includes + unparse(host_code(unit.nodes, number, module))


def _host_library(texts: Sequence[str], link_flags: Sequence[str]) -> Path:
    """Returns the folder of host.so and kernels.txt. An edit to a kernel's body leaves it as it is."""
    header = _precompiled_header()
    tokens = [re.sub(r'^# \d+ ".*', "", text, flags=re.MULTILINE).split() for text in texts]
    key = (tokens, link_flags, header, shipped_texts(NATIVE))
    return cached(key, lambda folder: _build_host(texts, link_flags, header, folder))


def _build_host(texts: Sequence[str], link_flags: Sequence[str], header: Path, folder: Path) -> None:
    library = folder / "host.so"

    def compile_and_link(texts: Sequence[str]) -> None:
        files = [folder / f"host{number}.cpp" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        try:
            run_tool(*_compiler(), "-include", header, *files, *_LINK_FLAGS, *link_flags, "-o", library)
        except subprocess.CalledProcessError as failure:
            raise compile_error("the extension", failure.stderr) from None

    # Most of a file's time goes on torch's headers, so they are joined unless their names clash.
    try:
        compile_and_link(["\n".join(texts)])
    except CompileError as error:
        if len(texts) == 1 or not _CLASHES.search(str(error)):
            raise
        compile_and_link(texts)
    symbols = run_tool("nm", "--demangle", library)
    if calls := re.findall(r" U (cu(?:da)?[A-Z]\w+)", symbols):
        raise Unsupported(f"the CUDA emulator does not have {', '.join(calls)}")
    tags = re.findall(rf"typeinfo name for (.*::{TAG}_\d+_\d+)\n", symbols)
    (folder / "kernels.txt").write_text("\n".join(tags))
    run_tool("strip", library)


def _precompiled_header() -> Path:
    def build(folder: Path) -> None:
        (folder / "host.h").write_text(f'#include "{NATIVE / "host.h"}"\n')
        try:
            run_tool(*_compiler(), "-xc++-header", folder / "host.h")
        except subprocess.CalledProcessError as failure:
            why = str(compile_error("torch's header", failure.stderr)).splitlines()[0]
            raise Unsupported(f"no extension can be built with {host_compiler_version()}: {why}") from None

    ours = [(NATIVE / name).read_text() for name in ("host.h", "cuda_calls.h")]
    toolchain = (host_compiler_version(), headers_stamp(), torch.__version__, torch.version.git_version)
    return cached((toolchain, _compiler(), ours), build) / "host.h"


def _compiler() -> list[str]:
    python = sysconfig.get_path("include", scheme="posix_prefix")
    folders = [TORCH_HEADERS, TORCH_HEADERS / "torch/csrc/api/include", python, *header_folders()]
    return [host_compiler(), *_HOST_FLAGS, *(f"-isystem{folder}" for folder in folders)]
