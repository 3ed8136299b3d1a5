"""Reports, all made from results.jsonl and run.json."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from harness.results.changes import Changes
from harness.results.files import CSV, HTML, JUNIT, MARKDOWN, REPORTS, refuse_foreign, replacing
from harness.results.records import PointResult
from harness.results.store import read_run, skim_results

if TYPE_CHECKING:
    from harness.report.summary import Summary


def write_reports(directory: Path | str, changes: Changes | None = None) -> "Summary":
    """Writes the four reports from the results, of which only a chunk is in memory at once."""
    # Imported here, so that `harness gate` does not wait for what it never uses.
    from harness.report.changes import with_baseline
    from harness.report.junit import point_tests, write_junit
    from harness.report.markdown import render_summary
    from harness.report.page import write_page
    from harness.report.page.data import chunks_of, packed_lines
    from harness.report.page.details import details_of
    from harness.report.summary import Summary
    from harness.report.table import USUAL_TIERS, write_csv, write_rows

    def results() -> Iterator[PointResult]:
        return with_baseline(skim_results(directory), changes)

    def drafting() -> Iterator[PointResult]:
        for chunk in chunks_of(results()):
            write_rows(table, chunk, USUAL_TIERS)
            tests.add(point_tests(chunk, info.selection.strict))
            lines.add(packed_lines(chunk))
            yield from chunk

    directory = Path(directory)
    info = read_run(directory)
    refuse_foreign(directory, REPORTS)
    with ExitStack() as stack:
        with replacing(directory / CSV) as table:
            details = stack.enter_context(details_of(directory, changes))
            tests, lines = (_Spool(stack.enter_context(TemporaryFile(dir=directory))) for _ in range(2))
            write_csv(table, [], USUAL_TIERS)
            summary = Summary(drafting(), info, changes)
            if summary.most_tiers > USUAL_TIERS:
                table.truncate(table.seek(0))
                write_csv(table, results(), summary.most_tiers)
        with replacing(directory / JUNIT) as file:
            write_junit(file, chain.from_iterable(tests), summary, changes)
        with replacing(directory / MARKDOWN) as file:
            file.write(render_summary(summary, changes))
        with replacing(directory / HTML) as file:
            write_page(file, lines, details, summary, changes)
    return summary


class _Spool:
    """Parts of a report that wait on disk, as the totals come before them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def add(self, part: object) -> None:
        pickle.dump(part, self._file)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
