import math
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support.results import auto, point, row, skipped, write_run

from harness.errors import UsageError
from harness.results.coverage import Coverage, Site
from harness.results.files import RESULTS
from harness.results.records import ErrorMap, Excerpt, PointResult, Waiver
from harness.results.store import read_results, skim_results


def test_skimming_gives_the_same_fields_and_properties_in_the_same_order(tmp_path):
    blamed = row("fail", cause="race", excerpt=Excerpt(first=1, blamed=1, lines=["x"]), tiers=[auto()])
    blamed.stats.error_map = ErrorMap(rows=2, columns=2, cells=[[0, 1], [2, 3]], cell_rows=1, cell_columns=1)
    coverage = Coverage.of({Site("k.py", "line", 3)}, set())
    extras = {"coverage": coverage, "waivers": [Waiver("mutates", "x")], "params": {"big": 2**70, "p": [0.5]}}
    write_run(tmp_path, [point(row(), blamed, order=1, **extras), skipped(order=0)])
    for read, skimmed in zip(read_results(tmp_path), skim_results(tmp_path, with_maps=True), strict=True):
        assert PointResult.model_validate(msgspec.to_builtins(skimmed, enc_hook=np.ndarray.tolist)) == read
        assert (skimmed.status, skimmed.extents) == (read.status, read.extents)
    assert skimmed.coverage.reached == coverage.reached


def test_non_finite_figures_and_the_first_format_are_skimmed_too(tmp_path):
    (result,) = skim_results(write_run(tmp_path, [point(row(rel_rms=math.inf))]))
    assert result.rows[0].stats.rel_rms == math.inf
    released = next((Path(__file__).parents[1] / "released").rglob(RESULTS)).parent
    assert [*map(repr, skim_results(released))] == [*map(repr, read_results(released))] != []


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (b'"format":2', b'"format":99', "newer"),
        (b'"pass"', b'"fine"', "status"),
        (b"norm", b"\xff", "damaged"),
    ],
)
def test_skimming_names_a_bad_line(tmp_path, before, after, message):
    path = write_run(tmp_path, [point()]) / RESULTS
    path.write_bytes(path.read_bytes().replace(before, after))
    with pytest.raises(UsageError, match=rf"results\.jsonl:1: .*{message}"):
        next(skim_results(tmp_path))
