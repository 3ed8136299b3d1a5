"""Every pass against the naive NumPy version. The fused ones are interpreted where there is no GPU."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparisons import ALL_DTYPES, EMPTY_SHAPES, NARROW_FLOATS, SHAPES, comparisons
from support.naive_statistics import assert_measured

from harness.backends.observers import Observer, observing
from harness.backends.triton import prepare
from harness.measure import chunked, measure
from harness.measure.fused import launch
from harness.measure.fused.plan import widest_step
from harness.measure.measurement import Comparison, Threshold
from harness.measure.totals import summarize

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# An interpreted program is slow however few its lanes, so there a wide one does the work of many.
GENERAL = launch.Tuning(fast_from=2**62, lanes=128 if DEVICE == "cuda" else 1024)
FAST = GENERAL._replace(fast_from=0)
WIDE_SHAPES = [(3, 256), (19, 128), (2, 3, 64)]  # whose lanes take 8, 4 and 2 columns at a time
FAST_PEAKS = 1e-5  # the fast pass's relative error in max_rel and max_ulp


@pytest.fixture(scope="module", autouse=True)
def _triton():
    prepare(DEVICE)


class WithoutTheCompiler(Observer):
    """Asking the compiler about each interpreted mix of dtypes would take most of these tests' time."""

    spares_the_compiler = True


def fused(comparison, tuning):
    with observing(WithoutTheCompiler()):
        return summarize(comparison, launch.total([comparison], tuning)[0])


def on_device(comparison):
    names = [name for name in ("got", "float64", "eager") if getattr(comparison, name) is not None]
    return replace(comparison, **{name: getattr(comparison, name).to(DEVICE) for name in names})


@pytest.fixture(params=["chunked", "general", "fast"])
def checked(request):
    """Measures with one of the passes, and holds the result to the naive version."""

    def check(comparison, strands=None):
        comparison = on_device(comparison)
        if request.param == "chunked":
            measurement = summarize(comparison, chunked.total(comparison, limit=strands))
        else:
            tuning = FAST if request.param == "fast" else GENERAL
            measurement = fused(comparison, tuning._replace(strands=strands))
        assert_measured(measurement, comparison, FAST_PEAKS, exact_worst=1 if strands else 5)
        return measurement

    return check


@settings(max_examples=300)
@given(comparisons(DEVICE, shapes=SHAPES + EMPTY_SHAPES), st.sampled_from([None, 50, 400]))
def test_chunked_pass(comparison, limit):
    assert_measured(summarize(comparison, chunked.total(comparison, limit)), comparison)


@settings(max_examples=300 if DEVICE == "cuda" else 30)
@given(comparisons(DEVICE), st.sampled_from([None, 1]))
def test_general_pass(comparison, strands):
    measurement = fused(comparison, GENERAL._replace(strands=strands))
    assert_measured(measurement, comparison, exact_worst=1 if strands else 5)


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
@settings(max_examples=60 if DEVICE == "cuda" else 10)
@given(data=st.data(), strands=st.sampled_from([1, None]))
def test_fast_pass(dtype, data, strands):
    comparison = data.draw(
        comparisons(DEVICE, [dtype], SHAPES[:7] + WIDE_SHAPES, finite=True, most_thresholds=4)
    )
    measurement = fused(comparison, FAST._replace(strands=strands))
    assert_measured(measurement, comparison, FAST_PEAKS, exact_worst=1 if strands else 5)


@settings(max_examples=20)
@given(st.lists(comparisons(DEVICE, shapes=SHAPES + EMPTY_SHAPES), max_size=3))
def test_measure_answers_in_order(batch):
    for measurement, comparison in zip(measure(batch), batch, strict=True):
        assert_measured(measurement, comparison)


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL_DTYPES if dtype != torch.bool], ids=str)
def test_general_pass_decodes_any_bits(dtype):
    top_bytes = np.random.default_rng(0).integers(0, 256, (1024, dtype.itemsize), dtype=np.uint8)
    top_bytes[:, -1] = np.arange(1024) % 256
    got = torch.from_numpy(top_bytes).view(dtype).flatten().to(DEVICE)
    measurement = fused(Comparison(got, got.double()), GENERAL)
    assert measurement.float64.differing == 0
    assert measurement.float64.stats.nonfinite == (~got.double().isfinite()).sum()


def noisy(shape, seed=0):
    float64 = torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))
    thresholds = Threshold(1e-3, 1e-3), Threshold(0.0, 2.0**-8)
    return Comparison(float64.bfloat16(), float64, (float64 * 1.003).bfloat16(), thresholds)


@pytest.mark.parametrize("shape", [(83, 70), (5000,)], ids=["down columns", "along a row"])
def test_long_ragged_strands(checked, shape):
    comparison = noisy(shape)
    comparison.got.view(-1)[-1] = 100.0
    assert checked(comparison, strands=600).float64.stats.worst[0].index == [size - 1 for size in shape]


@pytest.fixture
def by_the_fast_pass(monkeypatch):
    """Measures with no general pass to fall back on, and holds the result to the naive version."""
    monkeypatch.delattr(launch, "general_pass")

    def check(comparison, strands=None):
        measurement = fused(on_device(comparison), FAST._replace(strands=strands))
        assert_measured(measurement, comparison, FAST_PEAKS, exact_worst=1 if strands else 5)
        return measurement

    return check


@pytest.mark.parametrize("shape", [(7, 33), (35, 256), (3, 128)], ids=str)
def test_the_fast_pass_needs_no_help_with_finite_values(by_the_fast_pass, shape):
    comparison = noisy(shape)
    comparison.float64[1] = comparison.eager[2] = 0.0
    by_the_fast_pass(comparison, strands=1)


