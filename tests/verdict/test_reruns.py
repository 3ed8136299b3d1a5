"""The reruns that estimate the noise stop early only where the rest could not change the verdict."""

import pytest
import torch
from support.trials import causes, point_of, reasons, trial_of

from harness.reference.noise import RERUNS, Noise
from harness.verdict.constants import FEW_RERUNS

SHIFTED = {"x": {"shape": ["rows", "cols"], "init": "normal", "mean": 300}}


def centred(x):
    return x - x.mean(-1, keepdim=True)


def trial_with(kernel, reference=centred, unrounded=False):
    with point_of(kernel, reference, SHIFTED, backward=False) as point:
        return trial_of(point, unrounded=unrounded)


def test_a_sound_result_that_cancels_needs_only_some_of_the_reruns():
    trial, result = trial_with(lambda x: x - (x / x.shape[-1]).sum(-1, keepdim=True))
    assert result.status == "pass"
    assert 0 < trial.expected.noise.reruns < RERUNS


def test_each_estimate_on_the_way_is_below_the_whole_one():
    noise = trial_with(centred)[0].expected.noise
    afresh = type(noise)(noise.references, noise.references.float64())
    *partial, whole = [*afresh.least_variances("out"), afresh.variance("out")]
    assert len(partial) == 3
    assert all(
        (earlier <= later).all() for earlier, later in zip(partial, [*partial[1:], whole], strict=True)
    )
    assert torch.equal(whole, noise.variance("out"))


def test_quiet_rows_that_are_wrong_do_not_hide_behind_noisy_ones():
    def mixed(x, error=0.0):
        return torch.cat([centred(x[:1]), x[1:] / 300 * (1 + error)])

    assert trial_with(mixed, mixed)[1].status == "pass"
    trial, result = trial_with(lambda x: mixed(x, 3e-5), mixed)
    assert (result.status, trial.expected.noise.reruns) == ("fail", RERUNS)


def test_wrong_maths_is_described_from_a_few_reruns_and_with_no_guess_at_its_arithmetic():
    trial, result = trial_with(lambda x: x - x.sum(-1, keepdim=True) / (x.shape[-1] + 1), unrounded=True)
    assert (result.status, causes(result)) == ("fail", {"maths"})
    assert trial.expected.noise.reruns == FEW_RERUNS
    assert "errors of this size" not in reasons(result)


def literal_reruns(monkeypatch, kernel, reference):
    made, rerun = [], Noise._rerun

    def counted(noise, precision, index):
        made.extend([index] * bool(precision.literals))
        return rerun(noise, precision, index)

    monkeypatch.setattr(Noise, "_rerun", counted)
    result = trial_with(kernel, reference, unrounded=True)[1]
    assert "maths" in causes(result)
    return len(made)


def test_one_pair_of_reruns_shows_a_continuous_reference_to_differ(monkeypatch):
    assert literal_reruns(monkeypatch, lambda x: (x * 0.011).exp(), lambda x: (x * 0.01).exp()) == FEW_RERUNS


@pytest.mark.parametrize(
    "jump",
    [
        torch.floor,
        lambda x: x.long().to(x.dtype),
        lambda x: torch.where(x > 3, x, 0),
        lambda x: x.div(0.7, rounding_mode="floor"),
        lambda x: x * x.max(-1, keepdim=True).indices,
        lambda x: x * round(x[0, 0].item()),
        lambda x: x % 0.7,
    ],
    ids=["floor", "cast", "comparison", "division", "indices", "item", "remainder"],
)
def test_a_reference_that_may_jump_gets_every_rerun(monkeypatch, jump):
    assert literal_reruns(monkeypatch, lambda x: jump(x * 0.01) + 1, lambda x: jump(x * 0.01)) == RERUNS
