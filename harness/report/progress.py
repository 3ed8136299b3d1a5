"""A progress bar on a terminal; nothing when the output is piped."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column
from rich.text import Text

from harness.report.text import one_line, tally
from harness.results.records import PointResult, Status


class _Waits(bars.ProgressColumn):
    """What workers are waiting for, which is asked at each refresh."""

    ask: Callable[[], Iterable[str]] = list

    def render(self, task: bars.Task) -> Text:
        return Text(", ".join(f"{count} {what}" for what, count in Counter(self.ask()).items() if what))


class Progress:
    def __init__(self, total: int = 0, console: Console | None = None) -> None:
        console = console or Console(stderr=True)
        self._total = total
        self._statuses: Counter[Status] = Counter()
        self._waits = _Waits()
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.BarColumn(bar_width=24),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            self._waits,
            bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("starting", total=total)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def add_total(self, points: int) -> None:
        self._total += points
        self._bar.update(self._task, total=self._total)

    def show_waits(self, ask: Callable[[], Iterable[str]]) -> None:
        self._waits.ask = ask

    def advance(self, result: PointResult) -> None:
        if not self._bar.disable:
            self._statuses[result.status] += 1
            description = f"{tally(self._statuses)}  {one_line(result.case)}"
            self._bar.update(self._task, advance=1, description=description)
