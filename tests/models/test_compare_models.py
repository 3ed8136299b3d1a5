"""`harness.compare_models` names the module, and the op, at which two models part."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.trials import with_backward
from torch import nn

import harness

WIDTH = 16


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.rand(WIDTH) + 0.5), 1e-6

    def forward(self, x):
        return (x.float() * x.float().square().mean(-1, keepdim=True).add(self.eps).rsqrt()).to(
            x.dtype
        ) * self.weight


class FusedNorm(Norm):
    def forward(self, hidden):
        return F.rms_norm(hidden, [WIDTH], self.weight, self.eps)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = Norm(), nn.Linear(WIDTH, 24), nn.Linear(24, WIDTH)
        self.activation = F.gelu

    def forward(self, x):
        return x + self.down(self.activation(self.up(self.norm(x))))


def models(dtype=torch.bfloat16):
    """The candidate has the same weights, and rounds in other places."""
    torch.manual_seed(0)
    reference = nn.Sequential(Block(), Block()).to(dtype)
    candidate = copy.deepcopy(reference)
    for block in candidate:
        block.norm.__class__ = FusedNorm
    return candidate, reference, torch.randn(3, 5, WIDTH).to(dtype)


def parted(comparison):
    return [each.module for each in comparison.modules if each.direction]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_other_rounding_is_no_parting(dtype):
    comparison = harness.compare_models(*models(dtype))
    assert comparison and comparison.first is None, comparison
    assert list(comparison.to_frame().module[-3:]) == ["1", "(model)", "(end to end)"]


def test_a_narrower_candidate_is_held_to_its_own_dtype():
    _, reference, x = models(torch.float32)
    assert harness.compare_models(copy.deepcopy(reference).bfloat16(), reference, x)


def test_an_error_is_blamed_on_its_own_module_alone():
    candidate, reference, x = models()
    candidate[0].norm.eps = 1e-3
    comparison = harness.compare_models(candidate, reference, x)
    assert parted(comparison) == ["0.norm"]
    assert "first part at 0.norm, in the forward pass" in str(comparison)


def test_an_op_between_modules_is_named():
    candidate, reference, x = models()
    candidate[1].activation = lambda x: F.gelu(x, approximate="tanh")
    first = harness.compare_models(candidate, reference, x).first
    assert first.module == "1"
    assert first.reason.startswith("to_down:")
    assert first.op.startswith("gelu(approximate='tanh') at tests/models/test_compare_models.py:")


def test_a_wrong_gradient_is_met_from_the_end():
    candidate, reference, x = models()
    for block in candidate:
        block.activation = with_backward(F.gelu, lambda x, upstream: upstream * (1.702 * x).sigmoid()).apply
    comparison = harness.compare_models(candidate, reference, x)
    assert parted(comparison) == ["0", "1"]
    assert (comparison.first.module, comparison.first.direction) == ("1", "backward")
    assert comparison.first.op.startswith("Function")
    assert harness.compare_models(candidate, reference, x, backward=False)


def test_a_fused_module_is_compared_with_all_that_it_replaces():
    class Fused(Block):
        def forward(self, x):
            hidden = F.gelu(F.linear(self.norm(x), self.up.weight, self.up.bias.detach()))
            return x + self.down(hidden)

    candidate, reference, x = models()
    candidate[0].__class__ = Fused
    comparison = harness.compare_models(candidate, reference, x)
    assert "0.up" not in set(comparison.to_frame().module)
    assert parted(comparison) == ["0"]
    assert "grad.up_bias" in comparison.first.reason


def test_a_tensor_that_one_module_overwrites_under_another_shows_end_to_end():
    class InPlace(Norm):
        def forward(self, x):
            result = super().forward(x.clone())
            x.data.zero_()
            return result

    candidate, reference, x = models()
    candidate[1].norm.__class__ = InPlace
    assert parted(harness.compare_models(candidate, reference, x)) == ["(end to end)"]


def test_other_weights_are_named():
    candidate, reference, x = models()
    candidate[1].down.bias.data += 0.1
    first = harness.compare_models(candidate, reference, x).first
    assert first.module == "1.down"
    assert "different values in bias" in first.notes[0]


def test_models_inputs_and_generators_are_left_as_they_were():
    model, x = nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(inplace=True)), torch.randn(9, 4)
    before, given, state = copy.deepcopy(model), x.clone(), torch.get_rng_state()
    assert harness.compare_models(model, copy.deepcopy(model), x)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert torch.equal(x, given) and torch.equal(state, torch.get_rng_state())
    assert model[0].weight.grad is None and "_call_impl" not in vars(model[0])


def test_the_page_keeps_a_modules_name_as_text(tmp_path):
    candidate, reference = nn.Sequential(), nn.Sequential()
    candidate.add_module("<b>", nn.Tanh())
    reference.add_module("<b>", nn.Sigmoid())
    harness.compare_models(candidate, reference, torch.randn(4, 8)).to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "first part at &lt;b&gt;" in page
    assert "<b>" not in page


def test_a_function_is_refused():
    with pytest.raises(harness.UsageError, match="the reference must be a torch"):
        harness.compare_models(nn.Tanh(), torch.tanh, torch.ones(2))


def test_a_mask_in_another_form_and_a_missing_extra_result_do_not_hide_a_module():
    class Attention(nn.Module):
        def forward(self, x, mask):
            if mask.dtype == torch.bool:
                return F.scaled_dot_product_attention(x, x, x, mask, scale=self.scale), None
            weights = (x @ x.mT * self.scale + mask).softmax(-1)
            return weights @ x, weights

    class Layer(nn.Module):
        def __init__(self, is_fused, scale):
            super().__init__()
            self.attention, self.is_fused = Attention(), is_fused
            self.attention.scale = scale

        def forward(self, x):
            seen = torch.ones(5, 5, dtype=torch.bool).tril()
            return x + self.attention(x, seen if self.is_fused else torch.where(seen, 0, -torch.inf))[0]

    x = torch.randn(2, 5, 8, requires_grad=True)
    assert harness.compare_models(Layer(True, 0.25), Layer(False, 0.25), x)
    assert parted(harness.compare_models(Layer(True, 0.26), Layer(False, 0.25), x)) == ["attention"]


@pytest.mark.filterwarnings("ignore:.*(nested tensors|torch.jit)")
def test_scripted_modules_and_nested_tensors_are_taken():
    torch.manual_seed(0)
    reference, x = nn.Sequential(nn.Linear(8, 8)), torch.randn(2, 5, 8)
    candidate = nn.Sequential(torch.jit.script(copy.deepcopy(reference[0])))
    assert harness.compare_models(candidate, reference, x)
    candidate[0].bias.data += 1e-3
    assert parted(harness.compare_models(candidate, reference, x)) == ["0"]
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()
    padding = torch.arange(5).expand(2, 5) > 3
    assert harness.compare_models(encoder, encoder, x, src_key_padding_mask=padding, backward=False)
