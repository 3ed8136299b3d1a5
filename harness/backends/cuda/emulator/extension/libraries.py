"""What becomes of the libraries' headers that an extension includes: read, imitated, or left out."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

import torch

from harness.backends.cuda.toolchain import header_folders
from harness.errors import CompileError, Unsupported

NATIVE = Path(__file__).parent / "native"
TORCH_HEADERS = Path(torch.__file__).parent / "include"

# native/ has all that is in common use from these.
_IMITATED = re.compile(
    r"(cuda(_runtime(_api)?|_fp16|_bf16|_fp8)?|(device|math|vector|driver|sm)_\w+)\.h"
    r"|cooperative_groups(/reduce)?\.h|c10/cuda/CUDA(Exception|Functions|Guard|Stream)\.h"
    r"|ATen/cuda/(CUDAContext(Light)?\.h|CUDAUtils\.h|Exceptions\.h|Atomic\.cuh)"
)
_OF_CUDA = re.compile(
    r"(?!cuda/std/)(cu[^/]*/|cu(da|blas|dnn|fft|rand|sparse|solver)|thrust/|mma\.h|nccl|nv)|.*\.cuh$"
)
# Each of these starts all its names with its own, so it is plain whether the source uses it.
_PREFIXED = re.compile(r"cublas|cudnn|cufft|curand|cusparse|cusolver|cub|thrust")
# The host's stand-ins, and the headers that bring each.
_STAND_INS = {
    "torch_cuda.h": r"(ATen|c10)/.*cuda/",
    "torch_guards.h": r"c10/cuda/CUDAGuard\.h|ATen/.*cuda/(?!CUDAContext|Exceptions)",
    "cublas.h": r"cublas|ATen/cuda/",
}


def host_includes(headers: Collection[str]) -> list[str]:
    """Returns what host code includes in their place. A header that does not exist is for g++ to report."""
    plain = [name for name in headers if not _IMITATED.fullmatch(name) and not _is_gpu_only(name)]
    ours = [name for name, pattern in _STAND_INS.items() if any(re.match(pattern, each) for each in headers)]
    return [*(f"<{name}>" for name in plain), *(f'"{NATIVE / name}"' for name in ours)]


def device_includes(headers: Collection[str]) -> list[str]:
    """Returns those that NVRTC and the emulator both have, and that device.h does not bring."""
    shared = r"cuda/std/.*|(cuda_fp8|math_constants|cooperative_groups(/reduce)?)\.h"
    return [f"<{name}>" for name in headers if re.fullmatch(shared, name)]


def missing_from(headers: Collection[str], names: Collection[str]) -> list[str]:
    """Returns the headers and functions that only a GPU has, of those that code with these names may need."""
    unknown = [
        name for name in sorted(names) if name not in _words_of(NATIVE / "cublas.h", NATIVE / "cuda_calls.h")
    ]
    left_out = [name for name in headers if not _IMITATED.fullmatch(name) and _is_gpu_only(name)]
    runtime = _words_of(header_folders()[0] / "cuda_runtime.h", pattern=r"\b(cuda[A-Z]\w+)\(")
    return [
        *(
            f"<{name}>"
            for name in left_out
            if not (prefix := _PREFIXED.match(name)) or _starts_any(prefix[0], unknown)
        ),
        *(name for name in unknown if name in runtime or re.match(r"cu(blas|sparse|solver)[A-Z]", name)),
    ]


def blamed(error: CompileError, missing: Collection[str]) -> Exception:
    """Returns the error, unless something that is missing here may be its cause."""
    if not missing:
        return error
    first_line = str(error).splitlines()[0]
    return Unsupported(
        f"the CUDA emulator does not have {', '.join(dict.fromkeys(missing))}, so {first_line}"
    )


def _is_gpu_only(header: str) -> bool:
    if header.startswith(("ATen/", "c10/", "THC/", "torch/")):
        return (TORCH_HEADERS / header).is_file() and bool(re.search(r"/cu(da|dnn)/|\.cuh$", header))
    return bool(_OF_CUDA.match(header))


def _starts_any(prefix: str, names: Iterable[str]) -> bool:
    return any(name.lower().startswith(prefix) for name in names)


@cache
def _words_of(*files: Path, pattern: str = r"\w+") -> set[str]:
    return {word for file in files for word in re.findall(pattern, file.read_text())}
