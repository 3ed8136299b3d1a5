import os
import signal
import time
from contextlib import contextmanager, suppress

from support.runs import (
    assert_all_end,
    case,
    ended,
    is_alive,
    results_in,
    run_here,
    started,
    untimed,
    wait_until,
    write_project,
)

from harness.results.store import read_run

# It hangs at one size, in C and with a child, for as long as a file says so.
KERNEL = """
    import ctypes, subprocess, sys
    from pathlib import Path

    def double(x):
        if Path("hang").exists() and len(x) == int(Path("hang").read_text()):
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path("hanging").touch()
            while True:
                ctypes.PyDLL(None).sleep(600)
        return x * 2
"""
SIZES = [4, 5, 6, 7]


@contextmanager
def hung(folder, size, *arguments):
    """The run, and every process that it has started."""
    write_project(folder, [case("double", "kernel.py:double", SIZES)], {"kernel.py": KERNEL})
    (folder / "hang").write_text(str(size))
    with started(folder, "--jobs", 1, *arguments) as process:
        wait_until(lambda: (folder / "hanging").exists() or not is_alive(process), "the kernel hangs")
        family = process.children(recursive=True)
        assert len(family) == 3, ended(process)
        yield process, family
    (folder / "hang").unlink()


def test_ctrl_c_however_often_leaves_a_report_and_no_process(tmp_path):
    with hung(tmp_path, 6) as (process, family):
        assert [result.shape for result in results_in(tmp_path)] == ["n=4", "n=5"]
        for number in (signal.SIGINT, signal.SIGINT, signal.SIGTERM, signal.SIGINT):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            time.sleep(0.01)
        status, output = ended(process)
    assert status == 130
    assert "interrupted after 2 of 4 points" in output
    assert "Traceback" not in output
    assert read_run(tmp_path / "out").state == "interrupted"
    assert "double[float32-n=5]" in (tmp_path / "out/results.csv").read_text()
    assert (tmp_path / "out/report.html").exists()
    assert_all_end(family)


def test_ctrl_c_during_start_up_leaves_the_earlier_results_alone(tmp_path):
    write_project(tmp_path, [case("double")])
    run_here(tmp_path)
    before = (tmp_path / "out/results.jsonl").read_bytes()
    with started(tmp_path) as process:
        family = wait_until(process.children, "the fork server starts")
        os.killpg(process.pid, signal.SIGINT)
        status, output = ended(process)
    assert (status, output.strip()) == (130, "")
    assert (tmp_path / "out/results.jsonl").read_bytes() == before
    assert_all_end(family)


def test_kill_9_among_the_probes_leaves_no_process_and_resumes_whole(tmp_path):
    with hung(tmp_path, 33, "--probe") as (process, family):
        process.kill()
    assert_all_end(family)
    finished = results_in(tmp_path)
    assert any(result.probe for result in finished)
    assert read_run(tmp_path / "out").state == "running"

    run_here(tmp_path, probe=True, resume=True)
    run_here(tmp_path, "whole", probe=True)
    resumed = results_in(tmp_path)
    assert len(resumed) > len(finished)
    assert untimed(resumed) == untimed(results_in(tmp_path, "whole"))
    assert all(result in resumed for result in finished if result.status != "skip")


def test_losing_the_fork_server_ends_the_run_and_its_workers(tmp_path):
    with hung(tmp_path, 5) as (process, family):
        family[0].kill()
        status, output = ended(process)
    assert status == 3
    assert "the process that starts workers ended" in output
    assert [result.shape for result in results_in(tmp_path)] == ["n=4"]
    assert_all_end(family)
