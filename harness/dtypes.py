"""The dtypes that a case may name, and their number formats. No torch."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

PAST_INT32 = 1 << 31


@dataclass(frozen=True)
class NumberFormat:
    name: str  # torch's
    bits: int
    cpp: str  # its type in CUDA C++
    spellings: str = ""  # the other ways that people write it
    triton: str = ""  # its name in `triton.language`; this and the rest are for floats
    mantissa_bits: int = 0  # stored bits, without the leading one
    min_exponent: int = 0  # of the smallest normal number
    largest: float = math.inf
    has_infinity: bool = True
    has_negative_zero: bool = True  # in the `fnuz` formats, that code is NaN
    part: str = ""  # the dtype of a complex number's two parts
    is_coded: bool = False  # torch only stores it, so it is compared by its decoded values, exactly

    @property
    def is_float(self) -> bool:
        return self.mantissa_bits > 0 and not self.is_coded

    @property
    def real(self) -> "NumberFormat":
        """The format of a complex dtype's parts, and any other itself."""
        return DTYPES[self.part] if self.part else self

    @property
    def is_storage_only(self) -> bool:
        """Whether it is a float that nothing computes in: casts to it saturate, and belong to the op."""
        return self.is_float and self.bits <= 8

    @property
    def is_arithmetic(self) -> bool:
        return self.is_float and self.bits > 8

    @property
    def is_half(self) -> bool:
        return self.is_float and self.bits == 16

    @property
    def is_wide(self) -> bool:
        return self.is_float and self.bits > 16

    @property
    def eps(self) -> float:
        """One unit in the last place of 1.0."""
        return 2.0**-self.real.mantissa_bits


_E4M3 = "float8_e4m3 fp8_e4m3fn fp8_e4m3 fp8e4m3 e4m3fn e4m3 float8e4nv"
_E5M2 = "fp8_e5m2 fp8e5m2 e5m2 float8e5"
_FNUZ: dict[str, Any] = {"has_infinity": False, "has_negative_zero": False}
_FP4 = "float4_e2m1fn float4_e2m1 fp4_e2m1 e2m1 fp4"
_FORMATS = (  # floats from the finest to the coarsest
    NumberFormat("float64", 64, "double", "fp64 f64 double", "float64", 52, -1022, 1.7976931348623157e308),
    NumberFormat("float32", 32, "float", "fp32 f32 float single", "float32", 23, -126, 3.4028234663852886e38),
    NumberFormat("float16", 16, "__half", "fp16 f16 half", "float16", 10, -14, 65504.0),
    NumberFormat("bfloat16", 16, "__nv_bfloat16", "bf16", "bfloat16", 7, -126, 3.3895313892515355e38),
    NumberFormat("float8_e4m3fn", 8, "__nv_fp8_e4m3", _E4M3, "float8e4nv", 3, -6, 448.0, has_infinity=False),
    NumberFormat("float8_e4m3fnuz", 8, "uint8_t", "fp8_e4m3fnuz e4m3fnuz", "", 3, -7, 240.0, **_FNUZ),
    NumberFormat("float8_e5m2", 8, "__nv_fp8_e5m2", _E5M2, "float8e5", 2, -14, 57344.0),
    NumberFormat("float8_e5m2fnuz", 8, "uint8_t", "fp8_e5m2fnuz e5m2fnuz", "", 2, -15, 57344.0, **_FNUZ),
    NumberFormat(
        "float8_e8m0fnu", 8, "uint8_t", "float8_e8m0 e8m0fnu e8m0", "", 0, -127, 2.0**127, is_coded=True
    ),
    NumberFormat("float4_e2m1fn_x2", 8, "uint8_t", _FP4, "", 1, 0, 6.0, is_coded=True),
    NumberFormat("complex128", 128, "double2", "c128 cdouble", part="float64"),
    NumberFormat("complex64", 64, "float2", "c64 cfloat", part="float32"),
    NumberFormat("int64", 64, "int64_t", "i64 long"),
    NumberFormat("int32", 32, "int32_t", "i32 int"),
    NumberFormat("int16", 16, "int16_t", "i16 short"),
    NumberFormat("int8", 8, "int8_t", "i8"),
    NumberFormat("uint64", 64, "uint64_t", "u64"),
    NumberFormat("uint32", 32, "uint32_t", "u32"),
    NumberFormat("uint16", 16, "uint16_t", "u16"),
    NumberFormat("uint8", 8, "uint8_t", "u8"),
    NumberFormat("bool", 8, "bool"),
)
DTYPES = {number.name: number for number in _FORMATS}
FLOATS = {number.name: number for number in _FORMATS if number.is_float}
INEXACT = {number.name: number.real for number in _FORMATS if number.real.is_float}  # floats and complex
INTEGERS = {name: number for name, number in DTYPES.items() if name not in INEXACT}  # and the coded ones
BLOCK_SCALED = NumberFormat("block-scaled", 0, "", is_coded=True)  # a result that is codes times scales


def dtype_name(dtype: object) -> str:
    """`torch.bfloat16` as `bfloat16`."""
    return str(dtype).removeprefix("torch.")


@cache
def number_format(dtype: object) -> NumberFormat:
    """The format of a torch dtype or its name. One that no case may name is neither float nor any size."""
    return DTYPES.get(dtype_name(dtype)) or NumberFormat(dtype_name(dtype), 0, "")
