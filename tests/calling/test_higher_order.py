"""Higher-order ops as the kernel and as the reference: right ones pass, and wrong ones are caught."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch.nn.attention.flex_attention import flex_attention

import harness

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def flex(q, k, v):
    return flex_attention(q, k, v, lambda score, b, h, row, column: score.where(row >= column, -torch.inf))


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def cond(x):
    return torch.cond(x.sum() > 0, lambda x: x.exp() * 1.1, lambda x: x.cos(), (x,))


def loop(x):
    return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), (torch.tensor(0), x))[1]


@triton.jit
def _double(x, out):
    tl.store(out + tl.arange(0, 8), 2 * tl.load(x + tl.arange(0, 8)))


def wrapped(x):
    out = torch.empty_like(x)
    torch.library.wrap_triton(_double)[(1,)](x, out)
    return out


OPS = {
    "flex_attention": (flex, causal, [(1, 2, 16, 16)] * 3, False),
    "cond": (cond, lambda x: x.exp() * 1.1, [(64,)], True),
    "while_loop": (loop, lambda x: x.sin().sin().sin(), [(64,)], False),
    "wrap_triton": (wrapped, lambda x: 2 * x, [(8,)], False),
}


@pytest.mark.parametrize("role", ["kernel", "reference"])
@pytest.mark.parametrize("name", OPS)
def test_it_is_checked_like_any_other_op(name, role):
    op, plain, shapes, backward = OPS[name]
    args = [torch.rand(shape, generator=torch.Generator().manual_seed(i)) for i, shape in enumerate(shapes)]
    order = 1 if role == "kernel" else -1
    rows = harness.check(*(op, plain)[::order], *args, backward=backward, strict=True).results[0].rows
    assert {row.status for row in rows} == {"pass"}
    assert {row.against for row in rows} == {"eager", "host", "unrounded"}
    with pytest.raises(AssertionError, match="times the rounding noise"):
        harness.check(*(op, lambda *args: plain(*args) * 1.001)[::order], *args, backward=backward)


def test_memory_that_a_branch_allocates_is_poisoned():
    def unwritten(x):
        return torch.cond(x.sum() > 0, torch.empty_like, torch.zeros_like, (x,))

    with pytest.raises(AssertionError, match="unwritten memory"):
        harness.check(unwritten, torch.zeros_like, torch.ones(8), backward=False)
