"""Imitates rounding inside a float64 run, to learn how far rounding alone can move its result."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.rounding import Rounding
from harness.calling.higher_order import InliningMode
from harness.codes import as_numbers
from harness.dtypes import FLOATS, number_format
from harness.inputs.bits import Array, as_array, scale_by_centred, uniform_from
from harness.reference.recomputed import log_sum_error_width, row_sum_error_width, underflow_error_width
from harness.reference.rounding import nearest
from harness.reference.widening import WIDER, WIDEST, Widening, aten


def _ops(names: str) -> frozenset[Any]:
    return frozenset(getattr(aten, name) for name in names.split() if hasattr(aten, name))


PRODUCTS = _ops("mm bmm addmm baddbmm addbmm mv addmv dot vdot convolution convolution_backward _grouped_mm")
SUMS = _ops(
    "sum mean nansum cumsum prod cumprod var std var_mean std_mean linalg_vector_norm logsumexp logcumsumexp "
    "index_add scatter_add scatter_reduce embedding_dense_backward nll_loss_forward avg_pool2d mse_loss"
)
# Their fast forms bound the absolute error, not the relative one.
ABSOLUTE_ERROR = _ops(
    "log log2 log10 log1p expm1 tanh sin cos erf polar softplus log_sigmoid_forward elu celu sinh asinh "
    "acosh atanh logit logaddexp logsumexp logcumsumexp binary_cross_entropy "
    "binary_cross_entropy_with_logits soft_margin_loss"
)
# Their zero is what is left of a one, which a kernel's other algebra need not hit exactly.
LOGARITHMS = _ops("log log2 log10")
# They move, select or round to integers, so they lose nothing.
EXACT = _ops(
    "clone _to_copy copy contiguous _unsafe_view lift_fresh_copy cat stack repeat flip roll tril triu "
    "constant_pad_nd index index_select gather embedding scatter index_put masked_fill masked_scatter "
    "masked_select where select_backward slice_backward select_scatter slice_scatter as_strided_scatter "
    "neg abs sign sgn relu threshold_backward clamp clamp_min clamp_max maximum minimum max min amax amin "
    "sort topk round floor ceil trunc nan_to_num complex empty empty_like empty_strided new_empty "
    "new_empty_strided zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full fill zero "
    "scalar_tensor arange eye set resize unsafe_split unsafe_split_with_sizes _foreach_copy "
    "aminmax fmax fmin median nanmedian kthvalue mode cummax cummin"
)
SELECTIONS = _ops("argmax argmin max min sort topk kthvalue median cummax cummin max_pool2d_with_indices")
REDUCTIONS_BY_KIND = _ops("scatter_reduce index_reduce segment_reduce linalg_vector_norm")
# Fused ops that subtract near-equal values inside. They are run step by step, so that it shows.
DECOMPOSED_OPS = _ops(
    "native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward "
    "native_batch_norm native_batch_norm_backward _native_batch_norm_legit cudnn_batch_norm "
    "_softmax _softmax_backward_data _log_softmax _log_softmax_backward_data gelu gelu_backward "
    "silu_backward tanh_backward sigmoid_backward mish mish_backward glu_backward"
)
# A small change in what they are given makes only a small one in their floats. Any other op may jump.
CONTINUOUS = (
    PRODUCTS
    | SUMS
    | ABSOLUTE_ERROR
    | DECOMPOSED_OPS
    | EXACT
    | _ops("add sub rsub mul div reciprocal pow sqrt rsqrt exp exp2 sigmoid silu addcmul lerp _safe_softmax")
) - _ops("sign sgn threshold_backward round floor ceil trunc")
SMALLEST_NORMAL_FLOAT32 = 2.0**-126
LARGEST_MOVED = 2.0**900  # larger values move as this does, so that an infinity stays one
LARGEST_LABEL = 16.0  # among other values, whole numbers up to this are taken to be exact


@dataclass(frozen=True)
class Precision:
    """The eps, the spacing of numbers near 1, at which each part of a computation is taken to round."""

    inputs: float
    steps: float  # each arithmetic op's result
    stored: float  # upstream gradients and tensors saved for backward
    sums: float  # each addition in a sum; its effect grows with the root of the sum's length
    products: float = 0.0  # the operands of matrix products
    absolute: float = 0.0  # added to the results of ABSOLUTE_ERROR ops
    operands: str = ""  # the dtype that those are rounded to, unless they are its numbers already
    ties: bool = False  # an op that picks among equal values may pick any
    literals: float = 0.0  # constants and scalars; with it, tensors made outside the call move too


class Jitter(Widening):
    def __init__(
        self, point_dtype: torch.dtype, device: torch.device, precision: Precision, key: int
    ) -> None:
        super().__init__(point_dtype, device)
        self.precision = precision
        # Runs on literals come in pairs that move every value both ways, so that each tie falls both ways.
        self.key = key // 2 if precision.literals else key
        self._sign = -1 if precision.literals and key % 2 else 1
        self._constants = Rounding(literals=precision.literals, key=key)
        self.has_products = self.has_sums = False
        self._may_jump = False

    @property
    def is_continuous(self) -> bool:
        """Whether no op so far can jump, as a comparison or a rounding does at a tie."""
        return self.is_exact and not (self._may_jump or self._before_float8)

    def by_position(self, values: torch.Tensor, eps: float, key: int) -> torch.Tensor:
        """Moves an input's values, equal ones apart so that ties show. Labels and counts stay."""
        if values.is_complex():
            return torch.view_as_complex(self.by_position(as_numbers(values), eps, key))
        if not eps or bool((values == values.round()).all()):
            return values
        positions = torch.arange(values.numel(), device=values.device).view(values.shape)
        noise = uniform_from(positions, self.key ^ key).sub_(0.5)
        return values * noise.mul_(_may_move(values, LARGEST_LABEL)).mul_(eps).add_(1)

    def by_value(self, values: torch.Tensor, eps: float, absolute: float = 0.0) -> torch.Tensor:
        """Moves values. Equal ones stay equal, as under real rounding, which `amax`'s backward relies on."""
        if values.dtype == torch.complex128:
            return self._by_modulus(values, eps, absolute)
        if values.dtype != torch.float64 or values._is_zerotensor() or not (eps or absolute):
            return values
        # A saturated tanh is a whole number only by accident, and its fast form is not one.
        largest_exact = 0 if absolute > SMALLEST_NORMAL_FLOAT32 else 1 / eps
        with np.errstate(all="ignore"), torch._C.DisableTorchFunction():
            reach = abs(array := as_array(values)).clip(max=LARGEST_MOVED)
            reach *= eps
            reach += absolute
            reach *= _may_move(array, largest_exact)
            return values + self._noise(reach, values, array)

    def _by_modulus(self, values: torch.Tensor, eps: float, absolute: float) -> torch.Tensor:
        """Moves both parts by a share of the modulus: inside a complex product, either may cancel."""
        if values._is_zerotensor() or not (eps or absolute):
            return values
        parts = as_numbers(values)
        reach = values.abs().mul_(eps).add_(absolute).nan_to_num_(0, 0, 0)
        reach *= _may_move(parts, 0 if absolute > SMALLEST_NORMAL_FLOAT32 else 1 / eps).any(-1)
        # A part that is zero takes its noise from the other.
        return torch.view_as_complex(parts + self._within(reach.unsqueeze(-1), parts + parts.flip(-1) / 3))

    def saved(self, tensor: torch.Tensor) -> torch.Tensor:
        """Moves a tensor that is kept for backward. Opposite values stay so, for `|x| == norm`."""
        with _disable_current_modes():
            values = tensor.detach()
            if values.dtype != torch.float64 or values._is_zerotensor() or not self.precision.stored:
                return self.by_value(values, self.precision.stored)
            return self.by_value(values.abs(), self.precision.stored).copysign_(values)

    def captured(self, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
        eps = number_format(tensor.dtype).eps if self.precision.literals and tensor.dtype in WIDER else 0.0
        return self.by_value(super().captured(tensor, device), eps if eps < 1 else 0.0)

    def returned(self, result: Any) -> Any:
        self._may_jump = True
        return self._each(result, self.precision.steps, 0.0)

    def compute(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self.precision.literals:
            args = [self._constants.literal(value) if type(value) is float else value for value in args]
        op = functional(func)
        if self.precision.literals and not self._may_jump and any(map(_is_float, args)):
            self._may_jump = op not in CONTINUOUS or _gives_integers(func, args, kwargs)
        if self.precision.ties and op in SELECTIONS and args[0].dtype == torch.float64:
            positions = torch.arange(args[0].numel(), device=args[0].device).view(args[0].shape)
            args = [args[0] * (1 + uniform_from(positions, self.key) * 2.0**-44), *args[1:]]
        if op in DECOMPOSED_OPS and func in decomposition_table and args[0].numel():
            with self:
                result = decomposition_table[func](*args, **kwargs)
            return self._as_if_recomputed(func, args, result)
        if func is aten._safe_softmax.default and args[0].numel():  # as scaled_dot_product_attention calls
            scores, axis = args[:2]
            weights = self.compute(aten._softmax.default, [scores, axis, False], {})
            return weights.masked_fill((scores == -math.inf).all(axis, keepdim=True), 0)
        accumulates = op is aten.index_put and (args[3] if len(args) > 3 else kwargs.get("accumulate"))
        if (op in EXACT and not accumulates) or _picks(op, args):
            return func(*args, **kwargs)
        eps, absolute = self.precision.steps, 0.0
        if self.precision.absolute:
            # GPUs flush float32 subnormals to zero in their fast functions.
            absolute = self.precision.absolute if op in ABSOLUTE_ERROR else SMALLEST_NORMAL_FLOAT32
        if op in PRODUCTS or op in SUMS or accumulates:
            # Partial sums are rounded too, and may be far larger than a total that cancels.
            growth = self.precision.sums * math.sqrt(max(_terms(func, op, args, kwargs), 1))
            operands = max(growth, self.precision.products if op in PRODUCTS else 0.0)
            eps = max(eps, operands)
            self.has_products |= op in PRODUCTS
            self.has_sums = True
            kept = func._schema.is_mutable
            if op in PRODUCTS and self.precision.operands:
                args = [*args[:kept], *map(self._as_operand, args[kept:])]
            args = [*args[:kept], *(self._each(value, operands, 0.0) for value in args[kept:])]
        result = func(*args, **kwargs)
        if op in LOGARITHMS and absolute:
            result.masked_fill_(result == 0, absolute / 4 * (-1) ** self.key)
        if not func._schema.is_mutable:
            return self._each(result, eps, absolute)
        # An op on a list of tensors, such as `_foreach_add_`, returns nothing.
        for written in args[0] if result is None and isinstance(args[0], list) else [result]:
            if getattr(written, "dtype", None) in WIDEST and torch.Tag.inplace_view not in func.tags:
                written.copy_(self.by_value(written, eps, absolute))
        return result

    def _as_if_recomputed(self, func: Any, args: list[Any], result: Any) -> Any:
        if func in (aten._softmax.default, aten._log_softmax.default):
            largest = args[0].amax(args[1], keepdim=True)
            slip = self._within(log_sum_error_width(largest, self.precision.steps), largest)
            return result * slip.exp() if func is aten._softmax.default else result + slip
        if func is aten._softmax_backward_data.default:
            upstream, weights, axis = args[:3]
            reach = row_sum_error_width(upstream, weights, axis, self.precision.stored)
            result = result + weights * self._within(reach, upstream.sum(axis, True))
            if self.point_dtype == torch.float16:
                result = result + self._within(underflow_error_width(result), result)
        return result

    def _as_operand(self, value: Any) -> Any:
        """Rounds what was computed as tensor cores must. An input, which only jitter has moved, stays."""
        if not isinstance(value, torch.Tensor) or value.dtype != torch.float64:
            return value
        is_exact = (
            nearest(value, self.precision.operands) - value
        ).abs() <= value.abs() * 4 * self.precision.inputs
        return torch.where(is_exact, value, self.by_value(value, FLOATS[self.precision.operands].eps))

    def _within(self, reach: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Returns noise that follows `values`, and so is equal where they are."""
        return self._noise(as_array(torch.ones_like(values)), values, as_array(values)).mul_(reach)

    def _noise(self, reach: Array, values: torch.Tensor, array: Array) -> torch.Tensor:
        """The same from arrays, of which `reach` is used up."""
        if self.precision.literals:
            # A pair of runs must agree on the noise of values that each has already moved a little.
            array = as_array(values.float().double())
        bits = array.view(np.int64 if values.is_cpu else torch.int64)
        noise = torch.as_tensor(scale_by_centred(reach, bits ^ (bits >> 32), self.key), device=values.device)
        return (noise.neg_() if self._sign < 0 else noise).view(values.shape)

    def _each(self, value: Any, eps: float, absolute: float) -> Any:
        if isinstance(value, torch.Tensor):
            return self.by_value(value, eps, absolute)
        if isinstance(value, tuple | list):
            return type(value)(self._each(item, eps, absolute) for item in value)
        return value


class NarrowSteps(InliningMode):
    """Notes whether any op rounds its result to 16 bits or fewer."""

    seen = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        first = result[0] if isinstance(result, tuple) else result
        if (
            isinstance(first, torch.Tensor)
            and number_format(first.dtype).is_float
            and not number_format(first.dtype).is_wide
        ):
            moves = isinstance(func, OpOverload) and (func.is_view or functional(func) in EXACT)
            dtypes = {value.dtype for value in args if isinstance(value, torch.Tensor)}
            self.seen |= not moves or torch.float32 in dtypes
        return result


def _is_float(value: Any) -> bool:
    return type(value) is float or getattr(value, "dtype", None) in WIDEST


def _gives_integers(func: Any, args: list[Any], kwargs: dict[str, Any]) -> bool:
    """Whether one of the continuous ops is called so as to give indices or whole numbers."""
    target = kwargs.get("dtype") or (args[0].dtype if func is aten.copy_.default else None)
    has_indices = len(func._schema.returns) > 1 and functional(func) in EXACT
    return has_indices or bool(kwargs.get("rounding_mode")) or target not in (None, *WIDEST)


def _picks(op: Any, args: list[Any]) -> bool:
    """Whether a reduction takes the largest or smallest, which its backward pass finds again by `==`."""
    picking = ("max", "min", "amax", "amin", math.inf, -math.inf)
    return op in REDUCTIONS_BY_KIND and any(
        type(value) in (str, float) and value in picking for value in args
    )


def _may_move(values: Array, largest_exact: float) -> Array:
    """Marks the inexact values. Moving a label would turn `== 1` into noise that hides any fault."""
    return (values != values.round()) | (abs(values) > largest_exact)


@cache
def functional(func: Any) -> Any:
    """The op's packet; for `add_`, that of `add`."""
    name = func.overloadpacket.__name__
    return getattr(aten, name.removesuffix("_"), func.overloadpacket) if func.namespace == "aten" else func


def _terms(func: Any, op: Any, args: list[Any], kwargs: dict[str, Any]) -> float:
    """About how many terms go into each element of the result."""
    tensors = [value for value in args if isinstance(value, torch.Tensor)]
    if op in (aten.convolution, aten.convolution_backward):
        return max(
            tensor.numel() / max(tensor.shape[op is aten.convolution_backward], 1) for tensor in tensors[1:2]
        )
    if op in PRODUCTS:
        return tensors[0 if op is aten._grouped_mm else -2].shape[-1]
    if op in (aten.cumsum, aten.cumprod, aten.logcumsumexp):
        return tensors[0].shape[args[1]] if tensors[0].ndim else 1
    indices = [
        t
        for t in (args[1] if op is aten.index_put else tensors)
        if t is not None and t.dtype in (torch.int32, torch.int64)
    ]
    if op is aten.nll_loss_forward:
        return indices[0].numel() if args[3] else 1
    if indices:
        return int(indices[0].unique(return_counts=True)[1].max()) if indices[0].numel() else 1
    named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
    axes = named.get("dim")
    if axes is None or axes == [] or not tensors[0].ndim:
        return tensors[0].numel() if "dim" in named or func._schema.name != "aten::avg_pool2d" else 1
    return math.prod(tensors[0].shape[axis] for axis in ([axes] if isinstance(axes, int) else axes))
