"""Runs a point in this process, with functions in place of targets."""

from contextlib import contextmanager

import torch

from harness.case.expand import expand
from harness.casefile.build import build_case
from harness.trial.probing import derived_points
from harness.trial.trial import Trial
from harness.workers.machine import prepare_device

MATRIX = {"x": {"shape": ["rows", "cols"]}}


@contextmanager
def point_of(kernel, reference, inputs=MATRIX, shape=None, dtype="float32", seed=0, **keys):
    """`keys` are those of a case file, where any target may be a function."""
    case = {
        "name": "case",
        "op": "custom",
        "kernel": kernel,
        "reference": reference,
        "inputs": inputs,
        **keys,
    }
    case |= {
        "shapes": [{"rows": 32, "cols": 64} if shape is None else shape],
        "dtypes": keys.get("dtypes", [dtype]),
    }
    yield next(expand(build_case(case), seed))


def trial_of(point, device="cpu", unrounded=True):
    trial = Trial(point, prepare_device(device), unrounded=unrounded)
    result = trial.result()
    assert not (faults := [row.detail for row in result.rows if row.cause == "internal"]), faults[0]
    return trial, result


def run(*args, device="cpu", unrounded=True, **keys):
    with point_of(*args, **keys) as point:
        return trial_of(point, device, unrounded)[1]


def probe(*args, device="cpu", unrounded=True, **keys):
    """The derived points' results, by probe name."""
    with point_of(*args, **keys) as point:
        trial, result = trial_of(point, device, unrounded)
        assert result.status in ("pass", "warn"), reasons(result)
        results = (trial_of(derived, device, unrounded)[1] for derived in derived_points(trial, result))
        return {result.probe: result for result in results}


def failing(results):
    return {name: reasons(result) for name, result in results.items() if result.status in ("fail", "error")}


def reasons(result):
    return "\n".join(dict.fromkeys(row.reason for row in result.rows if row.reason))


def causes(result):
    """Those of all that did not pass. That a kernel has no unrounded form is no finding."""
    return {row.cause for row in result.rows if row.status != "pass"} - {"no-unrounded-form"}


def row_of(result, tensor="out", against="host"):
    return next(row for row in result.rows if (row.tensor, row.against) == (tensor, against))


def with_backward(forward, backward):
    """A one-input autograd function; `backward` takes the input and the upstream gradient."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach()
            return forward(x)

        @staticmethod
        def backward(ctx, upstream):
            return backward(ctx.x, upstream)

    return Function


def verdict_of(result, tensor="out", against="host"):
    row = row_of(result, tensor, against)
    return row.status, row.cause


def maths_of(result, tensor="out"):
    return verdict_of(result, tensor, "unrounded")
