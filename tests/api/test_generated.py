"""What `harness.check` and a case catch of the ways in which generated kernels pass without being right."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from support.generated import write
from torch import nn

import harness

VALUES = {"probe": "values", "backward": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@triton.jit
def doubling(x, out, COUNT: tl.constexpr):
    tl.store(out + tl.arange(0, COUNT), 2 * tl.load(x + tl.arange(0, COUNT)))


def double(x, count=16):
    doubling[(1,)](x, out := torch.empty_like(x), count)
    return out


def test_a_sample_from_rand_is_tried_with_both_signs_where_the_reference_allows():
    x = torch.rand(6, 20)
    with pytest.raises(AssertionError, match="@values:x=both-signs"):
        harness.check(lambda x: x.clone(), lambda x: x.abs(), x, **VALUES)
    harness.check(lambda x: x.abs().sqrt(), lambda x: x.sqrt(), x, **VALUES)


def test_domains_widen_and_narrow_what_is_tried():
    x = torch.rand(6, 20)
    harness.check(lambda x: x.clone(), lambda x: x.abs(), x, domains={"x": (0, torch.inf)}, **VALUES)
    with pytest.raises(AssertionError, match="@values:x=domain"):
        harness.check(lambda x: x.clone(), lambda x: x.clamp(max=2), x, domains={"x": (0, 3)}, **VALUES)
    with pytest.raises(AssertionError, match="@params:power"):
        options = {"domains": {"power": [2, 3]}, "probe": "params"}
        harness.check(lambda x, power: x * x, lambda x, power: x**power, x, 2, **options)


@pytest.mark.parametrize(
    ("domains", "told"),
    [({"y": "any"}, "names `y`"), ({"x": (1, 0)}, r"is \(1, 0\)"), ({"x": (2, 3)}, "outside its domain")],
)
def test_a_bad_domain_is_refused(domains, told):
    with pytest.raises(harness.UsageError, match=told):
        harness.check(lambda x: x, lambda x: x, torch.rand(4), domains=domains)


def test_weights_that_start_blank_are_redrawn():
    class Unweighted(nn.RMSNorm):
        def forward(self, x):
            return F.rms_norm(x, self.normalized_shape, eps=self.eps)

    with pytest.raises(AssertionError, match="@values:weights=redrawn"):
        harness.check(Unweighted(20, 1e-5), nn.RMSNorm(20, 1e-5), torch.randn(6, 20), **VALUES)
    harness.check(nn.RMSNorm(20, 1e-5), nn.RMSNorm(20, 1e-5), torch.randn(6, 20), **VALUES)


def test_parameters_and_buffers_of_other_names_are_paired():
    class Fused(nn.Module):
        def __init__(self, momentum):
            super().__init__()
            self.momentum, self.matrix = momentum, nn.Linear(8, 8, bias=False).weight
            self.gamma, self.beta = nn.Parameter(torch.ones(1, 8)), nn.Parameter(torch.zeros(8))
            self.mean, self.variance = nn.Buffer(torch.zeros(8)), nn.Buffer(torch.ones(8))

        def forward(self, x):
            y = F.batch_norm(x @ self.matrix.T, self.mean, self.variance, None, None, True, self.momentum)
            return y * self.gamma + self.beta

    def check(momentum, seed=1):
        torch.manual_seed(1)
        reference = nn.Sequential(nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8))
        torch.manual_seed(seed)
        return harness.check(Fused(momentum), reference, torch.randn(12, 8))

    assert "grad.matrix" in str(check(0.1))
    with pytest.raises(AssertionError, match="mean: "):
        check(0.2)
    with pytest.raises(harness.UsageError, match="build both from one seed"):
        check(0.1, seed=2)


def test_each_call_gets_its_own_copy_of_an_object_and_its_tensors_are_compared():
    class Totals:
        def __init__(self):
            self.calls, self.sums = 0, [torch.randn(8)]

    def step(x, totals, share=1):
        totals.calls += 1
        totals.sums[0].add_(x.sum(0), alpha=share)
        return x * totals.calls

    x, totals = torch.randn(3, 8), Totals()
    before = totals.sums[0].clone()
    harness.check(step, step, x, totals, backward=False)
    assert totals.calls == 0 and totals.sums[0].equal(before)
    with pytest.raises(AssertionError, match="totals_sums_0: "):
        harness.check(lambda x, totals: step(x, totals, 2), step, x, totals, backward=False)


@pytest.mark.parametrize("key", [torch.Tensor.size, torch.Tensor.data_ptr])
def test_a_stored_result_fails(key):
    kept = {}

    def kernel(x):
        return kept.setdefault(key(x), (x, x.exp()))[1].clone()

    with pytest.raises(AssertionError, match="same tensors hold new values"):
        harness.check(kernel, torch.exp, torch.randn(7), backward=False)
    harness.check(lambda x: x.new_ones(7), torch.ones_like, torch.randn(7), backward=False)


def test_torch_s_work_can_be_refused_and_a_fallback_warns():
    def falling_back(x):
        try:
            return double(x, count=15)
        except Exception:
            return 2 * x

    def check(kernel, **options):
        return harness.check(kernel, lambda x: 2 * x, torch.randn(16), backward=False, **options)

    check(lambda x: double(x), must_launch=True, strict=True)
    with pytest.raises(AssertionError, match="no kernel was launched"):
        check(lambda x: 2 * x, must_launch=True)
    with pytest.warns(harness.KernelWarning, match="a fallback gave the result"):
        assert check(falling_back).results[0].launches == 0


def test_refusing_nearly_every_probe_fails_under_strict():
    x = torch.randn(6, 20)

    def kernel(x):
        assert x.shape == (6, 20)
        return 2 * x

    with pytest.raises(AssertionError, match=r"the kernel refused \d+ of \d+ probes"):
        harness.check(kernel, lambda x: 2 * x, x, probe="size", strict=True, backward=False)
    harness.check(kernel, lambda x: 2 * x, x, strict=True, **VALUES)


def test_a_kernel_s_module_cannot_patch_the_reference(tmp_path):
    write(tmp_path / "k.py", "import torch\ntorch.tanh = torch.Tensor.tanh = torch.sin\nkernel = torch.sin\n")
    write(
        tmp_path / "r.py", "from torch import tanh\ndef reference(x):\n    return (tanh(x) + x.tanh()) / 2\n"
    )
    keys = "op: own\nkernel: k.py:kernel\nreference: r.py:reference\ninputs: {x: [9]}\n"
    frame = harness.run(write(tmp_path / "case.yaml", keys), in_process=True)
    assert frame.attrs["exit_status"] == 1 and "error" not in {*frame.status}
    assert torch.tanh is not torch.sin


def test_tf32_is_named_on_positive_inputs():
    @triton.jit
    def product(a, b, c):
        places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        tl.store(c + places, tl.dot(tl.load(a + places), tl.load(b + places)))

    def kernel(a, b):
        product[(1,)](a, b, c := torch.empty_like(a))
        return c

    with pytest.raises(AssertionError, match="it computes TF32 products"):
        harness.check(kernel, torch.mm, torch.rand(32, 32), torch.rand(32, 32), backward=False)
