"""Reads outputs in the narrow formats that their case declares, and block-scaled ones as their values."""

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.case.expression import Names
from harness.case.schema import Output
from harness.codes import dequantize, rounded
from harness.dtypes import NumberFormat, number_format
from harness.errors import UsageError

# Far above what imitated rounding moves a value by, and far below the spacing of any 8-bit format.
NEARLY = 2.0**-12


def declared_format(spec: Output, names: Names) -> NumberFormat:
    return number_format(names.get(spec.dtype, spec.dtype) if spec.dtype else None)


def dtype_of_bytes(tensor: torch.Tensor, declared: NumberFormat) -> torch.dtype:
    """Returns the dtype to read a tensor as: uint8 may hold an 8-bit format, and the other way round."""
    pair = declared, number_format(tensor.dtype)
    is_narrow = any(each.is_coded or each.is_storage_only for each in pair)
    is_bytes = any(each.name == "uint8" for each in pair)
    return getattr(torch, declared.name) if is_narrow and is_bytes else tensor.dtype


def as_declared(tensor: torch.Tensor, declared: NumberFormat) -> torch.Tensor:
    dtype = dtype_of_bytes(tensor, declared)
    return tensor if dtype == tensor.dtype else tensor.view(dtype)


def scaled_values(
    name: str, codes: tuple[torch.Tensor, NumberFormat], scales: tuple[torch.Tensor | None, NumberFormat]
) -> torch.Tensor:
    """Returns codes times scales, exactly, in float64. Each comes with its declared format."""
    parts = []
    for role, (tensor, declared) in {"it": codes, "its `scaled_by`": scales}.items():
        if tensor is None:
            raise UsageError(f"`{name}` is block-scaled, but nothing was returned for {role}")
        if not (declared.is_coded or declared.is_storage_only):
            raise UsageError(
                f"`{name}` is block-scaled, so {role} needs a `dtype` that is a float8, e8m0 or fp4. "
                "With wider scales, leave `scaled_by` out: codes and scales are then compared apart"
            )
        parts.append((tensor.detach(), declared))
    with _disable_current_modes():
        try:
            return dequantize(*(_exactly(*part) for part in parts)).double()
        except UsageError as error:
            raise UsageError(f"`{name}`: {error}. Undo any padding or swizzling in `canonicalize`") from None


def _exactly(tensor: torch.Tensor, declared: NumberFormat) -> torch.Tensor:
    """Takes wide floats that are all but numbers of the format, such as `exp2(n)`, as those numbers."""
    if not number_format(tensor.dtype).is_arithmetic:
        return as_declared(tensor, declared)
    nearest = rounded(tensor, declared)
    return torch.where((nearest - tensor).abs() <= NEARLY * nearest.abs(), nearest, tensor)
