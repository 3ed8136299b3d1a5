"""The report on a terminal: a table per case, each finding once, the verdict, and what a gate found."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from harness.report.findings import Finding
from harness.report.summary import CaseSummary, Excuse, Summary
from harness.report.text import counted, error_figure, one_line, printable, tally, tier_figures
from harness.results.changes import KINDS, REGRESSIONS, Changes
from harness.results.records import PointResult

STYLES = {
    "pass": "green",
    "warn": "yellow",
    "fail": "bold red",
    "error": "bold red",
    "skip": "dim",
    "xfail": "cyan",
}
_LEGEND = "Errors are relative RMS, the worst over each case's declared points. The host is float64."
_MAX_WIDTH = 110
_MAX_EXCUSES = 12
_MAX_NAMED_CASES = 3
_SHOWN_REGRESSIONS = 40  # of each kind
_SHOWN_OTHERS = 10


def print_report(summary: Summary, console: Console) -> None:
    print_lines(_lines(summary), console)


def render_text(results: Iterable[PointResult]) -> str:
    return "\n".join(line.plain for line in _lines(Summary(results)))


def print_lines(lines: Iterable[Text], console: Console) -> None:
    """Prints the lines without wrapping or cropping, so figures stay whole and commands can be pasted."""
    text = Text("\n").join(lines)
    if console.encoding != "utf-8":
        text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
    console.print(text, soft_wrap=True)


def aligned(rows: Sequence[Sequence[Text]], right: range = range(0)) -> Iterator[Text]:
    """Yields the rows as lines of an indented table, with the columns in `right` aligned to the right."""
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        line = Text()
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell.cell_len)
            line += Text.assemble("  ", *((padding, cell) if index in right else (cell, padding)))
        line.rstrip()
        yield line


def _lines(summary: Summary) -> Iterator[Text]:
    if any(case.tensors for case in summary.cases):
        yield from (Text(_LEGEND, "dim"), Text())
    for case in summary.cases:
        yield from (*_case_lines(case), Text())
    for finding in summary.findings:
        yield from (*_finding_lines(finding), Text())
    if excuses := summary.excuses:
        yield from map(_excuse_line, excuses[:_MAX_EXCUSES])
        if len(excuses) > _MAX_EXCUSES:
            yield Text(f"... and {counted(len(excuses) - _MAX_EXCUSES, 'other reason')}, in results.csv")
        yield Text()
    yield from _closing_lines(summary)


def _case_lines(case: CaseSummary) -> Iterator[Text]:
    counts = [tally(case.declared), f"probes: {tally(case.probes)}" if case.probes else ""]
    counts += ["no reference, so `host` is its own run in float64"] * case.has_no_reference
    if case.torch_only and any(worst.errors for worst in case.tensors.values()):
        counts.append("no Triton or CUDA launch seen")
    yield Text.assemble((one_line(case.name), "bold"), "  ", "; ".join(filter(None, counts)))
    if case.tensors:
        yield from _table(case)
    yield from (Text(f"  note: {one_line(note)}", "dim") for note in case.notes)


def _table(case: CaseSummary) -> list[Text]:
    """Returns a case's table. One that is too wide loses its empty columns, and then the unrounded one."""
    rows = _cells(case)
    titles = [cell.plain for cell in rows[0]]
    empty = {title for title, *cells in zip(titles, *rows[1:], strict=True) if {*map(str, cells)} == {"-"}}
    for dropped in (set(), empty, empty | {"unrounded"}):
        kept = [index for index, title in enumerate(titles) if index < 2 or title not in dropped]
        lines = list(aligned([[row[index] for index in kept] for row in rows], range(2, len(kept) - 1)))
        if max(line.cell_len for line in lines) <= _MAX_WIDTH:
            return lines
    return list(aligned(rows, range(2, len(titles) - 1)))


