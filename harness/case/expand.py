"""A case to its points, one at a time, in memory that does not grow with their number."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from itertools import product
from typing import Any

from harness.case.expression import ExpressionError, evaluate, names_in
from harness.case.ids import label, layout_label
from harness.case.point import LoadedCase, Point, as_axes, holds
from harness.case.roles import Role
from harness.case.schema import Case, Input, Layout, Requires


class CellError(ExpressionError):
    """An expression among a row's choices has no usable value."""

    def __init__(self, message: str, cells: Mapping[str, Any], name: str) -> None:
        super().__init__(message)
        self.cells, self.name = cells, name


def expand(loaded: LoadedCase, seed: int = 0) -> Iterator[Point]:
    case = loaded.case
    for row, scalars in combinations(case):
        dims = {name: scalars[name] for name in row.dims}
        params = {name: scalars[name] for name in row.params}
        labels = tuple((name, label(params[name])) for name in row.labelled)
        plain = partial(Point, case, loaded.origin, scalars["dtype"], dims, params, requires=row.requires)
        for settings, more_labels in _input_variants(case):
            for offset in range(case.seeds):
                yield plain(seed=seed + offset, labels=labels + more_labels, **settings)


def most_points(case: Case) -> int:
    """Returns a quick upper bound on the number of points: exclusions and repeats are counted."""
    variants = math.prod(len(_variants(spec)) for spec in case.inputs.values())
    variants *= math.prod(map(len, _upstream_layouts(case).values()))
    combined = sum(math.prod(map(len, ShapeRow(case, cells).choices.values())) for cells in case.shapes)
    return combined * variants * case.seeds


class ShapeRow:
    """A row of `shapes` laid over the case's dtypes and params."""

    def __init__(self, case: Case, cells: Mapping[str, Any]) -> None:
        self.requires: Requires = case.requires | cells["requires"] if "requires" in cells else case.requires
        self.cells, self.exclude = cells, case.exclude
        self.params = list(case.params)
        self.dims = [name for name in cells if name not in case.params and name not in ("dtype", "requires")]
        self.labelled = [name for name, choices in case.params.items() if name in cells or len(choices) > 1]
        self.choices: dict[str, list[Any]] = {
            "dtype": cells.get("dtype", case.dtypes),
            **{name: cells[name] for name in self.dims},
            **{name: cells.get(name, choices) for name, choices in case.params.items()},
        }
        # What each name that has an expression among its choices depends on.
        self.needs = {
            name: set().union(*map(names_in, formulas))
            for name, choices in self.choices.items()
            if (formulas := [text for choice in choices if (text := self._formula(name, choice))])
        }

    def _formula(self, name: str, choice: Any) -> str | None:
        if not isinstance(choice, str) or name == "dtype":
            return None
        return choice.removeprefix("$") if name in self.dims or choice.startswith("$") else None

    def computed(self, name: str, scalars: Mapping[str, Any]) -> dict[str, Any]:
        """The distinct values of `name`, by label, given the values that it depends on."""
        found = {}
        for choice in self.choices[name]:
            if text := self._formula(name, choice):
                try:
                    choice = evaluate(text, scalars)
                    choice = as_axes(choice, text) if name in self.dims else choice
                except ExpressionError as error:
                    where = ", ".join(f"{used}={label(scalars.get(used))}" for used in sorted(names_in(text)))
                    message = f"{error} (where {where})" if where else str(error)
                    raise CellError(message, self.cells, name) from None
            found[label(choice)] = choice
        return found

    def derived(self) -> list[str]:
        """The names that have expressions, each after those that it depends on."""
        return [name for name in TopologicalSorter(self.needs).static_order() if name in self.needs]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        fixed, derived = [name for name in self.choices if name not in self.needs], self.derived()
        for chosen in product(*(self.computed(name, {}).values() for name in fixed)):
            yield from self._completed(dict(zip(fixed, chosen, strict=True)), derived)

    def _completed(self, scalars: dict[str, Any], derived: list[str]) -> Iterator[dict[str, Any]]:
        # Exclusion comes first, so that it can keep an expression from the values where it fails.
        pending = [(scalars, 0)]
        while pending:
            scalars, done = pending.pop()
            if any(holds(match, scalars) for match in self.exclude):
                continue
            if done == len(derived):
                yield scalars
                continue
            found = self.computed(derived[done], scalars).values()
            pending += [({**scalars, derived[done]: value}, done + 1) for value in reversed(found)]

    def produces(self, scalars: Mapping[str, Any]) -> bool:
        """Whether its expressions give these values, for a row whose written values already do."""
        try:
            return all(label(scalars[name]) in self.computed(name, scalars) for name in self.needs)
        except ExpressionError:
            return False


