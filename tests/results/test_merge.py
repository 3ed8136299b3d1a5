import pytest
from support.results import GPU, point, write_run

from harness.errors import UsageError
from harness.results.files import RESULTS
from harness.results.merge import merge_shards
from harness.results.store import read_results, read_run

POINTS = [point(dims={"hidden": size}, order=size) for size in range(7)]


def shard(root, index, **options):
    options = {"shard": (index, 3), "digest": "abc"} | options
    return write_run(root / f"shard{index}", POINTS[index - 1 :: 3], **options)


def test_shards_join_into_the_whole_run(tmp_path):
    merge_shards([shard(tmp_path, index) for index in (3, 1, 2)], tmp_path / "all")
    info = read_run(tmp_path / "all")
    assert list(read_results(tmp_path / "all")) == POINTS
    assert (info.state, info.planned, info.selection.shard) == ("complete", 7, None)


@pytest.mark.parametrize(
    ("third", "message"),
    [
        ({"shard": (2, 3)}, "shard 2/3 is repeated"),
        ({"shard": (3, 4)}, "number of shards is 4, not 3"),
        ({"digest": "other"}, "another run.*set of points"),
        ({"seed": 1}, "--seed is 1, not 0"),
        ({"device": GPU}, "device is 'NVIDIA H100"),
        ({"state": "running"}, "incomplete"),
        ({"state": "interrupted"}, "incomplete"),
    ],
)
def test_a_shard_that_does_not_belong_is_refused_before_anything_is_written(tmp_path, third, message):
    with pytest.raises(UsageError, match=message):
        merge_shards([shard(tmp_path, 1), shard(tmp_path, 2), shard(tmp_path, 3, **third)], tmp_path / "all")
    assert not (tmp_path / "all").exists()


def test_a_missing_shard_is_named(tmp_path):
    with pytest.raises(UsageError, match="missing shard 2/3"):
        merge_shards([shard(tmp_path, 1), shard(tmp_path, 3)], tmp_path / "all")


def test_a_shard_cut_short_in_transit_is_refused(tmp_path):
    shards = [shard(tmp_path, index) for index in (1, 2, 3)]
    path = shards[0] / RESULTS
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UsageError, match="holds 2 of the 3 points"):
        merge_shards(shards, tmp_path / "all")


def test_out_may_not_be_a_shard(tmp_path):
    shards = [shard(tmp_path, index) for index in (1, 2, 3)]
    with pytest.raises(UsageError, match="one of the shards"):
        merge_shards(shards, shards[0])
    assert list(read_results(shards[0])) == POINTS[::3]
