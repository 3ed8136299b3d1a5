import functools

import pytest
import torch
import torch.nn.functional as F

from harness.calling.signatures import bind, call_by_name, names_taken
from harness.errors import UsageError

NAMES = {"x": "X", "weight": "W", "hidden": 64, "eps": 0.1, "dtype": "D"}


def bound(function, **given):
    return bind(function, NAMES, "kernel", ["x", "weight"], ["eps"], given)


class Classic(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b, offset=1, eps=0.0, in_place=True): ...


class WithSetup(torch.autograd.Function):
    @staticmethod
    def forward(a, b, eps): ...

    @staticmethod
    def setup_context(ctx, inputs, output): ...


class Layer(torch.nn.Module):
    def forward(self, a, b, *, eps): ...


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (lambda a, b: 0, ["X", "W"], {}),
        (lambda weight, x: 0, ["W", "X"], {}),
        (lambda weight, a, eps, hidden: 0, ["W", "X", 0.1, 64], {}),
        (lambda a, eps, b: 0, ["X", 0.1, "W"], {}),
        (lambda a, b, offset=1, eps=0, in_place=True: 0, ["X", "W"], {"eps": 0.1}),
        (lambda *tensors, **options: 0, ["X", "W"], {"eps": 0.1}),
        (lambda **options: 0, [], {"x": "X", "weight": "W", "eps": 0.1}),
        (functools.partial(lambda mode, a, b, *, dtype: 0, "fast"), ["X", "W"], {"dtype": "D"}),
        (Classic, ["X", "W", 1, 0.1], {}),
        (Classic.apply, ["X", "W", 1, 0.1], {}),
        (WithSetup, ["X", "W", 0.1], {}),
        (Layer(), ["X", "W"], {"eps": 0.1}),
        (torch.compile(Layer(), backend="eager"), ["X", "W"], {"eps": 0.1}),
        (torch.matmul, ["X", "W"], {"eps": 0.1}),
        (torch.ops.aten.mul.Tensor, ["X", "W"], {}),
    ],
)
def test_inputs_go_first_and_the_rest_by_name(function, args, kwargs):
    assert bound(function) == (args, kwargs)


def test_given_keywords_win_and_reach_an_autograd_function():
    assert bound(lambda a, b, eps: 0, eps=5, num_warps=4) == (["X", "W", 5], {"num_warps": 4})
    assert bound(Classic, in_place=False) == (["X", "W", 1, 0.1, False], {})


def test_a_name_that_the_case_lacks_is_refused():
    with pytest.raises(UsageError, match=r"kernel takes `scale`.*It has x, weight"):
        bound(lambda a, b, scale: 0)


def test_a_helper_gets_only_what_it_names():
    assert call_by_name(lambda hidden, unknown=1: (hidden, unknown), NAMES, "setup", ["x"]) == (64, 1)
    assert call_by_name(lambda *x: x, NAMES, "reference", ["x", "weight"]) == ("X", "W")


def test_a_reference_with_names_of_its_own_gets_the_inputs_in_order():
    names = {"logits": torch.zeros(2, 4), "target": torch.tensor([0, 3]), "reduction": "none"}
    assert call_by_name(F.cross_entropy, names, "reference", ["logits", "target"]).shape == (2,)


def test_the_names_that_a_function_takes():
    assert names_taken(WithSetup) == {"a", "b", "eps"}
    assert names_taken(torch.ops.aten.uniform_) == {"self", "from", "to", "generator"}
    assert names_taken(lambda x, **rest: 0) is None
    assert names_taken(torch.matmul) is None
