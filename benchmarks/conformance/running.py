"""Runs programs on a GPU or on the stand-ins. The source is the same for both."""

import re
import runpy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.conformance.cuda_programs import in_cuda
from benchmarks.conformance.programs import Answer, Outcome, Program, Refusal
from benchmarks.conformance.values import DTYPES, LANES, bits_of
from harness.backends.cuda import CudaKernel

_ANSWER_BYTES = 8 * 1024
_TRITON = """
import triton
import triton.language as tl
from triton.language.extra import libdevice
from benchmarks.conformance.triton_functions import affine, answer, larger, summed, tenth, tile

@triton.jit
def program(out, form, xs, ys, zs, s, n):
    i = tl.arange(0, {lanes})
    {statements}
    answer({result}, out, form)
"""
_CUDA = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <limits>
#include <stdint.h>

template <class T> __device__ void answer(T value, void* out, int* form) {{
  static_cast<T*>(out)[threadIdx.x] = value;
  if (threadIdx.x) return;
  form[0] = {kinds} -1;
  form[1] = blockDim.x;
}}

__global__ void programs(int which, void* out, int* form, void* x_data, void* y_data, void* z_data) {{
  int i = threadIdx.x;
  switch (which) {{
{cases}
  }}
}}
"""


def run(programs: Sequence[Program], device: str) -> list[Outcome]:
    """The programs are of one language. CUDA programs share a source file, which saves compiling."""
    with TemporaryDirectory() as folder:
        if programs[0].language == "Triton":
            launches = [partial(_launch_triton, program, Path(folder)) for program in programs]
        else:
            path = Path(folder, "programs.cu")
            path.write_text(_cuda_source(programs))
            kernel = CudaKernel(path, "programs", options=["--device-int128"])
            launches = [partial(_launch_cuda, kernel, which) for which in range(len(programs))]
        return [_outcome(*pair, device) for pair in zip(programs, launches, strict=True)]


def _triton_source(program: Program) -> str:
    *statements, result = program.text.split("; ")
    loads = [f"{name} = tl.load({name}s + i)" for name in _used(program)]
    return _TRITON.format(lanes=LANES, statements="\n    ".join(loads + statements), result=result)


def _cuda_source(programs: Sequence[Program]) -> str:
    cases = []
    for which, program in enumerate(programs):
        *statements, result = program.text.split("; ")
        named = zip("xyz", program.operands, strict=False)
        pointers = [f"auto* {name}s = ({in_cuda(operand.dtype)}*){name}_data" for name, operand in named]
        loads = [f"auto {name} = {name}s[i]" for name in _used(program)]
        body = "; ".join([*pointers, *loads, *statements, f"return answer({result}, out, form)"])
        cases.append(f"    case {which}: {{ {body}; }}")
    types = [*enumerate(map(in_cuda, DTYPES)), (DTYPES.index("int64"), "long")]
    kinds = " ".join(f"std::is_same<T, {name}>::value ? {index} :" for index, name in types)
    return _CUDA.format(kinds=kinds, cases="\n".join(cases))


def _used(program: Program) -> list[str]:
    return [name for name in "xyz"[: len(program.operands)] if re.search(rf"\b{name}\b", program.text)]


def _launch_triton(program: Program, folder: Path, tensors: list[torch.Tensor]) -> None:
    path = folder / f"program_{program.key}.py"
    path.write_text(_triton_source(program))
    # With one warp a thread holds several lanes, and 16-bit and 8-bit floats go through packed instructions.
    packs = program.family not in ("libdevice", "products") and int(program.key, 16) % 2
    runpy.run_path(str(path))["program"][(1,)](*tensors, 0.3, 5, num_warps=1 if packs else 4)


def _launch_cuda(kernel: CudaKernel, which: int, tensors: list[torch.Tensor]) -> None:
    kernel.launch(1, LANES, [which, *tensors])


def _outcome(program: Program, launch: Callable[[list[torch.Tensor]], None], device: str) -> Outcome:
    out = torch.zeros(_ANSWER_BYTES, dtype=torch.uint8, device=device)
    form = torch.zeros(2, dtype=torch.int32, device=device)
    operands = program.tensors(device)
    try:
        launch([out, form, *operands, *operands[:1] * (3 - len(operands))])
    except Exception as error:  # whatever a compiler or a stand-in raises
        return Refusal(_first_cause(error))
    kind, count = form.tolist()
    dtype = DTYPES[kind]
    return Answer(dtype, out[: count * bits_of(dtype) // 8].cpu().numpy().tobytes())


def _first_cause(error: BaseException) -> str:
    """Triton quotes the source before its message, so the end is kept."""
    if error.__cause__:
        return _first_cause(error.__cause__)
    return f"{type(error).__name__}: {str(error).strip()[-300:]}"
