"""What changed against a baseline, on a terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from harness.report.terminal import aligned, print_lines
from harness.report.text import one_line
from harness.results.changes import KINDS, REGRESSIONS, Changes

_SHOWN_REGRESSIONS = 40  # of each kind
_SHOWN_OTHERS = 10


def print_changes(changes: Changes, console: Console) -> None:
    print_lines([*_listing(changes), *_verdict(changes)], console)


def print_accepted(changes: Changes, console: Console) -> None:
    closing = Text.assemble(
        ("ACCEPTED", "bold green"), one_line(f"  into {changes.baseline}: {changes.totals}")
    )
    print_lines([*_listing(changes), closing], console)


def _listing(changes: Changes) -> Iterator[Text]:
    for kind in KINDS:
        if not (items := changes.of(kind)):
            continue
        style, shown = ("bold red", _SHOWN_REGRESSIONS) if kind in REGRESSIONS else ("bold", _SHOWN_OTHERS)
        yield Text.assemble((kind, style), f" ({len(items):,})")
        rows = [(item.point, item.subject, f"{item.before} -> {item.after}") for item in items[:shown]]
        yield from aligned([[Text(one_line(cell)) for cell in row] for row in rows])
        if len(items) > shown:
            yield Text(f"  ... and {len(items) - shown:,} more", "dim")
        yield Text()
    for note in changes.notes:
        yield Text(note, "yellow")


def _verdict(changes: Changes) -> Iterator[Text]:
    if changes.incomplete:
        yield Text(f"Incomplete: {changes.incomplete}.", "bold yellow")
    elif changes.tripped:
        yield Text("If these changes are meant, record them with `harness accept`.")
    style = "bold green" if changes.held else "bold red"
    yield Text.assemble((changes.verdict, style), one_line(f"  against {changes.baseline}: {changes.totals}"))
