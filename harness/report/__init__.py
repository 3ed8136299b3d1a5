"""Reports, all made from results.jsonl and run.json."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from harness.results.changes import Changes
from harness.results.files import CSV, HTML, JUNIT, MARKDOWN, REPORTS, refuse_foreign, replacing
from harness.results.store import read_run, skim_results

if TYPE_CHECKING:
    from harness.report.summary import Summary


def write_reports(directory: Path | str, changes: Changes | None = None) -> "Summary":
    """Writes the four reports from the results, of which only a chunk is in memory at once."""
    # Imported here, so that `harness gate` does not wait for what it never uses.
    from harness.report.changes import with_baseline
    from harness.report.drafts import Drafts
    from harness.report.junit import write_junit
    from harness.report.markdown import render_summary
    from harness.report.page import write_page
    from harness.report.summary import Summary
    from harness.report.table import USUAL_TIERS, write_csv

    directory = Path(directory)
    info = read_run(directory)
    refuse_foreign(directory, REPORTS)
    with ExitStack() as resources:
        with replacing(directory / CSV) as file:  # which also tells of a disk that the drafts fill
            drafts = Drafts(directory, changes, resources)
            summary = Summary(drafts.results(), info, changes)
            if summary.most_tiers > USUAL_TIERS:
                write_csv(file, with_baseline(skim_results(directory), changes), summary.most_tiers)
            else:
                write_csv(file, [], USUAL_TIERS)
                file.writelines(draft.table for draft in drafts)
        with replacing(directory / JUNIT) as file:
            write_junit(file, (test for draft in drafts for test in draft.tests), summary, changes)
        with replacing(directory / MARKDOWN) as file:
            file.write(render_summary(summary, changes))
        with replacing(directory / HTML) as file:
            write_page(file, ((draft.lines, draft.details) for draft in drafts), summary, changes)
    return summary
