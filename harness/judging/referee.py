"""The process that holds the problem, its references and the verdicts. No candidate's code runs in it."""

import traceback
from contextlib import suppress
from dataclasses import replace

import torch

from harness.calling.torch_errors import is_out_of_memory
from harness.errors import UsageError
from harness.judging import sizing
from harness.judging.defined import workload_sources
from harness.judging.hearing.hearing import Hearing
from harness.judging.instances import Source
from harness.judging.models import ModelSource
from harness.judging.records import Judgement, ProblemNotes, Settings
from harness.judging.syllabus import HEAVY, Syllabus
from harness.judging.weakness import weaknesses
from harness.problems.kernelbench import ModelProblem
from harness.problems.reading import Problem
from harness.results.causes import Cause
from harness.results.records import Row
from harness.trial.exceptions import summary_of
from harness.workers.footprint import usable_cores
from harness.workers.machine import prepare_device
from harness.workers.worker_loop import settle_in

MOST_ON_A_CPU = sizing.Budget(1 << 24, 1 << 32, 1 << 28, 1 << 20)  # past it, the float64 runs take minutes


def serve(kind: str, channel: int, log: int) -> None:
    """Is sent the problem, and then each candidate. Its requests to a candidate go through the parent."""
    parent = settle_in(kind, channel, log)
    problem, settings = parent.recv()

    def ask(request: bytes) -> bytes | Row:
        parent.send(request)
        return parent.recv()

    try:
        syllabus, told = _opened(problem, prepare_device(kind), settings)
    except Exception as error:
        is_the_machines = isinstance(error, ModuleNotFoundError) or is_out_of_memory(error)
        obstacle = ProblemNotes(obstacle=f"the problem cannot run here: {summary_of(error)}")
        parent.send(obstacle if is_the_machines else refusal_of(problem, error))
        return
    parent.send(told)
    with suppress(EOFError):
        while syllabus:
            candidate = parent.recv()
            try:
                judgement = Hearing(syllabus, candidate, ask, settings).judgement()
            except Exception as error:  # what one candidate returned must not cost the others
                reason, notes = f"a fault in the harness: {summary_of(error)}", [traceback.format_exc(-3)]
                judgement = Judgement(
                    candidate=candidate.name,
                    verdict="unjudged",
                    cause=Cause.INTERNAL,
                    reason=reason,
                    notes=notes,
                )
            parent.send(judgement)


def sources_of(
    problem: Problem, device: torch.device, is_checked: bool = True
) -> tuple[list[Source], list[str]]:
    """Returns the problem's sources, the one to start from first, and notes on any that are left out."""
    if not isinstance(problem, ModelProblem):
        return workload_sources(problem, device)
    source = ModelSource(problem, device)
    if is_checked:
        source.check()
    return [source], []


def refusal_of(problem: Problem, error: Exception) -> UsageError:
    """Returns an exception of the problem's own code as an error that names its line."""
    if isinstance(error, UsageError):
        return error
    is_model = isinstance(problem, ModelProblem)
    file = str(problem.path if isinstance(problem, ModelProblem) else problem.reference_file)
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f"{problem.path}{'' if is_model else ': reference'}" + (f":{lines[-1]}" if lines else "")
    return UsageError(f"{place}: the problem does not run: {summary_of(error)}")


def _opened(
    problem: Problem, device: torch.device, settings: Settings
) -> tuple[Syllabus | None, ProblemNotes]:
    sources, notes = sources_of(problem, device)
    syllabus = Syllabus(sources, device, settings)
    source = syllabus.main.source
    work = source.work(dict(syllabus.main.sizes))
    obstacle, weak = "", []
    if work and max((MOST_ON_A_CPU if device.type == "cpu" else sizing.ON_A_GPU).excesses(work)) > 1:
        size = f"{work.arithmetic:.2g} multiply-adds, on tensors of up to {work.largest:.2g} elements"
        obstacle = f"the problem is too large here: at its smallest it takes {size}"
    else:
        torch.set_num_threads(usable_cores() if sizing.USUAL.excess(work) > HEAVY else 1)
        exams = [syllabus.open(), syllabus.exam(replace(syllabus.main, values="redrawn", is_probe=True))]
        weak = weaknesses([exam for exam in exams if exam], settings.seed)
    sizes = dict(syllabus.main.sizes)
    told = ProblemNotes(
        published=source.published, judged_at=sizes, weaknesses=weak, notes=notes, obstacle=obstacle
    )
    return None if obstacle else syllabus, told
