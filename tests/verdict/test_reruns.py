"""The reruns that estimate the noise stop early only where the rest could not change the verdict."""

import torch
from support.trials import causes, point_of, reasons, trial_of

from harness.reference.noise import RERUNS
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
