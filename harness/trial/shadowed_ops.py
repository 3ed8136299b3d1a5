"""Torch's ops in an unrounded run: each computes on shadows, and gives tensors of its usual dtypes."""

import sys
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from harness.backends.shadows import ShadowMemory, has_shadow
from harness.calling.higher_order import InliningMode
from harness.contracts.allocations import UNINITIALISED
from harness.dtypes import dtype_name
from harness.errors import SourceLine
from harness.reference.jitter import PRODUCTS, functional
from harness.reference.op_bodies import composite_body, custom_body
from harness.reference.widening import WIDER, aten, draws_numbers, float64_form

_TORCH, _HARNESS = f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/"
_NO_VALUES = {aten.set_, aten.resize_, aten.record_stream, aten.is_pinned, aten.is_set_to, aten.is_same_size}
# Views whose schemas do not say so
_NO_VALUES |= {aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes, torch.ops.prims.as_strided}
# These reach 1 in float64 too, and then leave nothing of `1 - y`, which is no fault of the maths.
_SATURATING = {aten.sigmoid, aten.tanh, aten.erf, aten._softmax}
_COMPARISONS = {aten.gt, aten.ge, aten.lt, aten.le, aten.eq, aten.ne}


class ShadowedOps(InliningMode):
    """With `keeps_draws`, a random op gives the very numbers that it gives a real run from the same seed."""

    def __init__(self, memory: ShadowMemory, keeps_draws: bool = False) -> None:
        super().__init__()
        self._memory, self._rounding, self._keeps_draws = memory, memory.rounding, keeps_draws

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if body := composite_body(func) or custom_body(func, args, kwargs):
            with self:  # so that its own ops and launches are seen
                return body(*args, **kwargs)
        if func is aten._efficientzerotensor.default:  # as `sign`'s backward makes. It has no memory.
            func = aten.zeros.default
        if func is aten.view.dtype and has_shadow(args[0]) and args[1].to_real() != args[0].dtype.to_real():
            raise self._memory.refuse("it reads the bits of a float", _users_line())
        if func is aten.lift_fresh.default and has_shadow(args[0]) and _is_borrowed(args[0]):
            raise self._memory.refuse("it takes floats from NumPy", _users_line())
        if func.is_view or func.overloadpacket in _NO_VALUES or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func.overloadpacket in UNINITIALISED:
            self._memory.allocated(result := func(*args, **kwargs))
            return result
        named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
        if draws_numbers(func, args, kwargs):
            return self._drawn(func, args, kwargs, named)
        if self._rounding.thresholds and func.overloadpacket in _COMPARISONS and _has_a_scalar(args):
            return func(*args, **kwargs)
        return self._computed(func, args, kwargs, named)

    def _drawn(self, func: Any, args: Any, kwargs: Any, named: dict[str, Any]) -> Any:
        if not self._keeps_draws:
            raise self._memory.refuse("it draws random numbers", _users_line())
        if func is aten.native_dropout.default:
            kept, rate = func(*args, **kwargs)[1], named["p"]
            with self:
                return named["input"] * kept * (1 / (1 - rate) if rate < 1 else 0.0), kept
        written = [named.get(name) for name in _written_arguments(func)]
        shapes_alone = [*written, *(args[:1] if func.overloadpacket.__name__.endswith("_like") else ())]
        read = [each for each in _tensors([args, kwargs]) if not any(each is one for one in shapes_alone)]
        if any(map(has_shadow, read)):
            raise self._memory.refuse("it draws random numbers that depend on its values", _users_line())
        for tensor in _tensors(written):
            self._memory.wide(tensor)  # or a fresh one would seem to be written by compiled code
        result = func(*args, **kwargs)
        for draw in filter(has_shadow, _tensors(result)):
            values = draw.to(WIDER[draw.dtype])
            if written:
                self._memory.wide(draw).copy_(values)
            else:
                self._memory.adopt(draw, values)
            self._memory.flow([], [((_users_line(), func), draw)], is_product=False)
        return result

    def _computed(self, func: Any, args: Any, kwargs: Any, named: dict[str, Any]) -> Any:
        memory, line = self._memory, _users_line()
        read = _tensors([args, kwargs])
        if any(
            type(each) not in (torch.Tensor, torch.nn.Parameter) or each.layout != torch.strided
            for each in read
        ):
            raise memory.refuse("it uses a sparse tensor, or a subclass", line)
        written = _tensors([named.get(name) for name in _written_arguments(func)])
        # The op itself says what dtypes and strides its results have, and how large an empty `out` becomes.
        returns_new = not written or any(result.alias_info is None for result in func._schema.returns)
        sizes_out = any(tensor.numel() == 0 for tensor in written)
        result = func(*args, **kwargs) if returns_new or sizes_out else None
        if returns_new and not any(each.dtype in WIDER for each in (*read, *_tensors(result))):
            return result
        twins = {id(tensor): memory.wide(tensor) for tensor in read}
        is_product = functional(func) in PRODUCTS or "attention" in func.__name__
        if is_product and self._rounding.declared:
            twins |= {
                id(each): _to_eps(twins[id(each)], self._rounding.declared)
                for each in read
                if has_shadow(each) and not written
            }
        has_partial_sums = self._rounding.sums and functional(func) in PRODUCTS
        compute = self._with_partial_sums if has_partial_sums else self._in_float64
        wide = compute(func, args, kwargs, twins, line)
        if self._rounding.steps and functional(func) in _SATURATING:
            wide.mul_(1 - 2 * self._rounding.steps)
        for tensor in written:
            if (twin := twins[id(tensor)]) is not tensor:
                tensor.copy_(twin.copy_(self._rounded(twin, tensor.dtype, line)))
        if returns_new:
            result = tree_map(lambda real, exact: self._adopted(real, exact, line), result, wide)
        else:
            originals = {id(twins[id(tensor)]): tensor for tensor in written}
            result = tree_map(lambda twin: originals.get(id(twin), twin), wide)
        results = [*written, *_tensors(result if returns_new else ())]
        size = 0 if is_product else max((each.numel() for each in results), default=0)
        stores = [((line, func), each) for each in results]
        memory.flow(
            [(each, torch.Tag.pointwise in func.tags and each.numel() < size) for each in read],
            stores,
            is_product,
        )
        return result

    def _in_float64(
        self, func: Any, args: Any, kwargs: Any, twins: dict[int, torch.Tensor], line: SourceLine | None
    ) -> Any:
        def widened(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return WIDER.get(value, value)
            return self._rounding.literal(value) if type(value) is float else twins.get(id(value), value)

        if "cudnn_attention" in func.__name__:  # it takes doubles without a word, and reads them as halves
            raise self._memory.refuse(f"`{func.overloadpacket}` has no float64 form", line)
        function, args, kwargs = float64_form(func, args, kwargs)
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            return function(*tree_map(widened, args), **tree_map(widened, kwargs))
        except (RuntimeError, NotImplementedError) as error:
            raise self._memory.refuse(f"`{func.overloadpacket}` has no float64 form", line) from error
        finally:
            torch.set_default_dtype(default)

    def _with_partial_sums(
        self, func: Any, args: Any, kwargs: Any, twins: dict[int, torch.Tensor], line: SourceLine | None
    ) -> Any:
        """Returns a product in float64, with the error that rounding its partial sums would add."""
        squared = {key: twin.square() if twin.is_floating_point() else twin for key, twin in twins.items()}
        squares, wide = (self._in_float64(func, args, kwargs, each, line) for each in (squared, twins))
        for product, sum_of_squares in zip(_tensors(wide), _tensors(squares), strict=True):
            if product.dtype == torch.float64:
                error = self._rounding.error_of_partial_sums(
                    product.numpy(force=True), sum_of_squares.numpy(force=True)
                )
                product.add_(torch.as_tensor(error, device=product.device))
        return wide

    def _adopted(self, real: Any, exact: Any, line: SourceLine | None) -> Any:
        if (
            not isinstance(real, torch.Tensor)
            or not isinstance(exact, torch.Tensor)
            or real.dtype not in WIDER
        ):
            return real if exact is None else exact
        if real.shape != exact.shape:  # it depends on the values, as `unique`'s does
            real = real.new_empty(exact.shape)
        self._memory.adopt(real, self._rounded(exact, real.dtype, line))
        return real

    def _rounded(self, values: torch.Tensor, dtype: torch.dtype, line: SourceLine | None) -> torch.Tensor:
        self._memory.computed_in.add(dtype_name(dtype))
        if self._rounding.steps:
            return _to_eps(values, self._rounding.steps * 2 ** (self._rounding.key % 2))
        return values.to(dtype).to(values.dtype) if self._memory.rounds_at(line) else values


def _to_eps(values: torch.Tensor, eps: float) -> torch.Tensor:
    """Rounds float64 values to the precision of a format with this eps, by Veltkamp's splitting."""
    if values.dtype != torch.float64:
        return values
    scaled = values * (eps * 2.0**52 + 1)
    return torch.where(scaled.isfinite(), scaled - (scaled - values), values)


def _has_a_scalar(args: Any) -> bool:
    return any(getattr(each, "ndim", 0) == 0 for each in args)


def _is_borrowed(tensor: torch.Tensor) -> bool:
    return not tensor.untyped_storage().resizable()


def _tensors(values: Any) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


@cache
def _written_arguments(func: Any) -> list[str]:
    return [each.name for each in func._schema.arguments if each.alias_info and each.alias_info.is_write]


def _users_line() -> SourceLine | None:
    """Returns the line that called the op, or None in a backward pass that autograd made itself."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith((__file__, _TORCH, f"{_HARNESS}backends/pose/")):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else _HARNESS
    is_ours = file.startswith(_HARNESS) and not file.startswith(f"{_HARNESS}ops/")
    return None if is_ours or not frame else SourceLine(file, frame.f_lineno)
