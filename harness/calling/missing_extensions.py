"""Lets a package be imported without its compiled CUDA extension, which then fails only when it is used.

Packages such as mamba-ssm import theirs at the top, although their Triton kernels never call it.
"""

import re
import sys
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_USUAL_NAME = re.compile(r"\w+_cuda(_\w+)?|_C(_\w+)?")


class _Missing(ModuleType):
    def __init__(self, name: str, error: ImportError) -> None:
        super().__init__(name)
        self._why = str(error)

    def __getattr__(self, function: str) -> Callable[..., NoReturn]:
        if function.startswith("__"):
            raise AttributeError(function)

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            extension = self.__name__
            message = f"{extension}.{function} is in a compiled extension that did not load: {self._why}"
            raise ImportError(message, name=extension)

        return refuse


def despite_missing_extensions(load: Callable[[], ModuleType]) -> ModuleType:
    """Returns what `load` imports, trying again for each extension whose absence stops it.

    So an import that is guarded by `try` still fails, and its package still knows what it lacks.
    """
    known, missing = set(sys.modules), dict[str, _Missing]()
    try:
        while True:
            try:
                return load()
            except ImportError as error:
                if (name := _extension_in(error)) is None or name in missing:
                    raise
                sys.modules[name] = missing[name] = _Missing(name, error)
    finally:
        if missing:
            _rejoin(sys.modules.keys() - known)
        for name in missing:
            sys.modules.pop(name, None)


def _extension_in(error: ImportError) -> str | None:
    """Returns the name of the extension that is absent, or that is there and cannot be loaded."""
    if isinstance(error, ModuleNotFoundError):
        return error.name if _USUAL_NAME.fullmatch((error.name or "").rpartition(".")[2]) else None
    if not (error.path and error.name and error.path.endswith(tuple(EXTENSION_SUFFIXES))):
        return None
    # Such an error has only the last part of the name.
    packages = takewhile(lambda folder: (folder / "__init__.py").is_file(), Path(error.path).parents)
    return ".".join([*reversed([folder.name for folder in packages]), error.name.rpartition(".")[2]])


def _rejoin(names: set[str]) -> None:
    """A package whose import failed is made anew, without the submodules that had been imported by then."""
    for name in names:
        package, _, last = name.rpartition(".")
        if isinstance(parent := sys.modules.get(package), ModuleType):
            vars(parent).setdefault(last, sys.modules[name])
