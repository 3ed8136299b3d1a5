"""Runs the compiler's stages, no further than a question needs. Triton's own cache is left alone."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from triton._C.libtriton import ir, nvidia, passes
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import ASTSource, make_backend
from triton.runtime import driver
from triton.runtime.errors import PTXASError

from harness.backends.triton.compiler.errors import refusal, users_line
from harness.backends.triton.compiler.outline import outline_of
from harness.errors import CompileError

_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):\d+: (error|note): (.*)", re.MULTILINE)


@cache
def backend() -> Any:
    return make_backend(driver.active.get_current_target())


@dataclass(frozen=True)
class Compilation:
    source: ASTSource
    options: Any

    def outline(self) -> dict[str, Any]:
        """Runs the front end and the passes that know nothing of the GPU. Returns an `Outline` as data."""
        try:
            return asdict(outline_of(str(self._through("ttir")[0])))
        except RuntimeError:  # from native code, which has printed the reason instead of raising it
            _in_a_child(lambda: str(self._through("ttir")[0]))
            raise

    def bare_ttir(self) -> str:
        """Returns the same IR with no names or positions from the source."""
        return self._through("ttir")[0].str_nodebug()

    def shared_memory(self) -> dict[str, int]:
        """Returns the bytes of it that a program needs. Lowering to LLVM would not change them."""
        return _in_a_child(self._allocate)

    def whole(self) -> dict[str, int]:
        """Compiles to a cubin, and returns what a launch of it needs."""

        def needs() -> dict[str, int]:
            _, metadata = self._through("cubin")
            return {key: metadata[key] for key in ("shared", "global_scratch_size", "global_scratch_align")}

        return _in_a_child(needs)

    def _through(self, last: str) -> tuple[Any, dict[str, Any]]:
        options, target, context = self.options, backend().target, ir.context()
        ir.load_dialects(context)
        backend().load_dialects(context)
        codegen = backend().get_codegen_implementation(options)
        module = self.source.make_ir(target, options, codegen, backend().get_module_map(), context)
        stages: dict[str, Callable[[Any, dict[str, Any]], Any]] = {}
        backend().add_stages(stages, options, self.source.language)
        metadata = {"target": target, **vars(options)}
        for name in list(stages)[: list(stages).index(last) + 1]:
            module = stages[name](module, metadata)
        return module, metadata

    def _allocate(self) -> dict[str, int]:
        module, _ = self._through("ttgir")
        capability, manager = backend().target.arch, ir.pass_manager(module.context)
        ptx_version = get_ptx_version_from_options(self.options, capability)
        passes.convert.add_scf_to_cf(manager)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, capability, ptx_version)
        manager.run(module, "allocate")
        return {"shared": module.get_int_attr("ttg.shared")}


def _in_a_child(work: Callable[[], Any]) -> Any:
    """Returns the result of work done in a fork, as native passes print their errors, and some abort."""
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+", errors="replace") as log:
        if not (child := os.fork()):
            try:
                sys.stdout = sys.stderr = log
                for descriptor in (1, 2):
                    os.dup2(log.fileno(), descriptor)
                json.dump(_outcome(work), answer)
                answer.flush()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        log.seek(0)
        match json.loads(answer.read() or "null"):
            case {"result": result}:
                return result
            case {"ptxas": message}:
                raise PTXASError(message)
            case {"error": message}:
                raise _diagnosed(log.read(), message)
        raise _diagnosed(log.read(), f"the compiler ended with status {status}")


def _outcome(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"result": work()}
    except PTXASError as error:
        return {"ptxas": error.error_message}
    except Exception as error:
        return {"error": str(error)}


def _diagnosed(log: str, otherwise: str) -> CompileError:
    """Returns the first error in a log, at the first of its lines that is the user's."""
    diagnostics = _DIAGNOSTIC.findall(log)
    line = next(filter(None, (users_line(file, int(number)) for file, number, *_ in diagnostics)), None)
    errors = [text for _, _, kind, text in diagnostics if kind == "error"]
    fatal = re.findall(r"LLVM ERROR: .*|Assertion .* failed", log)
    return refusal([*fatal, *errors, otherwise][0], line)
