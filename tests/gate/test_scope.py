import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from support.results import point, write_run

from harness.gate import accept, compare, load_baseline
from harness.trial.result import shown

A, A16, B = point(case="a"), point(case="a", dtype="float16"), point(case="b")
NESTED = point(case="c", file="cases/extra/c.yaml")
PROBED = point(case="a", probe="stream")
BASELINE = "baseline.csv"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/cases/extra").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for result in (A, B, NESTED):
        Path(result.file).touch()
    accept(write_run("run", [A, PROBED, A16, B, NESTED], probe=True), BASELINE)


def gone(results, **selection):
    return [change.id for change in compare(write_run("run", results, **selection), BASELINE).of("gone")]


@pytest.mark.parametrize(
    ("results", "selection"),
    [
        ([A, A16], {"paths": ["cases/a.yaml"]}),
        ([A, A16, B], {"paths": ["cases/*.yaml"]}),
        ([A, A16, B], {"paths": ["cases"]}),
        ([A16], {"keyword": "float16"}),
        ([A], {"shard": (1, 2)}),
        ([point(case="a", seed=7)], {"seed": 7}),
    ],
)
def test_what_was_not_asked_for_is_not_gone_and_survives_accept(results, selection):
    before = load_baseline(BASELINE).points
    assert gone(results, **selection) == []
    accept("run", BASELINE)
    assert before.items() <= load_baseline(BASELINE).points.items()


@pytest.mark.parametrize(
    ("results", "selection", "expected"),
    [
        ([A], {"paths": ["cases/a.yaml"]}, A16),
        ([A, A16], {"paths": ["cases/a.yaml"], "probe": True}, PROBED),
        ([A, A16], {"paths": ["cases"]}, B),
        ([A, A16, B], {"paths": ["cases/**/*.yaml"]}, NESTED),
        ([A, A16], {"paths": ["cases/*.yaml"]}, B),
        ([A], {"keyword": "bfloat16"}, B),
    ],
)
def test_a_selected_point_that_vanished_is_gone_and_accept_drops_it(results, selection, expected):
    assert gone(results, **selection) == [expected.id]
    before = load_baseline(BASELINE).points
    accept("run", BASELINE)
    assert before.keys() - load_baseline(BASELINE).points.keys() == {(expected.id, 0)}


def test_a_deleted_file_is_gone_though_the_glob_no_longer_names_it():
    Path(B.file).unlink()
    assert gone([A, A16], paths=["cases/a.yaml"]) == [B.id]
    assert gone([A], paths=["cases/a.yaml"], shard=(1, 2)) == [B.id]


def test_a_deleted_folder_is_gone():
    shutil.rmtree("cases/extra")
    assert gone([A, A16, B], paths=["cases/a.yaml", "cases/b.yaml"]) == [NESTED.id]


def test_a_case_that_moved_to_another_file_is_unchanged():
    Path(B.file).rename("cases/renamed.yaml")
    assert gone([point(case="b", file="cases/renamed.yaml")], paths=["cases/renamed.yaml"]) == []


def test_the_gate_finds_the_case_files_from_another_folder(tmp_path, monkeypatch):
    write_run("run", [A, A16], paths=["cases/a.yaml"])
    monkeypatch.chdir(tmp_path)
    assert compare("project/run", f"project/{BASELINE}").held


def test_with_no_case_files_in_sight_doubt_trips_the_gate_but_deletes_no_line():
    shutil.rmtree("cases")
    assert gone([A, A16], paths=["cases/a.yaml"]) == [B.id]
    accept("run", BASELINE)
    assert (B.id, 0) in load_baseline(BASELINE).points


def run_from(folder, results, paths):
    """Writes a run of `paths` as one that starts in `folder` would, and returns where."""
    root = Path.cwd()
    with chdir(folder):
        return write_run(
            Path.cwd() / "out",
            [result.model_copy(update={"file": shown(root / result.file)}) for result in results],
            paths=[shown(root / path) for path in paths],
        )


FOLDERS = [".", "cases", "cases/extra", ".."]


@pytest.mark.parametrize("gated_in", FOLDERS)
@pytest.mark.parametrize("run_in", FOLDERS)
@pytest.mark.parametrize("accepted_in", FOLDERS)
def test_a_removed_case_is_gone_from_whichever_folder(accepted_in, run_in, gated_in):
    baseline = Path("other.csv").absolute()

    def gone_from(results, *paths):
        run = run_from(run_in, results, paths)
        with chdir(gated_in):
            return [change.id for change in compare(run, baseline).of("gone")]

    run = run_from(accepted_in, [A, B, NESTED], ["cases", "cases/extra"])
    with chdir(accepted_in):
        accept(run, baseline)
    assert gone_from([A], "cases/a.yaml") == gone_from([NESTED], "cases/extra") == []
    assert gone_from([A], "cases") == [B.id]
    Path(B.file).unlink()
    assert gone_from([A], "cases") == gone_from([A], "cases/a.yaml") == [B.id]


def test_accepting_from_another_folder_rewrites_no_line():
    before = Path(BASELINE).read_bytes()
    accept(run_from("cases", [A, A16, B], ["cases"]), BASELINE)
    assert Path(BASELINE).read_bytes() == before
