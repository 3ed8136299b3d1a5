"""What `harness.compare_models` returns. No torch."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.text import Text

from harness.case.roles import is_gradient
from harness.report.terminal import aligned
from harness.report.text import error_figure, one_line, tally
from harness.results.records import FAILING, SEVERITY, Row, Status

if TYPE_CHECKING:
    import pandas

MODEL, WHOLE = "(model)", "(end to end)"
COLUMNS = ("module", "candidate", "reference", "forward", "backward", "unrounded", "status")
_DECADES = 9  # that a bar on the page spans, up to an error of 1


@dataclass
class ModuleResult:
    """One call of a module's own code, on the same inputs in both models."""

    module: str  # as in `named_modules`, with `#2` for its second call
    candidate: str  # the classes
    reference: str
    rows: list[Row]
    op: str = ""  # where the code differs, in a module that parts
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return max((row.status for row in self.rows), key=SEVERITY.__getitem__, default="skip")

    @property
    def direction(self) -> str:
        """`forward` or `backward` if it parts, and otherwise empty."""
        failed = [is_gradient(row.tensor) for row in self.rows if row.status in FAILING]
        return "" if not failed else "backward" if all(failed) else "forward"

    @property
    def reason(self) -> str:
        rows = (row for row in self.rows if row.status == self.status != "pass" and row.reason)
        return min(rows, key=lambda row: is_gradient(row.tensor), default=Row(status="pass")).reason

    @property
    def errors(self) -> list[float | None]:
        """The largest relative RMS against float64: forward, backward, and either with no rounding."""
        host = [row for row in self.rows if row.against == "host"]
        groups = (
            [row for row in host if not is_gradient(row.tensor)],
            [row for row in host if is_gradient(row.tensor)],
            [row for row in self.rows if row.against == "unrounded"],
        )
        return [max((row.stats.rel_rms for row in rows if row.stats), default=None) for rows in groups]

    @property
    def story(self) -> list[str]:
        return [
            one_line(line)
            for line in (self.reason, self.op and f"The code differs: {self.op}", *self.notes)
            if line
        ]


@dataclass
class ModelComparison:
    """It prints as the table. `first` is the module at which the models first part, or None."""

    modules: list[ModuleResult]  # in the order in which their calls end
    first: ModuleResult | None
    remark: str  # where it ran, and what it took on trust

    @property
    def agrees(self) -> bool:
        """Whether nothing parts, and every module was compared."""
        return all(each.status in ("pass", "warn") for each in self.modules)

    @property
    def verdict(self) -> str:
        counts = tally(Counter(each.status for each in self.modules))
        if first := self.first:
            return f"The models first part at {first.module}, in the {first.direction} pass ({counts})."
        if self.agrees:
            return f"The models agree within rounding ({counts})."
        return f"No parting was found, but not every module was compared ({counts})."

    def __bool__(self) -> bool:
        return self.agrees

    def __str__(self) -> str:
        cells = [
            [each.module, each.candidate, each.reference, *map(error_figure, each.errors), each.status]
            for each in self.modules
        ]
        lines = [
            line.plain
            for line in aligned(
                [[Text(one_line(cell)) for cell in row] for row in (COLUMNS, *cells)], range(3, 6)
            )
        ]
        told = [self.first] if self.first else [each for each in self.modules if each.status == "skip"]
        for each in told:
            lines += [
                "",
                f"{each.status.upper()} {one_line(each.module)}",
                *(f"  {line}" for line in each.story),
            ]
        return "\n".join([*lines, "", self.remark, one_line(self.verdict)])

    __repr__ = __str__

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        rows = [
            [
                each.module,
                each.candidate,
                each.reference,
                *each.errors,
                each.status,
                each.direction,
                each.op,
                each.reason,
            ]
            for each in self.modules
        ]
        return pandas.DataFrame(rows, columns=[*COLUMNS, "direction", "op", "reason"])

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Returns a page that needs no network, and writes it to `path` if that is given."""
        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        environment.filters |= {"figure": error_figure, "bar": _bar, "one_line": one_line}
        page = environment.get_template("page.html").render(comparison=self, columns=COLUMNS)
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(page, encoding="utf-8")
        return page


def _bar(error: float | None) -> int:
    """Returns a percentage, on a logarithmic scale."""
    return round(100 * min(max(1 + math.log10(error) / _DECADES, 0), 1)) if error and error == error else 0
