"""The statistics in plain NumPy, straight from their definitions, and a check against them."""

import math

import numpy as np
import pytest
import torch

from harness.results.records import ULP_BIN_EDGES


def flat(tensor):
    return tensor.cpu().double().numpy().ravel()


def eps_of(dtype):
    return 0.25 if dtype == torch.float8_e5m2fnuz else torch.finfo(dtype).eps  # torch says 0.125


def spacing(values, dtype):
    if not dtype.is_floating_point:
        return np.ones_like(values)
    exponent = np.frexp(np.maximum(np.abs(values), torch.finfo(dtype).smallest_normal))[1]
    return np.ldexp(eps_of(dtype), exponent - 1)


def rounded(values, dtype):
    """To nearest even, as if the dtype had no largest value."""
    return np.rint(values / spacing(values, dtype)) * spacing(values, dtype)


def agrees_by_overflow(got, expected, dtype):
    if not dtype.is_floating_point:
        return np.zeros(got.shape, bool)
    largest = torch.finfo(dtype).max
    cast = got == np.copysign(np.inf, expected)
    if dtype.itemsize == 1:
        cast |= got == np.copysign(largest, expected)
    if torch.tensor(math.inf).to(dtype).float() != math.inf:
        cast |= np.isnan(got)
    return cast & np.isfinite(expected) & (np.abs(rounded(expected, dtype)) > largest)


class Pair:
    def __init__(self, tensor, reference, ulp_dtype):
        self.shape = tuple(tensor.shape)
        self.got, self.expected = got, expected = flat(tensor), flat(reference)
        if tensor.is_floating_point() or reference.is_floating_point():
            difference = expected - got
        else:
            exact = zip(reference.flatten().tolist(), tensor.flatten().tolist(), strict=True)
            difference = np.array([float(left - right) for left, right in exact])
        overflowed = agrees_by_overflow(got, expected, tensor.dtype)
        self.finite = np.isfinite(got) & np.isfinite(expected) & ~overflowed
        self.broken = ~(self.finite | overflowed | (got == expected) | (np.isnan(got) & np.isnan(expected)))
        self.severity = np.where(self.broken, np.inf, np.where(self.finite, np.abs(difference), 0.0))

        self.difference, self.reference = difference[self.finite], expected[self.finite]
        self.error = np.abs(self.difference)
        self.spacing = spacing(self.reference, ulp_dtype)
        self.ulps = self.error / self.spacing

    def mismatches(self, threshold):
        combine = np.add if threshold.combine == "sum" else np.fmax
        limit = combine(threshold.atol, threshold.rtol * np.abs(self.reference))
        return (self.error > limit).sum() + self.broken.sum()


def close(value, rel=1e-12):
    return pytest.approx(value, rel=rel, abs=1e-320)


def assert_errors(errors, pair, thresholds, peak_tolerance):
    stats = errors.stats
    assert stats.elements == pair.got.size
    assert errors.mismatches == tuple(pair.mismatches(threshold) for threshold in thresholds)
    assert errors.differing == np.count_nonzero(pair.severity)
    assert errors.finite == pair.finite.sum()
    assert errors.unexpected_nonfinite == (pair.broken & np.isfinite(pair.expected)).sum()
    assert errors.missing_nonfinite == (pair.broken & ~np.isfinite(pair.expected)).sum()
    assert stats.nonfinite == (~np.isfinite(pair.got)).sum()
    assert stats.reference_nonfinite == (~np.isfinite(pair.expected)).sum()

    nonzero = pair.reference != 0
    relative = pair.error[nonzero] / np.abs(pair.reference[nonzero])
    assert stats.max_abs == pair.error.max(initial=0)
    assert stats.max_rel == close(relative.max(initial=0), peak_tolerance)
    assert stats.max_ulp == close(pair.ulps.max(initial=0), peak_tolerance)

    squared_error, squared_reference = np.sum(pair.error**2), np.sum(pair.reference**2)
    assert errors.squared_error == close(squared_error)
    assert errors.squared_reference == close(squared_reference)
    if squared_error in (0, np.inf):
        assert stats.rel_rms == squared_error
    else:
        assert stats.rel_rms == close(np.sqrt(squared_error) / np.sqrt(squared_reference), 1e-9)


def assert_worst(worst, pair, count, exactly):
    """The first `exactly` are the true worst; any others are real errors, in order."""
    ranking = [place for place in np.argsort(-pair.severity, kind="stable") if pair.severity[place] > 0]
    places = [np.ravel_multi_index(element.index, pair.shape) if pair.shape else 0 for element in worst]
    assert len(places) <= count
    assert places[:exactly] == ranking[:exactly]
    assert places == [place for place in ranking if place in places]
    np.testing.assert_array_equal([element.got for element in worst], pair.got[places])
    np.testing.assert_array_equal([element.expected for element in worst], pair.expected[places])


def assert_error_map(error_map, pair):
    if pair.got.size == 0:
        assert error_map is None
        return
    matrix = pair.severity.reshape(math.prod(pair.shape[:-1]), -1)
    assert (error_map.rows, error_map.columns) == matrix.shape
    height, width = error_map.cell_rows, error_map.cell_columns
    assert (height, width) == (math.ceil(matrix.shape[0] / 16), math.ceil(matrix.shape[1] / 32))
    rows, columns = range(0, matrix.shape[0], height), range(0, matrix.shape[1], width)
    peaks = np.maximum.reduceat(np.maximum.reduceat(matrix, rows, axis=0), columns, axis=1)
    np.testing.assert_allclose(error_map.cells, peaks, rtol=5.0001e-3, atol=0)
    assert all(cell == float(f"{cell:.2e}") for row in error_map.cells for cell in row)


@np.errstate(all="ignore")
def assert_measured(measurement, comparison, peak_tolerance=1e-12, exact_worst=5):
    got, float64, eager, dtype = comparison.got, comparison.float64, comparison.eager, comparison.got.dtype
    if eager is None:
        assert measurement.eager is None and measurement.eager_own is None
    else:
        for errors, tensors in ((measurement.eager, (got, eager)), (measurement.eager_own, (eager, float64))):
            pair = Pair(*tensors, dtype)
            assert_errors(errors, pair, comparison.thresholds, peak_tolerance)
            assert_worst(errors.stats.worst, pair, count=1, exactly=1)
            assert errors.stats.ulp_histogram is None and errors.stats.error_map is None

    pair, stats = Pair(got, float64, dtype), measurement.float64.stats
    assert_errors(measurement.float64, pair, comparison.thresholds, peak_tolerance)
    assert_worst(stats.worst, pair, count=5, exactly=exact_worst)
    assert_error_map(stats.error_map, pair)

    bins = np.where(pair.broken, len(ULP_BIN_EDGES), 0)
    bins[pair.finite] = np.searchsorted(ULP_BIN_EDGES, pair.ulps)
    assert stats.ulp_histogram == np.bincount(bins, minlength=len(ULP_BIN_EDGES) + 1).tolist()

    assert measurement.any_nonzero == np.any(pair.got != 0)
    assert measurement.reference_any_nonzero == np.any(rounded(pair.expected, dtype) != 0)
    assert measurement.squared_ulp == close(np.sum(pair.spacing**2))
    assert measurement.far_max_abs == pair.error[pair.ulps > comparison.far_ulps].max(initial=0)
    bias = np.sign(pair.reference) * np.clip(pair.difference / pair.spacing, -1, 1)
    assert measurement.ulps_toward_zero == pytest.approx(bias.sum(), abs=1e-6 * (1 + np.abs(bias).sum()))
