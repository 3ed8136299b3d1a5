"""Finds a kernel that keeps its result, by giving the same tensors new values."""

from contextlib import suppress
from dataclasses import replace

import torch

from harness.backends.observers import unobserved
from harness.contracts.repeats import differences, repeats_exactly
from harness.dtypes import number_format
from harness.reference.references import References
from harness.results.causes import Cause
from harness.results.records import Row
from harness.trial.trial import Trial


def cached_result_rows(trial: Trial, is_thorough: bool) -> list[Row]:
    """Returns a failure if the result stays where the reference's changes. It spends the trial's run.

    A thorough search first repeats the old call, for a kernel that remembers only its latest.
    """
    run, expected, inputs = trial.run, trial.expected, trial.prepared.inputs
    if not (run and expected and expected.eager) or inputs.point.case.random:
        return []
    old = {name: inputs.names[name] for name in inputs.point.present_inputs}
    floats = {name: each for name, each in old.items() if number_format(each.dtype).is_arithmetic}
    new = old | {name: (each.flip(-1) if each.ndim else each) * 0.75 for name, each in floats.items()}
    # Either side may refuse such values, which says nothing.
    with suppress(Exception), unobserved(), torch.no_grad():
        before = {name: each for name, each in run.tensors.items() if name in run.returned}
        before = (
            run.refilled(old)
            if is_thorough
            else {n: each.clone() for n, each in before.items() if each is not None}
        )
        if before and repeats_exactly(before, run.refilled(new)):
            other = replace(inputs, names=inputs.names | new, differentiated=())
            wanted = {name: each for name, each in expected.eager.items() if name in before}
            moved = References(other, inputs.device).eager()
            if names := [each.tensor for each in differences(wanted, moved, moved) if not each.is_slight]:
                reason = "it stays the same when the same tensors hold new values, as a stored result would"
                return [
                    Row(status="fail", tensor=names[0], cause=Cause.CACHED, reason=f"{names[0]}: {reason}")
                ]
    return []
