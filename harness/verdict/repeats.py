"""Says why two runs of a kernel on the same inputs differ. No torch."""

from dataclasses import dataclass

from harness.case.point import Point
from harness.results.causes import Cause
from harness.results.records import FAILING, Row


@dataclass(frozen=True)
class Difference:
    """One tensor over three runs. The second and third shared one poison, and the first had another."""

    tensor: str
    elements: int | None = None  # that differ; None where not even the shapes or dtypes agree
    unwritten: str = ""  # which elements still hold each run's poison
    follows_poison: bool = False  # NaN only under the poison that is NaN
    settles: bool = False  # the third run repeats the second
    is_slight: bool = False


def with_repeat(
    point: Point, rows: list[Row], second: list[Row], differences: list[Difference] | None, tuned: list[str]
) -> list[Row]:
    """Returns the first run's rows, with what the second run's add to them."""
    for difference in differences or ():
        name = difference.tensor
        failed = [any(row.tensor == name and row.status in FAILING for row in run) for run in (rows, second)]
        if not any(failed) and point.case.is_held_to_itself and _is_plainly_wrong(difference, rows):
            cause, why = _explain(difference, False, tuned)
            rows = [*rows, Row(status="fail", tensor=name, cause=cause, reason=f"{name}: {why}")]
            continue
        if not any(failed):
            rows = rows + _harmless(point, difference)
            continue
        if not failed[0]:
            rows = [row for row in rows if row.tensor != name] + [row for row in second if row.tensor == name]
        cause, why = _explain(difference, all(failed), [] if failed[1] else tuned)
        rows = [
            row.model_copy(
                update={"cause": cause or row.cause, "reason": f"{name}: {why}; {row.about_its_tensor}"}
            )
            if row.tensor == name and row.status in FAILING
            else row
            for row in rows
        ]
    seen = {(row.tensor, row.cause) for row in rows}
    new = [row for row in second if (row.tensor, row.cause) not in seen]
    return rows + [
        row for row in new if differences is None or row.cause in (Cause.OVERWRITTEN, Cause.OUT_OF_BOUNDS)
    ]


def _is_plainly_wrong(difference: Difference, rows: list[Row]) -> bool:
    """With no reference: what a kernel leaves unwritten is NaN on both sides, and there may be no bound."""
    was_judged = any(row.tensor == difference.tensor and row.compared_values for row in rows)
    return bool(difference.unwritten) or difference.follows_poison or not (was_judged or difference.is_slight)


def _harmless(point: Point, difference: Difference) -> list[Row]:
    name, place = (
        difference.tensor,
        "" if difference.elements is None else f" in {difference.elements} elements",
    )
    reason = f"{name}: two runs on the same inputs differ{place}"
    if point.case.deterministic:
        return [
            Row(
                status="fail",
                tensor=name,
                cause=Cause.RACE,
                reason=f"{reason}, and the case is `deterministic`",
            )
        ]
    reason += ", within tolerance, as sums with atomics do"
    return (
        [] if point.probe else [Row(status="warn", tensor=name, cause=Cause.NONDETERMINISTIC, reason=reason)]
    )


def _explain(difference: Difference, both_failed: bool, tuned: list[str]) -> tuple[Cause, str]:
    """`tuned` names the kernels that the autotuner reran, if only that run failed."""
    if difference.elements is None:
        return Cause.RACE, "two runs on the same inputs return different things"
    if difference.unwritten:
        return Cause.UNWRITTEN, f"unwritten memory: {difference.unwritten}"
    if tuned and not difference.follows_poison:
        return Cause.AUTOTUNE, (
            f"only the first call is wrong, in which the autotuner reran {', '.join(tuned)} on the same "
            "buffers (list what a kernel updates under `restore_value` or `reset_to_zero`)"
        )
    if difference.follows_poison or (difference.settles and not both_failed):
        return (
            Cause.UNWRITTEN,
            "it depends on unwritten memory, on memory outside its inputs, or on an earlier call",
        )
    if difference.settles:
        return Cause.NONE, "it also changes with the contents of unwritten memory, or after the first call"
    if both_failed and difference.is_slight:
        return Cause.NONE, "it also varies a little from run to run"
    causes = "a race, state kept between calls, or a read outside its inputs"
    return Cause.RACE, f"runs on the same inputs differ beyond the tolerance: {causes}"
