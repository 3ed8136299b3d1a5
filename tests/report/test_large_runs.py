"""The ways in which the reports are made fast give what the plain ways do."""

import csv
import io
import math
import random
import struct

import pytest
from support.results import auto, point, row, skipped, tier, write_run

from harness.errors import UsageError
from harness.report import write_reports
from harness.report.page import details
from harness.report.table import write_csv
from harness.results.changes import Changes
from harness.results.files import HTML, RESULTS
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
    results = [point(row(), dims={"n": size}, order=size) for size in range(60)]
    for result in results:
        result.rows[0].stats.error_map = ErrorMap(
            rows=1, columns=2, cells=[[0.125, 1]], cell_rows=1, cell_columns=1
        )
    return write_run(tmp_path / "a run", results)


def test_another_process_makes_the_same_page(run, monkeypatch):
    changes = Changes("-my base.csv", compared=True)
    write_reports(run, changes)
    alone = (run / HTML).read_text()
    monkeypatch.setattr(details, "_LARGE_BYTES", 0)
    monkeypatch.delattr(details, "_chunks")  # so that this process cannot
    write_reports(run, changes)
    assert (run / HTML).read_text() == alone


def test_damage_that_only_the_other_process_meets_is_told(run, monkeypatch):
    monkeypatch.setattr(details, "_LARGE_BYTES", 0)
    (run / RESULTS).write_text((run / RESULTS).read_text().replace("[[0.125,", '[["x",', 1))
    with pytest.raises(UsageError, match=r"results\.jsonl:1: damaged: rows.0.stats.error_map.cells"):
        write_reports(run)
    assert not (run / HTML).exists()
