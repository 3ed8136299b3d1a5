"""Says in what ways a problem's output tells little of the kernel that made it."""

from collections.abc import Sequence

import torch

from harness.codes import as_numbers
from harness.inputs.copies import all_equal
from harness.judging.exams import Exam
from harness.trial.call_modes import OTHER_SEED

SLIGHT = 1e-3  # of the output's RMS


def weaknesses(exams: Sequence[Exam], seed: int) -> list[str]:
    """Returns those that hold on every one of these exams."""
    found = _on(exams[0], seed)
    for exam in exams[1:] if found else ():
        again = _on(exam, seed)
        found = [each for each in found if each in again]
    return found


def _on(exam: Exam, seed: int) -> list[str]:
    def joined(tensors: dict[str, torch.Tensor]) -> list[torch.Tensor]:
        return [as_numbers(each).double().nan_to_num(0, 0, 0) for each in exam.eager(tensors)]

    def is_moved_by(names: list[str]) -> bool:
        try:
            after = joined(exam.tensors | {name: others[name] for name in names})
        except Exception:  # they are valid only together
            return True
        pairs = zip(usual, after, strict=True)
        return any(one.shape != two.shape or (one - two).norm() > SLIGHT * one.norm() for one, two in pairs)

    usual = joined(exam.tensors)
    others = Exam(exam.recipe, exam.device, seed + OTHER_SEED).tensors
    varied = [name for name in exam.instance.arguments if not all_equal([(others[name], exam.tensors[name])])]
    idle = [name for name in varied if not is_moved_by([name])]
    if varied and idle == varied:
        return ["its output is nearly constant, whatever the inputs"]
    if usual and _is_noise(exam):
        return ["its output is no more than rounding noise"]
    return [f"its output barely depends on `{name}`" for name in idle]


def _is_noise(exam: Exam) -> bool:
    expected = exam.prepared.expected
    assert expected
    results = {name: each for name, each in expected.eager.items() if name not in exam.tensors}
    pairs = [(as_numbers(each).double(), expected.float64[name].double()) for name, each in results.items()]
    is_random = exam.prepared.point.case.random
    return not is_random and all((eager - truth).norm() > truth.norm() for eager, truth in pairs)
