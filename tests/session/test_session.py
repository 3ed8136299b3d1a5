import csv

import pytest
from support.ray_cluster import ACCESS, two_nodes
from support.runs import ENVIRONMENT, case, results_in, run_command, run_here, untimed, write_project

from harness.errors import UsageError
from harness.results.merge import merge_shards

KERNELS = """
    import torch

    def ignores_strides(x):
        return x.as_strided(x.shape, (1,)) * 2

    def wrong(x):
        return x * 2.01

    def raises(x):
        raise ValueError("no such tile")

    def dropout(x):
        return x * (torch.rand(x.shape, dtype=torch.float32) > 0.5)
"""
CASES = [
    case("right", sizes=[3, 40], dtypes=["float32", "bfloat16"], seeds=2, probes={"only": ["size"]}),
    case("ignores_strides", "kernels.py:ignores_strides", probes={"only": ["layout"]}),
    case("wrong", "kernels.py:wrong", [4, 5]),
    case("raises", "kernels.py:raises"),
    case("random", "kernels.py:dropout", [64], reference="kernels.py:dropout", probes={"only": ["size"]}),
    case("skipped", requires="cuda"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("ways"), CASES, {"kernels.py": KERNELS})
    status, output = run_command(folder, "--probe", "--jobs", 1, "--out", "one")
    assert status == 1, output
    return folder


def two_jobs(folder, out):
    run_command(folder, "--probe", "--jobs", 2, "--out", out)


def in_process(folder, out):
    run_here(folder, out, probe=True)


def shards_merged(folder, out):
    for index in (1, 2, 3):
        run_here(folder, f"shard{index}", probe=True, shard=(index, 3))
    merge_shards(sorted(folder.glob("shard?")), folder / out)


def resumed(folder, out):
    run_here(folder, out, probe=True, shard=(1, 2))
    run_here(folder, out, probe=True, resume=True)


def on_ray(folder, out):
    pytest.importorskip("ray")
    with two_nodes(ENVIRONMENT) as (head, _):
        status, output = run_command(folder, "--probe", "--ray", head.address, "--out", out, env=ACCESS)
    assert status == 1, output


@pytest.mark.parametrize("way", [two_jobs, in_process, shards_merged, resumed, on_ray])
def test_the_rows_are_the_same_however_the_run_is_made(folder, way):
    way(folder, way.__name__)
    assert untimed(results_in(folder, way.__name__)) == untimed(results_in(folder, "one"))


def test_those_rows_are_of_every_kind(folder):
    rows = list(csv.DictReader((folder / "one/results.csv").read_text().splitlines()))
    assert {row["status"] for row in rows} >= {"pass", "fail", "error", "skip"}
    assert {row["status"] for row in rows if row["probe"]} >= {"pass", "fail"}


def test_a_probe_s_own_id_reruns_it_alone(folder):
    probe = next(result for result in results_in(folder, "one") if result.probe and result.status == "fail")
    run_here(folder, probe=True, keyword=probe.id)
    (alone,) = results_in(folder)
    assert untimed([alone.model_copy(update={"order": probe.order})]) == untimed([probe])


def test_a_failing_point_is_reported_when_only_its_probes_were_selected(folder):
    run_here(folder, probe=True, keyword="wrong[float32-n=4]@size:n=1")
    assert [(result.id, result.status) for result in results_in(folder)] == [("wrong[float32-n=4]", "fail")]


def test_a_refused_device_leaves_the_folder_untouched(folder):
    with pytest.raises(UsageError, match="--oracle device needs a GPU"):
        run_here(folder, "refused", oracle="device")
    assert not (folder / "refused").exists()
