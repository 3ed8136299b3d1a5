import shutil

import pytest
from support.runs import case, results_in, run_here, untimed, write_project

from harness.errors import UsageError
from harness.results.merge import merge_shards

CASES = [case("first", sizes=[4, 5, 6]), case("second", sizes=[4, 5], seeds=2)]


@pytest.mark.parametrize("shards", [3, 8])
def test_shards_share_the_points_evenly_and_merge_into_the_whole(tmp_path, shards):
    write_project(tmp_path, CASES)
    counts = [
        run_here(tmp_path, f"{index}", shard=(index, shards)).recorded for index in range(1, shards + 1)
    ]
    assert max(counts) - min(counts) == 1
    merge_shards([tmp_path / f"{index}" for index in range(shards, 0, -1)], tmp_path / "merged")
    run_here(tmp_path)
    assert untimed(results_in(tmp_path, "merged")) == untimed(results_in(tmp_path))


@pytest.fixture
def checkouts(tmp_path):
    here = write_project(tmp_path / "here", CASES)
    there = shutil.copytree(here, tmp_path / "elsewhere/there")
    run_here(here, shard=(1, 2))
    return here, there


def test_shards_from_checkouts_in_different_places_merge(checkouts, tmp_path):
    run_here(checkouts[1], shard=(2, 2))
    merge_shards([folder / "out" for folder in checkouts], tmp_path / "out")
    assert len(results_in(tmp_path)) == 7


@pytest.mark.parametrize(
    ("cases", "files"),
    [
        (CASES[:1], {}),
        ([CASES[0] | {"tolerances": [{"atol": 9, "rtol": 0}]}, CASES[1]], {}),
        (CASES, {"maths.py": "def double(x): return x + x"}),
    ],
    ids=["points", "tolerance", "source"],
)
def test_a_shard_of_other_cases_or_code_is_refused(checkouts, tmp_path, cases, files):
    run_here(write_project(checkouts[1], cases, files), shard=(2, 2))
    with pytest.raises(UsageError, match="from another run"):
        merge_shards([folder / "out" for folder in checkouts], tmp_path / "out")
