"""Turns Python arguments into a kernel's parameters, by the types that the compiler saw."""

import numbers
import struct
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.cuda.source import KernelSource
from harness.dtypes import dtype_name
from harness.errors import UsageError

SLOT_BYTES = 1024  # each argument's room in the packed buffer; entry.h reads it the same way


class TypeKind(IntEnum):
    OPAQUE = 0
    BOOL = 1
    SIGNED = 2
    UNSIGNED = 3
    FLOAT = 4
    BFLOAT = 5
    E4M3 = 6
    E5M2 = 7


class Form(IntEnum):
    VALUE = 0
    POINTER = 1
    VIEW = 2


_FLOATS = {
    (TypeKind.FLOAT, 8): torch.float64,
    (TypeKind.FLOAT, 4): torch.float32,
    (TypeKind.FLOAT, 2): torch.float16,
    (TypeKind.BFLOAT, 2): torch.bfloat16,
    (TypeKind.E4M3, 1): torch.float8_e4m3fn,
    (TypeKind.E5M2, 1): torch.float8_e5m2,
}


class _Unfit(Exception):
    """An argument does not fit its parameter. The message is what the parameter takes."""


class Parameter:
    """Decodes one of signature.h's codes."""

    def __init__(self, code: int) -> None:
        self.kind = TypeKind(code % 10)
        self.bytes = code // 10 % 10
        self.form = Form(code // 100 % 10)
        self.rank = code // 1000
        self.float_dtype = _FLOATS.get((self.kind, self.bytes))

    @property
    def type_name(self) -> str:
        if self.float_dtype:
            return dtype_name(self.float_dtype)
        integers = {TypeKind.SIGNED: f"int{8 * self.bytes}", TypeKind.UNSIGNED: f"uint{8 * self.bytes}"}
        return integers.get(self.kind, "bool" if self.kind == TypeKind.BOOL else "any dtype")

    def pack(self, value: object) -> bytes:
        if self.form == Form.VALUE:
            return self._pack_scalar(value)
        if value is None:
            return b""  # the slot is zeroed: a null pointer, and sizes of 0
        if not isinstance(value, torch.Tensor) or not self._points_to(value.dtype):
            raise _Unfit(f"a tensor of {self.type_name}, or None")
        if self.form == Form.POINTER:
            return struct.pack("P", value.data_ptr())
        if value.dim() != self.rank:
            raise _Unfit(f"a tensor of {self.rank} axes")
        return struct.pack(f"P{2 * self.rank}q", value.data_ptr(), *value.shape, *value.stride())

    def number_in(self, packed: bytes) -> float | int:
        """Reads back a scalar."""
        if self.float_dtype:
            with _disable_current_modes():
                return torch.frombuffer(bytearray(packed), dtype=self.float_dtype).item()
        return int.from_bytes(packed, "little", signed=self.kind == TypeKind.SIGNED)

    def _points_to(self, dtype: torch.dtype) -> bool:
        if self.kind == TypeKind.OPAQUE:
            return True
        if self.float_dtype:
            return dtype.to_real() == self.float_dtype
        if self.kind == TypeKind.BOOL:
            return dtype == torch.bool
        # Narrow floats are often handled as their bits, through uint8_t* and uint16_t*.
        holds_bits = self.kind == TypeKind.UNSIGNED and self.bytes <= 2
        return dtype.itemsize == self.bytes and (
            holds_bits or not (dtype.is_floating_point or dtype.is_complex)
        )

    def _pack_scalar(self, value: object) -> bytes:
        if self.kind == TypeKind.OPAQUE:
            raise _Unfit("a struct by value, which cannot be passed from Python")
        if self.float_dtype:
            if not isinstance(value, numbers.Real):
                raise _Unfit(f"a number ({self.type_name})")
            rounded = torch.tensor([float(value)], dtype=self.float_dtype, device="cpu")
            return bytes(rounded.view(torch.uint8).tolist())
        signed = self.kind == TypeKind.SIGNED
        values = 2 if self.kind == TypeKind.BOOL else 256**self.bytes
        low = -values // 2 if signed else 0
        if not isinstance(value, numbers.Integral) or not low <= int(value) < low + values:
            raise _Unfit(f"an integer from {low} to {low + values - 1} ({self.type_name})")
        return int(value).to_bytes(self.bytes, "little", signed=signed)


class Signature:
    def __init__(self, source: KernelSource, codes: Sequence[int]) -> None:
        self._source = source
        self.parameters = [Parameter(code) for code in codes]

    def pack(self, args: Sequence[object]) -> bytes:
        kernel, count = self._source.expression, len(self.parameters)
        if len(args) != count:
            raise UsageError(f"{kernel} takes {count} arguments ({', '.join(self.names())}), got {len(args)}")
        slots = []
        for index, (parameter, value) in enumerate(zip(self.parameters, args, strict=True)):
            try:
                slots.append(parameter.pack(value).ljust(SLOT_BYTES, b"\0"))
            except _Unfit as wanted:
                name = self.names()[index]
                raise UsageError(f"{kernel}: parameter `{name}` takes {wanted}; got {_show(value)}") from None
        return b"".join(slots)

    def names(self) -> list[str]:
        names, count = self._source.parameter_names(), len(self.parameters)
        return names if len(names) == count else [f"#{position}" for position in range(1, count + 1)]


def _show(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of {dtype_name(value.dtype)} and shape {tuple(value.shape)}"
    return repr(value)
