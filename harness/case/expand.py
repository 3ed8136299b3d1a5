"""A case to its points, one at a time, in memory that does not grow with their number."""

import math
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from itertools import product
from typing import Any

from harness.case.expression import ExpressionError, evaluate, names_in
from harness.case.labels import label, layout_label
from harness.case.point import LoadedCase, Point, as_axes, holds
from harness.case.schema import Case, Requires


def expand(loaded: LoadedCase, seed: int = 0) -> Iterator[Point]:
    case = loaded.case
    for row, scalars in combinations(case):
        dims = {name: scalars[name] for name in row.dims}
        params = {name: scalars[name] for name in row.params}
        labels = tuple(f"{name}={label(params[name])}" for name in row.labelled)
        for settings, more_labels in _input_variants(case):
            for offset in range(case.seeds):
                yield Point(
                    case,
                    loaded.origin,
                    scalars["dtype"],
                    dims,
                    params,
                    seed + offset,
                    requires=row.requires,
                    labels=labels + more_labels,
                    **settings,
                )


def most_points(case: Case) -> int:
    """An upper bound that takes no time: exclusions and repeats are counted."""
    variants = math.prod(
        len(spec.layout) * len(spec.requires_grad or [None]) + spec.optional for spec in case.inputs.values()
    )
    combined = sum(math.prod(map(len, Row(case, cells).choices.values())) for cells in case.shapes)
    return combined * variants * case.seeds


class Row:
    """A row of `shapes` laid over the case's dtypes and params."""

    def __init__(self, case: Case, cells: Mapping[str, Any]) -> None:
        self.requires: Requires = case.requires | cells["requires"] if "requires" in cells else case.requires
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
                choice = evaluate(text, scalars)
                choice = as_axes(choice, text) if name in self.dims else choice
            found[label(choice)] = choice
        return found

    def __iter__(self) -> Iterator[dict[str, Any]]:
        fixed = [name for name in self.choices if name not in self.needs]
        derived = [name for name in TopologicalSorter(self.needs).static_order() if name in self.needs]
        for chosen in product(*(self.computed(name, {}).values() for name in fixed)):
            partial = [dict(zip(fixed, chosen, strict=True))]
            for name in derived:
                partial = [
                    {**scalars, name: value}
                    for scalars in partial
                    for value in self.computed(name, scalars).values()
                ]
            yield from partial

    def produces(self, scalars: Mapping[str, Any]) -> bool:
        """Whether its expressions give these values, for a row whose written values already do."""
        try:
            return all(label(scalars[name]) in self.computed(name, scalars) for name in self.needs)
        except ExpressionError:
            return False


def combinations(case: Case) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Each distinct choice of dtype, dimensions and params that is not excluded, with its row."""
    rows = [Row(case, cells) for cells in case.shapes]
    overlaps = _Overlaps(rows)
    for row in rows:
        for scalars in row:
            if any(holds(match, scalars) for match in case.exclude):
                continue
            if len(rows) == 1 or overlaps.owner(scalars) is row:
                yield row, scalars


class _Overlaps:
    """Says which of the rows that give a combination keeps it, without remembering combinations.

    Sets of rows are bit masks. The row that requires least comes first, so the point runs wherever it can.
    """

    def __init__(self, rows: list[Row]) -> None:
        self.rows = sorted(rows, key=lambda row: (row.requires.cuda, len(row.requires.packages)))
        self.masks: dict[Any, int] = {}
        for index, row in enumerate(self.rows):
            keys: list[Any] = [frozenset(row.choices), *row.needs]
            for name in row.choices.keys() - row.needs.keys():
                keys += [(name, text) for text in row.computed(name, {})]
            for key in keys:
                self.masks[key] = self.masks.get(key, 0) | 1 << index

    def owner(self, scalars: Mapping[str, Any]) -> Row | None:
        mask = self.masks[frozenset(scalars)]
        for name, value in scalars.items():
            mask &= self.masks.get((name, label(value)), 0) | self.masks.get(name, 0)
        while mask:
            row = self.rows[(mask & -mask).bit_length() - 1]
            if row.produces(scalars):
                return row
            mask &= mask - 1
        return None


def _input_variants(case: Case) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
    """Each choice of layouts, `requires_grad` and absent inputs, as a point's fields and labels."""
    per_input = [
        [*product(spec.layout, spec.requires_grad or [None]), *([None] if spec.optional else [])]
        for spec in case.inputs.values()
    ]
    for chosen in product(*per_input):
        layouts, requires_grad, absent, labels = {}, {}, set(), []
        for (name, spec), variant in zip(case.inputs.items(), chosen, strict=True):
            if variant is None:
                absent.add(name)
                labels.append(f"{name}=None")
                continue
            layout, needs_grad = variant
            if layout != "contiguous":
                layouts[name] = layout
            if len(spec.layout) > 1:
                labels.append(f"{name}={layout_label(layout)}")
            if needs_grad is not None:
                requires_grad[name] = needs_grad
            if len(spec.requires_grad or ()) > 1:
                labels.append(f"{name}={'grad' if needs_grad else 'nograd'}")
        yield {"layouts": layouts, "requires_grad": requires_grad, "absent": frozenset(absent)}, tuple(labels)
