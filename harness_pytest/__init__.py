"""pytest's entry point. It never imports `harness`, which may be the name of a project's own module."""

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_FILE = Path(__file__).resolve().parents[1] / "harness" / "pytest_plugin.py"
_spec = spec_from_file_location(f"{__name__}.plugin", _FILE)
assert _spec and _spec.loader
_plugin = module_from_spec(_spec)
_spec.loader.exec_module(_plugin)

pytest_addoption, pytest_configure = _plugin.pytest_addoption, _plugin.pytest_configure
pytest_load_initial_conftests = _plugin.pytest_load_initial_conftests
