"""Awkward comparisons, for the property tests of the statistics."""

import math

import numpy as np
import torch
from hypothesis import strategies as st
from support.naive_statistics import eps_of

from harness.measure.formats import MEASURED
from harness.measure.measurement import Comparison, Threshold

ALL_DTYPES = [getattr(torch, name) for name in MEASURED]
NARROW_FLOATS = [torch.bfloat16, torch.float16, torch.float32]
SHAPES = [(7, 33), (), (1,), (257,), (70, 3), (40, 1), (3, 4, 5), (2, 1, 3, 9), (2, 3, 2, 3, 2), (2, 1100)]
EMPTY_SHAPES = [(0,), (3, 0), (0, 2, 5)]
LAYOUTS = ["dense", "permuted", "sliced", "broadcast"]
THRESHOLDS = st.builds(
    Threshold,
    atol=st.sampled_from([0.0, 1e-40, 2.0**-10, 0.01, 1.0]),
    rtol=st.sampled_from([0.0, 1e-7, 2.0**-8, 0.1, 1.0]),
    combine=st.sampled_from(["sum", "max"]),
)


def corners(dtype, finite):
    """Values where a format's rules change: around zero, the subnormals and the end of the range."""
    if not dtype.is_floating_point:
        values = [0.0, 0.5, 0.75, 1.0, 127.0]
    else:
        info = torch.finfo(dtype)
        tiniest = info.smallest_normal * eps_of(dtype)
        midpoint = info.max + math.ldexp(eps_of(dtype), math.frexp(info.max)[1] - 2)
        values = [0.0, tiniest / 2, tiniest * 0.75, tiniest, 3 * tiniest, info.smallest_normal, 1.0, info.max]
        if not finite:
            values += [
                math.nextafter(midpoint, 0),
                midpoint,
                math.nextafter(midpoint, math.inf),
                2 * info.max,
            ]
    values += [1e-60] if finite else [math.nan, math.inf, 1e-310, 1e200]
    return [sign * value for value in values for sign in (1, -1)]


def sprinkled(values, choices, share, rng):
    return np.where(rng.random(values.shape) < share, rng.choice(choices, values.shape), values)


def cast(values, dtype, rng):
    if dtype.is_floating_point:
        return torch.from_numpy(values).to(dtype)
    integers = np.rint(np.clip(np.nan_to_num(values), -(2.0**62), 2.0**62)).astype(np.int64)
    if dtype == torch.int64:  # low bits that float64 cannot see, and differences that int64 cannot hold
        integers = sprinkled(integers + rng.integers(0, 2, values.shape), [-(2**63), 2**63 - 1], 0.02, rng)
    return torch.from_numpy(integers).to(dtype)


def laid_out(tensor, layout, rng):
    if tensor.ndim == 0 or tensor.numel() == 0 or layout == "dense":
        return tensor
    if layout == "permuted":
        order = rng.permutation(tensor.ndim)
        return tensor.permute(*order).contiguous().permute(*np.argsort(order))
    if layout == "sliced":
        buffer = tensor.new_ones([2 * size + 1 for size in tensor.shape])
        return buffer[(slice(1, None, 2),) * tensor.ndim].copy_(tensor)
    return tensor.narrow(int(rng.integers(tensor.ndim)), 0, 1).expand(tensor.shape)


@st.composite
def comparisons(draw, device="cpu", dtypes=ALL_DTYPES, shapes=SHAPES, finite=False, most_thresholds=9):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape, dtype = draw(st.sampled_from(shapes)), draw(st.sampled_from(dtypes))
    host_dtype = draw(st.sampled_from([torch.float64, dtype]) | st.sampled_from([torch.float64, *dtypes]))
    eager_dtype = draw(st.just(dtype) | st.sampled_from([None, *dtypes]))
    scales = [1.0, 30.0, 1e-6, 1e-39] + ([] if finite else [0.0, 2.0**60, 1e37])
    share, special = draw(st.sampled_from([0.1, 0.0, 0.01, 1.0])), corners(dtype, finite)
    truth = rng.standard_normal(math.prod(shape)) * draw(st.sampled_from(scales))
    truth = sprinkled(truth, special, share, rng)

    def version(dtype, noise):
        with np.errstate(all="ignore"):
            values = truth * (1 - noise * rng.random(truth.shape) ** 8)
        values = sprinkled(values, special, share / 4, rng)
        tensor = cast(values, dtype, rng).reshape(shape).to(device)
        return laid_out(tensor, draw(st.just("dense") | st.sampled_from(LAYOUTS)), rng)

    noises = st.sampled_from([1e-2, 0.0, 1e-6, 1.5])
    return Comparison(
        got=version(dtype, draw(noises)),
        float64=version(host_dtype, 0.0),
        eager=None if eager_dtype is None else version(eager_dtype, draw(noises)),
        thresholds=tuple(draw(st.lists(THRESHOLDS, max_size=most_thresholds))),
        far_ulps=draw(st.sampled_from([16.0, 0.5, 0.0])),
    )
