import gc
import weakref
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from support.trials import with_backward

import harness
from harness.errors import Unsupported
from harness.probes.derive import neighbourhood_of
from harness.probes.neighbourhood import Probing
from harness.probes.planning import plan
from harness.trial.probing import base_run


def randn(*shape, dtype=torch.float32, device="cpu", seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


def rms_norm(x, weight, eps=1e-5):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def fused(x, weight, eps=1e-5):
    return F.rms_norm(x, weight.shape, weight, eps)


def compared(checked):
    return {row.tensor for row in checked.results[0].rows if row.stats}


@triton.jit
def _double(x, out, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 2 * tl.load(x + offsets, offsets < size, 0), offsets < size)


def double_dense(x):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    _double[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), 1024)
    return out


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_sound_kernel_passes_forward_and_backward(dtype):
    checked = harness.check(fused, rms_norm, randn(8, 64, dtype=dtype), randn(64, dtype=dtype), eps=1e-3)
    assert compared(checked) == {"out", "grad.x", "grad.weight"}
    assert "PASSED" in str(checked)
    assert set(checked.to_frame().against) == {"eager", "host", "unrounded"}


def test_a_wrong_forward_raises_with_its_reason_and_the_table():
    with pytest.raises(
        AssertionError, match=r"(?s)^lambda\[float32-dim0=8-dim1=64\]: out: .*vs host.*FAILED"
    ):
        harness.check(lambda x, w: fused(x, w, 1e-2), rms_norm, randn(8, 64), randn(64))


def test_a_wrong_gradient_is_caught_unless_backward_is_off():
    kernel = with_backward(torch.sin, lambda x, upstream: upstream * x.cos() * 1.01)
    with pytest.raises(AssertionError, match=r"grad\.x"):
        harness.check(kernel, lambda x: x.sin(), randn(50))
    assert compared(harness.check(kernel, torch.sin, randn(50).requires_grad_(), backward=False)) == {"out"}


def test_only_tensors_that_require_grad_are_differentiated():
    checked = harness.check(fused, rms_norm, randn(8, 64), weight=torch.nn.Parameter(randn(64)))
    assert compared(checked) == {"out", "grad.weight"}


def test_a_kernel_without_a_backward_is_told_how_to_say_so():
    with pytest.raises(AssertionError, match="backward=False"):
        harness.check(double_dense, lambda x: 2 * x, randn(5, 7))
    checked = harness.check(double_dense, lambda x: 2 * x, randn(5, 7), backward=False)
    assert checked.results[0].backend == "triton-interpreter"


def test_a_reference_that_autograd_cannot_follow_is_checked_forward():
    def reference(x):
        return torch.exp(x, out=torch.empty_like(x))

    assert compared(harness.check(torch.exp, reference, randn(9))) == {"out"}
    with pytest.raises(AssertionError, match="the reference raised"):
        harness.check(torch.exp, reference, randn(9), backward=True)


def test_strides_offsets_and_aliases_reach_the_kernel():
    base = randn(6, 3, 8)
    seen = []

    def kernel(q, k, again):
        seen.append((q.stride(), k.data_ptr() - q.data_ptr(), again is q))
        return q * k + again

    q, k, _ = base.unbind(1)
    harness.check(kernel, lambda q, k, again: q * k + again, q, k, q)
    assert set(seen) == {((24, 1), 32, True)}
    with pytest.raises(AssertionError):
        harness.check(double_dense, lambda x: 2 * x, q, backward=False)


def test_tensors_may_be_nested_integer_complex_or_empty():
    def function(parts, index, turn, empty, *, scale):
        return torch.cat([*parts, empty])[index] * scale["by"] * turn.abs()

    turn = torch.polar(torch.ones(4), randn(4))
    arguments = [randn(2, 4), randn(3, 4, seed=1)], torch.tensor([4, 0, 0]), turn, randn(0, 4)
    checked = harness.check(function, function, *arguments, scale={"by": torch.tensor(2.0)})
    assert compared(checked) >= {"out", "grad.parts_0", "grad.parts_1", "grad.scale_by"}


def test_keywords_reach_an_autograd_function():
    class Affine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, shift=1.0, scale=1.0):
            ctx.scale = scale
            return x * scale + shift

        @staticmethod
        def backward(ctx, upstream):
            return upstream * ctx.scale, None, None

    for kernel in (Affine, Affine.apply):
        assert "grad.x" in compared(
            harness.check(kernel, lambda x, scale: x * scale + 1, randn(9), scale=3.0)
        )


