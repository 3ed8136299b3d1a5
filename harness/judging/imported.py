"""What the files that `harness import` writes call: a problem's reference and a candidate, at any sizes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.judging.candidate.loading import Loaded
from harness.judging.exams import Exam, OutsideTheDomain, Recipe
from harness.judging.instances import Tensors
from harness.judging.records import Sizes
from harness.judging.referee import sources_of
from harness.problems.candidates import read_candidate
from harness.problems.kernelbench import ModelProblem
from harness.problems.reading import read_problem

MOST_KEPT = 4  # sizes, each with its model


class Imported:
    """Each method takes the problem's own sizes by name. A model's weights come from its seed."""

    def __init__(self, problem: Path, workloads: Path | None = None, candidate: Path | None = None) -> None:
        self._problem = read_problem(problem, workloads)
        self._candidate = candidate and read_candidate(candidate, isinstance(self._problem, ModelProblem))
        self._exam = lru_cache(MOST_KEPT)(self._new_exam)
        self._loaded: dict[torch.device, Loaded] = {}
        if self._candidate:
            Loaded(self._candidate, torch.device("cpu")).entry  # noqa: B018 (imports it)

    def drawn(self, name: str, sizes: Sizes, device: torch.device, rng: np.random.Generator) -> torch.Tensor:
        """Returns an input as the problem draws it."""
        return self._new_exam(tuple(sizes.items()), device, int(rng.integers(1 << 31))).tensors[name]

    def reference(self, tensors: Tensors, sizes: Sizes) -> Any:
        exam = self._exam_for(tensors, sizes)
        return _with_state(exam, exam.instance.reference, tensors)

    def kernel(self, tensors: Tensors, sizes: Sizes) -> Any:
        if not self._candidate:
            return self.reference(tensors, sizes)
        exam = self._exam_for(tensors, sizes)
        loaded = self._loaded.setdefault(exam.device, Loaded(self._candidate, exam.device))
        with _apart_from_the_run():
            function = loaded.bound(exam.instance.calling, exam.model)
        return _with_state(exam, function, tensors)

    def _exam_for(self, tensors: Tensors, sizes: Sizes) -> Exam:
        device = next((each.device for each in tensors.values()), torch.device("cpu"))
        return self._exam(tuple(sizes.items()), device, 0)

    def _new_exam(self, sizes: tuple[tuple[str, int], ...], device: torch.device, seed: int) -> Exam:
        with _apart_from_the_run():
            source = sources_of(self._problem, device, is_checked=False)[0][0]
            whole = tuple((source.published | dict(sizes)).items())
            with suppress(OutsideTheDomain):
                return Exam(Recipe(source, whole, "weights"), device, seed)
            return Exam(Recipe(source, whole), device, seed)


def _with_state(exam: Exam, function: Any, tensors: Tensors) -> Any:
    """Calls a model with its blank weights redrawn, and returns the buffers that it updates too."""
    state = {name: exam.tensors[name].clone() for name in exam.instance.calling.state}
    returned = function(tensors | state)
    updated = {name.replace(".", "_"): state[name] for name in exam.instance.updated}
    return {"out": returned, **updated} if updated else returned


@contextmanager
def _apart_from_the_run() -> Iterator[None]:
    """Undoes the settings of a float64 run, which may be the first to ask for a model."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with _disable_current_modes(), torch.random.fork_rng([0] if torch.cuda.is_initialized() else []):
            yield
    finally:
        torch.set_default_dtype(usual)
