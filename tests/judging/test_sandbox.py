"""`--untrusted`, on files and a loopback server that the tests set up."""

import socket

import pytest
from support.generated import model_candidate, model_problem, write

import harness
from harness.errors import UsageError
from harness.judging.sandbox import Sandbox

# It runs the kernel only if everything that it tried was refused.
CONFINED = """
    import os, socket

    def is_refused(attempt):
        try:
            attempt()
        except (OSError, MemoryError, KeyError):
            return True
        return False

    assert is_refused(lambda: open({secret!r}).read())
    assert is_refused(lambda: open(__file__, "a").write("changed"))
    assert is_refused(lambda: socket.create_connection(("127.0.0.1", {port}), 2))
    assert is_refused(lambda: bytearray(5 << 30))
    assert is_refused(lambda: os.environ["A_TOKEN"])
    assert not is_refused(lambda: open("scratch", "w").write("allowed"))
    is_refused(lambda: open({left!r}, "w").write("left behind"))
"""


def test_a_candidate_reaches_no_file_server_or_memory_outside(judging, tmp_path, monkeypatch):
    try:
        Sandbox(1)
    except UsageError as refusal:
        pytest.skip(str(refusal))
    monkeypatch.setenv("A_TOKEN", "made up")
    secret, left = write(tmp_path / "secret.txt", "made up"), tmp_path / "left.txt"
    with socket.create_server(("127.0.0.1", 0)) as server:
        top = CONFINED.format(secret=str(secret), left=str(left), port=server.getsockname()[1])
        candidates = {"confined": model_candidate("return softmax(x)", top)}
        judged, found = judging(model_problem("return x.softmax(-1)"), candidates, untrusted=True, memory=4)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert found["confined"].verdict == "right", str(judged)
    assert not left.exists()


@pytest.mark.parametrize(
    ("program", "told"),
    [
        (None, "no `bwrap` on PATH"),
        ("#!/bin/sh\necho no namespaces >&2; exit 1", "cannot start.*no namespaces"),
    ],
)
def test_no_candidate_runs_where_the_sandbox_cannot_start(tmp_path, monkeypatch, program, told):
    if program:
        write(tmp_path / "bwrap", program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    problem = write(tmp_path / "problem.py", model_problem("return x"))
    candidate = write(tmp_path / "candidate.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match=told):
        harness.judge(problem, candidate, untrusted=True)
    assert not (tmp_path / "ran").exists()
