"""What a captured case's own module calls, to reach a kernel that a plain target cannot name."""

import hashlib
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import reduce, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.backends.replacing import replaced
from harness.calling.signatures import as_callable
from harness.calling.targets import OPERATORS
from harness.capturing.definitions import (
    LOCALS,
    NotSeparable,
    Statement,
    needed,
    needed_inside,
    statements_of,
)
from harness.errors import UsageError
from harness.results.files import refuse_newer

FORMAT_VERSION = 1
_executed: set[Statement] = set()


class Program:
    """`roots` are the folders that the program imported from. Paths are relative to the file `beside`."""

    def __init__(
        self, beside: str, version: int, roots: Sequence[str] = (), argv: Sequence[str] = ()
    ) -> None:
        refuse_newer(version, FORMAT_VERSION, beside)
        self._folder, self._argv = Path(beside).resolve().parent, list(argv)
        folders = [str((self._folder / root).resolve()) for root in roots]
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]

    def find(self, place: str, name: str, package: str = "") -> Any:
        """Returns what a module or a script defines. Of a script, only what that needs is run."""
        file = (self._folder / place).resolve() if place.endswith(".py") else None
        module = _script_module(file, package) if file else importlib.import_module(place)
        function, _, name = name.rpartition(LOCALS)
        first, *others = name.split(".")
        try:
            local = needed_inside(Path(module.__file__ or ""), function, first) if function else []
        except NotSeparable as reason:
            raise UsageError(f"{place}: `{name}` cannot be reached, as {reason}") from None
        is_operator = name.startswith(OPERATORS)
        if file:
            names = {read for each in local for read in each.reads} if function else {first}
            pending = [
                each for each in needed(statements_of(file), names, is_operator) if each not in _executed
            ]
            self._execute(pending, vars(module))
            _executed.update(pending)
        scope = dict(vars(module)) if function else vars(module)
        self._execute(local, scope)
        if not is_operator and first not in scope:
            raise UsageError(f"{place}: there is no `{first}`")
        return reduce(getattr, others, torch if is_operator else scope[first])

    def with_arguments(self, kernel: Any, stored: str) -> Callable[..., Any]:
        """Returns a function of the inputs, which passes them within the objects that the program passed."""
        pickled = (self._folder / stored).read_bytes()
        found: dict[tuple[str, ...], Any] = {}

        def call(*tensors: torch.Tensor) -> Any:
            def load(key: Any) -> Any:
                if isinstance(key, int):
                    return tensors[key]
                if key == "device":
                    return tensors[0].device
                return found[key] if key in found else found.setdefault(key, self.find(*key))

            unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": staticmethod(load)})
            args, kwargs = unpickler(io.BytesIO(pickled)).load()
            return as_callable(kernel)(*args, **kwargs)

        return call

    @staticmethod
    def under_autocast(kernel: Any, device_type: str, dtype: str) -> Callable[..., Any]:
        @wraps(as_callable(kernel))
        def call(*args: Any, **kwargs: Any) -> Any:
            wanted = getattr(torch, dtype)
            # A GPU's case may be run on a CPU, whose own ops then have to be cast.
            with (
                torch.autocast(device_type, wanted),
                torch.autocast("cpu", wanted, not torch.cuda.is_available()),
            ):
                return as_callable(kernel)(*args, **kwargs)

        return call

    def _execute(self, statements: Iterable[Statement], scope: dict[str, Any]) -> None:
        with replaced([(sys, "argv", self._argv or [""])]):  # a block size may come from the command line
            for statement in statements:
                exec(statement.code, scope)


def _script_module(file: Path, package: str) -> ModuleType:
    if not file.is_file():
        raise UsageError(f"no such file: {file}, from which the kernel was captured")
    name = f"_script_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    if name not in sys.modules:
        sys.modules[name] = module = ModuleType(name)
        module.__file__, module.__package__ = str(file), package
    return sys.modules[name]
