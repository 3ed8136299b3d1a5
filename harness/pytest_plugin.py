"""The pytest plugin. Every pytest run loads it, so it imports the rest only when cases are wanted."""

from importlib.util import find_spec
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("harness", "kernel-harness").addoption
    option("--harness", action="store_true", help="Collect case files, one test a point.")
    option("--harness-probe", action="store_true", help="Also try awkward layouts, sizes and values.")
    option("--harness-strict", action="store_true", help="A point's warnings fail it.")
    option("--harness-in-process", action="store_true", help="No workers: for pdb and compute-sanitizer.")
    option("--harness-device", default="auto", metavar="auto|cpu|cuda", help="Where kernels run.")
    option("--harness-oracle", default="auto", metavar="auto|host|device", help="Where float64 runs.")
    option("--harness-unrounded", default="auto", metavar="auto|off", help="Also run kernels in float64.")
    option("--harness-seed", type=int, default=0, metavar="N", help="The first seed.")
    option("--harness-timeout", type=float, default=300.0, metavar="SECONDS", help="For one point.")
    option("--harness-watch", action="store_true", help="List weak assertions, and check the kernels called.")
    option(
        "--harness-capture", metavar="DIR", help="Write a case for each custom kernel that the tests call."
    )
    option("--harness-pose", action="store_true", help="With either of those, the CPU poses as a GPU.")
    parser.addini("harness_files", "Globs of the case files to collect, even without --harness.", type="args")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    given = early_config.known_args_namespace
    if given.harness_watch or given.harness_capture:
        _refuse_another_harness()
        from harness.watching.session import Watch

        early_config.pluginmanager.register(Watch(early_config, given), "harness-watch")
    elif given.harness_pose:
        raise pytest.UsageError("--harness-pose needs --harness-watch or --harness-capture")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("harness") or config.getoption("harness_probe") or config.getini("harness_files"):
        _refuse_another_harness()
        from harness.api.collection import CaseCollection

        config.pluginmanager.register(CaseCollection(config), "harness-cases")


def _refuse_another_harness() -> None:
    origin = spec.origin if (spec := find_spec("harness")) else None
    if origin and Path(origin).resolve().parent != Path(__file__).resolve().parent:
        advice = "Rename it to run case files"
        raise pytest.UsageError(
            f"--harness: {origin} hides kernel-harness, whose name is `harness`. {advice}"
        )
