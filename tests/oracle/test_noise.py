import pytest
import torch
import torch.nn.functional as F
from support.trials import MATRIX, causes, reasons, run, with_backward


def around(mean, std=1):
    return {"x": {**MATRIX["x"], "mean": mean, "std": std}}


@pytest.mark.parametrize(("slip", "status"), [(0, "pass"), (1e-6, "fail")])
def test_a_kernel_gets_its_scalars_as_float32(slip, status):
    def kernel(x, beta):
        return (1 - torch.tensor(beta + slip, dtype=torch.float32)) * x

    assert run(kernel, lambda x, beta: (1 - beta) * x, params={"beta": 0.999}).status == status


def test_a_count_that_a_rounded_scalar_changes_hides_nothing():
    def reference(x, share):
        return x[:, : int(share * 10)].sum(-1)

    assert run(lambda x, share: reference(x, share) * 1.01, reference, params={"share": 0.7}).status == "fail"


def softplus(x):
    return x.clamp(min=0) + (1 + (-x.abs()).exp()).log()


@pytest.mark.parametrize(
    ("reference", "plain", "inputs"),
    [
        (F.logsigmoid, lambda x: -softplus(-x), around(10)),
        (F.elu, lambda x: torch.where(x > 0, x, x.exp() - 1), around(0, 0.001)),
        (F.mish, lambda x: x * softplus(x).tanh(), around(-10)),
    ],
)
def test_a_fused_function_gets_the_room_that_its_steps_would(reference, plain, inputs):
    for kernel, status in ((plain, "pass"), (lambda x: plain(x) + 1e-3, "fail")):
        assert run(kernel, lambda x: reference(x), inputs, backward=False).status == status


@pytest.mark.parametrize(("saved_as", "status"), [(torch.float32, "pass"), (torch.float16, "fail")])
def test_a_mean_saved_in_16_bits_shows_far_from_zero(saved_as, status):
    def reference(x):
        return F.layer_norm(x.float(), x.shape[-1:]).to(x.dtype)

    def backward(x, upstream):
        x, upstream = x.float(), upstream.float()
        scale = (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
        normal = (x - x.mean(-1, keepdim=True).to(saved_as)) * scale
        along = normal * (normal * upstream).mean(-1, keepdim=True)
        return ((upstream - upstream.mean(-1, keepdim=True) - along) * scale).half()

    result = run(with_backward(reference, backward), reference, around(1000), dtype="float16")
    assert result.status == status, reasons(result)


def test_a_float32_loss_is_excused_16_bit_steps_only_if_the_reference_takes_them():
    def wide(x):
        return x.float().logsumexp(-1).mean()

    def narrow(x):
        return x.logsumexp(-1).float().mean()

    def verdict(kernel, reference):
        return run(kernel, reference, dtype="bfloat16", backward=False)

    assert verdict(wide, wide).status == "pass"
    assert verdict(lambda x: wide(x) * 1.004, wide).status == "fail"
    assert "a step rounded to bfloat16" in reasons(verdict(narrow, wide))
    assert causes(verdict(lambda x: wide(x) * 1.004, narrow)) == {"as-eager"}
