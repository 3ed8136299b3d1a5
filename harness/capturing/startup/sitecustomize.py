"""Python runs this at the start of each process of a captured command. It waits for torch's import."""

import importlib
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def _start() -> None:
    # Only now is the program's own folder on the path, where a module of its own may be called `harness`.
    spec = importlib.util.find_spec("harness")
    if spec is None or Path(spec.origin or "").resolve().parent != _HERE.parents[1]:
        found = f"`harness` is {spec.origin} there" if spec else "this kernel-harness is not installed for it"
        print(f"harness capture: nothing is captured in {sys.executable}, as {found}", file=sys.stderr)
        return
    importlib.import_module("harness.capturing.interception").start_from_environment()


def _wait_for_torch() -> None:
    spec = importlib.util.spec_from_file_location("_harness_imports", _HERE.parent / "imports.py")
    assert spec and spec.loader
    spec.loader.exec_module(imports := importlib.util.module_from_spec(spec))
    imports.when_imported("torch", _start)


def _run_the_hidden_one() -> None:
    """Hands this module's name to the `sitecustomize` that would have run, if there is one."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = ours


_wait_for_torch()
_run_the_hidden_one()
