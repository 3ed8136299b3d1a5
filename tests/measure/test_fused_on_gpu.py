"""What the interpreter cannot show: that the kernels compile, and how they behave at size."""

import math

import pytest
import torch
import triton
import triton.language as tl
from support.naive_statistics import assert_measured
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from harness.measure import measure
from harness.measure.fused import launch
from harness.measure.fused.fast import fast_pass
from harness.measure.fused.general import general_pass
from harness.measure.fused.partials import reduce_partials
from harness.measure.measurement import Comparison, Threshold
from harness.measure.totals import summarize

FAST = {"GOT": tl.bfloat16, "FLOAT64": tl.float64, "EAGER": tl.bfloat16, "FLOORS": False, "ON_GPU": True}


@pytest.mark.parametrize(
    ("kernel", "constants"),
    [
        (fast_pass, {**FAST, "SLOTS": 2, "LANES": 32, "UNROLL": 2}),
        (general_pass, {"SLOTS": 4, "LANES": 128}),
        (reduce_partials, {"SLOTS": 4, "BLOCK": 512}),
    ],
    ids=["fast", "general", "reduce"],
)
def test_compiles_for_an_h100(kernel, constants):
    types = {"table": "*i64", "programs": "i32", **dict.fromkeys(constants, "constexpr")}
    signature = {name: types.get(name, "*fp64") for name in kernel.arg_names}
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32)
    compiled = triton.compile(source, target=target, options={"enable_fp_fusion": False})
    assert ".target sm_90" in compiled.asm["ptx"]
    assert compiled.asm["cubin"]


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1031, 2053), (2_100_001,), (300_007, 7), (3, 700_001)], ids=str)
@pytest.mark.parametrize("fast_from", [0, 2**62], ids=["fast", "general"])
def test_many_programs(shape, fast_from):
    generator = torch.Generator("cuda").manual_seed(0)
    float64 = torch.randn(shape, dtype=torch.float64, device="cuda", generator=generator)
    thresholds = Threshold(1e-3, 1e-3), Threshold(0.0, 2.0**-8)
    comparison = Comparison(float64.bfloat16(), float64, (float64 * 1.003).bfloat16(), thresholds)
    comparison.got.view(-1)[123_456] = math.nan
    (totals,) = launch.total([comparison], launch.Tuning(fast_from=fast_from))
    assert_measured(summarize(comparison, totals), comparison, peak_tolerance=1e-5, exact_worst=1)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8], ids=str)
def test_counts_are_exact_beyond_32_bits(dtype):
    elements = 2**32 + 3
    if torch.cuda.mem_get_info()[0] < 1.1 * elements * dtype.itemsize:
        pytest.skip("needs more free GPU memory")
    got = torch.ones(elements, dtype=dtype, device="cuda")
    got[-2], got[2**31 + 1] = 9, 0
    float64 = torch.zeros((), dtype=torch.float64, device="cuda").expand(elements)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()

    errors = measure([Comparison(got, float64, got, (Threshold(0.5, 0), Threshold(2, 0)))])[0].float64
    assert torch.cuda.max_memory_allocated() - before < 64 * 2**20
    assert errors.mismatches == (elements - 1, 1)
    assert errors.squared_error == elements - 2 + 81
    assert errors.stats.worst[0].index == [elements - 2]
    assert errors.stats.error_map.cells == [[1.0] * 31 + [9.0]]


@pytest.mark.gpu
def test_a_batch_waits_for_the_gpu_once():
    values = torch.arange(300.0, device="cuda")
    batch = [Comparison(values, values + shift) for shift in range(3)]
    measure(batch)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            measurements = measure(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1
    assert [each.float64.stats.max_abs for each in measurements] == [0, 1, 2]
