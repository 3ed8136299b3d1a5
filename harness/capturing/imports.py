"""Runs code once a module has been imported. It needs only the standard library, as start-up loads it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Calls `action` now if the module is imported, or else right after its import."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Waiting(name, action))


class _Waiting:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._is_finding = name, action, False

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._action()

            loader.exec_module = execute_and_act
        return spec
