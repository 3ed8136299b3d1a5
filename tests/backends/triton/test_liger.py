import importlib

import pytest
import torch
from support.launches import counted_launches
from torch.nn import functional as F

from harness.backends.pose import posing_as_cuda
from harness.backends.triton import prepare

prepare("cpu")


def rotate(q, k, cos, sin):
    return tuple(x * cos + torch.cat([-x[..., 8:], x[..., :8]], -1) * sin for x in (q, k))


ROWS, WIDTH = (6, 40), (40,)
TARGET = torch.tensor([0, 39, 7, -100, 7, 21])
ANGLES = torch.linspace(0, 3, 24).reshape(1, 3, 8).repeat(1, 1, 2)
# module.Function: (reference, shapes of the differentiable inputs, other arguments)
LIGER = {
    "rms_norm.LigerRMSNormFunction": (lambda x, w, eps: F.rms_norm(x, WIDTH, w, eps), [ROWS, WIDTH], [1e-6]),
    "layer_norm.LigerLayerNormFunction": (
        lambda x, *rest: F.layer_norm(x, WIDTH, *rest),
        [ROWS, WIDTH, WIDTH],
        [1e-6],
    ),
    "rope.LigerRopeFunction": (rotate, [(2, 4, 3, 16), (2, 2, 3, 16)], [ANGLES.cos(), ANGLES.sin()]),
    "swiglu.LigerSiLUMulFunction": (lambda a, b: F.silu(a) * b, [ROWS, ROWS], []),
    "geglu.LigerGELUMulFunction": (lambda a, b: F.gelu(a, approximate="tanh") * b, [ROWS, ROWS], []),
    "softmax.LigerSoftmaxFunction": (lambda x: x.softmax(-1), [ROWS], []),
    "cross_entropy.LigerCrossEntropyFunction": (F.cross_entropy, [ROWS], [TARGET, None]),
    "fused_linear_cross_entropy.LigerFusedLinearCrossEntropyFunction": (
        lambda x, w, target: F.cross_entropy(x @ w.T, target),
        [(6, 4), (40, 4)],
        [TARGET],
    ),
}


def outputs_and_gradients(function, inputs, rest):
    leaves = [x.clone().requires_grad_() for x in inputs]
    outputs = function(*(leaf.clone() for leaf in leaves), *rest)
    outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
    results = [y.detach().clone() for y in outputs]
    upstream = [(torch.arange(y.numel()) % 5 - 1.5).reshape(y.shape).to(y.dtype) for y in outputs]
    return [*results, *torch.autograd.grad(outputs, leaves, upstream)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", LIGER)
def test_liger_runs_forward_and_backward(name, dtype):
    pytest.importorskip("liger_kernel")
    reference, shapes, rest = LIGER[name]
    seeded = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=seeded).to(dtype) for shape in shapes]
    module, function = name.split(".")
    with posing_as_cuda(), counted_launches() as counts:
        function = getattr(importlib.import_module(f"liger_kernel.ops.{module}"), function)
        actual = outputs_and_gradients(function.apply, inputs, rest)
    assert counts["triton-interpreter"]
    expected = outputs_and_gradients(reference, [x.double() for x in inputs], rest)
    for got, exact in zip(actual, expected, strict=True):
        assert (got.double() - exact).norm() <= 4 * torch.finfo(dtype).eps * exact.norm()
