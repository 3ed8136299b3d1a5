"""Faults in a bfloat16 flash attention, most of them smaller than its rounding."""

import math

import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import on_both_devices
from support.trials import causes, maths_of, reasons, row_of, run

TOKENS, WIDTH, WINDOW, CAP, TILE = 508, 128, 480, 50.0, 128
INPUTS = {name: {"shape": ["tokens", "width"]} for name in "qkv"}


@triton.jit
def _flash(
    queries,
    keys,
    values,
    out,
    tokens,
    counted_keys,
    window,
    scale,
    cap,
    log2_e,
    epsilon,
    IS_CAPPED: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
):
    query_at = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    channels = tl.arange(0, WIDTH)[None, :]
    query = tl.load(queries + query_at * WIDTH + channels, query_at < tokens, 0.0)
    peak = tl.full((TILE, 1), -1e20, tl.float32)
    mass = tl.zeros((TILE, 1), tl.float32)
    mixed = tl.zeros((TILE, WIDTH), tl.float32)
    for tile in range(tl.cdiv(tokens, TILE)):
        key_at = tile * TILE + tl.arange(0, TILE)
        offsets, exists = key_at[:, None] * WIDTH + channels, key_at[:, None] < tokens
        key, value = tl.load(keys + offsets, exists, 0.0), tl.load(values + offsets, exists, 0.0)
        logits = scale * tl.dot(query, key.T)
        if IS_CAPPED:
            logits = cap - 2 * cap / (tl.exp(2 * logits / cap) + 1)
        is_seen = (key_at[None, :] < counted_keys) & (key_at[None, :] > query_at - window)
        logits = tl.where(is_seen, logits * log2_e, float("-inf"))
        higher = tl.maximum(peak, tl.max(logits, 1, keep_dims=True))
        weights, fade = tl.exp2(logits - higher), tl.exp2(peak - higher)
        mass = fade * mass + tl.sum(weights, 1, keep_dims=True)
        mixed = tl.dot(weights.to(value.dtype), value, fade * mixed)
        peak = higher
    tl.store(out + query_at * WIDTH + channels, mixed / (mass + epsilon), query_at < tokens)


def flash(q, k, v, **changes):
    assert q.dtype == torch.bfloat16
    settings = {
        "counted_keys": len(k),
        "window": WINDOW,
        "scale": 1 / math.sqrt(WIDTH),
        "cap": CAP,
        "log2_e": math.log2(math.e),
        "epsilon": 0.0,
        "IS_CAPPED": True,
    }
    out = torch.empty_like(q)
    _flash[(triton.cdiv(len(q), TILE),)](q, k, v, out, len(q), WIDTH=WIDTH, TILE=TILE, **settings | changes)
    return out


def attention(q, k, v):
    logits = CAP * (q.float() @ k.float().T / math.sqrt(WIDTH) / CAP).tanh()
    too_old = torch.ones_like(logits, dtype=torch.bool).tril(-WINDOW)
    return (logits.masked_fill(too_old, -math.inf).softmax(-1) @ v.float()).to(v.dtype)


def judged(device, **changes):
    def kernel(q, k, v):
        return flash(q, k, v, **changes)

    shape = {"tokens": TOKENS, "width": WIDTH}
    return run(kernel, attention, INPUTS, shape, "bfloat16", device=device, backward=False)


FAULTS = {
    "window off by one": {"window": WINDOW + 1},
    "soft cap ignored": {"IS_CAPPED": False},
    "another cap": {"cap": 30.0},
    "one padded key counted": {"counted_keys": TOKENS + 1},
    "all padded keys counted": {"counted_keys": 4 * TILE},
    "epsilon in the divisor": {"epsilon": 0.01},
    "log2(e) to three digits": {"log2_e": 1.44},
    "scale from a wider head": {"scale": 1 / math.sqrt(WIDTH + 1)},
}


@on_both_devices
def test_the_sound_kernel_passes(device):
    result = judged(device)
    assert (result.status, maths_of(result)) == ("pass", ("pass", "")), reasons(result)
    assert row_of(result, against="unrounded").stats.rel_rms < 1e-7 < row_of(result).stats.rel_rms


@on_both_devices
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_for_its_maths_as_declared(fault, device):
    result = judged(device, **FAULTS[fault])
    assert (result.status, maths_of(result), causes(result)) == ("fail", ("fail", "maths"), {"maths"})
