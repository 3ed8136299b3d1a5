from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from support.launches import counted_launches, observed
from support.trials import causes, failing, probe, reasons, run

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


@pytest.mark.parametrize(("smallest", "expected"), [(0, 4), (4, 108)])
def test_a_cpu_takes_the_first_config_that_compiles(smallest, expected):
    add_twice_the_block.cache.clear()
    launch(smallest=smallest)
    assert launch(smallest=smallest) == expected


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


@triton.jit
def add_up(out, x, count, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + lanes, lanes < count, 0)))


def summing(blocks=(8, 16), start=0, each_config=None, **options):
    """A sum by a tuner of its own, which adds to `start`."""
    configs = [triton.Config({"BLOCK": block}, pre_hook=each_config) for block in blocks]
    tuned = triton.autotune(configs, key=["count"], **options)(add_up)

    def total(x):
        out = x.new_full((), start)
        tuned[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](out, x, len(x))
        return out

    return total


def test_tuning_reruns_a_kernel_on_the_callers_buffers_once_for_each_key(device):
    total, ones = summing(), torch.ones(32, device=device)
    with counted_launches() as counts:
        assert total(ones) > 32
    assert counts.total() == 1
    assert total(ones) == 32
    assert total(ones[:16]) > 16
    assert total(ones.int()) > 32


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"restore_value": ["out"]}, 132),
        ({"reset_to_zero": ["out"]}, 32),
        ({"pre_hook": lambda arguments, reset_only=False: arguments["out"].fill_(5)}, 37),
        ({"each_config": lambda arguments: arguments["out"].fill_(7)}, 39),
        ({"blocks": [8]}, 132),
    ],
    ids=["restore_value", "reset_to_zero", "the tuner's hook", "a config's hook", "one config"],
)
def test_what_undoes_the_reruns(device, options, expected):
    assert summing(start=100, **options)(torch.ones(32, device=device)) == expected


def test_a_config_that_does_not_compile_stops_the_launch_though_it_would_lose(device):
    with pytest.raises(triton.CompilationError, match="power of 2"):
        summing(blocks=(8, 12, 16), reset_to_zero=["out"])(torch.ones(32, device=device))


def test_made_up_times_are_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert summing(cache_results=True)(torch.ones(32)) > 32
    assert not list(tmp_path.iterdir())


VECTOR = {"inputs": {"x": {"shape": ["n"]}}, "shape": {"n": 32}, "backward": False}


def test_a_case_fails_with_the_tuner_as_the_cause(device):
    result = run(summing(), torch.sum, device=device, **VECTOR)
    assert (result.status, causes(result) - {"maths", "precision", "device"}) == ("fail", {"autotune"})
    assert "the autotuner reran add_up" in reasons(result)
    assert run(summing(reset_to_zero=["out"]), torch.sum, device=device, **VECTOR).status in ("pass", "warn")


def test_what_a_trial_wrote_does_not_hide_what_the_winner_leaves_out():
    @triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 1})], key=["count"])
    @triton.jit
    def negate(out, x, count, BLOCK: tl.constexpr):
        lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + lanes, -tl.load(x + lanes))

    def with_no_tail(x):
        out = x.new_empty(len(x))
        negate[lambda meta: (len(x) // meta["BLOCK"],)](out, x.contiguous(), len(x))
        return out

    failures = failing(probe(with_no_tail, torch.neg, unrounded=False, **VECTOR))
    assert any("n=17" in name and "unwritten memory" in reason for name, reason in failures.items())
