"""A module's buffers under harness.check."""

import pytest
import torch
from torch import nn

import harness

X = torch.randn(24, 10, generator=torch.Generator().manual_seed(0))


class InPlace(nn.Module):
    def __init__(self, rate=0.1):
        super().__init__()
        self.rate = rate
        self.register_buffer("average", torch.linspace(1, 2, 10))

    def forward(self, x):
        self.update(x.detach().mean(0))
        return x * 2

    def update(self, mean):
        self.average.lerp_(mean, self.rate)


class Assigning(InPlace):
    def update(self, mean):
        self.average = self.average + self.rate * (mean - self.average)


class Forgetful(InPlace):
    def update(self, mean):
        pass


@pytest.mark.parametrize("unrounded", ["auto", "off"])
@pytest.mark.parametrize("reference", [InPlace, Assigning])
@pytest.mark.parametrize("kernel", [InPlace, Assigning])
def test_a_buffer_is_compared_however_it_is_updated(kernel, reference, unrounded):
    checked = harness.check(kernel(), reference(), X, unrounded=unrounded, strict=True)
    assert any("average" in row.tensor and row.stats for row in checked.results[0].rows)
    with pytest.raises(AssertionError, match="average"):
        harness.check(kernel(0.11), reference(), X, unrounded=unrounded)


@pytest.mark.parametrize("reference", [InPlace, Assigning])
def test_a_buffer_that_the_kernel_leaves_alone_fails(reference):
    with pytest.raises(AssertionError, match="average"):
        harness.check(Forgetful(), reference(), X)


@pytest.mark.parametrize("module", [InPlace, Assigning])
def test_the_callers_buffers_keep_their_values(module):
    kernel, reference = module(), module()
    harness.check(kernel, reference, X)
    assert kernel.average.equal(module().average) and reference.average.equal(module().average)


def test_running_statistics_are_compared():
    harness.check(nn.BatchNorm1d(10), nn.BatchNorm1d(10), X, strict=True)
    with pytest.raises(AssertionError, match=r"running_(mean|var)"):
        harness.check(nn.BatchNorm1d(10, momentum=0.2), nn.BatchNorm1d(10), X)


@pytest.mark.filterwarnings("ignore::harness.api.verdicts.KernelWarning")
def test_a_batch_with_no_variance_is_not_the_references_fault():
    def model():
        with torch.random.fork_rng():
            torch.manual_seed(1)
            return nn.Sequential(nn.Linear(10, 36), nn.BatchNorm1d(36))

    checked = harness.check(model(), model(), X[:1].repeat(14, 1), backward=False)
    assert "reference" not in {row.cause for row in checked.results[0].rows}
