from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from support.launches import counted_launches, observed

from harness.backends.observers import AutotuneChoice
from harness.backends.triton import prepare
from harness.errors import Unsupported

prepare("cpu")
on_both_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def no_larger_than_limit(configs, arguments, **kwargs):
    return [config for config in configs if config.kwargs["BLOCK"] <= arguments["limit"]]


@triton.autotune(
    [
        triton.Config({"BLOCK": 2}),
        triton.Config({"BLOCK": 4}, num_warps=2, pre_hook=lambda arguments: arguments["out"].fill_(100)),
        triton.Config({"BLOCK": 8}),
    ],
    key=["limit"],
    prune_configs_by={"early_config_prune": no_larger_than_limit},
)
@triton.heuristics({"TWICE": lambda arguments: 2 * arguments["BLOCK"]})
@triton.jit
def add_twice_the_block(out, limit, SMALLEST: tl.constexpr, BLOCK: tl.constexpr, TWICE: tl.constexpr):
    tl.static_assert(BLOCK >= SMALLEST)
    tl.atomic_add(out, TWICE)


def launch(device="cpu", limit=8, smallest=0):
    out = torch.zeros(1, device=device)
    add_twice_the_block[(1,)](out, limit, smallest)
    return out.item()


@on_both_devices
@pytest.mark.parametrize(("index", "expected"), [(0, 4), (1, 108), (2, 16), (3, 4)])
def test_an_index_runs_that_config_once(device, index, expected):
    with observed(AutotuneChoice(index)), counted_launches() as counts:
        assert launch(device) == expected
    assert counts.total() == 1


@on_both_devices
def test_configs_are_counted_after_pruning(device):
    with observed(AutotuneChoice(None)) as choice:
        assert choice.config_count == 0
        launch(device, limit=4)
    assert choice.config_count == 2
    assert choice.describe(3) == "add_twice_the_block(BLOCK=4, num_warps=2, num_stages=3)"


def test_a_cpu_takes_the_first_config_that_compiles():
    assert launch() == 4
    assert launch(smallest=4) == 108


@on_both_devices
def test_a_config_that_the_autotuner_would_pass_over_is_unsupported(device):
    with (
        observed(AutotuneChoice(0)),
        pytest.raises(Unsupported, match=r"never picks add_twice_the_block\(BLOCK=2"),
    ):
        launch(device, smallest=4)


def test_the_choice_reaches_other_threads():
    with observed(AutotuneChoice(2)), ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch).result() == 16
