"""`prepare`, `execute` and `assess` as separate steps, and the plain data between them."""

import pytest
import torch
from pydantic import ValidationError
from support.trials import point_of, trial_of

from harness.case.changes import Probe
from harness.case.values import Live
from harness.trial.assessment import assess
from harness.trial.execution import execute
from harness.trial.preparation import prepare
from harness.trial.probing import derived_points


def test_kernels_share_one_set_of_inputs_and_references():
    calls = []

    def reference(x):
        calls.append(x.dtype)
        return x * 2

    with point_of(reference, reference) as point:
        prepared = prepare(point, torch.device("cpu"))
    assert calls == [torch.float32, torch.float64]

    def statuses(kernel):
        run = execute(prepared, point.case.model_copy(update={"kernel": Live(kernel)}))
        return {row.status for row in assess(prepared, run)}

    assert statuses(lambda x: x + x) == {"pass"}
    assert len(calls) == 2
    assert "fail" in statuses(lambda x: x * 3)
    assert statuses(lambda x: 2 * x) == {"pass"}


def test_every_probe_round_trips_through_json():
    with point_of(torch.sin, torch.sin) as point:
        probes = [derived.probe for derived in derived_points(*trial_of(point))]
    assert len({type(change) for probe in probes for change in probe.changes}) == 5
    assert [Probe.model_validate_json(probe.model_dump_json()) for probe in probes] == probes


def test_a_row_cannot_be_rewritten():
    with point_of(torch.sin, torch.cos) as point, pytest.raises(ValidationError, match="frozen"):
        trial_of(point)[1].rows[0].status = "pass"