def _cells(case: CaseSummary) -> list[list[Text]]:
    references = ["eager", "host"]
    if any("same_as" in worst.errors for worst in case.tensors.values()):
        references.append("same_as")
    if any("unrounded" in worst.errors for worst in case.tensors.values()):
        references.append("unrounded")
    titles = [name if name == "unrounded" else f"vs {name}" for name in references]
    figures = [*titles, "eager's own", "mismatch / limit", "auto / bound"]
    # Padded so that most cases' tables line up; one with a third reference has no width to spare.
    names = ("dtype", "tensor") if len(references) > 2 else ("dtype".ljust(8), "tensor".ljust(11))
    rows = [[Text(title, "dim") for title in (*names, *figures, "status")]]
    dtypes = list(case.by_dtype)
    for (dtype, tensor), worst in sorted(case.tensors.items(), key=lambda item: dtypes.index(item[0][0])):
        errors = [*map(worst.errors.get, references), worst.eager_error]
        cells = [Text(one_line(dtype)), Text(one_line(tensor) or "-")]
        cells += [Text(error_figure(error)) for error in errors]
        for tier in (worst.tier, worst.auto):
            cells.append(Text(tier_figures(tier), "red" if tier and not tier.holds else ""))
        rows.append([*cells, Text(worst.status, STYLES[worst.status])])
    return rows


def _finding_lines(finding: Finding) -> Iterator[Text]:
    title = one_line(f"{finding.case}: {finding.headline}")
    yield Text.assemble((finding.status.upper(), STYLES[finding.status]), " ", (title, "bold"))
    shown = ""
    for example in finding.examples:
        if example.id != shown:
            shown = example.id
            yield Text(f"  at {one_line(shown)}" + (f", seed {example.seed}" if example.seed else ""))
        yield from _indented(example.told)
        yield from _indented(example.detail, "dim")
    yield from (Text(f"  {one_line(line)}") for line in finding.blame)
    if rerun := finding.examples[0].rerun:
        yield Text.assemble("  rerun: ", (one_line(rerun), "cyan"))


def _indented(text: str, style: str = "") -> Iterator[Text]:
    for line in printable(text).splitlines():
        yield Text(f"    {line}".rstrip(), style)


def _excuse_line(excuse: Excuse) -> Text:
    names = list(excuse.cases)
    where = ", ".join(names) if len(names) <= _MAX_NAMED_CASES else counted(len(names), "case")
    story = f" {excuse.extent} of {where}: {excuse.reason}"
    return Text.assemble((excuse.status.upper(), STYLES[excuse.status]), one_line(story))


def _closing_lines(summary: Summary) -> Iterator[Text]:
    yield Text(one_line(summary.device), "" if summary.on_gpu else "yellow")
    if summary.incomplete:
        yield Text(f"Incomplete: {summary.incomplete}. Add --resume to run the rest.", "bold yellow")
    seconds = f" ({summary.info.seconds:.1f} s)" if summary.info and summary.info.seconds else ""
    style = "bold green" if summary.verdict == "PASSED" else "bold red"
    yield Text.assemble((summary.verdict, style), f"  {summary.totals}{seconds}")


def print_changes(changes: Changes, console: Console) -> None:
    print_lines([*_listing(changes), *_verdict(changes)], console)


def print_accepted(changes: Changes, console: Console) -> None:
    totals = one_line(f"  into {changes.baseline}: {changes.totals}")
    print_lines([*_listing(changes), Text.assemble(("ACCEPTED", "bold green"), totals)], console)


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
        yield Text(one_line(note), "yellow")


def _verdict(changes: Changes) -> Iterator[Text]:
    if changes.incomplete:
        yield Text(one_line(f"Incomplete: {changes.incomplete}."), "bold yellow")
    elif changes.tripped:
        yield Text("If these changes are meant, record them with `harness accept`.")
    style = "bold green" if changes.held else "bold red"
    yield Text.assemble((changes.verdict, style), one_line(f"  against {changes.baseline}: {changes.totals}"))