def combinations(case: Case) -> Iterator[tuple[ShapeRow, dict[str, Any]]]:
    """Yields each distinct choice of dtype, dimensions and params that is not excluded, with its row."""
    rows = [ShapeRow(case, cells) for cells in case.shapes]
    overlaps = _Overlaps(rows)
    for row in rows:
        for scalars in row:
            if len(rows) == 1 or overlaps.owner(scalars) is row:
                yield row, scalars


class _Overlaps:
    """Says which of the rows that give a combination keeps it, without remembering combinations.

    Sets of rows are bit masks. The row that requires least comes first, so the point runs wherever it can.
    """

    def __init__(self, rows: list[ShapeRow]) -> None:
        self.rows = sorted(rows, key=lambda row: (row.requires.cuda, len(row.requires.packages)))
        self.masks: dict[Any, int] = {}
        for index, row in enumerate(self.rows):
            keys: list[Any] = [frozenset(row.choices), *row.needs]
            for name in row.choices.keys() - row.needs.keys():
                keys += [(name, text) for text in row.computed(name, {})]
            for key in keys:
                self.masks[key] = self.masks.get(key, 0) | 1 << index

    def owner(self, scalars: Mapping[str, Any]) -> ShapeRow | None:
        mask = self.masks[frozenset(scalars)]
        for name, value in scalars.items():
            mask &= self.masks.get((name, label(value)), 0) | self.masks.get(name, 0)
        while mask:
            row = self.rows[(mask & -mask).bit_length() - 1]
            if row.produces(scalars):
                return row
            mask &= mask - 1
        return None


def _variants(spec: Input) -> list[tuple[Layout, bool | None] | None]:
    """An input's choices of layout and `requires_grad`; None for leaving it out."""
    if spec.absent:
        return [None]
    needs_grad: Sequence[bool | None] = spec.requires_grad or [None]
    return [*product(spec.layout, needs_grad), *([None] if spec.optional else [])]


def _upstream_layouts(case: Case) -> dict[str, list[Layout]]:
    return {Role.UPSTREAM.name_for(name): spec.upstream_layout for name, spec in filter(None, case.outputs)}


def _input_variants(case: Case) -> Iterator[tuple[dict[str, Any], tuple[tuple[str, str], ...]]]:
    """Each choice of layouts, `requires_grad` and absent inputs, as a point's fields and labels."""
    upstream = _upstream_layouts(case)
    for chosen, arriving in product(
        product(*map(_variants, case.inputs.values())), product(*upstream.values())
    ):
        laid = dict(zip(upstream, arriving, strict=True))
        layouts = {name: layout for name, layout in laid.items() if layout != "contiguous"}
        labels = [(name, layout_label(layout)) for name, layout in laid.items() if len(upstream[name]) > 1]
        requires_grad, absent = {}, set()
        for (name, spec), variant in zip(case.inputs.items(), chosen, strict=True):
            if variant is None:
                absent.add(name)
                labels += [] if spec.absent else [(name, "None")]
                continue
            layout, needs_grad = variant
            if layout != "contiguous":
                layouts[name] = layout
            if len(spec.layout) > 1:
                labels.append((name, layout_label(layout)))
            if needs_grad is not None:
                requires_grad[name] = needs_grad
            if len(spec.requires_grad or ()) > 1:
                labels.append((name, "grad" if needs_grad else "nograd"))
        yield {"layouts": layouts, "requires_grad": requires_grad, "absent": frozenset(absent)}, tuple(labels)
