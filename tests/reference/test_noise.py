import pytest
import torch
import torch.nn.functional as F
from support.trials import MATRIX, causes, reasons, run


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


def test_a_float32_loss_is_excused_16_bit_steps_only_if_the_reference_takes_them():
    def wide(x):
        return x.float().logsumexp(-1).mean()

    def narrow(x):
        return x.logsumexp(-1).float().mean()

    def verdict(kernel, reference):
        return run(kernel, reference, dtype="bfloat16", backward=False, unrounded=False)

    assert verdict(wide, wide).status == "pass"
    assert verdict(lambda x: wide(x) * 1.004, wide).status == "fail"
    assert "a step rounded to bfloat16" in reasons(verdict(narrow, wide))
    assert causes(verdict(lambda x: wide(x) * 1.004, narrow)) == {"as-eager"}
