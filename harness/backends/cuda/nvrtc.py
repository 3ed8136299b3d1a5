"""Compiles a kernel to a cubin. Needs no GPU and no driver."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.backends.cuda.cache import cached
from harness.backends.cuda.source import INCLUDE, CompileError, KernelSource, compile_error, shipped_texts
from harness.backends.cuda.toolchain import header_folders, headers_stamp, nvrtc_bindings, nvrtc_version

# NVRTC and nvrtc_prelude.h already declare what device code takes from these.
_EMPTY_HEADERS = [
    *(f"{name}.h" for name in ("cuda", "cuda_runtime", "cuda_runtime_api", "device_launch_parameters")),
    *(
        spelling
        for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")
        for spelling in (f"{name}.h", f"c{name}")
    ),
    "algorithm",
]
_STAND_INS = dict.fromkeys(_EMPTY_HEADERS, "") | {
    name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
    for name in ("array", "limits", "type_traits", "utility")
}
_TYPE_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h", "__nv_fp8": "cuda_fp8.h"}
# The front end's errors for a name that is not declared, or for which no one overload is best.
_OF_LOOKUP = {20, 135, 276, 282, 304, 308, 725}


class _Rejected(Exception):
    """The message is NVRTC's log."""


@dataclass(frozen=True)
class Objection:
    log: str
    is_of_lookup: bool


@dataclass(frozen=True)
class Cubin:
    image: bytes
    symbol: str
    parameter_codes: tuple[int, ...]
    ptx: Path


def compile_for(
    path: str | Path,
    name: str,
    template: Sequence[object] = (),
    options: Sequence[str] = (),
    arch: str = "sm_90",
) -> Cubin:
    return compile_cubin(KernelSource.of(path, name, template, options), arch)


def compile_cubin(source: KernelSource, arch: str) -> Cubin:
    kernel = source.expression
    expressions = [kernel, f"signature::spell<decltype(signature::describe(&{kernel}))>"]
    try:
        entry = _compiled(source, expressions, arch)
    except _Rejected as log:
        raise _explain(source, str(log)) from None
    symbol, spelled = json.loads((entry / "symbols.json").read_text())
    codes = tuple(int(code) for code in re.findall(r"Li(\d+)E", spelled))
    return Cubin((entry / "kernel.cubin").read_bytes(), symbol, codes, entry / "kernel.ptx")


def objection_to(path: Path, kernels: Sequence[str], options: Sequence[str]) -> Objection | None:
    """Returns why these kernels of one file do not compile for an H100, or None if they do."""
    try:
        _compiled(KernelSource(path, "", (), (*options, "--display-error-number")), kernels, "sm_90a")
    except _Rejected as log:
        number = re.search(r"error #(\d+)", str(log))
        return Objection(
            re.sub(r"(error) #[\w-]+", r"\1", str(log)), bool(number and int(number[1]) in _OF_LOOKUP)
        )
    return None


def _compiled(source: KernelSource, expressions: Sequence[str], arch: str) -> Path:
    options = [
        f"--gpu-architecture={arch}",
        "--generate-line-info",
        "--disable-warnings",
        "--device-as-default-execution-space",
        *([] if any("-std=" in option for option in source.options) else ["-std=c++17"]),
        # NVRTC always optimises, and refuses to be told so.
        *(option for option in source.options if not re.fullmatch(r"-O\d", option)),
        *(f"-I{folder}" for folder in header_folders()),
    ]
    toolchain = (nvrtc_version(), headers_stamp(), shipped_texts(INCLUDE), _STAND_INS)
    key = (source, source.texts(), expressions, options, toolchain)
    return cached(key, lambda to: _compile(source, [each.encode() for each in expressions], options, to))


def _compile(source: KernelSource, expressions: list[bytes], options: list[str], folder: Path) -> None:
    nvrtc = nvrtc_bindings()
    includes = [
        INCLUDE / "nvrtc_prelude.h",
        *(header for prefix, header in _TYPE_HEADERS.items() if prefix in source.expression),
        INCLUDE / "signature.h",
        source.path,
    ]
    text = "".join(f'#include "{file}"\n' for file in includes)
    headers = [body.encode() for body in _STAND_INS.values()]
    names = [name.encode() for name in _STAND_INS]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"entry.cu", len(names), headers, names)
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise _Rejected(log.rstrip(b"\0").decode(errors="replace"))
        image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, image)
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        symbols = [nvrtc.nvrtcGetLoweredName(program, each)[1].decode() for each in expressions]
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    (folder / "kernel.cubin").write_bytes(image)
    (folder / "kernel.ptx").write_bytes(ptx)
    (folder / "symbols.json").write_text(json.dumps(symbols))


def _explain(source: KernelSource, log: str) -> CompileError:
    log = re.sub(r"__nv_name_map\(\d+\)", lambda _: str(source.path), log.strip())
    if re.search(r"<<<|#include <(torch|ATen|iostream)", source.texts()[source.path]):
        log += "\nOnly device code is compiled: put host code and its headers under #ifndef __CUDACC_RTC__."
    return compile_error(source.expression, log)
