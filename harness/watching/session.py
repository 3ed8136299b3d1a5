"""The pytest side of `--harness-watch` and `--harness-capture`. It imports torch only once the suite has."""

import os
import shutil
from argparse import Namespace
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pytest

from harness.capturing.command import prepared_folder, suggest_references, summary, uncaptured_lines
from harness.capturing.imports import when_imported
from harness.capturing.journal import Settings
from harness.errors import HarnessFault, UsageError
from harness.watching.findings import assertion_lines, gathered, store
from harness.workers.options import checked_options

_SETTINGS = "PYTEST_HARNESS_SETTINGS"  # for xdist's processes


class Watch:
    """It starts before any conftest, which may well import the kernels."""

    def __init__(self, config: pytest.Config, given: Namespace) -> None:
        self._config, self._given = config, given
        self._assertions: Any = None
        self._is_first = not (_SETTINGS in os.environ and "PYTEST_XDIST_WORKER" in os.environ)
        try:
            self._options = checked_options(device=given.harness_device, timeout=given.harness_timeout)
            self._settings = (
                self._begin() if self._is_first else Settings.model_validate_json(os.environ[_SETTINGS])
            )
        except UsageError as error:
            raise pytest.UsageError(
                f"--harness-{'watch' if given.harness_watch else 'capture'}: {error}"
            ) from None
        when_imported("torch", self._install)

    def _begin(self) -> Settings:
        given = self._given
        out = prepared_folder(Path(given.harness_capture)) if given.harness_capture else None
        scratch = Path(mkdtemp(prefix="harness-watch-")).resolve()
        self._config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
        out = out or prepared_folder(scratch / "cases")
        # Interpreting what would have raised changes a test's outcome, so that has to be asked for.
        settings = Settings(out=out, scratch=scratch, interprets=False, poses=given.harness_pose)
        (environment := pytest.MonkeyPatch()).setenv(_SETTINGS, settings.model_dump_json())
        self._config.add_cleanup(environment.undo)
        return settings

    def _install(self) -> None:
        if self._given.harness_watch:
            self._assertions = import_module("harness.watching.assertions").Assertions(self._config.rootpath)
        import_module("harness.capturing.interception").intercept(self._settings)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._assertions:
            self._assertions.wrap_helpers(filter(None, [getattr(item, "cls", None)]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._assertions:
            store(self._assertions.by_place, self._settings.scratch)

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if not self._is_first or self._config.option.collectonly:
            return

        def section(title: str, lines: Any) -> None:
            terminalreporter.section(f"harness: {title}")
            for line in lines:
                terminalreporter.line(line)

        if self._given.harness_watch:
            section("weak assertions", assertion_lines(gathered(self._settings.scratch)))
        if self._given.harness_watch and exitstatus != pytest.ExitCode.INTERRUPTED:
            section("contracts", self._contract_lines())
        if self._given.harness_capture:
            suggest_references(self._settings)
            section("captured", summary(self._settings, Path(self._given.harness_capture)))

    def _contract_lines(self) -> list[str]:
        from harness.watching.contracts import contract_lines

        try:
            lines = list(contract_lines(self._settings, self._options))
        except (UsageError, HarnessFault) as error:  # which must not change how the suite ends
            lines = [f"The calls could not be run again: {error}"]
        uncaptured = [] if self._given.harness_capture else uncaptured_lines(self._settings)
        return [*(["Not checked:", *uncaptured] if uncaptured else []), *lines]
