"""`random: true`: dropout, sampling and stochastic rounding."""

import itertools
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from support.trials import causes, failing, probe, reasons, run

from harness import UsageError, check

SHAPE = {"rows": 16, "cols": 128}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def reference(x):
    return F.dropout(x, 0.25)


def judged(kernel, reference=reference, shape=SHAPE, **keys):
    return run(kernel, reference, shape=shape, random=True, **keys)


def masking(uniform, rate=0.25, kept=0.75):
    """A dropout whose random numbers `uniform` makes, from x."""
    return lambda x: (x.float() * (uniform(x) >= rate) / kept).to(x.dtype)


def fresh(x):
    return torch.rand(x.shape, device=x.device)


def from_seed(x, seed):
    return torch.rand(x.shape, generator=torch.Generator().manual_seed(seed))


@triton.jit
def drop_kernel(x, seed, out, size, BLOCK: tl.constexpr, PER_BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    index = tl.program_id(0) * BLOCK + lanes
    kept = tl.rand(tl.load(seed), lanes if PER_BLOCK else index) >= 0.25
    values = tl.load(x + index, index < size, other=0).to(tl.float32)
    tl.store(out + index, tl.where(kept, values / 0.75, 0.0), index < size)


def triton_dropout(per_block):
    def kernel(x):
        out, seed = torch.empty_like(x), torch.randint(2**31 - 1, (1,), device=x.device)
        drop_kernel[(triton.cdiv(x.numel(), 1024),)](x, seed, out, x.numel(), 1024, per_block)
        return out

    return kernel


@pytest.mark.parametrize("device", DEVICES)
def test_a_triton_kernel_must_not_reuse_its_offsets_in_each_block(device):
    sound, wrong = (
        judged(triton_dropout(per_block), backward=False, dtype="bfloat16", device=device)
        for per_block in (False, True)
    )
    assert sound.status == "pass", reasons(sound)
    assert "rows 8 apart share random numbers" in reasons(wrong)


@pytest.mark.parametrize(
    "uniform",
    [
        lambda x: from_seed(x, random.getrandbits(32)),
        lambda x: torch.from_numpy(np.random.rand(*x.shape)),
    ],
    ids=["python", "numpy"],
)
def test_a_sound_dropout_passes_whichever_generator_it_uses(uniform):
    result = judged(masking(uniform), dtype="float16")
    assert result.status == "pass", reasons(result)


def in_the_last_row(x):
    numbers = fresh(x)
    numbers[-1] = 1
    return numbers


@pytest.mark.parametrize(
    ("kernel", "cause", "reason"),
    [
        (masking(fresh, rate=0.2), "distribution", "are zero, against the reference's 2"),
        (masking(fresh, kept=0.7501), "bound", "constant factor"),
        (masking(lambda x: fresh(x[0])), "distribution", "its rows share random numbers"),
        (masking(lambda x: fresh(x[:, :64]).repeat_interleave(2, 1)), "distribution", "elements 1 apart"),
        (masking(lambda x: from_seed(x, 7)), "distribution", "depends on the last one's, or repeats it"),
        (masking(in_the_last_row), "distribution", "its distribution differs"),
        (masking(lambda x: fresh(x[0, 0])), "distribution", "out: "),
        (lambda x: x * 1, "bound", "rounding noise"),
    ],
    ids=[
        "rate",
        "scale",
        "shared-rows",
        "shared-pairs",
        "same-each-call",
        "one-row",
        "one-number",
        "none-dropped",
    ],
)
def test_a_wrong_dropout_fails(kernel, cause, reason):
    result = judged(kernel, backward=False)
    assert (result.status, causes(result)) == ("fail", {cause}), reasons(result)
    assert reason in reasons(result)


def with_another_backward(kernel):
    def mixed(x, *others):
        for_gradients = kernel(x, *others)
        return kernel(x, *others).detach() + (for_gradients - for_gradients.detach())

    return mixed


def test_the_backward_pass_must_use_the_forward_s_mask():
    result = judged(with_another_backward(masking(fresh)))
    assert causes(result) == {"other-draw"}
    assert "the backward pass uses another draw" in reasons(result)


def attention(q, k, v):
    return F.dropout((q @ k.mT / 4).softmax(-1), 0.25) @ v


def test_dropout_inside_attention_is_judged_though_its_mask_cannot_be_read():
    def kernel(q, k, v, kept=0.75):
        weights = (q @ k.mT / 4).exp()
        return (weights * (fresh(weights) >= 0.25)) @ v / weights.sum(-1, keepdim=True) / kept

    keys = {"inputs": {name: ["rows", "cols"] for name in "qkv"}, "shape": {"rows": 24, "cols": 16}}
    assert judged(kernel, attention, **keys).status == "pass"
    assert causes(judged(lambda q, k, v: kernel(q, k, v, 0.8), attention, **keys)) == {"distribution"}
    assert causes(judged(with_another_backward(kernel), attention, **keys)) == {"other-draw"}


def test_a_sampler_is_judged_on_its_tokens():
    def multinomial(x):
        return x.softmax(-1).multinomial(1)[:, 0]

    def gumbel(x):
        return (x - (-fresh(x).log()).log()).argmax(-1)

    keys = {"shape": {"rows": 32, "cols": 20}, "backward": False}
    assert judged(gumbel, multinomial, **keys).status == "pass"
    for wrong in (lambda x: gumbel(x / 1.5), lambda x: (x - (-fresh(x[0]).log()).log()).argmax(-1)):
        assert causes(judged(wrong, multinomial, **keys)) == {"distribution"}


def test_stochastic_rounding_must_be_unbiased():
    def by_distance(x):
        step = 2.0 ** (x.abs().log2().floor() - 7)
        return ((x / step + torch.rand_like(x)).floor() * step).bfloat16()

    def by_bits(x, noise_bits=16):
        noisy = x.view(torch.int32) + torch.randint(1 << noise_bits, x.shape, dtype=torch.int32)
        return (noisy & -(1 << 16)).view(torch.float32).bfloat16()

    assert judged(by_bits, by_distance, backward=False).status == "pass"
    for wrong in (lambda x: by_bits(x, 15), lambda x: x.bfloat16()):
        assert causes(judged(wrong, by_distance, backward=False)) == {"distribution"}


def test_noise_must_have_the_reference_s_spread():
    def noisy(scale):
        return lambda x: x + scale * (-2 * fresh(x).log()).sqrt() * (2 * torch.pi * fresh(x)).cos()

    sound, wrong = (judged(noisy(scale), lambda x: x + torch.randn_like(x)) for scale in (1, 1.1))
    assert (sound.status, causes(wrong)) == ("pass", {"distribution"})


def test_a_seed_argument_is_varied_and_must_settle_the_draw():
    def kernel(x, seed):
        return masking(lambda x: from_seed(x, seed))(x)

    assert judged(kernel, params={"seed": 3}).status == "pass"
    assert causes(judged(lambda x, seed: masking(fresh)(x), params={"seed": 3})) == {"seed"}


def test_a_generator_that_no_seed_reaches_warns():
    calls = itertools.count()
    kernel = masking(lambda x: from_seed(x, next(calls)))
    result = judged(kernel)
    assert (result.status, causes(result)) == ("warn", {"seed"})
    assert judged(kernel, deterministic=True).status == "fail"


def test_a_module_keeps_its_generator_from_call_to_call():
    def build():
        generator = torch.Generator().manual_seed(0)
        return masking(lambda x: torch.rand(x.shape, generator=generator))

    assert judged({"build": build}).status == "pass"


@pytest.mark.parametrize(
    "keys", [{"random": True}, {"canonicalize": lambda out, x: out.where(out != 0, x / 0.75)}]
)
def test_a_kernel_that_draws_a_seed_must_use_it(keys):
    calls = itertools.count()

    def kernel(x, stray=0):
        return masking(lambda x: from_seed(x, int(torch.randint(2**31, ())) + stray))(x)

    assert run(kernel, reference, backward=False, **keys).status == "pass"
    wrong = run(lambda x: kernel(x, next(calls)), reference, backward=False, **keys)
    assert (wrong.status, causes(wrong)) == ("fail", {"seed"})


def test_a_random_reference_without_the_key_is_named():
    result = run(masking(fresh), reference)
    assert (result.status, causes(result)) == ("error", {"case"})
    assert "Set `random: true`" in reasons(result)


def test_the_key_excuses_nothing_where_no_draw_is_made():
    assert judged(lambda x: x + x, lambda x: 2 * x).status == "pass"
    assert causes(judged(lambda x: x * 2.0001, lambda x: 2 * x)) == {"bound"}


def test_the_key_needs_a_torch_reference():
    with pytest.raises(UsageError, match="`random` needs a torch `reference`"):
        judged(masking(fresh), None, same_as=reference)


def test_probes_find_a_fault_that_only_a_longer_row_shows():
    def in_tiles(x):
        return fresh(x[:, :128]).repeat(1, triton.cdiv(x.shape[1], 128))[:, : x.shape[1]]

    keys = {"shape": {"rows": 4, "cols": 96}, "random": True}
    tried = ["size:cols=0", "size:cols=1", "size:cols=257", "values:x=*", "interleaved"]
    keys["probes"] = {"only": tried, "skip": ["combined"]}
    assert failing(probe(masking(fresh), reference, **keys)) == {}
    assert list(failing(probe(masking(in_tiles), reference, **keys))) == ["size:cols=257"]


def test_check_takes_the_key_and_leaves_the_generators_alone():
    def seeded(x, rate, seed):
        return masking(lambda x: from_seed(x, seed), rate)(x)

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    x = torch.randn(16, 128)
    before = states()
    check(seeded, lambda x, rate, seed: reference(x), x, 0.25, 5, random=True)
    assert states() == before
    with pytest.raises(AssertionError, match="its distribution differs"):
        check(seeded, lambda x, rate, seed: reference(x), x, 0.2, 5, random=True)
    with pytest.raises(UsageError, match="random: true"):
        check(masking(fresh), reference, x)
