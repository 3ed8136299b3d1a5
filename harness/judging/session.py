"""Reads a problem and its candidates, and carries messages between their processes. No torch."""

import pickle
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.judging.processes import CandidateProcess, Forking, Launcher, Process
from harness.judging.records import Importing, Judged, Judgement, ProblemNotes, Settings
from harness.judging.sandbox import Sandbox
from harness.problems.candidates import Candidate, read_candidate
from harness.problems.kernelbench import ModelProblem
from harness.problems.reading import Problem, read_problem
from harness.results.records import Row
from harness.workers.local import ForkServer

LEAST_FOR_THE_REFEREE = 600.0  # seconds, for one of its steps
PRELOADED = ("harness.judging.referee", "harness.judging.candidate.runner")


def judge_files(
    problem_path: Path,
    candidate_paths: Sequence[Path],
    settings: Settings,
    workloads: Path | None = None,
    on_progress: Callable[[Judged], None] = lambda judged: None,
    server: ForkServer | None = None,
) -> Judged:
    """`on_progress` hears once the problem is open, and after each candidate."""
    problem = read_problem(problem_path, workloads)
    candidates = [read_candidate(path, isinstance(problem, ModelProblem)) for path in candidate_paths]
    with ExitStack() as stack:
        sandbox = Sandbox(settings.memory) if settings.untrusted else None
        server = server or stack.enter_context(ForkServer(settings.device, preloaded=PRELOADED))
        device = server.machine.device
        referee = stack.enter_context(closing(_Referee(Forking(server), problem, settings)))
        told = referee.open()
        judged = Judged(
            problem=str(problem_path),
            device=device.name if device.kind == "cuda" else "the CPU",
            published_sizes=told.published,
            sizes=told.judged_at,
            shrunk=told.published != told.judged_at,
            weak=told.weaknesses,
            notes=told.notes,
            candidates=[],
        )
        on_progress(judged)
        for candidate in candidates:
            started = time.perf_counter()
            launcher = sandbox.around(candidate, device.kind) if sandbox else Forking(server)
            if told.obstacle:
                judgement = Judgement(candidate=candidate.name, verdict="unjudged", reason=told.obstacle)
            else:
                judgement = referee.hear(candidate, launcher)
            judged.candidates.append(judgement.model_copy(update={"seconds": time.perf_counter() - started}))
            on_progress(judged)
    return judged


def import_problem(
    path: Path,
    candidate: Path | None,
    out: Path | None,
    workloads: Path | None,
    server: ForkServer | None = None,
) -> list[Path]:
    """Writes a case file, and the two Python files that it names. It overwrites none."""
    problem = read_problem(path, workloads)
    if candidate:
        read_candidate(candidate, isinstance(problem, ModelProblem))
    out = out or Path(re.sub(r"[^\w-]+", "_", problem.name) + ".yaml")
    if out.suffix not in (".yaml", ".yml") or not out.parent.is_dir():
        raise UsageError(f"--out {out}: expected a .yaml file in a folder that exists")
    with ExitStack() as stack:
        server = server or stack.enter_context(ForkServer("cpu"))
        process = Process(Forking(server), "harness.judging.case_writing:serve")
        asked = Importing(
            problem, workloads and workloads.absolute(), candidate and candidate.absolute(), out.absolute()
        )
        try:
            files = pickle.loads(process.exchange(pickle.dumps(asked), LEAST_FOR_THE_REFEREE))
        except (EOFError, OSError):
            raise UsageError(f"{path}: {process.stop('reference').row(is_probe=False).reason}") from None
        process.stop()
    if isinstance(files, Exception):
        raise files
    if present := [file for file in files if file.exists()]:
        raise UsageError(f"{present[0]} exists; remove it, or give another --out")
    for file, text in files.items():
        try:
            file.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UsageError(f"{file}: {error.strerror}") from None
    return [out.with_name(file.name) for file in files]


class _Referee:
    def __init__(self, launcher: Launcher, problem: Problem, settings: Settings) -> None:
        self._launcher, self._problem, self._settings = launcher, problem, settings
        self._process: Process | None = None

    def open(self) -> ProblemNotes:
        self._process = Process(self._launcher, "harness.judging.referee:serve")
        answer = self._exchange((self._problem, self._settings))
        return ProblemNotes(obstacle=answer.reason) if isinstance(answer, Row) else answer

    def hear(self, candidate: Candidate, launcher: Launcher) -> Judgement:
        if self._process is None and (obstacle := self.open().obstacle):
            return Judgement(candidate=candidate.name, verdict="unjudged", reason=obstacle)
        with closing(CandidateProcess(launcher, candidate, self._settings.timeout)) as process:
            answer = self._exchange(candidate)
            while isinstance(answer, bytes):
                answer = self._exchange(process.answer(answer))
        if isinstance(answer, Row):
            return Judgement(
                candidate=candidate.name, verdict="unjudged", cause=answer.cause, reason=answer.reason
            )
        return answer

    def close(self) -> None:
        if self._process:
            self._process.stop()

    def _exchange(self, message: object) -> Any:
        """Returns the referee's answer, or a row that says how it ended."""
        assert self._process
        seconds = max(LEAST_FOR_THE_REFEREE, self._settings.timeout)
        try:
            answer = pickle.loads(self._process.exchange(pickle.dumps(message), seconds))
        except (EOFError, OSError):
            report, self._process = self._process.stop("reference"), None
            return report.row(is_probe=False)
        if isinstance(answer, Exception):
            raise answer
        return answer
