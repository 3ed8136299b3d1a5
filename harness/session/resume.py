"""Which of an earlier run's points `--resume` keeps. No torch."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from harness.case.point import Point
from harness.results.causes import OF_THE_MOMENT, Cause
from harness.results.records import PointResult, Status
from harness.results.store import point_key
from harness.session.plan import Plan
from harness.trial.result import digest
from harness.workers.tasks import Machine


class _Wanted(NamedTuple):
    order: int
    line: int
    recorded: bool
    probed: bool


class Ledger:
    """Stamps each result with what it came from, and remembers the earlier ones whose stamps still hold."""

    def __init__(self, plan: Plan, machine: Machine, case_fingerprints: Mapping[str, str]) -> None:
        self._plan, self._device = plan, machine.device
        device, options = machine.device, plan.options
        flags = options.oracle, options.seed, options.unrounded, *["sanitize"] * options.sanitize
        setting = (device.kind, device.name, device.driver, machine.versions, *flags)
        self._fingerprints = {name: digest(own, setting) for name, own in case_fingerprints.items()}
        self._kept: dict[bytes, Status] = {}

    def fingerprint(self, result: PointResult) -> str:
        fingerprint = self._fingerprints[result.case]
        if any(row.cause == Cause.TIMEOUT for row in result.rows):
            return digest(fingerprint, float(self._plan.options.timeout))
        return fingerprint

    def keeps(self, result: PointResult) -> bool:
        """Whether an earlier result stays: this run would take its point, and nothing behind it changed."""
        declared = result.id.removesuffix(f"@{result.probe}") if result.probe else result.id
        wanted = self._wanted.get(point_key(declared, result.seed))
        if wanted is None or result.fingerprint != self.fingerprint(result):
            return False
        if not (wanted.probed and self._plan.selects(result.id) if result.probe else wanted.recorded):
            return False
        # What a skipped point lacked may have been installed since.
        if result.status == "skip" or any(row.cause in OF_THE_MOMENT for row in result.rows):
            return False
        result.order, result.line = wanted.order, wanted.line
        self._kept[point_key(result.id, result.seed)] = result.status
        return True

    def kept_status(self, point: Point) -> Status | None:
        return self._kept.get(point_key(point.id, point.seed)) if self._kept else None

    @cached_property
    def _wanted(self) -> dict[bytes, _Wanted]:
        wanted = {}
        for task in self._plan.tasks(self._device):
            key = point_key(task.point.id, task.point.seed)
            wanted[key] = _Wanted(task.order, task.point.origin.line, task.record, task.probing is not None)
        return wanted