@pytest.mark.parametrize("wrong", ["got", "eager"])
@pytest.mark.parametrize(
    ("expected", "threshold"),
    [(1.0, Threshold(1e-30, 0.0077)), (2.0**-130, Threshold(2.0**-134, 0.01, "max"))],
    ids=["slope", "offset"],
)
def test_the_fast_pass_skips_no_batch_with_a_mismatch(by_the_fast_pass, wrong, expected, threshold):
    float64 = torch.ones(256, dtype=torch.float64)
    float64[77] = expected
    comparison = Comparison(float64.bfloat16(), float64, float64.bfloat16(), (threshold,), far_ulps=0.999)
    getattr(comparison, wrong).view(torch.int16)[77] += 1
    measurement = by_the_fast_pass(comparison)
    assert measurement.eager.mismatches == (1,)
    assert (measurement.far_max_abs > 0) == (wrong == "got")


@pytest.mark.parametrize("zero", ["got", "float64"])
def test_all_zeros_are_noticed(checked, zero):
    comparison = noisy((2, 64))
    getattr(comparison, zero).mul_(1e-60)
    measurement = checked(comparison)
    assert (measurement.any_nonzero, measurement.reference_any_nonzero) == (zero != "got", zero == "got")


def test_a_lane_takes_neighbours_only_where_loads_are_aligned():
    values = torch.zeros(4, 520)
    views = values[:, :256], values[:, 4:260], values[:, 1:257], values[:, :512:2], values[:, :264], values.mT
    assert [widest_step([view, view.double()], 8) for view in views] == [8, 4, 1, 1, 1, 1]
    assert widest_step([torch.zeros(4, 258)[:, :256]], 8) == 2


def test_one_launch_totals_unlike_comparisons():
    small, large = noisy((2, 3, 5)), noisy((9, 130), seed=1)
    permuted = replace(small, got=small.got.permute(1, 0, 2).contiguous().permute(1, 0, 2), eager=None)
    batch = [on_device(each) for each in (permuted, large, replace(small, thresholds=()))]
    with observing(WithoutTheCompiler()):
        for totals, comparison in zip(launch.total(batch, GENERAL), batch, strict=True):
            assert_measured(summarize(comparison, totals), comparison)


def test_nonfinite_values_in_one_program_among_others(checked):
    comparison = noisy((35, 130))
    comparison.got[33, 5] = comparison.got[34, 5] = math.nan
    comparison.float64[34, 100] = -math.inf
    measurement = checked(comparison, strands=600)
    assert (measurement.float64.unexpected_nonfinite, measurement.float64.missing_nonfinite) == (2, 1)
    assert measurement.float64.stats.worst[0].index == [33, 5]


@pytest.mark.parametrize("scale", [1e37, 1e-39, 1e-310])
def test_the_ends_of_the_range_neither_overflow_nor_flush(checked, scale):
    comparison = noisy((4, 50))
    float64 = comparison.float64 * scale
    measurement = checked(
        replace(comparison, got=float64.bfloat16(), float64=float64, eager=(float64 * 2).bfloat16())
    )
    assert measurement.float64.differing == 200
    assert 0 < measurement.float64.stats.max_rel < math.inf


@pytest.mark.parametrize("strands", [None, 600])
def test_ties_go_to_the_lowest_index(checked, strands):
    ones = torch.ones(40, 33, dtype=torch.bfloat16)
    measurement = checked(
        replace(noisy(ones.shape), got=ones, float64=ones.double() * 0, eager=-ones), strands
    )
    assert measurement.float64.stats.worst[0].index == measurement.eager.stats.worst[0].index == [0, 0]
    assert measurement.float64.stats.rel_rms == math.inf


def test_limits_are_rounded_twice_as_in_float64(checked):
    """Each threshold is one that a fused multiply-add would put on the other side of the error."""
    rng = np.random.default_rng(0)
    got, expected = 3.0, 1.2345678901234567
    error, thresholds = got - expected, []
    while len(thresholds) < 2:
        rtol = rng.uniform(0.9, 1.3)
        atol = error - rtol * expected - math.ulp(error) / 2
        contracted = float(Fraction(atol) + Fraction(rtol) * Fraction(expected))
        if (error > atol + rtol * expected) != (error > contracted):
            thresholds.append(Threshold(atol, rtol))
    got, float64 = torch.tensor([got], dtype=torch.bfloat16), torch.tensor([expected], dtype=torch.float64)
    checked(Comparison(got, float64, got, tuple(thresholds)))


def test_int64_beyond_float64_compares_exactly(checked):
    got = torch.tensor([2**62 + 1, 2**63 - 1, 2**60])
    float64 = torch.tensor([2**62, -(2**63), 2**60])
    errors = checked(Comparison(got, float64, thresholds=(Threshold(0, 0), Threshold(1, 0)))).float64
    assert (errors.differing, errors.mismatches, errors.stats.max_abs) == (2, (2, 1), 2.0**64)


@pytest.mark.parametrize(
    ("dtype", "got", "float64", "agreeing"),
    [
        (torch.float16, [math.inf, -math.inf, math.inf, 65504], [65520, 65520, 65519.9, 1e5], 1),
        (torch.float8_e4m3fn, [448, math.nan, -448, 448, math.nan], [465, -465, 465, 464, 464], 2),
        (torch.float8_e5m2, [57344, -math.inf, math.nan, 57344], [61440, -61440, 61440, math.inf], 2),
    ],
)
def test_overflow_agrees_only_as_a_cast_would(checked, dtype, got, float64, agreeing):
    comparison = Comparison(torch.tensor(got).to(dtype), torch.tensor(float64, dtype=torch.float64))
    assert checked(comparison).float64.differing == len(got) - agreeing
