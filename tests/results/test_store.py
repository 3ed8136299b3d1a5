import math
import resource
import signal
import subprocess
import sys
import tracemalloc

import pytest
from support.results import point, row, run_info, write_run

from harness.errors import UsageError
from harness.report import write_reports
from harness.results.files import REPORTS, RESULTS, RUN
from harness.results.store import ResultWriter, read_results, read_run


def points(count):
    return [point(dims={"hidden": size}, order=size) for size in range(count)]


def sizes(directory):
    return [result.dims["hidden"] for result in read_results(directory)]


def test_a_point_is_on_disk_at_once_and_the_run_reads_as_running(tmp_path):
    result = point(row(rel_rms=math.inf))
    with ResultWriter(tmp_path, run_info()) as writer:
        writer.append(result)
        assert list(read_results(tmp_path)) == [result]
        assert read_run(tmp_path).state == "running"
        writer.finish("complete", 2.0, planned=1)
    info = read_run(tmp_path)
    assert (info.state, info.planned, info.recorded, info.seconds) == ("complete", 1, 1, 2.0)


def test_results_read_in_declared_order_whatever_order_they_finished_in(tmp_path):
    expected = [
        point(order=2),
        point(order=2, probe="graph"),
        point(order=2, probe="stream"),
        point(order=10),
    ]
    write_run(tmp_path, expected[::-1])
    assert list(read_results(tmp_path)) == expected


def test_resume_drops_torn_repeated_and_rejected_points(tmp_path):
    write_run(tmp_path, [*points(4), *points(2)], state="running")
    with (tmp_path / RESULTS).open("a") as file:
        file.write(point(dims={"hidden": 9}).model_dump_json()[:50])
    with ResultWriter(tmp_path, run_info(), keep=lambda result: result.order != 2) as writer:
        writer.append(points(6)[5])
        writer.finish("complete", 1.0)
    assert sizes(tmp_path) == [0, 1, 3, 5]
    assert read_run(tmp_path).recorded == 4


def test_a_fresh_run_removes_only_its_own_stale_files(tmp_path):
    write_reports(write_run(tmp_path, points(2)))
    (tmp_path / "notes.txt").write_text("mine")
    write_run(tmp_path, [])
    assert {path.name for path in tmp_path.iterdir()} == {RUN, RESULTS, "notes.txt"}
    assert sizes(tmp_path) == []
    write_run(tmp_path, points(1))
    assert sizes(tmp_path) == [0]


@pytest.mark.parametrize("name", [RUN, RESULTS, *REPORTS])
def test_a_foreign_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}\n')
    with pytest.raises(UsageError, match=f"{name} would be overwritten"):
        write_run(tmp_path, points(1))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: '{"mine": 1}\n'}


def test_out_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(UsageError, match="cannot use it as a results folder"):
        write_run(tmp_path / "out", [])


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    holder = (
        "import sys, pathlib; from harness.results.files import locked\n"
        "with locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, tmp_path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(UsageError, match="another run"):
            write_run(tmp_path, points(1))
        first.kill()
    assert sizes(write_run(tmp_path, points(1))) == [0]


def test_a_full_disk_leaves_whole_lines_and_points_to_resume(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with ResultWriter(tmp_path, run_info()) as writer:
        writer.append(points(1)[0])
        resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / RESULTS).stat().st_size + 100, limits[1]))
        try:
            with pytest.raises(UsageError, match="--resume"):
                writer.append(points(2)[1])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        writer.append(points(3)[2])
    assert sizes(tmp_path) == [0, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [("not json", "damaged"), ('{"format":1}', "damaged: id"), ('{"format":99}', "newer")],
)
def test_a_bad_line_is_named_and_resume_loses_nothing(tmp_path, line, message):
    write_run(tmp_path, points(2))
    with (tmp_path / RESULTS).open("a") as file:
        file.write(line + "\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with (
        pytest.raises(UsageError, match=rf"results\.jsonl:3: .*{message}"),
        ResultWriter(tmp_path, run_info(), keep=bool),
    ):
        pass
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_reading_holds_a_few_bytes_a_point(tmp_path):
    write_run(tmp_path, [point(order=order) for order in range(2000)])
    tracemalloc.start()
    assert sum(1 for _ in read_results(tmp_path)) == 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 100
