import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest

import harness

KERNELS = """
import os, signal

def sound(x):
    return x.softmax(-1)

def wrong(x):
    return x.softmax(0)

def interrupting(x):
    os.kill(int(os.environ["CALLER"]), signal.SIGINT)
    signal.pause()
"""


@pytest.fixture
def cases(tmp_path, monkeypatch):
    (tmp_path / "softmaxes.py").write_text(KERNELS)
    for name in ("sound", "wrong", "interrupting"):
        case = f"op: softmax\nkernel: softmaxes.py:{name}\nshapes: {{rows: 3, hidden: [5, 8]}}\n"
        (tmp_path / f"{name}.yaml").write_text(case)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_frame_holds_the_rows_of_the_csv(cases):
    frame = harness.run(["sound.yaml", cases / "wrong.yaml"], out="out", k="hidden=8", in_process=True)
    written = pandas.read_csv(cases / "out/results.csv")
    assert list(frame.columns) == list(written.columns)
    assert frame[["id", "tensor", "against", "status"]].equals(written[["id", "tensor", "against", "status"]])
    assert set(frame[frame.case == "sound"].status) == {"pass"}
    assert "fail" in set(frame[frame.case == "wrong"].status)
    assert frame.attrs["exit_status"] == 1


def test_it_runs_from_a_thread_and_leaves_no_files(cases):
    before = set(cases.glob("*"))
    with ThreadPoolExecutor() as threads:
        frame = threads.submit(harness.run, "sound.yaml", jobs=1, shard="2/2").result()
    assert set(frame.id) == {"sound[float32-rows=3-hidden=8]"}
    assert frame.attrs["exit_status"] == 0
    assert set(cases.glob("*")) - {cases / "__pycache__"} == before


def test_an_unguarded_script_runs_once_without_torch_and_hears_ctrl_c(cases):
    script = """
        import os, signal, sys, harness
        print("started")
        os.environ["CALLER"] = str(os.getpid())
        try:
            harness.run(["sound.yaml", "interrupting.yaml"], out="out", jobs=1)
        except KeyboardInterrupt:
            print("interrupted", "torch" in sys.modules, signal.getsignal(signal.SIGINT).__name__)
    """
    (cases / "script.py").write_text(textwrap.dedent(script))
    done = subprocess.run(
        [sys.executable, "script.py"],
        capture_output=True,
        text=True,
        env=os.environ,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    assert done.stdout.splitlines() == ["started", "interrupted False default_int_handler"], done.stderr
    assert set(pandas.read_csv(cases / "out/results.csv").case) == {"sound"}


def test_a_run_of_nothing_says_so(cases):
    frame = harness.run("sound.yaml", k="no_such_point", in_process=True)
    assert frame.empty
    assert frame.attrs["exit_status"] == 5


def test_a_bad_case_is_refused_with_its_place(cases):
    (cases / "bad.yaml").write_text("op: softmax\nkernel: softmaxes.py:sound\ndtypez: float32\n")
    with pytest.raises(harness.UsageError, match=r"bad\.yaml:3:1"):
        harness.run("bad.yaml")


@pytest.mark.parametrize(
    "options",
    [{"device": "gpu"}, {"jobs": 0}, {"shard": (3, 2)}, {"seed": -1}, {"timeout": 0}, {"resume": True}],
)
def test_bad_options_are_refused(cases, options):
    with pytest.raises(harness.UsageError, match=next(iter(options))):
        harness.run("sound.yaml", **options)
