"""Runs a reference in float64, whatever casts, constants and captured tensors it is written with."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from harness.calling.higher_order import InliningMode
from harness.dtypes import FLOATS, dtype_name, number_format
from harness.inputs.copies import storage_id
from harness.reference.dtype_queries import default_eps
from harness.reference.op_bodies import composite_body, custom_body

aten = torch.ops.aten

WIDER = {getattr(torch, name): torch.float64 for name in FLOATS if name != "float64"}
WIDER |= dict.fromkeys((torch.complex32, torch.complex64), torch.complex128)
WIDEST = (torch.float64, torch.complex128)
_FLOAT8 = [dtype for dtype in WIDER if number_format(dtype).is_storage_only]


def widened(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    return tensor.to(device, WIDER.get(tensor.dtype, tensor.dtype), copy=True)


class Widening(InliningMode):
    """`suspects` collects what it met that float64 may change the meaning of."""

    def __init__(self, point_dtype: torch.dtype, device: torch.device) -> None:
        super().__init__()
        self.point_dtype = point_dtype
        self.device = device
        self.suspects: set[str] = set()
        self.draws_numbers = False
        self.is_exact = True  # false once it has met what float64 cannot stand for
        self._before_float8: dict[int, tuple[torch.Tensor, torch.Tensor, torch.dtype]] = {}
        self._read_as_bytes: torch.dtype | None = None  # the latest float8 that was

    @contextmanager
    def applied(self) -> Iterator[None]:
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            # Fused attention hides its steps from the jitter, and has no float64 form on a GPU.
            with sdpa_kernel(SDPBackend.MATH), self, _MixedCalls():
                yield
        finally:
            torch.set_default_dtype(default)

    def given(self, tensor: torch.Tensor) -> torch.Tensor:
        """Widens an input. One in float8 can still be read as its bytes."""
        wide = widened(tensor, self.device)
        if tensor.dtype in _FLOAT8:
            self._before_float8[storage_id(wide)] = (wide, wide, tensor.dtype)
        return wide

    def unrounded(self, output: torch.Tensor) -> torch.Tensor:
        """An output that is a cast to float8, as it was before the cast."""
        if (cast := self._before_float8.get(storage_id(output))) is None:
            return output
        return cast[1].as_strided(output.shape, output.stride(), output.storage_offset())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_ordinary(func):
            with torch._C.DisableTorchFunction():  # a function mode has seen the call that led here
                if func.is_view:
                    return func(*args, **kwargs)
                return self.compute(func, *self._wide(func, args, kwargs))
        if body := composite_body(func):
            with self:
                return body(*args, **kwargs)
        if func is aten.view.dtype:
            return self._bit_cast(*args)
        if func.is_view:
            return func(*args, **kwargs)
        if func is aten._to_copy.default and kwargs.get("dtype") in _FLOAT8:
            return self._quantise(args[0], kwargs["dtype"])
        if func is aten._scaled_mm.default and _scales_broadcast(*args[:4]):
            with self:
                return _scaled_product(*args, **kwargs)
        if is_draw := draws_numbers(func, args, kwargs):
            self.suspects.add("the reference draws random numbers, so the case may need `random: true`")
            self.draws_numbers, self.is_exact = True, False
        wide_args, wide_kwargs = self._wide(func, args, kwargs)
        if body := custom_body(func, wide_args, wide_kwargs):
            with self:
                result = body(*wide_args, **wide_kwargs)
            return self.returned(result)
        # Noise on a draw would flip a mask, and the bound would take that for rounding.
        return func(*wide_args, **wide_kwargs) if is_draw else self.compute(func, wide_args, wide_kwargs)

    def compute(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)

    def returned(self, result: Any) -> Any:
        """Passes on a custom op's result, which compiled code may have made in steps that were not seen."""
        return result

    def captured(self, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
        return widened(tensor, device)

    def _wide(self, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        kept = writes_first_argument(func)
        wide_kwargs = {name: value if name == "out" else self._widen(value) for name, value in kwargs.items()}
        return [*args[:kept], *map(self._widen, args[kept:])], wide_kwargs

    def _widen(self, value: Any) -> Any:
        if type(value) is int:
            return value
        if isinstance(value, torch.Tensor):
            if value.dtype in WIDER and value.numel() > 1:
                self.suspects.add(
                    f"the reference uses a {dtype_name(value.dtype)} tensor made outside the call, such as a "
                    "cached table"
                )
            if value.dtype in WIDER or (value.is_cuda and self.device.type == "cpu"):
                return self.captured(value, self.device if value.is_cuda else value.device)
        elif isinstance(value, torch.dtype):
            return WIDER.get(value, value)
        elif isinstance(value, torch.device) and value.type == "cuda":
            return self.device
        elif isinstance(value, list | tuple):
            return [self._widen(item) for item in value]
        return value

    def _quantise(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        # Nobody casts to float8 to save memory on a step: the rounding is the op.
        rounded = values.to(dtype).double()
        largest = FLOATS[dtype_name(dtype)].largest
        exact = torch.where(rounded.isfinite(), values.double().clamp(-largest, largest), rounded)
        self._before_float8[storage_id(rounded)] = (rounded, torch.empty_like(rounded).copy_(exact), dtype)
        return rounded

    def _bit_cast(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if tensor.dtype in WIDEST and tensor.is_complex() != dtype.is_complex and dtype in (*WIDER, *WIDEST):
            return aten.view.dtype(tensor, WIDER.get(dtype, dtype))  # pairs as complex numbers, or back
        if tensor.itemsize == 1 and dtype == torch.float64 and self._read_as_bytes:
            return self.given(aten.view.dtype(tensor, self._read_as_bytes))  # `.view(x.dtype)`, the way back
        if tensor.dtype != torch.float64 or dtype.itemsize == 8:
            return aten.view.dtype(tensor, dtype)
        if cast := self._before_float8.get(storage_id(tensor)):
            self._read_as_bytes = cast[2]
            return aten.view.dtype(tensor.to(cast[2]), dtype)
        self.suspects.add("the reference reinterprets the bits of a float")
        self.is_exact = False
        narrow = self.point_dtype if self.point_dtype.itemsize == dtype.itemsize else torch.float32
        return aten.view.dtype(tensor.to(narrow), dtype)


class _MixedCalls(TorchFunctionMode):
    """Some functions refuse a captured tensor beside a float64 one before any op is dispatched."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        dtypes = {value.dtype for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)}
        writes = getattr(func, "__name__", "").endswith("_") or "out" in kwargs
        if not dtypes.isdisjoint(WIDEST) and not dtypes.isdisjoint(WIDER) and not writes:
            args = [self._widen(value) for value in args]
            kwargs = {name: self._widen(value) for name, value in kwargs.items()}
        return func(*args, **kwargs)

    def _widen(self, value: Any) -> Any:
        return (
            value.to(WIDER[value.dtype])
            if isinstance(value, torch.Tensor) and value.dtype in WIDER
            else value
        )


def float64_form(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Returns a call that means on widened tensors what this one means on its own."""
    if func is aten._scaled_mm.default and _scales_broadcast(*args[:4]):
        return _scaled_product, args[:6], {"out_dtype": torch.float64}
    if func in (aten._softmax.default, aten._log_softmax.default):
        return func, (*args[:2], False), kwargs  # `half_to_float`
    if func.overloadpacket in (aten.nan_to_num, aten.nan_to_num_) and args[0].dtype in WIDER:
        largest = torch.finfo(args[0].dtype).max
        given = zip((*args[1:], None, None, None), (0.0, largest, -largest), strict=False)
        return func, (args[0], *(default if value is None else value for value, default in given)), kwargs
    if func.__name__.startswith("_fused_rms_norm.") and (*args, None, None)[3] is None:
        return func, (*(*args, None)[:3], default_eps(args[0].dtype)), kwargs
    return func, args, kwargs


def _scales_broadcast(a: torch.Tensor, b: torch.Tensor, scale_a: torch.Tensor, scale_b: torch.Tensor) -> bool:
    """One scale for each tensor, or for each row and column. Those of blocks have layouts of their own."""
    return scale_a.numel() == scale_b.numel() == 1 or (
        scale_a.shape == (a.shape[0], 1) and scale_b.shape == (1, b.shape[1])
    )


def _scaled_product(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    scale_result: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> torch.Tensor:
    """`torch._scaled_mm`, which has no float64 form."""
    if scale_result is not None or out_dtype in (None, *_FLOAT8):
        raise NotImplementedError("torch._scaled_mm can be widened only with a 16-bit or float32 out_dtype")
    product = a.mm(b) * scale_a * scale_b
    return product if bias is None else product + bias


@cache
def _is_ordinary(func: Any) -> bool:
    """Whether widening its arguments is all that an op can need."""
    return (
        func.namespace == "aten"
        and func not in (aten.view.dtype, aten._to_copy.default, aten._scaled_mm.default)
        and torch.Tag.nondeterministic_seeded not in func.tags
        and not composite_body(func)
    )


@cache
def writes_first_argument(func: Any) -> bool:
    arguments = func._schema.arguments
    return bool(arguments and arguments[0].alias_info and arguments[0].alias_info.is_write)


def draws_numbers(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call is random. Some ops are so only in training, or with dropout."""
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    named = {argument.name: argument.default_value for argument in func._schema.arguments}
    named |= dict(zip(named, args, strict=False)) | kwargs
    return all(named.get(switch) != 0 for switch in ("dropout_p", "dropout", "train", "training"))
