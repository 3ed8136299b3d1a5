"""A script with no main guard, whose kernels are of every kind."""

import argparse
import dataclasses
import os
import signal
import sys
from pathlib import Path

import torch

print("Triton came with torch:", "triton" in sys.modules)

# ruff: noqa: E402
import triton
import triton.language as tl
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--block", type=int, required=True)
parser.add_argument("--die", action="store_true")
options = parser.parse_args()


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


configs = [triton.Config({"BLOCK": size}) for size in (32, 64)]
tuned_add = triton.autotune(configs, ["n"], do_bench=lambda run, quantiles: run() or [0.0] * 3)(add_kernel)


def add(x, y):
    x = x.contiguous()
    out = torch.empty_like(x)
    add_kernel[(triton.cdiv(x.numel(), options.block),)](x, y.contiguous(), out, x.numel(), options.block)
    return out


def decay_and_add(total, x, *, rate):
    total.mul_(rate)
    add_kernel[(1,)](total, x, total, x.numel(), 128)


class Shift(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(4, 16))

    def forward(self, x):
        out = torch.empty_like(x)
        add_kernel[(1,)](x, self.bias, out, 64, 64)
        return out


@dataclasses.dataclass
class Config:
    scale: float
    bias: torch.Tensor


class Square(torch.autograd.Function):
    """Its second result takes no gradient, and its backward pass works in its saved input."""

    @staticmethod
    def forward(ctx, x, config):
        ctx.save_for_backward(x)
        ctx.scale = config.scale
        return config.scale * x * x + config.bias, x.sum(-1)

    @staticmethod
    def backward(ctx, upstream, unused):
        return ctx.saved_tensors[0].data.mul_(2 * ctx.scale) * upstream, None


class WrongSine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        return upstream.roll(1, 0) * ctx.saved_tensors[0].cos()  # right for the gradient of a sum


class Fatal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        os.kill(os.getpid(), signal.SIGKILL)


@torch.library.custom_op("captured_training::softmax", mutates_args=())
def softmax(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1)


def softmax_backward(ctx, upstream):
    terms, gradient = ctx.out * upstream, torch.empty_like(ctx.out)
    add_kernel[(1,)](terms, -ctx.out * terms.sum(-1, keepdim=True), gradient, 64, 64)
    return gradient


softmax.register_autograd(
    softmax_backward,
    setup_context=lambda ctx, inputs, output: setattr(ctx, "out", output.detach()),
)


def times(factor):
    class Closure(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * factor

    class Local(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 3

    return lambda x: Closure.apply(Local.apply(x))


with Path("runs.txt").open("a") as runs:
    runs.write("ran\n")
torch.manual_seed(0)
x, wide = torch.randn(4, 16, requires_grad=True), torch.randn(4, 48)
weights = add(wide[:, 16:32], x.detach())
if options.die:
    Fatal.apply(x)
for step in range(20):
    decay_and_add(weights, x.detach(), rate=1 / (step + 2))
tuned_add[lambda meta: (64 // meta["BLOCK"],)](weights, weights, doubled := torch.zeros(4, 16), 64)
config = Config(0.75, torch.randn(16))
squares = checkpoint(lambda x: Square.apply(x + 1, config)[0], x, use_reentrant=False)
((squares + softmax(x)) * weights).sum().backward()
WrongSine.apply(x).sum().backward()
print(x.grad.sum().item(), times(2)(Shift()(doubled)).sum().item(), torch.rand(1).item())
sys.exit(7)
