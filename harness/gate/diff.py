"""One point of a run against the same point of a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.gate import allowance, waivers
from harness.gate.baseline import Entries, Entry, RowKey, gated_rows, is_steady
from harness.gate.rules import is_looser
from harness.report.text import one_line
from harness.results.causes import Cause
from harness.results.changes import Change, ChangeKind
from harness.results.records import FAILING, SEVERITY, PointResult, Row, Status

_SOUND = ("pass", "warn")  # one to the gate, since atomics turn either into the other from run to run
_WHOLE_POINT = ("", "")


@dataclass
class PointDiff:
    result: PointResult
    old: Entries  # empty for a point that the baseline lacks
    new: Entries
    changes: list[Change] = field(init=False)

    def __post_init__(self) -> None:
        self.waived = waivers.loosening(_waivers(self.new), _waivers(self.old))  # since the baseline
        changes = [] if self.old and self.old == self.new else list(self._compare())
        # What happened against both references is told once.
        on_host = {(change.kind, change.tensor) for change in changes if change.against == "host"}
        self.changes = [
            one for one in changes if one.against != "eager" or (one.kind, one.tensor) not in on_host
        ]

    @cached_property
    def _rows(self) -> dict[RowKey, Row]:
        return gated_rows(self.result)

    def accepted(self) -> Entries:
        """The new lines, with the old status and figure wherever nothing really changed."""
        touched = {(change.tensor, change.against) for change in self.changes}
        if _WHOLE_POINT in touched or self.old == self.new:
            return self.new
        entries = {}
        for key, new in self.new.items():
            old = self.old.get(key)
            if old and key not in touched and _standing(old.status) == _standing(new.status):
                # Atomics can repeat by luck, so once a point has been seen to vary, that is remembered.
                new = new._replace(
                    status=new.status if new.against == "unrounded" else old.status,
                    rel_rms=new.rel_rms if old.rel_rms is None else old.rel_rms,
                    nonfinite=new.nonfinite if old.nonfinite is None else old.nonfinite,
                    waivers=new.waivers or old.waivers,
                    run_seed=old.run_seed,
                    repeatable=old.repeatable and new.repeatable,
                )
            entries[key] = new
        return entries

    def _compare(self) -> Iterator[Change]:
        before, after = point_status(self.old), point_status(self.new)
        broken = list(self._broken())
        yield from broken
        yield from self._waiver_changes()
        if not self.old or before == "skip":
            if not broken and not (self.old and after == "skip"):
                yield self._change("fixed" if self.old else "new", _WHOLE_POINT, before or "-", after)
        elif after == "skip":
            key = next(iter(self.new))
            if not self._was_never_told(key):
                yield self._change("skipped", _WHOLE_POINT, before, _told(self._rows[key]))
        elif before == "error" and after != "error":
            if not broken:
                yield self._change("fixed", _WHOLE_POINT, before, after)
        elif after != "error":
            other_case = self._other_case()
            if other_case:
                yield other_case
            for key, old in self.old.items():
                yield from self._compare_row(key, old, comparable=not other_case)
            for key, new in self.new.items():
                if key not in self.old and new.status in _SOUND:
                    yield self._change("new", key, "-", new.status)

    def _broken(self) -> Iterator[Change]:
        """Yields a change for each new failure, also one that the case now excuses as known."""
        ran_before = point_status(self.old) not in ("", "skip")
        for key, new in self.new.items():
            # A failure that the real result already showed is no news from the unrounded run.
            old = self.old.get(key) or (
                self.old.get((new.tensor, "host")) if new.against == "unrounded" else None
            )
            if new.status in FAILING:
                regressed = old is None or SEVERITY[old.status] < SEVERITY[new.status]
            else:
                regressed = new.status == "xfail" and ran_before and (old is None or old.status != "xfail")
            if regressed:
                before = old.status if old else point_status(self.old) or "-"
                yield self._change("broken", key, before, _told(self._rows[key]))

    def _waiver_changes(self) -> Iterator[Change]:
        before, after = _waivers(self.old), _waivers(self.new)
        if self.waived:
            yield self._change("loosened", _WHOLE_POINT, f"waivers: {before}", after)
        elif waivers.loosening(before, after):
            yield self._change("tightened", _WHOLE_POINT, f"waivers: {before}", after)

    def _was_never_told(self, key: RowKey) -> bool:
        """Whether a skip is no loss. Format 1 passed what it could not tell; tuning moves grids' sizes."""
        cause, is_old = self._rows[key].cause, all(entry.format == 1 for entry in self.old.values())
        return cause == Cause.TOO_LARGE or (cause == Cause.INCONCLUSIVE and is_old)

    def _other_case(self) -> Change | None:
        old, new = next(iter(self.old.values())), next(iter(self.new.values()))
        if old.inputs and new.inputs and old.inputs != new.inputs:
            return self._change("case changed", _WHOLE_POINT, f"inputs {old.inputs}", f"inputs {new.inputs}")
        if old.backend != new.backend:
            return self._change("case changed", _WHOLE_POINT, old.backend, new.backend)
        return None

    def _compare_row(self, key: RowKey, old: Entry, comparable: bool) -> Iterator[Change]:
        new = self.new.get(key)
        if new is None:
            if old.against or old.status in _SOUND:
                kind: ChangeKind = "loosened" if self.waived else "gone"
                yield self._change(kind, key, old.status, "no longer compared")
            else:
                yield self._change("fixed", key, old.status, "no finding")
            return
        if new.status == "skip" and old.status != "skip" and not self._was_never_told(key):
            yield self._change("skipped", key, old.status, _told(self._rows[key]))
        if new.status in _SOUND:
            yield from self._compare_sound(key, old, new)
        # A race's error is a matter of luck, as a sample's is. A mended failure has nothing to be held to.
        is_alike = _standing(old.status) == _standing(new.status) != "skip"
        if (
            comparable
            and is_alike
            and self._rows[key].cause not in (Cause.RACE, Cause.DISTRIBUTION, Cause.OTHER_DRAW)
        ):
            yield from self._compare_figures(key, old, new)

    def _compare_sound(self, key: RowKey, old: Entry, new: Entry) -> Iterator[Change]:
        if old.status not in _SOUND:
            yield self._change("fixed", key, old.status, new.status)
        if new.against == "unrounded":  # its only tier is `approximates`, which is among the waivers
            if (old.status, new.status, self._rows[key].cause) == ("pass", "warn", Cause.MATHS):
                yield self._change("worse", key, old.status, _told(self._rows[key]))
        elif is_looser(new.tiers, old.tiers):
            yield self._change("loosened", key, old.tiers, new.tiers or "no tier")
        elif old.status in _SOUND and is_looser(old.tiers, new.tiers):
            yield self._change("tightened", key, old.tiers or "no tier", new.tiers)

    def _compare_figures(self, key: RowKey, old: Entry, new: Entry) -> Iterator[Change]:
        row, repeatable = self._rows[key], old.repeatable and new.repeatable
        if old.rel_rms is not None and row.stats is None:
            yield self._change("worse", key, f"rel_rms {old.rel_rms:.2e}", _told(row))
        # The error is over the finite elements alone, so it says little once their number has changed.
        elif change := self._compare_nonfinite(key, old, new, repeatable and is_steady(self.result)):
            yield change
        elif old.rel_rms is not None and new.rel_rms is not None:
            yield from self._compare_error(key, old.rel_rms, new.rel_rms, repeatable)

    def _compare_nonfinite(self, key: RowKey, old: Entry, new: Entry, steady: bool) -> Change | None:
        row, before, after = self._rows[key], old.nonfinite, new.nonfinite
        if after is None or row.stats is None:
            return None
        if before is None:
            # Format 1 has no count, but a pass there had none beyond the reference's.
            if old.status != "pass" or row.cause != Cause.OVERFLOW or not is_steady(self.result):
                return None
            before = min(row.stats.reference_nonfinite, after)
        figures = f"{before:,} non-finite", f"{after:,} of {row.stats.elements:,}"
        if after > allowance.allowed_nonfinite(before, row, steady):
            return self._change("worse", key, *figures)
        if before > allowance.allowed_nonfinite(after, row, steady):
            return self._change("better", key, *figures)
        return None

    def _compare_error(self, key: RowKey, before: float, after: float, repeatable: bool) -> Iterator[Change]:
        row, ratio = self._rows[key], allowance.RATIO
        if row.status not in _SOUND:
            steady = is_steady(self.result)
            ratio = allowance.RATIO_OF_A_FAILURE if steady else allowance.RATIO_UNDER_EXTREME_VALUES
        figures = f"{after:.2e}" + (f" ({after / before:.3g}x)" if before else "")
        allowed = allowance.allowed_error(before, row, repeatable, ratio)
        if after > allowed:
            worse = self._change("worse", key, f"rel_rms {before:.2e}", f"{figures}, allowed {allowed:.2e}")
            yield replace(worse, growth=after / allowed)
        elif before > allowance.allowed_error(after, row, repeatable, ratio):
            yield self._change("better", key, f"rel_rms {before:.2e}", figures)

    def _change(self, kind: ChangeKind, key: RowKey, before: str, after: str) -> Change:
        result = self.result
        return Change(kind, result.id, result.seed, before, after, *key, result.file, result.line)


def point_status(entries: Entries) -> str:
    return max((entry.status for entry in entries.values()), key=SEVERITY.__getitem__, default="")


def _waivers(entries: Entries) -> str:
    return next((entry.waivers for entry in entries.values()), "")


def _standing(status: Status) -> str:
    return "sound" if status in _SOUND else status


def _told(row: Row) -> str:
    reason = one_line(row.reason).removeprefix(f"{row.tensor}: ")
    return f"{row.status}: {reason}" if reason else row.status
