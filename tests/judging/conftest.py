from pathlib import Path

import pytest
from support.generated import write

from harness.judging.records import Settings
from harness.judging.session import PRELOADED, judge_files
from harness.workers.local import ForkServer


@pytest.fixture(scope="session")
def server():
    with ForkServer("auto", preloaded=PRELOADED) as server:
        yield server


@pytest.fixture(scope="session")
def judging(server, tmp_path_factory):
    """Judges candidates, given by name, and returns all that was said and each one's judgement."""

    def judge(problem, candidates, **settings):
        folder = tmp_path_factory.mktemp("judged")
        problem = problem if isinstance(problem, Path) else write(folder / "problem.py", problem)
        files = [
            write(folder / f"{name}.{'py' if isinstance(text, str) else 'json'}", text)
            for name, text in candidates.items()
        ]
        judged = judge_files(problem, files, Settings(**settings), server=server)
        return judged, dict(zip(candidates, judged.candidates, strict=True))

    return judge
