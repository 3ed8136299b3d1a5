"""The shrunk point as a case of its own. No torch."""

from dataclasses import replace
from pathlib import Path

from harness.case.point import APPROXIMATE_MARGIN, Point
from harness.case.schema import Init, ProbeChoice, Tier
from harness.casefile.dump import dump_point
from harness.dtypes import FLOATS
from harness.shrink.records import FIRST_LINE
from harness.shrink.simplifications import JUDGING_SETTINGS, with_case, with_init, with_upstream


def needs_probe(point: Point) -> bool:
    """A case has no key for how a kernel is run, nor for an upstream gradient's layout."""
    settings = point.probe.settings.keys() if point.probe else set()
    return bool(settings - {*JUDGING_SETTINGS, "values", "upstream"}) or any(
        name not in point.case.inputs for name in point.layouts
    )


def case_text(point: Point, tensors: Path, drawn: list[str], outputs: list[str]) -> str:
    probe, probed = point.probe, needs_probe(point)
    point = replace(with_case(point, name=tensors.stem), labels=(), probe=None)
    for name in drawn:
        stored = Init(init="file", path=str(tensors.resolve()), key=f"drawn.{name}")
        if name in point.case.inputs:
            point = with_init(point, name, stored)
        else:
            point = with_upstream(point, outputs, name.removeprefix("upstream."), stored)
    if probe:
        point = with_case(point, tolerances=_derived_tiers(point, probe.settings.get("approximate", {})))
    if probe and probed:
        point = replace(
            with_case(point, probes=ProbeChoice(only=[probe.name])), probe=replace(probe, parent="")
        )
    return FIRST_LINE + dump_point(point, tensors.parent)


def _derived_tiers(point: Point, approximate: dict[str, float]) -> list[Tier]:
    """The rule that the point failed by. The declared tiers suit other sizes, except for integers."""
    outputs = dict(filter(None, point.case.outputs))
    integers = {name for name, spec in outputs.items() if point.dtype_of(spec.dtype) not in FLOATS}
    kept = [
        tier for tier in point.case.tolerances if tier.against == ["same_as"] or integers & {*tier.tensors}
    ]
    return kept + [
        Tier(tensors=[name], against=["host"], max_rel_rms=APPROXIMATE_MARGIN * error)
        for name, error in approximate.items()
        if point.requires_grad.get(name.removeprefix("grad."), True)
    ]
