"""Takes over the builds of `torch.utils.cpp_extension.load_inline` and `load` while a case's code runs.

Torch keeps a build under the extension's name, so workers that build two sources of one name would load each
other's. Here a build is kept under its contents.
"""

import inspect
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.backends.cuda.extensions.origins import located
from harness.backends.cuda.extensions.recipe import Recipe
from harness.backends.cuda.extensions.torch_build import torchs_library
from harness.backends.observers import failures_told
from harness.errors import CompileError, Unsupported

_TORCHS = "torch.utils.cpp_extension"
_SCRATCH = "harness-inline-"
_INLINE_FILES = {"main.cpp", "cuda.cu"}
_REGISTERS = r"TORCH_LIBRARY|RegisterOperators|\bclass_\b"

_emulating: list[bool] = []  # one for each open block
_outcomes: dict[object, ModuleType | str | Exception] = {}


@contextmanager
def extension_builds(emulated: bool) -> Iterator[None]:
    """In the block, extensions are built here: for the CUDA emulator, or else by torch's own compilers."""
    if _TORCHS in sys.modules:
        _take_over(sys.modules[_TORCHS])
    elif _OnImport not in sys.meta_path:
        sys.meta_path.insert(0, _OnImport)
    _emulating.append(emulated)
    try:
        yield
    finally:
        _emulating.pop()


class _OnImport(SourceFileLoader):
    """Waits for a case to import torch's module, which is slow to import and may wake the GPU."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _TORCHS else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _take_over(module)


def _take_over(module: ModuleType) -> None:
    """Replaces what both functions call, as a case may have imported them already."""
    if not hasattr(module._jit_compile, "__wrapped__"):
        _replace(module, "_jit_compile", _jit_compile)
        _replace(module, "_get_build_directory", lambda *_, **__: tempfile.mkdtemp(prefix=_SCRATCH))
        _replace(module, "_check_and_build_extension_h_precompiler_headers", lambda *_, **__: None)


def _replace(module: ModuleType, name: str, ours: Any) -> None:
    real = getattr(module, name)

    @wraps(real)
    def either(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(real).bind(*args, **kwargs).arguments
        is_ours = _emulating and not (given.get("is_standalone") or given.get("with_sycl"))
        return ours(given) if is_ours else real(*args, **kwargs)

    setattr(module, name, either)


@failures_told()
def _jit_compile(given: dict[str, Any]) -> ModuleType | str:
    folder = Path(given.pop("build_directory")).absolute()
    files = [Path(each).absolute() for each in given.pop("sources")]
    # An inline source goes by its name alone, as its folder differs from call to call.
    inline = {folder / name: name for name in _INLINE_FILES}
    texts = {inline.get(file, file): file.read_text(errors="surrogateescape") for file in files}
    if folder.name.startswith(_SCRATCH) and {path.name for path in folder.iterdir()} <= _INLINE_FILES:
        shutil.rmtree(folder)
    key = repr((given, texts, _emulating[-1]))
    if key not in _outcomes:
        sources = [located(file, text) if isinstance(file, str) else file for file, text in texts.items()]
        try:
            _outcomes[key] = _load(_recipe(given, sources), given["is_python_module"])
        except (CompileError, Unsupported) as error:
            _outcomes[key] = error  # each of the case's points imports it again
    if isinstance(outcome := _outcomes[key], Exception):
        raise outcome.with_traceback(None)
    return outcome


def _recipe(given: dict[str, Any], sources: Sequence[Path]) -> Recipe:
    return Recipe(
        name=given["name"],
        sources=tuple(sources),
        cflags=tuple(given["extra_cflags"] or ()),
        cuda_cflags=tuple(given["extra_cuda_cflags"] or ()),
        ldflags=tuple(given["extra_ldflags"] or ()),
        include_paths=tuple(Path(each).absolute() for each in given["extra_include_paths"] or ()),
        with_cuda=bool(given["with_cuda"]) or any(file.suffix in (".cu", ".cuh") for file in sources),
    )


def _load(recipe: Recipe, is_python_module: bool) -> ModuleType | str:
    from harness.backends.cuda.emulator.extension.build import emulated_library

    is_emulated = _emulating[-1] and (recipe.with_cuda or recipe.names(r"(?i)cuda"))
    with (
        emulated_library(recipe)
        if is_emulated
        else nullcontext((torchs_library(recipe), recipe.name)) as built
    ):
        library, name = built
        if not is_python_module:
            torch.ops.load_library(str(library))
            return str(library)
        # pybind11 would hand back an earlier module of the same name.
        spec = spec_from_file_location(f"_extension_{library.parent.name}.{name}", library)
        assert spec and spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
    if recipe.names(_REGISTERS):
        torch.ops.loaded_libraries.add(str(library))
    return module
