from dataclasses import replace

import pytest
from support.runs import case, results_in, run_command, run_here, untimed, write_project

from harness.results.records import Row
from harness.workers import in_process

FILES = {
    "kernel.py": "from factors import TWO\ndef double(x): return x * TWO",
    "factors.py": "TWO = 2",
    "wrong.py": "def double(x): return x * 3",
}
CASES = [case("first", "kernel.py:double", [4, 5]), case("second", sizes=[4, 5])]


@pytest.fixture
def folder(tmp_path):
    return write_project(tmp_path, CASES, FILES)


def resumed(folder, **options):
    """The results that were made anew, which their timings tell from those that were kept."""
    before = {(result.id, result.seconds) for result in results_in(folder)}
    info = run_here(folder, resume=True, **options)
    after = results_in(folder)
    assert info.recorded == len(after) == len({(result.id, result.seed) for result in after})
    return [result for result in after if (result.id, result.seconds) not in before]


def cases_of(results):
    return [result.case for result in results]


def rewrite_first_result(folder, change):
    first, *others = results_in(folder)
    change(first)
    lines = [result.model_dump_json() + "\n" for result in (first, *others)]
    (folder / "out/results.jsonl").write_text("".join(lines))


@pytest.mark.parametrize("probe", [False, True])
def test_a_torn_last_line_loses_and_doubles_no_point(folder, probe):
    run_here(folder, probe=probe)
    whole, path = results_in(folder), folder / "out/results.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    half = len(lines) // 2 + 1
    path.write_bytes(b"".join(lines[:half]) + lines[half][:100])
    assert len(resumed(folder, probe=probe)) == len(lines) - half
    assert untimed(results_in(folder)) == untimed(whole)


def test_a_full_disk_stops_the_run_and_loses_no_point(folder):
    run_here(folder, "whole")
    room = (folder / "whole/results.jsonl").stat().st_size * 5 // 8
    status, output = run_command(folder, "--jobs", 1, largest_file=room)
    assert status == 2
    assert "The 2 finished points are safe" in output
    assert cases_of(resumed(folder)) == ["second", "second"]
    assert untimed(results_in(folder)) == untimed(results_in(folder, "whole"))


@pytest.mark.parametrize(
    ("cases", "files", "rerun"),
    [
        (CASES, {}, []),
        (CASES, {"wrong.py": "# nothing imports this"}, []),
        (CASES[::-1], {}, []),
        (CASES, {"kernel.py": FILES["kernel.py"] + " + 0"}, ["first"] * 2),
        (CASES, {"factors.py": "TWO = 2.0"}, ["first"] * 2),
        (CASES, {"maths.py": "def double(x): return x + x"}, ["first"] * 2 + ["second"] * 2),
        ([CASES[0], CASES[1] | {"tolerances": [{"atol": 0.1, "rtol": 0}]}], {}, ["second"] * 2),
    ],
    ids=["nothing", "another file", "order", "kernel", "imported module", "reference", "tolerance"],
)
def test_a_point_is_run_again_only_if_what_it_came_from_changed(folder, cases, files, rerun):
    run_here(folder)
    write_project(folder, cases, FILES | files)
    assert cases_of(resumed(folder)) == rerun
    assert cases_of(results_in(folder))[::2] == [each["name"] for each in cases]


def test_another_seed_keeps_nothing(folder):
    run_here(folder)
    assert len(resumed(folder, seed=1)) == 4
    assert {result.seed for result in results_in(folder)} == {1}


@pytest.mark.parametrize(
    "change",
    [
        lambda machine: replace(machine, device=machine.device.model_copy(update={"name": "another"})),
        lambda machine: replace(machine, versions=machine.versions | {"torch": "99"}),
    ],
    ids=["device", "version"],
)
def test_another_machine_keeps_nothing(folder, monkeypatch, change):
    run_here(folder)
    other = change(in_process.describe_machine("cpu"))
    monkeypatch.setattr(in_process, "describe_machine", lambda wanted: other)
    assert len(resumed(folder)) == 4


def test_only_the_selected_points_stay(folder):
    run_here(folder, probe=True)
    assert resumed(folder, keyword="second") == []
    assert [result.id for result in results_in(folder)] == ["second[float32-n=4]", "second[float32-n=5]"]


@pytest.mark.parametrize(("cause", "rerun"), [("crash", 0), ("memory", 1), ("timeout", 1), ("not-run", 1)])
def test_an_error_is_kept_unless_another_try_might_mend_it(folder, cause, rerun):
    def fail(result):
        result.rows = [Row(status="error", cause=cause)]

    run_here(folder)
    rewrite_first_result(folder, fail)
    assert len(resumed(folder, timeout=600)) == rerun


def test_a_failure_is_not_doubled_when_its_probes_are_asked_for(folder):
    write_project(folder, [case("wrong", "wrong.py:double")], FILES)
    run_here(folder, probe=True)
    assert resumed(folder, probe=True) == []
    assert [result.status for result in results_in(folder)] == ["fail"]
