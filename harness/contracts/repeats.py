"""Explains why two runs of a kernel on the same inputs differ."""

import torch

from harness.case.point import Point
from harness.contracts.guards import POISONS
from harness.inputs.copies import all_equal, as_bits
from harness.measure.places import describe_place
from harness.results.records import FAILING, Row
from harness.trial.expected import Returned, is_excluded


def repeats_exactly(first: Returned, second: Returned) -> bool:
    given = [{name: value for name, value in run.items() if value is not None} for run in (first, second)]
    return given[0].keys() == given[1].keys() and all_equal(
        (given[0][name], given[1][name]) for name in given[0]
    )


def judge_repeat(
    point: Point, rows: list[Row], second_rows: list[Row], first: Returned, second: Returned, third: Returned
) -> list[Row]:
    """The second and third runs shared one poison, and the first had another."""
    for name, value in first.items():
        if _same(value, second.get(name)) or is_excluded(point, name):
            continue
        failures = [
            [row for row in judged if row.tensor == name and row.status in FAILING]
            for judged in (rows, second_rows)
        ]
        if not any(failures):
            place = (
                f" in {int(mask.count_nonzero())} elements"
                if (mask := _differing(value, second.get(name))) is not None
                else ""
            )
            reason = f"{name}: two runs on the same inputs differ{place}"
            if point.case.deterministic:
                rows.append(
                    Row(
                        status="fail",
                        tensor=name,
                        cause="race",
                        reason=f"{reason}, and the case is `deterministic`",
                    )
                )
            elif not point.probe:
                rows.append(
                    Row(
                        status="warn",
                        tensor=name,
                        cause="nondeterministic",
                        reason=f"{reason}, within tolerance, as sums with atomics do",
                    )
                )
            continue
        if not failures[0]:
            rows = [row for row in rows if row.tensor != name] + [
                row for row in second_rows if row.tensor == name
            ]
        cause, explanation = _explain(value, second.get(name), third.get(name), both_failed=all(failures))
        for row in failures[0] or failures[1]:
            row.cause = cause or row.cause
            row.reason = f"{name}: {explanation}; {row.reason.removeprefix(f'{name}: ')}"
    seen = {(row.tensor, row.cause) for row in rows}
    return rows + [
        row
        for row in second_rows
        if row.cause in ("overwritten", "out-of-bounds") and (row.tensor, row.cause) not in seen
    ]


def _explain(
    first: torch.Tensor | None, second: torch.Tensor | None, third: torch.Tensor | None, both_failed: bool
) -> tuple[str, str]:
    differing = _differing(first, second)
    if first is None or second is None or differing is None:
        return "race", "two runs on the same inputs return different things"
    untouched = (
        differing
        & (as_bits(first) == _filled(first, POISONS[0]))
        & (as_bits(second) == _filled(second, POISONS[1]))
    )
    if count := int(untouched.count_nonzero()):
        place = describe_place(untouched).removesuffix("everywhere")
        if count == 1:
            return (
                "unwritten",
                f"unwritten memory: element {untouched.nonzero()[0].tolist()} was never written",
            )
        return "unwritten", f"unwritten memory: {count} elements were never written {place}".rstrip()
    follows_poison = first.is_floating_point() and (first.double().isnan() & ~second.double().isnan()).any()
    if follows_poison or _same(second, third):
        if follows_poison or not both_failed:
            return (
                "unwritten",
                "it depends on unwritten memory, on memory outside its inputs, or on an earlier call",
            )
        return "", "it also changes with the contents of unwritten memory, or after the first call"
    if both_failed and (first.double() - second.double()).norm() < 0.01 * second.double().norm():
        return "", "it also varies a little from run to run"
    causes = "a race, state kept between calls, or a read outside its inputs"
    return "race", f"runs on the same inputs differ beyond the tolerance: {causes}"


def _filled(like: torch.Tensor, poison: int) -> int:
    return int.from_bytes(bytes([poison]) * like.itemsize, "little", signed=like.itemsize > 1)


def _differing(first: torch.Tensor | None, second: torch.Tensor | None) -> torch.Tensor | None:
    if first is None or second is None or first.shape != second.shape or first.dtype != second.dtype:
        return None
    return (as_bits(first) != as_bits(second)).contiguous()


def _same(first: torch.Tensor | None, second: torch.Tensor | None) -> bool:
    return first is second if first is None or second is None else all_equal([(first, second)])