def test_the_caller_is_left_as_it_was():
    x, weight = randn(8, 64).requires_grad_(), torch.nn.Parameter(randn(64))
    weight.grad = torch.ones(64)
    before = torch.get_rng_state(), x.detach().clone(), torch.get_num_threads()

    def scribbling(x, weight):
        out = fused(x.clone(), weight)
        x.detach().zero_()
        return out

    with torch.no_grad():
        assert "grad.x" in compared(harness.check(scribbling, rms_norm, x, weight, mutates="x"))
    with pytest.raises(AssertionError, match="`x` was overwritten"):
        harness.check(scribbling, rms_norm, x, weight)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.equal(x, before[1])
    assert torch.get_num_threads() == before[2]
    assert torch.get_default_dtype() == torch.float32
    assert x.grad is None
    assert torch.equal(weight.grad, torch.ones(64))


def test_nothing_keeps_the_callers_tensors_alive():
    x = randn(4, 4)
    alive = weakref.ref(x)
    harness.check(lambda y, x=x: y + x, lambda y, x=x: x + y, x)
    del x
    gc.collect()
    assert alive() is None


def test_it_works_under_inference_mode():
    with torch.inference_mode():
        assert "grad.x" in compared(harness.check(fused, rms_norm, randn(8, 64), randn(64)))


def test_a_kernels_exception_is_chained():
    with pytest.raises(AssertionError, match="the kernel raised ZeroDivisionError") as raised:
        harness.check(lambda x: 1 // 0, torch.sin, randn(3))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_skip_is_not_a_pass():
    def kernel(x):
        raise Unsupported("inline PTX")

    with pytest.raises(AssertionError, match=r"nothing was compared: .*inline PTX"):
        harness.check(kernel, torch.sin, randn(3))


def test_tiers_replace_the_automatic_bound():
    arguments = lambda x: x.sin() * 1.001, lambda x: x.sin(), randn(100)
    harness.check(
        *arguments, tolerances=[{"for": "out", "rtol": 2e-3}, {"for": "grad.x", "max_rel_rms": "1%"}]
    )
    with pytest.raises(AssertionError, match="out: "):
        harness.check(*arguments, tolerances={"atol": 1e-5, "max_mismatch": "1%"})


def test_warnings_are_raised_and_fail_only_when_strict():
    arguments = lambda x: x.half().sin().float(), torch.sin, randn(100)
    with pytest.warns(harness.KernelWarning, match="all zeros") as caught:
        harness.check(*arguments, tolerances={"atol": 100})
    assert caught[0].filename == __file__
    with pytest.raises(AssertionError, match="FAILED"):
        harness.check(*arguments, tolerances={"atol": 100}, strict=True)


def test_outputs_name_ignore_and_find_results():
    checked = harness.check(lambda x: (x.sin(), "stats"), torch.sin, randn(9), outputs=["y", None])
    assert "y" in compared(checked)

    def in_place(x):
        x.sin_()

    outputs = {"x": {"from": "x"}}
    assert compared(harness.check(in_place, lambda x: x.sin(), randn(9), outputs=outputs)) == {"x", "grad.x"}
    with pytest.raises(AssertionError):
        harness.check(in_place, lambda x: x.cos(), randn(9), outputs=outputs)


def test_arithmetic_allows_a_narrow_product():
    def tf32(a, b):
        return (a.view(torch.int32) & -8192).view(torch.float32) @ b

    arguments = tf32, torch.matmul, randn(16, 64), randn(64, 8, seed=1)
    harness.check(*arguments, arithmetic="tf32", backward=False)
    with pytest.raises(AssertionError):
        harness.check(*arguments, backward=False)


def test_an_argument_that_shares_an_options_name_is_never_swallowed():
    def shifted(x, seed=0):
        return x + seed

    with pytest.raises(harness.UsageError, match=r"kwargs=\{'seed'"):
        harness.check(shifted, shifted, randn(3), seed=3)
    harness.check(shifted, lambda x, seed: x + 3, randn(3), kwargs={"seed": 3}, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerances": [{"atoll": 1}]}, r"(?s)harness\.check: .*atoll.*did you mean `atol`"),
        ({"tolerances": [{"for": "grad.y", "atol": 1}]}, "selects nothing"),
        ({"mutates": ["y"]}, "not an input"),
        ({"probe": ["layouts"]}, "unknown probe family"),
        ({"arithmetic": "int8"}, "tf32"),
        ({"seed": -1}, "seed"),
        ({"unrounded": "on"}, "`unrounded` is 'on'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(harness.UsageError, match=message):
        harness.check(torch.sin, lambda x: x.sin(), randn(3), **options)


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.sin, torch.sin, 3.0),
        (torch.sin, torch.ones(3), torch.ones(3)),
        (torch.sin, torch.sin, torch.ones(3, device="meta")),
        (torch.sin, torch.sin, torch.eye(3).to_sparse()),
        (torch.nn.LayerNorm(3), torch.nn.RMSNorm(3), torch.ones(3)),
    ],
)
def test_what_cannot_be_checked_is_refused(arguments):
    with pytest.raises(harness.UsageError):
        harness.check(*arguments)


