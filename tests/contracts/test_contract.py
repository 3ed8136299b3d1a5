"""The checks that cover every point, each with a kernel whose values alone would not give it away."""

import itertools

import pytest
import torch
from support.trials import causes, reasons, run, with_backward

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def double(x):
    return x * 2


def beyond(tensor, offset):
    return tensor.detach().as_strided((1,), (1,), tensor.storage_offset() + offset)


def test_a_sound_kernel_passes_and_its_checks_are_recorded(device):
    result = run(double, double, device=device)
    assert (result.status, result.backend, result.repeatable, result.launches) == ("pass", device, True, 0)
    assert {"overwrites", "poison", "guard-bands", "second-run"} <= set(result.checks)
    assert result.torch_ops == 2


def test_an_overwritten_input(device):
    kernel = with_backward(lambda x: x.data.mul_(2).clone(), lambda x, upstream: upstream * 2)
    result = run(kernel, double, device=device)
    assert (result.status, causes(result)) == ("fail", {"overwritten"})
    assert "`x` was overwritten (2048 of 2048 elements)" in reasons(result)
    assert run(kernel, double, mutates=["x"], device=device).status == "pass"


def test_an_overwritten_upstream_gradient(device):
    kernel = with_backward(double, lambda x, upstream: upstream.mul_(2))
    assert "`upstream.out` was overwritten" in reasons(run(kernel, double, device=device))
    assert run(kernel, double, mutates=["upstream.out"], device=device).status == "pass"


def test_an_output_overwritten_by_the_backward_pass(device):
    outputs = []
    kernel = with_backward(
        lambda x: outputs.append(x * 2) or outputs[-1],
        lambda x, upstream: outputs[-1].data.copy_(upstream * 2),
    )
    assert "in the backward pass, `out` was overwritten" in reasons(run(kernel, double, device=device))
    assert run(kernel, double, mutates=["out"], device=device).status == "pass"


def test_an_in_place_result(device):
    outputs = {"out": {"from": "x"}}
    assert run(lambda x: x.mul_(2), double, outputs=outputs, device=device).status == "pass"
    assert run(double, double, outputs=outputs, device=device).status == "fail"


def test_a_view_that_may_be_written_does_not_excuse_its_neighbour(device):
    def halves(x):
        both = torch.cat([x, x + 1], 1)
        return {"x": both[:, :64], "y": both[:, 64:]}

    keys = {
        "inputs": {name: {"shape": ["rows", "cols"]} for name in "xy"},
        "setup": halves,
        "mutates": ["x"],
        "backward": False,
    }
    assert run(lambda x, y: x.add_(y).clone(), torch.add, device=device, **keys).status == "pass"
    assert "`y` was overwritten" in reasons(
        run(lambda x, y: y.add_(x).clone(), torch.add, device=device, **keys)
    )


def all_but_the_last_column(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    out[:, :-1] = x[:, :-1].relu()
    return out


@pytest.mark.parametrize(
    "kernel",
    [
        all_but_the_last_column,
        torch.library.custom_op("contract::relu", all_but_the_last_column, mutates_args=()),
    ],
)
def test_unwritten_output_where_zero_would_have_been_right(kernel, device):
    inputs = {"x": {"shape": ["rows", "cols"], "mean": -10}}
    result = run(kernel, torch.relu, inputs, backward=False, device=device)
    assert causes(result) == {"unwritten"}
    assert "32 elements were never written in the last column" in reasons(result)


def test_stale_memory_that_a_maximum_hides_from_nan(device):
    result = run(lambda x: torch.fmax(x, torch.empty_like(x)), torch.clone, backward=False, device=device)
    assert (result.status, causes(result)) == ("fail", {"unwritten"})


@pytest.mark.parametrize(("offset", "side"), [(2048, "past the end of `x`"), (-1, "before the start of `x`")])
def test_a_write_outside_an_input(offset, side, device):
    result = run(lambda x: x * 2 + beyond(x, offset).zero_(), double, device=device)
    assert causes(result) == {"out-of-bounds"}
    assert side in reasons(result)


def test_a_write_between_an_inputs_rows(device):
    inputs = {"x": {"shape": ["rows", "cols"], "layout": "padded"}}
    assert run(double, double, inputs, device=device).status == "pass"
    assert "gaps" in reasons(run(lambda x: x * 2 + beyond(x, 64).zero_(), double, inputs, device=device))


def test_a_write_past_the_kernels_own_allocation(device):
    def kernel(x):
        out = torch.mul(x, 2, out=torch.empty_like(x))
        beyond(out, out.numel()).zero_()
        return out

    assert "past the end of a [32, 64] float32 tensor" in reasons(
        run(kernel, double, backward=False, device=device)
    )


def varying(size):
    calls = itertools.count()
    return lambda x: x * (2 + size * next(calls))


def test_runs_that_differ(device):
    slightly = run(varying(2e-7), double, device=device)
    assert (slightly.status, causes(slightly), slightly.repeatable) == ("warn", {"nondeterministic"}, False)
    assert causes(run(varying(2e-7), double, deterministic=True, device=device)) == {"race"}
    grossly = run(varying(0.1), double, device=device)
    assert (grossly.status, causes(grossly)) == ("fail", {"race"})


def test_a_kernel_that_leaves_the_gpu(device):
    result = run(
        lambda x: torch.from_numpy(x.cpu().numpy() * 2).to(x.device), double, backward=False, device=device
    )
    assert causes(result) == ({"no-launch"} if device == "cuda" else set())
