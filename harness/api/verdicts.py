"""What the results of a point and its probes mean to a test. No torch."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.errors import Exit
from harness.report.table import to_frame
from harness.report.terminal import render_text
from harness.results.outcome import Refusals, exit_status
from harness.results.records import PointResult, Status

if TYPE_CHECKING:
    import pandas


class KernelWarning(UserWarning):
    """A finding that fails only under `strict`."""


@dataclass(frozen=True)
class Checked:
    """The declared point's result, then those of its probes. It prints as the table."""

    results: list[PointResult]
    strict: bool = False

    def __str__(self) -> str:
        text = render_text(self.results)
        return f"{text}\nFAILED, as `strict` counts warnings" if self._fails_by_warning else text

    __repr__ = __str__

    def to_frame(self) -> "pandas.DataFrame":
        return to_frame(self.results)

    @property
    def exit_status(self) -> Exit:
        status = exit_status(self.results, self.strict)
        # A test of empty tensors is about their shapes, and that nothing breaks.
        return Exit.OK if status == Exit.NOTHING_COMPARED and self.results[0].status == "pass" else status

    @property
    def failure(self) -> str:
        """The table, under a line that can stand for it in a test runner's summary."""
        if self.exit_status == Exit.NOTHING_COMPARED:
            return f"nothing was compared: {'; '.join(self.reasons('skip'))}\n\n{self}"
        return f"{[*self.reasons('error'), *self.reasons('fail'), *self.reasons('warn')][0]}\n\n{self}"

    @property
    def _fails_by_warning(self) -> bool:
        return exit_status(self.results, self.strict) != exit_status(self.results, strict=False)

    def reasons(self, status: Status) -> list[str]:
        """The first of each cause and tensor, with the id of the point that it came from."""
        found: dict[tuple[str, str], str] = {}
        for result in self.results:
            for row in result.rows:
                if row.status == status:
                    found.setdefault((row.cause, row.tensor), f"{result.id}: {row.reason}")
        refusals = Refusals()
        for result in self.results if status == "warn" else ():
            refusals.add(result)
        return [*found.values(), *filter(None, [refusals.warning])]

    def warn(self, stacklevel: int) -> None:
        for reason in self.reasons("warn"):
            warnings.warn(reason, KernelWarning, stacklevel=stacklevel + 1)
