"""The shrunk point as a case of its own. No torch."""

from dataclasses import replace
from pathlib import Path

from harness.case.changes import EditUpstream, InputChange, Move, Probe
from harness.case.inits import FromFile
from harness.case.point import APPROXIMATE_MARGIN, Point
from harness.case.roles import owner_of
from harness.case.schema import ProbeChoice, Tier
from harness.casefile.dump import dump_point
from harness.dtypes import INEXACT
from harness.shrink.files import FIRST_LINE
from harness.shrink.simplifications import with_case, with_init, with_upstream


def unstated_probe(point: Point) -> Probe | None:
    """Returns a probe of the moves that no case can state, such as a call mode or an upstream layout."""

    def remains(move: Move) -> bool:
        changes = (each for each in move.changes if not isinstance(each, InputChange | EditUpstream))
        upstream = (name for name in move.layouts if name not in point.case.inputs)
        return any(each in point.changes for each in changes) or any(
            name in point.layouts for name in upstream
        )

    names = [move.name for move in point.probe.moves if remains(move)] if point.probe else []
    return Probe(name="+".join(names)) if names else None


def rerun_seed(point: Point) -> int:
    """Returns the `--seed` at which the written case draws what the point did."""
    probe = unstated_probe(point)
    return point.draw_seed ^ probe.seed_mask if probe else point.draw_seed


def case_text(point: Point, tensors: Path, drawn: list[str], outputs: list[str]) -> str:
    probe, unstated = point.probe, unstated_probe(point)
    point = replace(with_case(point, name=tensors.stem), labels=(), probe=None, seed=rerun_seed(point))
    for name in drawn:
        stored = FromFile(path=str(tensors.resolve()), key=f"drawn.{name}")
        if name in point.case.inputs:
            point = with_init(point, name, stored)
        else:
            point = with_upstream(point, outputs, owner_of(name), stored)
    if probe:
        point = with_case(point, tolerances=_derived_tiers(point, probe.usual_errors))
    if unstated:
        point = replace(with_case(point, probes=ProbeChoice(only=[unstated.name])), probe=unstated)
    return FIRST_LINE + dump_point(point, tensors.parent)


def _derived_tiers(point: Point, approximate: dict[str, float]) -> list[Tier]:
    """Returns the tiers that the point failed by. The declared ones suit other sizes, except for integers."""
    outputs = dict(filter(None, point.case.outputs))
    integers = {name for name, spec in outputs.items() if point.dtype_of(spec.dtype) not in INEXACT}
    declared = point.case.tolerances
    kept = [tier for tier in declared if tier.against == ["same_as"] or integers & {*tier.tensors}]
    return kept + [
        Tier(tensors=[name], against=["host"], max_rel_rms=APPROXIMATE_MARGIN * error)
        for name, error in approximate.items()
        if point.requires_grad.get(owner_of(name), True)
    ]
