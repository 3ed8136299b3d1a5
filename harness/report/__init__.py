"""Reports, all made from results.jsonl and run.json."""

from pathlib import Path

from harness.report.summary import Summary
from harness.report.table import write_csv
from harness.results.files import CSV, REPORTS, refuse_foreign, replacing
from harness.results.store import read_results, read_run


def write_reports(directory: Path | str, changes: object = None) -> None:
    directory = Path(directory)
    summary = Summary(read_results(directory), read_run(directory))
    refuse_foreign(directory, REPORTS)
    with replacing(directory / CSV) as file:
        write_csv(file, read_results(directory), summary.most_tiers)
