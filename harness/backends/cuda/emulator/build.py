"""Compiles the emulator's runtime once, and each kernel into a shared library that links to it."""

import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.backends.cuda.cache import cached
from harness.backends.cuda.emulator.shared_layout import layout_flags
from harness.backends.cuda.nvrtc import compile_cubin
from harness.backends.cuda.source import INCLUDE, CompileError, KernelSource, shipped_texts
from harness.backends.cuda.toolchain import (
    header_folders,
    headers_stamp,
    host_compiler,
    host_compiler_version,
)
from harness.errors import Unsupported

NATIVE = Path(__file__).parent / "native"

_COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fno-plt", "-fno-exceptions", "-fcf-protection=none", "-pipe"]
_FOR_X86_H = ["-fdisable-rtl-combine", "-ffixed-xmm14", "-ffixed-xmm15"]
KERNEL_FLAGS = [
    *_COMMON_FLAGS,
    *(_FOR_X86_H if platform.machine() == "x86_64" else []),
    *("-O1", "-g1", "-w", "-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-fno-math-errno", "-fno-threadsafe-statics", "-fno-extern-tls-init", "-fno-gnu-unique"),
    "-fno-tree-loop-im",  # a load hoisted out of its condition would look like a race
    *("-fno-thread-jumps", "-fno-reorder-blocks"),  # __activemask meets lanes by their place in the code
    "-fdata-sections",  # for shared_layout.py
    "-fwhole-program",  # drops the file's other kernels before they cost any time
    # No sanitizer's library is linked: memory.cpp answers the calls that these flags insert.
    "-fsanitize=thread,alignment,bounds,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
]
_STAND_INS = {
    **dict.fromkeys(
        ("cooperative_groups.h", "cooperative_groups/reduce.h"), f'#include "{NATIVE}/groups.h"\n'
    ),
    **{f"{name}_functions.h": "" for name in ("common", "device", "device_atomic", "math")},
    **dict.fromkeys(("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"), ""),
    **{
        f"cuda/std/{name}": f"#include <{name}>\nnamespace cuda::std {{ using namespace ::std; }}\n"
        for name in ("array", "cfloat", "climits", "cmath", "cstdint", "type_traits", "utility")
    },
    "cuda/std/limits": f'#include "{NATIVE}/half_limits.h"\nnamespace cuda::std {{ using namespace ::std;\n'
    "template <class T> struct numeric_limits : emulator::Limits<T> {}; }\n",
}
# Headers that the emulator refuses, and what they are for.
_GPU_ONLY = {
    "mma.h": "tensor cores",
    "cuda_pipeline.h": "asynchronous copies",
    "cub/cub.cuh": "CUB",
}
_GPU_ONLY_MARK = "only a GPU runs"


def runtime_folder() -> Path:
    """Returns the folder of libemulator.so, the precompiled prelude and the stand-in headers."""
    sources = sorted(NATIVE.glob("*.cpp"))
    return cached(runtime_key(), lambda to: build_runtime(to, NATIVE / "prelude.h", sources, KERNEL_FLAGS))


def runtime_key() -> object:
    toolchain = (host_compiler_version(), headers_stamp(), KERNEL_FLAGS, _STAND_INS, _GPU_ONLY)
    return toolchain, shipped_texts(NATIVE, INCLUDE)


def kernel_library(source: KernelSource) -> Path:
    runtime = runtime_folder()
    try:
        entry = cached((source, source.texts(), runtime), lambda to: _build_kernel(source, runtime, to))
    except subprocess.CalledProcessError as failure:
        raise _diagnose(source, failure.stderr) from None
    return entry / "kernel.so"


