"""Ops that are not in the catalogue, as people write them, each with sound and faulty stand-ins for a kernel.

The stand-ins are plain torch, so that the verdict can be tried on many ops in little time.
"""

import math
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F


@dataclass
class Op:
    reference: object
    inputs: dict
    shape: dict
    sound: dict = field(default_factory=dict)
    faulty: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)


def fused(function):
    """float32 inside and one rounding at the end, as a fused kernel works."""

    def kernel(*args):
        dtype = next(arg.dtype for arg in args if arg.is_floating_point())
        result = function(*(arg.float() if arg.is_floating_point() else arg for arg in args))
        results = result if isinstance(result, tuple) else (result,)
        return tuple(item.to(dtype) if item.is_floating_point() else item for item in results)

    return kernel


def matrix(**more):
    return {"shape": ["rows", "cols"], **more}


def vector(**more):
    return {"shape": ["cols"], **more}


def recurrence(x, decay, carry=lambda state: state):
    state, states = torch.zeros_like(x[:, 0]), []
    for step in range(x.shape[1]):
        state = carry(decay[:, step] * state + x[:, step])
        states.append(state)
    return torch.stack(states, 1)


def adam(p, g, v, eps=1e-8, correction=1 - 0.999**10):
    v = 0.999 * v + 0.001 * g * g
    return p - 0.01 * g / ((v / correction).sqrt() + eps), v


def llama_norm(x, residual, weight):
    total = x + residual
    wide = total.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype), total


def rotate(x, rounded=lambda angles: angles):
    half = x.shape[-1] // 2
    angles = rounded(
        torch.arange(len(x)).float()[:, None] * 37 * 10000 ** -(torch.arange(half).float() / half)
    )
    first, second = x.float().chunk(2, -1)
    rotated = [first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()]
    return torch.cat(rotated, -1).to(x.dtype)


def route(x, renormalise=True):
    weights, experts = x.float().softmax(-1).topk(2)
    return (weights / weights.sum(-1, keepdim=True) if renormalise else weights).to(x.dtype), experts


def quantise(x, levels=127, to_integer=torch.round):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-12) / levels
    return to_integer(x.float() / scale).to(torch.int8), scale


def group_norm(x, weight, unbiased=False):
    groups = x.reshape(len(x), 2, -1)
    centred = groups - groups.mean(-1, keepdim=True)
    variance = centred.square().sum(-1, keepdim=True) / (groups.shape[-1] - unbiased)
    return (centred * (variance + 1e-5).rsqrt()).view_as(x) * weight


def unfolded_conv(x, weight):
    return (F.pad(x, (2, 0)).unfold(-1, 3, 1) * weight).sum(-1)


ROWS = {"rows": 24, "cols": 96}
EVEN = {"dims": {"cols": {"multiple_of": 2, "min": 2}}}

