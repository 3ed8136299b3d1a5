"""The ways in which the reports are made fast give what the plain ways do."""

import csv
import io
import math
import random
import struct

import pytest
from support.results import auto, point, row, skipped, tier, write_run

from harness.errors import UsageError
from harness.report import drafts, write_reports
from harness.report.table import write_csv
from harness.results.changes import Changes
from harness.results.files import HTML, REPORTS, RESULTS
from harness.results.records import Element, ErrorMap


def test_the_csv_is_what_the_csv_module_writes_and_spells_floats_as_python_does():
    rng = random.Random(0)
    errors = [0.0, -0.0, math.inf, -math.inf, math.nan, 5e-324, 10.00001, 100.0000123, -1.5e-5]
    errors += [digits * 10.0**power for power in range(-22, 23) for digits in (1, rng.uniform(1, 10))]
    errors += struct.unpack("200d", rng.randbytes(1600))
    results = [point(row(rel_rms=error, tiers=[tier(error), auto()], reason='a, "b"')) for error in errors]
    results[0].rows[0].stats.worst = [Element(index=[1, 2], got=1, expected=2)]
    write_csv(written := io.StringIO(), [*results, skipped()], 2)

    *rows, last = csv.DictReader(written.getvalue().splitlines())
    for column in ("rel_rms", "mismatch_fraction", "tier1_measured"):
        assert [each[column] for each in rows] == [*map(repr, errors)]
    expected = {"reason": 'a, "b"', "worst_index": "[1, 2]", "tier2_kind": "auto", "tier2_holds": "True"}
    assert rows[0].items() >= expected.items()
    assert (last["status"], last["rel_rms"], last["tier1_kind"], last["source"]) == ("skip", "", "", "")
    csv.writer(again := io.StringIO(), lineterminator="\n").writerows(
        csv.reader(written.getvalue().splitlines())
    )
    assert again.getvalue() == written.getvalue()


@pytest.fixture
def run(tmp_path):
    results = [point(row("fail" if n % 7 else "pass"), dims={"n": -n % 23}, order=n // 4) for n in range(21)]
    for result in results:
        result.rows[0].stats.error_map = ErrorMap(
            rows=1, columns=2, cells=[[0.125, 1]], cell_rows=1, cell_columns=1
        )
    return write_run(tmp_path / "a run", results)


def test_two_processes_write_the_same_reports(run, monkeypatch):
    changes = Changes("-my base.csv", compared=True)
    monkeypatch.setattr(drafts, "_CHUNK_POINTS", 12)  # which is where the run is parted
    write_reports(run, changes)
    alone = [(run / name).read_text() for name in REPORTS]
    monkeypatch.setattr(drafts, "_LARGE_BYTES", 0)
    monkeypatch.delattr(drafts, "_draft_second_share")  # so that this process cannot
    write_reports(run, changes)
    assert [(run / name).read_text() for name in REPORTS] == alone


def test_damage_that_only_the_second_process_meets_is_told(run, monkeypatch):
    monkeypatch.setattr(drafts, "_LARGE_BYTES", 0)
    (run / RESULTS).write_text('[["x",'.join((run / RESULTS).read_text().rsplit("[[0.125,", 1)))
    with pytest.raises(UsageError, match=r"results\.jsonl:21: damaged: rows.0.stats.error_map.cells"):
        write_reports(run)
    assert not (run / HTML).exists()
