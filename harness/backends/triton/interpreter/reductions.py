"""Reductions and scans as trees of whole-array steps, rounding after each step as a GPU does.

A combine function is written for scalars. It is given scalar-typed tensors that hold whole arrays.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from harness.backends.triton.interpreter import arithmetic
from harness.backends.triton.interpreter.builder import NeedsTrueScalars
from harness.backends.triton.interpreter.formats import decode
from harness.backends.triton.interpreter.lockstep.signals import OneAtATime
from harness.backends.triton.interpreter.runtime import Runtime

Arrays = list[np.ndarray]

_KNOWN_COMBINATIONS: dict[Any, arithmetic.Binary] = {
    tl.standard._sum_combine.fn: np.add,
    tl.standard._prod_combine.fn: np.multiply,
    tl.standard._elementwise_max.fn: arithmetic.larger,
    tl.standard._elementwise_min.fn: arithmetic.smaller,
}
_EXTREMES = {tl.standard._elementwise_max.fn: np.maximum, tl.standard._elementwise_min.fn: np.minimum}


def reduce(runtime: Runtime, input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False) -> Any:
    tensors, axis = _as_sequence(input), _data_axis(runtime, input, axis)
    combine = _combiner(runtime, combine_fn, tensors)
    arrays, leading = _arrays(tensors), runtime.builder.leading_axes
    axes = tuple(range(leading, arrays[0].ndim)) if axis is None else axis
    if axis is None:
        arrays, axis = [array.reshape(*array.shape[:leading], -1) for array in arrays], leading
    arrays = [np.moveaxis(array, axis, 0) for array in arrays]
    if (extremes := _extremes(runtime.constant(combine_fn), arrays[0])) is not None:
        arrays = [extremes]
    while len(arrays[0]) > 1:  # block sizes are powers of two
        arrays = combine([array[0::2] for array in arrays] + [array[1::2] for array in arrays])
    arrays = [array.reshape(array.shape[1:]) for array in arrays]
    return _like(runtime, input, [np.expand_dims(array, axes) for array in arrays] if keep_dims else arrays)


def reduce_with_indices(
    runtime: Runtime, input: tl.tensor, axis: Any, combine_fn: Any, keep_dims: Any = False
) -> Any:
    indices = np.indices(input.handle.data.shape, np.int32)[_data_axis(runtime, input, axis)]
    return reduce(runtime, (input, _tensor(runtime, indices, tl.int32)), axis, combine_fn, keep_dims)


def scan(runtime: Runtime, input: Any, axis: Any, combine_fn: Any, reverse: Any = False) -> Any:
    tensors, axis = _as_sequence(input), _data_axis(runtime, input, axis)
    combine = _combiner(runtime, combine_fn, tensors)
    results = [array.copy() for array in _arrays(tensors)]
    views = [np.moveaxis(result, axis, 0)[:: -1 if reverse else 1] for result in results]
    reach = 1
    while reach < len(views[0]):
        combined = combine([view[:-reach] for view in views] + [view[reach:] for view in views])
        for view, values in zip(views, [values.copy() for values in combined], strict=True):
            view[reach:] = values
        reach *= 2
    return _like(runtime, input, results)


def map_elementwise(runtime: Runtime, scalar_fn: Any, *args: tl.tensor, pack: Any = 1) -> Any:
    if runtime.builder.leading_axes:
        raise OneAtATime
    pack = runtime.constant(pack)
    arrays = np.broadcast_arrays(*(arg.handle.data for arg in args))
    lanes = [array.ravel()[lane::pack] for array in arrays for lane in range(pack)]
    handles = _apply(runtime, scalar_fn, [arg.dtype for arg in args for _ in range(pack)], lanes)
    shape = np.broadcast_shapes(*(tuple(arg.shape) for arg in args))
    packs = [handles[first : first + pack] for first in range(0, len(handles), pack)]
    results = [
        _tensor(runtime, np.stack([h.data for h in hs], -1).reshape(shape), hs[0].dtype) for hs in packs
    ]
    return results[0] if len(results) == 1 else tuple(results)


def _extremes(function: Any, values: np.ndarray) -> np.ndarray | None:
    """Returns a maximum or minimum along the first axis, where one step gives the tree's own bits."""
    if function.fn not in _EXTREMES or values.dtype != np.float32:  # the unrounded run rounds each step
        return None
    extremes = _EXTREMES[function.fn].reduce(values, 0, keepdims=True)
    return extremes if (np.abs(extremes) > 0).all() else None  # the tree orders zeros and passes over NaNs


def _combiner(runtime: Runtime, function: Any, tensors: Sequence[tl.tensor]) -> Callable[[Arrays], Arrays]:
    """From the left operands and then the right ones, to their combinations."""
    function, dtypes = runtime.constant(function), [tensor.dtype for tensor in tensors]
    if (known := _KNOWN_COMBINATIONS.get(function.fn)) and not dtypes[0].is_bool():
        (dtype,) = dtypes
        return lambda arrays: [
            runtime.builder.encode(known(decode(arrays[0], dtype), decode(arrays[1], dtype)), dtype)
        ]
    apply = partial(_apply, runtime, function, dtypes * 2)
    return lambda arrays: [handle.data for handle in apply(arrays)]


def _apply(runtime: Runtime, function: Any, dtypes: list[tl.dtype], arrays: Arrays) -> list[TensorHandle]:
    shape = arrays[0].shape
    scalars = [tl.tensor(TensorHandle(a, dtype), dtype) for a, dtype in zip(arrays, dtypes, strict=True)]
    try:
        results = _as_sequence(runtime.variable(runtime.call(function, *scalars)))
    except NeedsTrueScalars:
        lanes = zip(*(array.reshape(-1, 1) for array in arrays), strict=True)
        by_lane = [_apply(runtime, function, dtypes, list(lane)) for lane in lanes]
        return [
            TensorHandle(np.reshape([handle.data for handle in handles], shape), handles[0].dtype)
            for handles in zip(*by_lane, strict=True)
        ]
    return [TensorHandle(np.broadcast_to(result.handle.data, shape), result.dtype) for result in results]


def _as_sequence(tensors: Any) -> Sequence[tl.tensor]:
    return [tensors] if isinstance(tensors, tl.tensor) else list(tensors)


def _arrays(tensors: Sequence[tl.tensor]) -> Arrays:
    return list(np.broadcast_arrays(*(tensor.handle.data for tensor in tensors)))


def _data_axis(runtime: Runtime, input: Any, axis: Any) -> Any:
    axis, rank = runtime.constant(axis), len(_as_sequence(input)[0].shape)
    return None if axis is None else axis % max(rank, 1) + runtime.builder.leading_axes


def _like(runtime: Runtime, input: Any, arrays: Arrays) -> Any:
    pairs = zip(arrays, _as_sequence(input), strict=True)
    results = [_tensor(runtime, array, tensor.dtype) for array, tensor in pairs]
    return results[0] if isinstance(input, tl.tensor) else tuple(results)


def _tensor(runtime: Runtime, array: np.ndarray, dtype: tl.dtype) -> tl.tensor:
    shape = list(array.shape[runtime.builder.leading_axes :])
    return tl.tensor(
        TensorHandle(np.atleast_1d(array), dtype), tl.block_type(dtype, shape) if shape else dtype
    )
