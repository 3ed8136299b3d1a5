"""Derives points from a declared one. A probe is a function from a survey to points, listed here."""

from collections.abc import Callable, Iterator

from harness.case.point import Point, probe_matches
from harness.case.schema import Call
from harness.case.select import probe_parts
from harness.probes.memory import layout_probes, offset_probes
from harness.probes.sizes import size_probes
from harness.probes.survey import Survey
from harness.probes.values import index_probes, upstream_probes, value_probes


def subset_probes(survey: Survey) -> Iterator[Point]:
    names = survey.differentiated
    if not (names and survey.thorough) or isinstance(survey.point.case.backward, Call):
        return
    alone = [(name,) for name in names]
    all_but_one = [tuple(other for other in names if other != name) for name in names]
    for subset in dict.fromkeys([(), *alone, *all_but_one]):
        if subset != names:
            flags = {**survey.point.requires_grad, **{name: name in subset for name in names}}
            yield survey.derive(f"requires_grad:{'+'.join(subset) or 'none'}", requires_grad=flags)


def manner_probes(survey: Survey) -> Iterator[Point]:
    manners = [
        "interleaved",
        *(["stream", "graph"] if survey.on_gpu else []),
        *(["masked"] if survey.interpreted else []),
    ]
    if survey.thorough:
        for manner in manners:
            yield survey.derive(manner, {"manner": manner})


def autotune_probes(survey: Survey) -> Iterator[Point]:
    for index in range(survey.autotune_configs if survey.autotune_configs > 1 else 0):
        yield survey.derive(f"autotune:{index}", {"config": index})


PROBES: tuple[Callable[[Survey], Iterator[Point]], ...] = (
    layout_probes,
    size_probes,
    value_probes,
    index_probes,
    upstream_probes,
    subset_probes,
    offset_probes,
    manner_probes,
    autotune_probes,
)


def derive(survey: Survey) -> list[Point]:
    points = {point.id: point for probe in PROBES for point in probe(survey)}
    return [point for point in points.values() if _is_wanted(point)]


def _is_wanted(point: Point) -> bool:
    assert point.probe
    case = point.case
    # A pair of changes is wanted only if each of them is.
    parts = probe_parts(point.probe.name)

    def matched(patterns: list[str], name: str) -> bool:
        return any(probe_matches(name, pattern) for pattern in patterns)

    if case.probes.only is not None and not all(matched(case.probes.only, part) for part in parts):
        return False
    return not any(matched(case.probes.skip, part) for part in parts) and not any(
        map(point.matches, case.exclude)
    )
