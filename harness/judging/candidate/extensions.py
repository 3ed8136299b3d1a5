"""Builds a solution that is written in CUDA C++ as one of torch's extensions."""

import re
from pathlib import Path
from typing import Any

from harness.errors import CompileError, Unsupported
from harness.problems.candidates import COMPILED, Candidate, CompileOptions
from harness.problems.files import written_out

_TVM_FFI = Path(__file__).with_name("tvm_ffi.h")
_HEADERS = r"#\s*include\s*[<\"]((?:tvm/ffi|dlpack)/[\w/]+\.h)"
_TVM_NAMES = r"\bffi::(?:Tensor::)?(\w+)|\b(TVM_?FFI\w+)"
# Torch turns these off, and TVM-FFI's own builds do not.
_WITH_HALF_OPERATORS = [
    f"-U__CUDA_NO_{what}__"
    for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
]
_MODULE = """#include "tvm_ffi.h"
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { for (auto& add : tvm::ffi::exports) add(module); }
"""


def built_entry(candidate: Candidate) -> Any:
    """Returns the function that a solution exports, through pybind11 or TVM-FFI."""
    from torch.utils.cpp_extension import load

    assert candidate.spec and candidate.folder
    options = candidate.spec.compile_options or CompileOptions()
    sources = [file for file in candidate.files if file.suffix in COMPILED]
    folders, text = [candidate.folder], "\n".join(file.read_text() for file in candidate.files)
    if headers := re.findall(_HEADERS, text):
        stand_ins = dict.fromkeys(headers, '#include "tvm_ffi.h"\n')
        folders.append(written_out(stand_ins | {"tvm_ffi.h": _TVM_FFI.read_text(), "module.cpp": _MODULE}))
        sources.append(folders[-1] / "module.cpp")
    try:
        module = load(
            name="solution",
            sources=list(map(str, sources)),
            extra_cflags=options.cflags,
            extra_cuda_cflags=options.cuda_cflags
            if candidate.spec.languages
            else _WITH_HALF_OPERATORS * bool(headers),
            extra_ldflags=options.ld_flags,
            extra_include_paths=list(map(str, folders)),
            with_cuda=True,
        )
    except CompileError as error:
        known = set(re.findall(r"\w+", _TVM_FFI.read_text()))
        if missing := sorted({"".join(name) for name in re.findall(_TVM_NAMES, text)} - known):
            raise Unsupported(f"the stand-in for TVM-FFI does not have {', '.join(missing)}") from error
        raise
    if not hasattr(module, candidate.entry):
        raise CompileError(f"the extension exports no function `{candidate.entry}`")
    return getattr(module, candidate.entry)