class Norm(torch.nn.Module):
    def __init__(self, trains=True):
        super().__init__()
        self.weight, self.trains = torch.nn.Parameter(randn(64)), trains
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return fused(x, self.weight if self.trains else self.weight.detach())


def test_a_modules_parameters_are_differentiated_too():
    norm, x = Norm(), randn(8, 64)
    for reference in (torch.nn.RMSNorm(64, eps=1e-5), lambda x: rms_norm(x, norm.weight)):
        assert compared(harness.check(norm, reference, x)) == {"out", "grad.x", "grad.weight"}
    assert norm.calls == 0
    assert norm.weight.grad is None
    with pytest.raises(AssertionError, match=r"grad\.weight"):
        harness.check(Norm(trains=False), torch.nn.RMSNorm(64, eps=1e-5), x)


def test_probes_find_what_the_given_tensors_hide():
    arguments = double_dense, lambda x: 2 * x, randn(5, 7)
    with pytest.raises(AssertionError, match="layout:x="):
        harness.check(*arguments, backward=False, probe="layout")
    with pytest.raises(AssertionError, match="values:x"):
        harness.check(lambda x: x.exp() / x.exp().sum(), lambda x: x.softmax(0), randn(9), probe=["values"])


def test_probes_keep_indices_valid_and_domains_whole():
    def loss(logits, target, weight):
        assert target.numel() == 0 or target.max() < logits.shape[1], "an index left its range"
        return -logits.log_softmax(1).gather(1, target[:, None])[:, 0] * weight.log()

    target = torch.tensor([3, 9, 0, 4, 9, 1])
    checked = harness.check(loss, loss, randn(6, 12), target, randn(6).abs() + 2, probe=True, backward=False)
    probes = {result.probe: result for result in checked.results}
    assert {"size:dim0=1", "size:dim1=10", "indices:target=highest", "values:logits*30"} <= probes.keys()
    assert not [name for name in probes if name.startswith("values:weight")]
    assert {result.status for result in checked.results} == {"pass"}


@pytest.mark.parametrize(
    ("probe", "captured"),
    [(True, False), ({"skip": "size"}, False), ({"skip": ["size"]}, False), (["graph"], True)],
)
def test_the_graph_probe_runs_only_when_it_is_named(probe, captured, monkeypatch):
    derived = []

    def as_on_a_gpu(trial, result, further):
        base = replace(base_run(trial, result, Probing()), on_gpu=True)
        derived.extend(point.probe.name for point in plan(base, neighbourhood_of(base), Probing())[0])
        return []

    monkeypatch.setattr("harness.api.checking.derived_points", as_on_a_gpu)
    harness.check(torch.neg, torch.neg, randn(5), probe=probe)
    assert derived and ("graph" in derived) == captured


def test_a_size_that_is_also_an_argument_is_not_probed():
    def kernel(x, width):
        return x.sum(-1) / width

    checked = harness.check(kernel, lambda x, width: x.mean(-1), randn(4, 8), 8, probe="size", backward=False)
    assert {name for result in checked.results for name in result.dims} == {"dim0"}


@pytest.mark.gpu
def test_on_a_gpu():
    x, weight = randn(64, 512, dtype=torch.bfloat16, device="cuda"), randn(512, device="cuda").bfloat16()
    state = torch.cuda.get_rng_state()
    checked = harness.check(fused, rms_norm, x, weight, probe=["layout", "stream", "interleaved"])
    assert {result.backend for result in checked.results} == {"cuda"}
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert harness.check(double_dense, lambda x: 2 * x, x, backward=False).results[0].launches == 1
    harness.check(torch.mul, torch.mul, x.requires_grad_(), torch.tensor(2.0))
    with pytest.raises(AssertionError, match="out: "):
        harness.check(double_dense, lambda x: 2 * x, x.T, backward=False)


def test_indices_may_all_be_negative():
    result = harness.check(torch.take, torch.take, torch.randn(5, 5), torch.tensor([-3, -7, -4]))
    assert {row.status for row in result.results[0].rows} == {"pass"}
