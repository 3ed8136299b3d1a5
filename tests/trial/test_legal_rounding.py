"""Rounding that tensor cores force is legal, although the reference has no product to show it."""

import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import on_both_devices
from support.trials import causes, maths_of, reasons, run, verdict_of

WIDTH = 16
INPUTS = {
    "keys": {"shape": ["steps", WIDTH]},
    "values": {"shape": ["steps", WIDTH]},
    "gates": {"shape": ["steps"], "dtype": "float32", "init": "uniform", "low": 0.2, "high": 1},
}


def recurrent(keys, values, gates):
    state = keys.new_zeros(WIDTH, WIDTH, dtype=torch.float32)
    for key, value, gate in zip(keys.float(), values.float(), gates, strict=True):
        state = state + (gate * key)[:, None] * value
    return state


def judged(kernel, device="cpu", dtype="bfloat16", reference=recurrent, steps=32, inputs=INPUTS, **keys):
    return run(kernel, reference, inputs, {"steps": steps}, dtype, device=device, backward=False, **keys)


@triton.jit
def _gate(keys, gates, out, STEPS: tl.constexpr, WIDTH: tl.constexpr):
    steps = tl.arange(0, STEPS)[:, None]
    at = steps * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.load(keys + at) * tl.load(gates + steps))


@triton.jit
def _absorb(keys, values, gates, state, STEPS: tl.constexpr, WIDTH: tl.constexpr, OPERANDS: tl.constexpr):
    steps, channels = tl.arange(0, STEPS)[:, None], tl.arange(0, WIDTH)
    key, value = tl.load(keys + steps * WIDTH + channels), tl.load(values + steps * WIDTH + channels)
    if gates is not None:
        key = key * tl.load(gates + steps)
    cells = state + channels[:, None] * WIDTH + channels
    tl.store(cells, tl.load(cells) + tl.dot(key.to(OPERANDS).T, value.to(OPERANDS)))


def fused(operands=tl.bfloat16, state_dtype=torch.float32, chunk=32):
    def kernel(keys, values, gates):
        state = keys.new_zeros(WIDTH, WIDTH, dtype=state_dtype)
        for parts in zip(keys.split(chunk), values.split(chunk), gates.split(chunk), strict=True):
            _absorb[(1,)](*parts, state, chunk, WIDTH, operands)
        return state.float()

    return kernel


def staged(keys, values, gates):
    gated, state = torch.empty_like(keys), keys.new_zeros(WIDTH, WIDTH, dtype=torch.float32)
    _gate[(1,)](keys, gates, gated, len(keys), WIDTH)
    _absorb[(1,)](gated, values, None, state, len(keys), WIDTH, tl.bfloat16)
    return state


def in_torch(operands=torch.bfloat16, state_dtype=torch.float32, chunk=32):
    def kernel(keys, values, gates):
        gated = (keys * gates[:, None]).to(operands)
        state = keys.new_zeros(WIDTH, WIDTH, dtype=state_dtype)
        for key, value in zip(gated.split(chunk), values.split(chunk), strict=True):
            state += key.float().T @ value.float()
        return state.float()

    return kernel


@on_both_devices
@pytest.mark.parametrize("kernel", [fused(), staged, in_torch()], ids=["operands", "stored", "torch"])
def test_operands_may_be_rounded_on_their_way_to_a_product(kernel, device):
    right = judged(kernel, device)
    assert (right.status, maths_of(right)) == ("pass", ("pass", "")), reasons(right)
    wrong = judged(lambda keys, values, gates: kernel(keys, values, gates + 1e-4), device)
    assert (verdict_of(wrong), causes(wrong)) == (("pass", ""), {"maths"})


@on_both_devices
@pytest.mark.parametrize("chunked", [fused, in_torch])
def test_a_state_may_not_be_kept_in_16_bits(chunked, device):
    def reference(keys, values, gates):
        return ((keys.float() * gates[:, None])[:, :, None] * values.float()[:, None]).sum(0)

    keys = {"device": device, "reference": reference, "steps": 512}
    assert (right := judged(chunked(chunk=16), **keys)).status == "pass", reasons(right)
    wrong = judged(chunked(state_dtype=torch.bfloat16, chunk=16), **keys)
    assert verdict_of(wrong) == ("fail", "precision"), reasons(wrong)


@on_both_devices
@pytest.mark.parametrize(
    ("kernel", "arithmetic"),
    [(fused(tl.float32), "tf32"), (fused(tl.bfloat16), "bfloat16"), (in_torch(), "bfloat16")],
    ids=["tf32", "bfloat16", "torch-bfloat16"],
)
def test_operands_narrower_than_the_inputs_must_be_declared(kernel, arithmetic, device):
    assert verdict_of(judged(kernel, device, "float32")) == ("fail", "precision")
    declared = judged(kernel, device, "float32", arithmetic=arithmetic)
    assert declared.status == "pass", reasons(declared)


def test_tf32_does_not_cover_bfloat16():
    assert verdict_of(judged(fused(tl.bfloat16), dtype="float32", arithmetic="tf32")) == ("fail", "precision")


def test_declared_arithmetic_excuses_no_wrong_maths():
    def kernel(keys, values, gates):
        return fused()(keys, values, gates + 1e-4)

    assert causes(judged(kernel, dtype="float32", arithmetic="bfloat16")) == {"maths"}
