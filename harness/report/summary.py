"""A run boiled down in one pass: the worst figures of each case, its findings, and the verdict."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, groupby

from harness.dtypes import DTYPES
from harness.errors import Exit
from harness.report.findings import CaseEvidence, Finding
from harness.report.text import counted, strain, tally, without_numbers
from harness.report.unreached import Unreached
from harness.results.causes import Cause
from harness.results.changes import Changes
from harness.results.outcome import Refusals, gravest, incompleteness, row_status
from harness.results.records import SEVERITY, PointResult, Row, RunInfo, Status, TierResult

_VERDICTS = {
    Exit.OK: "PASSED",
    Exit.FAILED: "FAILED",
    Exit.USAGE: "BAD CASE",
    Exit.INTERNAL: "HARNESS ERROR",
    Exit.NOTHING_COMPARED: "NOTHING COMPARED",
}
_NOT_COMPARED = {Cause.REFUSED: "refused by the kernel", Cause.REFERENCE: "refused by the reference"}
_DROPPED = "dropped as too costly"


@dataclass
class Worst:
    """One tensor in one dtype, over a case's declared points."""

    status: Status = "skip"
    errors: dict[str, float] = field(default_factory=dict)  # relative RMS, by reference
    eager_error: float | None = None
    tier: TierResult | None = None  # the declared tier that is nearest its limit
    auto: TierResult | None = None

    def add(self, row: Row) -> None:
        if SEVERITY[row.status] > SEVERITY[self.status]:
            self.status = row.status
        if stats := row.stats:
            # The RMS covers only finite elements, and would look healthy beside a tensor half full of NaN.
            spoilt = row.status != "pass" and stats.nonfinite > stats.reference_nonfinite
            error = math.nan if spoilt else stats.rel_rms
            self.errors[row.against] = _larger(self.errors.get(row.against), error)
        if row.eager_stats:
            self.eager_error = _larger(self.eager_error, row.eager_stats.rel_rms)
        for tier in row.tiers if row.against != "unrounded" else ():
            if row.status == "pass" and not tier.holds:
                continue  # broken against eager only, by being more accurate than eager
            if tier.kind == "auto":
                self.auto = _graver(self.auto, tier)
            else:
                self.tier = _graver(self.tier, tier)


@dataclass
class CaseSummary:
    name: str
    declared: Counter[Status] = field(default_factory=Counter)
    probes: Counter[Status] = field(default_factory=Counter)
    by_dtype: dict[str, Counter[Status]] = field(default_factory=lambda: defaultdict(Counter))
    tensors: dict[tuple[str, str], Worst] = field(default_factory=lambda: defaultdict(Worst))
    torch_only: bool = True  # no Triton or CUDA launch was seen at any point
    loose_tensors: dict[str, None] = field(default_factory=dict)  # passed, under tiers that accept zeros
    loose_points: int = 0
    has_no_reference: bool = False
    unreached: Unreached = field(default_factory=Unreached)
    refusals: Refusals = field(default_factory=Refusals)

    @property
    def status(self) -> Status:
        return max(self.declared + self.probes, key=SEVERITY.__getitem__)

    @property
    def notes(self) -> list[str]:
        """What holds at many of its points, and is said once for them all."""
        loose = (
            f"the tiers of {', '.join(self.loose_tensors)} would accept all zeros at "
            f"{counted(self.loose_points, 'point')}; the automatic bound holds there too"
        )
        return [loose] * bool(self.loose_points) + [
            *filter(None, [self.refusals.warning]),
            *self.unreached.notes,
        ]

    def add(self, result: PointResult, status: Status, remarkable: list[Row]) -> None:
        if remarkable:
            loose = dict.fromkeys(row.tensor for row in remarkable if is_noted_for_its_case(row))
            self.loose_tensors |= loose
            self.loose_points += bool(loose)
            self.has_no_reference |= any(row.cause == Cause.NO_REFERENCE for row in remarkable)
        (self.probes if result.probe else self.declared)[status] += 1
        self.by_dtype[result.dtype][status] += 1
        self.torch_only &= not result.launches
        self.unreached.add(result.coverage)
        self.refusals.add(result)
        if not result.probe:
            for row in result.rows:
                if row.status != "skip":
                    self.tensors[result.dtype, row.tensor].add(row)


@dataclass
class Excuse:
    """Points, or parts of them, that were skipped or known to fail for one reason."""

    status: Status
    part: str  # of each point, in words that lead up to their count; empty for the whole
    reason: str
    points: int = 0
    cases: dict[str, None] = field(default_factory=dict)

    @property
    def extent(self) -> str:
        return f"{self.part} {counted(self.points, 'point')}".lstrip()


