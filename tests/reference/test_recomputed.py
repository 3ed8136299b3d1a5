import pytest
import torch
import torch.nn.functional as F
from support.trials import MATRIX, failing, probe, reasons, run

from harness.ops.transformer import attention

QKV = {name: {"shape": ["batch", "heads", "seq", "dim"]} for name in "qkv"}
SHAPE = {"batch": 2, "heads": 4, "seq": 37, "dim": 32}


def flash(log_sum_dtype=torch.float32, delta_factor=1.0):
    """Its backward pass sums the scores in another order, and keeps only the output and the log-sum-exp."""

    def scores(q, k, causal):
        products = q.float() @ k.float().mT * q.shape[-1] ** -0.5
        future = torch.ones(products.shape[-2:], dtype=torch.bool).triu(1)
        return products.masked_fill(future & causal, -torch.inf)

    class Flash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v, causal):
            products = scores(q, k, causal)
            out = (products.softmax(-1).to(q.dtype).float() @ v.float()).to(q.dtype)
            ctx.save_for_backward(q, k, v, out, products.logsumexp(-1, keepdim=True).to(log_sum_dtype))
            ctx.causal = causal
            return out

        @staticmethod
        def backward(ctx, upstream):
            q, k, v, out, log_sum = (saved.float() for saved in ctx.saved_tensors)
            dtype, upstream, scale = upstream.dtype, upstream.float(), q.shape[-1] ** -0.5
            weights = (scores(q.flip(-1), k.flip(-1), ctx.causal) - log_sum).exp()
            delta = (upstream * out).sum(-1, keepdim=True) * delta_factor
            grad_scores = (weights * (upstream @ v.mT - delta)).to(dtype).float()
            return grad_scores @ k * scale, grad_scores.mT @ q * scale, weights.mT @ upstream, None

    return Flash


def fused(q, k, v, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


@pytest.mark.parametrize("reference", [attention, fused])
@pytest.mark.parametrize(
    ("dtype", "seed", "name"),
    [
        ("float32", 0, "values:k+1000"),
        ("float32", 0, "values:q+1000"),
        ("float32", 7, "values:q*30"),
        ("float16", 1, "values:q-200"),
        ("float16", 5, "values:q=outliers"),
        ("bfloat16", 6, "values:q-200"),
    ],
)
def test_a_rebuilt_softmax_passes_on_large_scores(reference, dtype, seed, name):
    keys = {"params": {"causal": seed % 2 == 0}, "probes": [name]}
    results = probe(flash(), reference, QKV, SHAPE, dtype, seed, **keys)
    assert results[name].status == "pass", reasons(results[name])


@pytest.mark.parametrize("name", ["values:q*30", "values:q-200", "values:k+1000"])
def test_a_log_sum_kept_in_16_bits_fails_on_them(name):
    keys = {"params": {"causal": True}, "probes": [name]}
    assert name in failing(
        probe(flash(log_sum_dtype=torch.float16), attention, QKV, SHAPE, "float16", **keys)
    )


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.0002), ("float16", 1.008), ("bfloat16", 1.07)])
def test_a_row_sum_that_is_a_few_roundings_off_fails(dtype, factor):
    result = run(flash(delta_factor=factor), attention, QKV, SHAPE, dtype, params={"causal": True})
    assert result.status == "fail"


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.0002, "fail")])
def test_rows_that_are_masked_throughout_hide_nothing(factor, status):
    def reference(x):
        return x.masked_fill(torch.arange(len(x))[:, None] % 2 == 0, -1e9).softmax(-1)

    assert run(lambda x: reference(x) * factor, reference, backward=False).status == status


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.001, "fail")])
def test_the_logarithm_of_a_tiny_weight_hides_nothing(factor, status):
    def kernel(x):
        return x.log_softmax(-1) + (x - x.detach()) * (factor - 1)

    inputs = {"x": {**MATRIX["x"], "std": 5}}
    assert run(kernel, lambda x: x.softmax(-1).log(), inputs).status == status
