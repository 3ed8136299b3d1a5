"""The points that moves reach from a declared one, and what each would cost. No torch."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from harness.backends.observers import LOCKSTEP_GAIN
from harness.case.changes import COMBINED, PROBE_FAMILIES, Growth, Move, Probe
from harness.case.formulas import Formulas
from harness.case.ids import family_of, label
from harness.case.point import Point, probe_matches
from harness.case.schema import Dim, DimLimits, Span
from harness.case.sizes import size_of, with_size

LARGEST_IN_PLACE = 160  # past this size, the other dimensions are made small
MOST_PROGRAMS_ON_A_PROBE = 300  # of one launch on a stand-in
STEPS_AT_A_LARGE_SIZE = 1500
_LINEAR, _UNCHANGED = Growth(1, 0), Growth()


@dataclass(frozen=True)
class Probing:
    """How a declared point is to be probed."""

    # A fault of shape or layout seldom depends on the dtype. So one dtype gets every move, and the others
    # get those that range, precision and alignment bear on.
    thorough: bool = True
    narrowest: bool = True
    share: float = 1.0  # of its kernel's budget
    named: tuple[str, ...] = ()  # the probes that `-k` spells out


class Cost(NamedTuple):
    """A point's counted work, in units of roughly a millisecond of one core."""

    fixed: float
    reference_ops: float
    elements: float
    kernel: float  # on a stand-in


@dataclass(frozen=True)
class Scaling:
    """How the work follows one dimension."""

    powers: Growth = _LINEAR
    largest: float = math.inf  # that the reference can afford
    background: Mapping[str, Dim] = field(default_factory=dict)
    at_128: Growth = _UNCHANGED  # with the other dimensions at `background`
    barest: "Scaling | None" = None  # with them as small as they can be

    def affording(self, size: int) -> "Scaling":
        return self.barest if self.barest and size > self.largest else self