OPS = {
    "mish": Op(
        lambda x: F.mish(x),
        {"x": matrix()},
        ROWS,
        {"steps": fused(lambda x: x * torch.tanh(F.softplus(x)))},
        {"early_threshold": fused(lambda x: x * torch.tanh(F.softplus(x, threshold=1)))},
    ),
    "soft_cap": Op(
        lambda x: 5 * torch.tanh(x / 5),
        {"x": matrix(std=4)},
        ROWS,
        {"sigmoid": fused(lambda x: 10 * torch.sigmoid(x * 0.4) - 5)},
        {"straight_through": fused(lambda x: x + (5 * torch.tanh(x / 5) - x).detach())},
    ),
    "log_sum_exp": Op(
        lambda x: x.logsumexp(-1),
        {"x": matrix()},
        ROWS,
        {
            "base_two": fused(
                lambda x: (
                    torch.log2(torch.exp2((x - x.amax(-1, True).detach()) / math.log(2)).sum(-1))
                    * math.log(2)
                    + x.amax(-1).detach()
                )
            )
        },
        {"drops_last": fused(lambda x: x[:, :-1].logsumexp(-1))},
    ),
    "row_maximum": Op(
        lambda x: x.amax(-1),
        {"x": matrix()},
        ROWS,
        {"negated": lambda x: -(-x).amin(-1)},
        {"absolute": lambda x: x.abs().amax(-1)},
    ),
    "total": Op(
        lambda x: x.sum(),
        {"x": matrix(mean=0.5)},
        ROWS,
        {"rows_first": fused(lambda x: x.sum(1).flip(0).sum())},
        {"drops_a_row": fused(lambda x: x[1:].sum())},
    ),
    "prefix_sum": Op(
        lambda x: x.cumsum(-1),
        {"x": matrix()},
        ROWS,
        {"one_by_one": fused(lambda x: recurrence(x, torch.ones_like(x)))},
        {"exclusive": fused(lambda x: x.cumsum(-1) - x)},
        {"dims": {"cols": {"min": 1, "max": 300}}},
    ),
    "recurrence": Op(
        lambda x, decay: recurrence(x.float(), decay.float()).to(x.dtype),
        {"x": matrix(), "decay": matrix(init="uniform", low=0.9)},
        {"rows": 24, "cols": 40},
        {"fused": fused(recurrence)},
        {"detached_state": fused(lambda x, decay: recurrence(x, decay, torch.Tensor.detach) + 0 * x)},
        {"dims": {"cols": {"max": 70}}},
    ),
    "kl_divergence": Op(
        lambda x, y: F.kl_div(x.log_softmax(-1), y.softmax(-1), reduction="batchmean"),
        {"x": matrix(), "y": matrix(requires_grad=False)},
        ROWS,
        {
            "steps": fused(
                lambda x, y: (
                    (y.softmax(-1) * (y.log_softmax(-1).clamp(min=-1e30) - x.log_softmax(-1))).sum() / len(x)
                )
            )
        },
        {
            "reversed": fused(
                lambda x, y: (x.softmax(-1) * (x.log_softmax(-1) - y.log_softmax(-1))).sum() / len(x)
            )
        },
    ),
    "cosine": Op(
        lambda x, y: F.cosine_similarity(x, y),
        {"x": matrix(), "y": matrix()},
        ROWS,
        {
            "one_pass": fused(
                lambda x, y: (
                    (x * y).sum(-1) / (x.norm(dim=-1).clamp(min=1e-8) * y.norm(dim=-1).clamp(min=1e-8))
                )
            )
        },
        {"constant_norm": fused(lambda x, y: (x * y).sum(-1) / (x.norm(dim=-1) * y.norm(dim=-1)).detach())},
    ),
    "adam": Op(
        lambda p, g, v: adam(p, g, v),
        {"p": matrix(std=0.02), "g": matrix(), "v": matrix(init="uniform")},
        ROWS,
        {"fused": fused(adam)},
        {"wrong_step": fused(lambda p, g, v: adam(p, g, v, correction=1 - 0.999**40))},
        {"backward": False},
    ),
    "residual_norm": Op(
        llama_norm,
        {"x": matrix(), "residual": matrix(), "weight": vector()},
        ROWS,
        {"fused": fused(llama_norm), "as_written": llama_norm},
        {
            "norms_before_adding": lambda x, residual, weight: (
                llama_norm(x, 0 * residual, weight)[0],
                x + residual,
            )
        },
    ),
    "rotary_angles": Op(
        lambda x: rotate(x),
        {"x": matrix()},
        ROWS,
        {"float32": lambda x: rotate(x)},
        {"narrow_angles": lambda x: rotate(x, lambda angles: angles.half().float())},
        EVEN,
    ),
    "router": Op(
        lambda x: route(x),
        {"x": matrix()},
        {"rows": 200, "cols": 16},
        {"logits_first": fused(lambda x: (x.topk(2).values.softmax(-1), x.topk(2).indices))},
        {"not_renormalised": lambda x: route(x, renormalise=False)},
        {"dims": {"cols": {"min": 2}}},
    ),
    "int8_rows": Op(
        lambda x: quantise(x),
        {"x": matrix()},
        ROWS,
        {
            "reciprocal": lambda x: (
                (x.float() * quantise(x)[1].reciprocal()).round().to(torch.int8),
                quantise(x)[1],
            )
        },
        {"truncates": lambda x: quantise(x, to_integer=torch.trunc), "levels": lambda x: quantise(x, 126)},
        {"backward": False},
    ),
    "clamped_gate": Op(
        lambda x, y: x.clamp(-1.3, 1.3) * torch.sigmoid(y),
        {"x": matrix(), "y": matrix()},
        ROWS,
        {"fused": fused(lambda x, y: x.clamp(-1.3, 1.3) * torch.sigmoid(y))},
        {
            "scaled_gradient": fused(
                lambda x, y: (x + 0.04 * (x - x.detach())).clamp(-1.3, 1.3) * torch.sigmoid(y)
            )
        },
    ),
    "group_norm": Op(
        lambda x, weight: F.group_norm(x, 2, weight),
        {"x": matrix(), "weight": vector()},
        {"rows": 24, "cols": 32},
        {"steps": fused(group_norm)},
        {"unbiased": fused(lambda x, weight: group_norm(x, weight, unbiased=True))},
        EVEN,
    ),
    "causal_conv": Op(
        lambda x, weight: F.conv1d(F.pad(x, (2, 0))[None], weight, groups=len(x))[0],
        {"x": matrix(), "weight": {"shape": ["rows", 1, 3]}},
        ROWS,
        {"unfolded": fused(unfolded_conv)},
        {"flipped": fused(lambda x, weight: unfolded_conv(x, weight.flip(-1)))},
        {"dims": {"rows": {"max": 300}}},
    ),
    "segment_sum": Op(
        lambda x, ids: x.new_zeros(4, x.shape[1]).index_add(0, ids, x),
        {"x": matrix(), "ids": {"shape": ["rows"], "dtype": "int64", "init": "randint", "high": 4}},
        ROWS,
        {"one_hot": fused(lambda x, ids: (ids == torch.arange(4)[:, None]).float() @ x)},
        {"last_wins": lambda x, ids: x.new_zeros(4, x.shape[1]).index_copy(0, ids, x)},
    ),
    "low_rank": Op(
        lambda x, down, up: x + 2 * (x @ down) @ up,
        {"x": matrix(), "down": {"shape": ["cols", 8], "std": 0.1}, "up": {"shape": [8, "cols"]}},
        ROWS,
        {
            "fused": fused(lambda x, down, up: x + (x @ down) @ (2 * up)),
            "steps": lambda x, down, up: (x @ down * 2) @ up + x,
        },
        {"no_residual_gradient": fused(lambda x, down, up: x.detach() + 2 * (x @ down) @ up)},
    ),
    "binary_entropy": Op(
        lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"),
        {"x": matrix(std=3), "y": matrix(init="uniform", requires_grad=False)},
        ROWS,
        {"softplus": fused(lambda x, y: F.softplus(x) - x * y)},
        {"smoothed": fused(lambda x, y: F.softplus(x) - x * (0.9 * y + 0.05))},
    ),
}
