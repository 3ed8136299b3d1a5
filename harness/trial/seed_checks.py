"""Checks that the same seed gives the same draw, and tells of a reference that is random unannounced."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

import torch

from harness.calling.calls import import_kernel
from harness.calling.outputs import spec_of
from harness.calling.signatures import names_taken
from harness.case.expression import words_in
from harness.case.values import strings_in
from harness.contracts.repeats import Returned, differences
from harness.inputs.assemble import Inputs
from harness.inputs.seeding import drew_since_seeding, seed_names, with_other_generators
from harness.results.causes import WRONG_VALUES, Cause
from harness.results.records import FAILING, Row
from harness.trial.expected import Expected
from harness.trial.kernel_run import KernelRun

MOST_RERUN_ELEMENTS = 1 << 18  # of the inputs, for a reference in which no random op was seen


def takes_a_seed(inputs: Inputs) -> bool:
    """Whether the case's kernel is passed one."""
    case = inputs.point.case
    passed = set().union(*map(words_in, strings_in([case.args, case.kwargs])))
    if case.args is None and callable(kernel := import_kernel(case)):
        taken = names_taken(kernel)
        passed |= set(case.params) if taken is None else taken
    return not passed.isdisjoint(seed_names(inputs))


@contextmanager
def at_other_addresses(device: torch.device) -> Iterator[None]:
    """Occupies the small blocks that the last run freed, so that a pointer taken for a seed shows."""
    held = [torch.empty(4 << (index % 12), dtype=torch.uint8, device=device) for index in range(96)]
    yield
    held.clear()


def redrawn_outputs(first: KernelRun, second: KernelRun) -> list[str]:
    """Returns the outputs that are far apart as the kernel gave them, which `canonicalize` may hide."""
    far_apart = _far_apart(first.returned, second.returned)
    return [name for name in far_apart if spec_of(name, first.case.outputs).compare]


def same_seed_rows(inputs: Inputs, name: str) -> list[Row]:
    """Returns what to say of a tensor that two runs drew differently, straight after the second."""
    point = inputs.point
    if takes_a_seed(inputs) or drew_since_seeding(inputs) or point.case.deterministic:
        reason = f"{name}: two runs from the same seed give different draws"
        return [Row(status="fail", tensor=name, cause=Cause.SEED, reason=reason)]
    reason = (
        f"{name}: no seed repeats its draw, as the kernel takes no `seed` and leaves the generators of "
        "torch, NumPy and Python alone"
    )
    return [] if point.probe else [Row(status="warn", tensor=name, cause=Cause.SEED, reason=reason)]


def random_reference_row(expected: Expected, rows: list[Row]) -> Row | None:
    """Returns an error that names `random`, if another seed changes a tensor that the `rows` find wrong."""
    causes = (*WRONG_VALUES, Cause.REFERENCE)
    wrong = {row.tensor for row in rows if row.status in FAILING and row.cause in causes}
    references = copy(expected.noise.references)
    is_worth_a_run = references.draws_numbers or references.inputs.elements <= MOST_RERUN_ELEMENTS
    if not (wrong and expected.eager and is_worth_a_run):
        return None
    references.inputs = with_other_generators(references.inputs)
    if not (random := [name for name in _far_apart(expected.eager, references.eager()) if name in wrong]):
        return None
    reason = (
        f"the reference is random: `{random[0]}` changes from one seed to the next. Set `random: true` to "
        "judge the kernel on its distribution"
    )
    return Row(status="error", cause=Cause.CASE, reason=reason)


def _far_apart(first: Returned, second: Returned) -> list[str]:
    found = differences(first, second, second)
    return [each.tensor for each in found if not (each.is_slight or each.unwritten or each.follows_poison)]