@dataclass(frozen=True)
class Neighbourhood:
    point: Point
    cost: Cost
    limits: Mapping[str, DimLimits]  # the case's own, with the multiples that its reference insists on
    scalings: Mapping[str, Scaling]
    usual_errors: Mapping[str, float]  # the relative RMS error of each tensor that misses the automatic bound
    steps: int = 0  # of the Triton interpreter at the declared point
    grid_dims: Collection[str] = ()  # those that seem to get a program for each index
    largest_grid: int = 1  # in programs
    moves: Sequence[Move] = ()
    in_lockstep: bool = False  # so that more programs cost little

    @cached_property
    def limited(self) -> Point:
        return replace(self.point, case=self.point.case.replaced(dims=dict(self.limits)))

    @cached_property
    def _formulas(self) -> tuple[Formulas, Formulas]:
        return Formulas(self.limited), Formulas(self.point)

    def size_move(self, name: str, wanted: int, repaired: bool = True, **keys: Any) -> Move | None:
        """Returns the move to the nearest allowed size; None if that is the declared one."""
        size = with_size(self.limited if repaired else self.point, name, wanted)
        if size == self.point.dims[name]:
            return None
        scaling = self.scalings[name].affording(size_of(size))
        declared = max(size_of(self.point.dims[name]), 1)
        is_large = size_of(size) > LARGEST_IN_PLACE
        start, ratio = (
            (scaling.at_128, size_of(size) / 128) if is_large else (Growth(), size_of(size) / declared)
        )
        growth = Growth(*(at * ratio**power for at, power in zip(start, scaling.powers, strict=True)))
        if size_of(size) > scaling.largest and is_large:
            growth = Growth(math.inf, math.inf)
        return Move(
            name=f"size:{name}={label(size)}",
            factor=f"size:{name}" if size_of(size) else "",
            may_hide=size_of(size) == 1,
            sizes={name: size},
            background=dict(scaling.background) if is_large else {},
            growth=growth,
            **keys,
        )

    def param_move(self, name: str, value: Any, **keys: Any) -> Move:
        return Move(
            name=f"params:{name}={label(value)}", factor=f"params:{name}", params={name: value}, **keys
        )

    def span_of(self, name: str) -> tuple[Any, Any] | None:
        domain = self.point.case.domains.get(name)
        return (
            (self.point.number(domain.min), self.point.number(domain.max))
            if isinstance(domain, Span)
            else None
        )

    def point_of(self, moves: Sequence[Move]) -> Point | None:
        """Returns the probe that makes these moves; None if the case has no such point."""
        families = list(PROBE_FAMILIES)
        moves = sorted(moves, key=lambda move: (families.index(family_of(move.name)), move.name))
        point = self.point

        probe = Probe(
            name="+".join(move.name for move in moves),
            changes=tuple(change for move in moves for change in move.changes),
            parent=point.id,
            usual_errors=dict(self.usual_errors),
            moves=tuple(moves),
            most_steps=self._most_steps if any(move.background for move in moves) else None,
        )
        moved = replace(
            point,
            dims=_merged(moves, point.dims, "background", "sizes"),
            params=_merged(moves, point.params, "params"),
            layouts=_merged(moves, point.layouts, "layouts"),
            requires_grad=_merged(moves, point.requires_grad, "requires_grad"),
            absent=point.absent.union(*(move.absent for move in moves)),
            probe=probe,
        )
        if not (kept := _merged(moves, {}, "sizes", "params")) and moved.dims == point.dims:
            return moved
        inferred, declared = self._formulas
        settled = inferred.applied(replace(moved, case=self.limited.case), kept) or declared.applied(
            moved, kept
        )
        return settled and replace(settled, case=point.case)

    def cost_of(self, moves: Sequence[Move]) -> float:
        """Estimates a probe's work. It is infinite for one that the reference cannot afford."""
        large = [move for move in moves if move.background]
        growths = [move.growth for move in moves]
        # Beside a large size, another dimension grows from its background and not from its declared size.
        for move in moves if large else ():
            for name in () if move.background else move.sizes:
                ratio = size_of(self.point.dims[name]) / max(size_of(large[0].background[name]), 1)
                growths.append(Growth(*(ratio**power for power in self.scalings[name].powers)))
        elements, ops = math.prod(each.elements for each in growths), math.prod(each.ops for each in growths)
        if len(large) > 1 or not math.isfinite(elements):
            return math.inf
        kernel = self._kernel_growth(_merged(moves, {}, "background", "sizes"))
        if large and self.steps:
            kernel = min(kernel, self._most_steps / self.steps)
        cost = self.cost
        return cost.fixed + cost.reference_ops * ops + cost.elements * elements + cost.kernel * kernel

    def _kernel_growth(self, sizes: Mapping[str, Dim]) -> float:
        programs = each_program = 1.0
        for name, size in sizes.items():
            ratio = max(size_of(size), 1) / max(size_of(self.point.dims[name]), 1)
            if name in self.grid_dims:
                programs *= ratio
            else:  # more elements go partly into wider tiles, and fewer save little
                each_program *= ratio ** (0.6 if ratio > 1 else 0.2)
        if self.in_lockstep:
            grid = self.largest_grid
            programs = max(programs * grid, LOCKSTEP_GAIN) / max(grid, LOCKSTEP_GAIN)
        return min(programs, max(MOST_PROGRAMS_ON_A_PROBE / self.largest_grid, 1)) * each_program

    @property
    def _most_steps(self) -> int:
        return max(STEPS_AT_A_LARGE_SIZE, 2 * self.steps)

    def is_wanted(self, name: str) -> bool:
        """Whether the case's `probes` asks for this move."""
        choice = self.point.case.probes
        is_asked = choice.only is None or any(probe_matches(name, pattern) for pattern in choice.only)
        return is_asked and not any(probe_matches(name, pattern) for pattern in choice.skip)

    def is_combinable(self, move: Move) -> bool:
        """Whether it may join others. One that is known to fail would hide whatever they find."""
        case = self.point.case
        if not move.factor or COMBINED in case.probes.skip or not (alone := self.point_of([move])):
            return False
        is_asked = self.is_wanted(move.name) or (
            COMBINED in (case.probes.only or ())
            and not any(probe_matches(move.name, pattern) for pattern in case.probes.skip)
        )
        failing = [known.match for known in case.known_failures if not self.point.matches(known.match)]
        return is_asked and not any(map(alone.matches, (*failing, *case.exclude)))


def _merged(moves: Sequence[Move], start: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Returns a table with each of these fields of every move laid over it, in turn."""
    tables = [start, *(getattr(move, key) for key in keys for move in moves)]
    return {name: value for table in tables for name, value in table.items()}