class Summary:
    """A case's points must be adjacent in `results`, as `read_results` gives them."""

    def __init__(
        self, results: Iterable[PointResult], info: RunInfo | None = None, changes: Changes | None = None
    ) -> None:
        self.info = info
        self._changes = changes
        self.cases: list[CaseSummary] = []
        self.findings: list[Finding] = []
        self.statuses: Counter[Status] = Counter()
        self.backends: set[str] = set()
        self.probes_not_compared: Counter[str] = Counter()  # by what became of them, in words
        self.most_tiers = 0
        self.exit = Exit.NOTHING_COMPARED
        self._excuses: dict[tuple[Status, str, str], Excuse] = {}
        for name, points in groupby(results, key=lambda result: result.case):
            first = next(points)
            case, evidence = CaseSummary(name), CaseEvidence(first)
            for result in chain([first], points):
                status = result.status
                remarkable = [row for row in result.rows if row.cause or row.status != "pass"]  # few are
                evidence.add(result, remarkable)
                case.add(result, status, remarkable)
                self._add(result, status, remarkable)
            self.cases.append(case)
            if case.refusals.warning and info and info.selection.strict:
                self.exit = gravest((self.exit, Exit.FAILED))
            self.findings.extend(evidence.findings())
        self.findings.sort(key=lambda finding: finding.status == "warn")

    def _add(self, result: PointResult, status: Status, remarkable: list[Row]) -> None:
        self.statuses[status] += 1
        if result.probe and status == "skip":
            causes = {row.cause for row in result.rows}
            self.probes_not_compared.update(_NOT_COMPARED[cause] for cause in causes & _NOT_COMPARED.keys())
        if result.left_out and result.left_out.dropped:
            self.probes_not_compared[_DROPPED] += len(result.left_out.dropped)
        for row in result.rows:
            if len(row.tiers) > self.most_tiers:
                self.most_tiers = len(row.tiers)
        if status != "skip":
            self.backends.update(result.backend.split("+"))
        if not remarkable and self.exit != Exit.NOTHING_COMPARED:
            return
        strict = bool(self.info and self.info.selection.strict)
        self.exit = gravest([self.exit, *(row_status(row, strict) for row in result.rows)])
        excused = [row for row in remarkable if row.status in ("skip", "xfail")]
        for key, row in {(row.status, _part(result, row), _gist(row)): row for row in excused}.items():
            excuse = self._excuses.setdefault(key, Excuse(row.status, key[1], _why(row)))
            excuse.points += 1
            excuse.cases[result.case] = None

    @property
    def failures_first(self) -> list[CaseSummary]:
        return sorted(self.cases, key=lambda case: -SEVERITY[case.status])

    @property
    def dtypes(self) -> list[str]:
        seen = {dtype for case in self.cases for dtype in case.by_dtype}
        return [*(dtype for dtype in DTYPES if dtype in seen), *sorted(seen.difference(DTYPES))]

    @property
    def excuses(self) -> list[Excuse]:
        return sorted(self._excuses.values(), key=lambda excuse: (excuse.status, excuse.part, -excuse.points))

    @property
    def incomplete(self) -> str:
        return incompleteness(self.info, self.statuses.total()) if self.info else ""

    @property
    def verdict(self) -> str:
        """The headline. A run passes only if its gate, where it has one, holds."""
        if self.incomplete and self.exit in (Exit.OK, Exit.NOTHING_COMPARED):
            return "INCOMPLETE"
        if self.exit == Exit.OK and self._changes and not self._changes.held:
            return self._changes.verdict
        return _VERDICTS[self.exit]

    @property
    def totals(self) -> str:
        points = f"{counted(self.statuses.total(), 'point')} in {counted(len(self.cases), 'case')}"
        counts = self.probes_not_compared
        lost = ", ".join(
            f"{counts[words]:,} {words}" for words in (*_NOT_COMPARED.values(), _DROPPED) if counts[words]
        )
        unchecked = sum(case.has_no_reference for case in self.cases)
        return (
            (f"{points}: {tally(self.statuses)}" if self.statuses else points)
            + (lost and f"; probes: {lost}")
            + f"; forward maths not checked in {counted(unchecked, 'case')}" * bool(unchecked)
        )

    @property
    def on_gpu(self) -> bool:
        return self.info.device.kind == "cuda" if self.info else "cuda" in self.backends

    @property
    def device(self) -> str:
        """A sentence on where the kernels ran."""
        name = self.info.device.name if self.info else ""
        if self.on_gpu:
            return f"Ran on a GPU: {name}." if name else "Ran on a GPU."
        how = "; ".join(filter(None, [name, ", ".join(sorted(self.backends - {"cpu", ""}))]))
        return f"A CPU stood in for the GPU{f' ({how})' if how else ''}. Nothing here ran on a GPU."


def is_noted_for_its_case(row: Row) -> bool:
    return row.status == "pass" and row.cause == Cause.LOOSE_TIERS


def _part(result: PointResult, row: Row) -> str:
    if row.status != "skip" or result.status == "skip":
        return ""
    if row.cause == Cause.NO_REFERENCE:
        return "the forward maths at"
    return "the unrounded comparison at" if row.against == "unrounded" else "part of"


def _why(row: Row) -> str:
    # What keeps one tensor from the unrounded run nearly always keeps the others from it too.
    return row.about_its_tensor if (row.status, row.against) == ("skip", "unrounded") else row.reason


def _gist(row: Row) -> str:
    # A requirement's numbers matter (`capability 9.0`); those in a kernel's refusal are only its sizes.
    return row.reason if row.cause == Cause.REQUIRES else without_numbers(_why(row))


def _larger(known: float | None, value: float) -> float:
    return value if known is None or value > known or math.isnan(value) else known


def _graver(known: TierResult | None, tier: TierResult) -> TierResult:
    if known is None:
        return tier
    is_graver = (not tier.holds, strain(tier), tier.limit) > (not known.holds, strain(known), known.limit)
    return tier if is_graver else known
