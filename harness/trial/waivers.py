"""The keys of a case that decide how much a point checks, beyond its tiers. No torch."""

from collections.abc import Iterator

from harness.case.point import Point
from harness.case.schema import Call, Case, DimLimits
from harness.results.records import Waiver


def waivers_of(point: Point) -> list[Waiver] | None:
    """Lists a declared point's waivers. A probe has none of its own."""
    if point.probe:
        return None
    frozen = [
        Waiver("requires_grad.false", name) for name, wanted in point.requires_grad.items() if not wanted
    ]
    of_calls = [waiver for call in point.case.calls for waiver in _of_call(call)]
    return sorted({*frozen, *of_calls, *_of_case(point.case), *_of_probes(point)})


def _of_call(call: Call) -> Iterator[Waiver]:
    yield from (Waiver("mutates", name) for name in call.mutates)
    for position, output in enumerate(call.outputs):
        if output is None:
            yield Waiver("outputs.null", str(position))
            continue
        name, spec = output
        if not spec.compare:
            yield Waiver("compare.false", name)
        if spec.upstream is False:
            yield Waiver("upstream.false", name)
        if spec.source:  # which the kernel may then overwrite
            yield Waiver("from", spec.source)
        if spec.init is not None:  # so the buffer is not poisoned
            yield Waiver("outputs.init", name)


def _of_case(case: Case) -> Iterator[Waiver]:
    yield from (Waiver("exact", name) for name, spec in case.inputs.items() if spec.exact)
    if case.backward is False:
        yield Waiver("backward.false")
    if case.approximates:
        yield Waiver("approximates", f"{case.approximates.max_rel_rms:.6g}")
    if case.arithmetic:
        yield Waiver("arithmetic", case.arithmetic)
    if case.canonicalize:
        yield Waiver("canonicalize")
    if case.random:
        yield Waiver("random")
    if not case.pose:
        yield Waiver("pose.false")
    if case.deterministic:
        yield Waiver("deterministic")
    if case.must_launch:
        yield Waiver("must_launch")
    if isinstance(case.kernel, str) and case.kernel == case.reference:
        yield Waiver("reference", "kernel")


def _of_probes(point: Point) -> Iterator[Waiver]:
    case = point.case
    for tensor in (*case.inputs, "upstream"):
        if accepted := case.layouts_accepted(tensor):
            yield Waiver("accepts", f"{tensor}={'+'.join(sorted(set(accepted)))}")
    yield from (Waiver("probes.skip", pattern) for pattern in case.probes.skip)
    if case.probes.only is not None:
        yield from (Waiver("probes.only", pattern) for pattern in case.probes.only or [""])
    yield from (Waiver("domains.fixed", name) for name, domain in case.domains.items() if domain == [])
    for name, limits in case.dims.items():
        for key, value in limits:
            if value != DimLimits.model_fields[key].default:
                yield Waiver(f"dims.{name}.{key}", str(int(point.number(value))))
