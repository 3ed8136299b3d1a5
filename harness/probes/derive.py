"""Derives points from a declared one. A probe is a function from its `BaseRun` to points, listed here."""

from collections.abc import Callable, Iterator

from harness.case.changes import AutotuneConfig, CallMode, Mode
from harness.case.ids import probe_parts
from harness.case.point import Point, probe_matches
from harness.case.schema import Call
from harness.probes.base_run import BaseRun
from harness.probes.memory import layout_probes, offset_probes
from harness.probes.sizes import size_probes
from harness.probes.structures import index_probes, length_probes, redraw_probes, structured_value_probes
from harness.probes.values import upstream_probes, value_probes


def subset_probes(base: BaseRun) -> Iterator[Point]:
    names = base.differentiated
    if not (names and base.thorough) or isinstance(base.point.case.backward, Call):
        return
    alone = [(name,) for name in names]
    all_but_one = [tuple(other for other in names if other != name) for name in names]
    for subset in dict.fromkeys([(), *alone, *all_but_one]):
        if subset != names:
            flags = {**base.point.requires_grad, **{name: name in subset for name in names}}
            yield base.derive(f"requires_grad:{'+'.join(subset) or 'none'}", requires_grad=flags)


def call_mode_probes(base: BaseRun) -> Iterator[Point]:
    tried: dict[Mode, bool] = {
        "interleaved": True,
        "stream": base.on_gpu,
        "graph": base.on_gpu,
        "masked": base.interpreted,
    }
    return (base.derive(mode, CallMode(mode=mode)) for mode in tried if tried[mode] and base.thorough)


def autotune_probes(base: BaseRun) -> Iterator[Point]:
    for index in range(base.autotune_configs if base.autotune_configs > 1 else 0):
        yield base.derive(f"autotune:{index}", AutotuneConfig(index=index))


PROBES: tuple[Callable[[BaseRun], Iterator[Point]], ...] = (
    layout_probes,
    size_probes,
    value_probes,
    structured_value_probes,
    index_probes,
    length_probes,
    redraw_probes,
    upstream_probes,
    subset_probes,
    offset_probes,
    call_mode_probes,
    autotune_probes,
)


def derive(base: BaseRun) -> list[Point]:
    points = {point.id: point for probe in PROBES for point in probe(base)}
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