def build_runtime(folder: Path, prelude: Path, sources: list[Path], kernel_flags: list[str]) -> None:
    refusals = {name: f"#error {_GPU_ONLY_MARK} {feature}\n" for name, feature in _GPU_ONLY.items()}
    for name, text in (_STAND_INS | refusals | {"all.h": f'#include "{prelude}"\n'}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    runtime_flags = [*_COMMON_FLAGS, "-O2", "-flto", "-shared", "-Wl,-Bsymbolic-functions"]
    try:
        run_tool(host_compiler(), *runtime_flags, *sources, "-o", folder / "libemulator.so")
        run_tool(host_compiler(), *kernel_flags, *include_flags(folder), "-xc++-header", folder / "all.h")
    except subprocess.CalledProcessError as failure:
        raise Unsupported(
            f"{host_compiler_version()} cannot build the CUDA emulator:\n{failure.stderr}"
        ) from None


def _build_kernel(source: KernelSource, runtime: Path, folder: Path) -> None:
    entry, compiled = folder / "entry.cpp", folder / "kernel.o"
    headers = ("all.h", NATIVE / "half_limits.h", NATIVE / "coverage.h")
    includes = "".join(f'#include "{file}"\n' for file in (*headers, source.path))
    entry.write_text(f"{includes}EMULATOR_ENTRY({source.expression})\n")
    options = host_options(source)
    run_tool(host_compiler(), *KERNEL_FLAGS, *options, *include_flags(runtime), "-c", entry, "-o", compiled)
    # Every `extern __shared__` array is an undefined thread-local symbol, and they all name one buffer.
    dynamic_arrays = re.findall(r"\bTLS\b.*\bUND (\S+)", run_tool("readelf", "--syms", "--wide", compiled))
    aliases = [f"-Wl,--defsym={symbol}=emulator_dynamic_shared" for symbol in dynamic_arrays]
    link(compiled, runtime, [*aliases, *layout_flags(compiled)])


def check_syntax(file: Path, kernels: Sequence[str]) -> None:
    """Raises CalledProcessError unless g++ takes the file, with these kernels instantiated."""
    uses = "".join(f"auto* emulator_use_{number} = &{kernel};\n" for number, kernel in enumerate(kernels))
    command = [
        host_compiler(),
        *KERNEL_FLAGS,
        *include_flags(runtime_folder()),
        "-fsyntax-only",
        "-xc++",
        "-",
    ]
    text = f'#include "all.h"\n#include "{file}"\n{uses}'
    subprocess.run(command, input=text, capture_output=True, text=True, errors="replace", check=True)


def host_options(source: KernelSource) -> list[str]:
    return [option for option in source.options if option.startswith(("-D", "-U", "-I", "-std="))]


def link(compiled: Path, runtime: Path, flags: list[str]) -> None:
    """Replaces an object file by a shared library of the same name."""
    libraries = [f"{runtime}/libemulator.so", "-nodefaultlibs", "-lm", "-lc", "-lgcc"]
    linking = ["-shared", "-Wl,--no-undefined", "-Wl,-Bsymbolic", *flags]
    run_tool(host_compiler(), *linking, compiled, *libraries, "-o", compiled.with_suffix(".so"))
    compiled.unlink()


def _diagnose(source: KernelSource, log: str) -> Exception:
    """Returns the error for a failed build. If NVRTC accepts the source, the emulator is at fault."""
    if feature := re.search(rf"#error {_GPU_ONLY_MARK} (.+)", log):
        return Unsupported(f"the CUDA emulator cannot run {feature[1]} ({source.path.name})")
    errors = (line for line in log.splitlines() if re.search(r"\b[Ee]rror:|: undefined ", line))
    first_error = next(errors, log)
    try:
        compile_cubin(source, "sm_90a")
    except CompileError as error:
        return error
    except Unsupported:
        return CompileError(f"{source.expression} does not compile: {first_error}\n{log}")
    return Unsupported(
        f"{source.expression} compiles for a GPU, but not for the CUDA emulator: {first_error}"
    )


def include_flags(runtime: Path) -> list[str]:
    return [f"-I{runtime}", f"-I{INCLUDE}", *(f"-isystem{folder}" for folder in header_folders())]


def run_tool(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout
