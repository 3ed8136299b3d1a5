"""Reports, all made from results.jsonl and run.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from harness.results.changes import Changes
from harness.results.files import CSV, HTML, JUNIT, MARKDOWN, REPORTS, refuse_foreign, replacing
from harness.results.records import PointResult
from harness.results.store import read_results, read_run

if TYPE_CHECKING:
    from harness.report.summary import Summary


def write_reports(directory: Path | str, changes: Changes | None = None) -> "Summary":
    """Writes the four reports. Each reads the results afresh, so none of them holds a run in memory."""
    # Imported here, so that `harness gate` does not wait for what it never uses.
    from harness.report.changes import with_baseline
    from harness.report.junit import write_junit
    from harness.report.markdown import render_summary
    from harness.report.page import write_page
    from harness.report.summary import Summary
    from harness.report.table import write_csv

    def results() -> Iterator[PointResult]:
        return with_baseline(read_results(directory), changes)

    directory = Path(directory)
    info = read_run(directory)
    refuse_foreign(directory, REPORTS)
    summary = Summary(results(), info, changes)
    with replacing(directory / CSV) as file:
        write_csv(file, results(), summary.most_tiers)
    with replacing(directory / JUNIT) as file:
        write_junit(file, results(), summary, changes)
    with replacing(directory / MARKDOWN) as file:
        file.write(render_summary(summary, changes))
    with replacing(directory / HTML) as file:
        write_page(file, results(), summary, changes)
    return summary
