"""Tries the reference alone at other points, to learn what it takes and how its work grows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from harness.calling.higher_order import InliningMode
from harness.case.changes import Growth
from harness.case.expression import ExpressionError
from harness.case.formulas import Formulas
from harness.case.point import Point
from harness.case.schema import Dim, DimLimits
from harness.case.sizes import size_of, with_size
from harness.inputs.assemble import assemble
from harness.probes.neighbourhood import Scaling
from harness.reference.references import References, Tensors
from harness.reference.widening import draws_numbers

SHRUNK = 3
MODEST_ELEMENTS = 1 << 16
MOST_ELEMENTS = {False: 1 << 19, True: 1 << 26}  # in the reference's largest tensor, by `on_gpu`
USUAL_MULTIPLES = (2, 4, 8, 16, 32, 64, 128)


class Work(InliningMode):
    """Counts what runs under it."""

    peak = elements = ops = 0
    is_random = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.ops += 1
        self.is_random |= draws_numbers(func, args, kwargs or {})
        if isinstance(result, torch.Tensor):
            self.peak = max(self.peak, result.numel())
            self.elements += 0 if func.is_view else result.numel()
        return result


@dataclass(frozen=True)
class Sample:
    work: Work
    outputs: Tensors


class Sampler:
    """Runs the forward pass on the CPU, where an index out of range raises and loses no context."""

    def __init__(self, point: Point, on_gpu: bool) -> None:
        self.point, self._on_gpu = point, on_gpu
        self._samples: dict[str, Sample | None] = {}
        self.modest = _modest(point)

    def at(self, point: Point | None) -> Sample | None:
        """Returns the reference's work and results; None if it rejects the point."""
        if point is None:
            return None
        key = repr((point.dims, point.params, sorted(point.absent)))
        if key not in self._samples:
            self._samples[key] = _sample(replace(point, probe=None, layouts={}))
        return self._samples[key]

    def refuses(self, point: Point) -> bool:
        """Whether the reference rejects a point. One that is too large to try is not known to be."""
        return input_elements(point) <= 4 * MODEST_ELEMENTS and self.at(point) is None

    def declared_work(self) -> Growth:
        """Returns the elements made and the ops run at the declared point."""
        sample, elements = self.at(self.modest), input_elements(self.point)
        if sample is None:
            return Growth(max(4 * elements, 1), 10)
        scale = max(elements / max(input_elements(self.modest), 1), 1)
        return Growth(max(sample.work.elements * scale, 1), max(sample.work.ops, 1))

    def inferred_limits(self) -> dict[str, DimLimits]:
        """Returns the case's `dims`, with the multiples that the reference turns out to insist on."""
        point, formulas = self.modest, Formulas(self.point)
        limits = dict(point.case.dims)

        def takes(name: str, size: int) -> bool:
            return bool(self.at(formulas.applied(replace(point, dims={**point.dims, name: size}), [name])))

        for name, size in point.dims.items() if self.at(point) else ():
            own = limits.get(name, DimLimits())
            is_free = own.multiple_of == 1 and not own.power_of_two and not formulas.computes(name)
            if not (isinstance(size, int) and is_free) or takes(name, size + 1):
                continue
            named = {
                other: value for other, value in point.names.items() if type(value) is int and other != name
            }
            steps: dict[int | str, int] = {**named, **{step: step for step in USUAL_MULTIPLES}}  # type: ignore[dict-item]
            for written, step in sorted(steps.items(), key=lambda each: each[1]):
                if (
                    step > 1
                    and size % step == 0
                    and takes(name, size + step)
                    and takes(name, size + 2 * step)
                ):
                    limits[name] = own.replaced(multiple_of=written)
                    break
        return limits

    def scaling(self, limited: Point, name: str) -> Scaling:
        usual, barest = (
            self.scaling_among(limited, name, _shrunk_dims(limited, size)) for size in (SHRUNK, 1)
        )
        return replace(usual, barest=barest) if usual.largest < barest.largest < math.inf else usual

    def scaling_among(self, limited: Point, name: str, background: Mapping[str, Dim]) -> Scaling:
        """Extrapolates from two small sizes, since attention's cost grows with the square of its length."""
        formulas = Formulas(limited)
        sizes = [with_size(limited, name, size) for size in (64, 128)]

        def tried(others: Mapping[str, Dim]) -> list[Sample | None]:
            points = (replace(limited, dims={**others, name: size}) for size in sizes)
            return [self.at(formulas.applied(point, [name])) for point in points]

        low, high = tried(background)
        if low is None:
            low, high = tried(background := dict(self.modest.dims))
        if not low or not high or size_of(sizes[0]) >= size_of(sizes[1]):
            return Scaling(background=background)
        ratio, declared = size_of(sizes[1]) / size_of(sizes[0]), self.declared_work()

        def power(counted: str) -> float:
            before, after = (max(getattr(each.work, counted), 1) for each in (low, high))
            return max(math.log(after / before, ratio), 0)

        room = MOST_ELEMENTS[self._on_gpu] / max(high.work.peak, 1)
        return Scaling(
            powers=Growth(power("elements"), power("ops")),
            largest=size_of(sizes[1]) * room ** (1 / max(round(power("peak")), 1)),
            background=background,
            at_128=Growth(high.work.elements / declared.elements, high.work.ops / declared.ops),
        )


def _shrunk_dims(point: Point, most: int) -> dict[str, Dim]:
    return {name: with_size(point, name, min(size_of(size), most)) for name, size in point.dims.items()}


def input_elements(point: Point) -> int:
    try:
        return sum(math.prod(point.sizes(spec.shape)) for spec in point.case.inputs.values())
    except ExpressionError:  # a shape such as `hidden / 2` no longer divides
        return 0


def _modest(point: Point) -> Point:
    """Returns the point, halved while its inputs are too large for the reference to be tried on a CPU."""
    formulas = Formulas(point)
    while input_elements(point) > MODEST_ELEMENTS:
        for name in sorted(point.dims, key=lambda name: -size_of(point.dims[name])):
            halved = {**point.dims, name: with_size(point, name, size_of(point.dims[name]) // 2)}
            smaller = formulas.applied(replace(point, dims=halved))
            if smaller and 0 < input_elements(smaller) < input_elements(point):
                point = smaller
                break
        else:
            break
    return point


def _sample(point: Point) -> Sample | None:
    cpu = torch.device("cpu")
    try:
        with Work() as work:
            references = References(replace(assemble(point, cpu), differentiated=()), cpu)
            references.upstream, work.is_random = {}, False  # a `setup` may draw as it likes
            outputs = references.widened() if point.case.reference else {}
    except Exception:
        return None
    return Sample(work, outputs)
