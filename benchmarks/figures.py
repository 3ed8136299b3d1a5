"""A measured figure, its baseline and its target; and the table of them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rich import box
from rich.table import Column, Table


@dataclass(frozen=True)
class Target:
    """`figure` and `ratio` are upper limits. `exact` asks for the baseline itself."""

    kind: Literal["figure", "ratio", "exact"]
    limit: float = 1.0


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    baseline: float | None = None
    baseline_name: str = ""
    target: Target | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.target.kind == "exact":
            return self.value == self.baseline
        judged = self.value if self.target.kind == "figure" else self.ratio
        return judged is not None and judged <= self.target.limit

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}


def table_of(figures: Iterable[Figure]) -> Table:
    figure, ratio, target = (
        Column(name, justify="right", no_wrap=True) for name in ("figure", "ratio", "target")
    )
    table = Table("work", figure, "baseline", ratio, target, Column(no_wrap=True), box=box.SIMPLE_HEAD)
    for each in figures:
        table.add_row(
            each.name,
            _amount(each.value, each.unit),
            "" if each.baseline is None else f"{_amount(each.baseline, each.unit)}: {each.baseline_name}",
            "" if each.ratio is None else _times(each.ratio),
            _wanted(each.target, each.unit) if each.target else "",
            {True: "met", False: "missed", None: ""}[each.met],
        )
    return table


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _times(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.5 else f"{ratio:.3g}x"


def _wanted(target: Target, unit: str) -> str:
    if target.kind == "exact":
        return "equal"
    return f"<= {_amount(target.limit, unit) if target.kind == 'figure' else _times(target.limit)}"
