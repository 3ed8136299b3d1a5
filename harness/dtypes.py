"""The dtypes that a case may name, and their number formats. No torch."""

from dataclasses import dataclass

PAST_INT32 = 1 << 31


@dataclass(frozen=True)
class FloatFormat:
    bits: int
    mantissa_bits: int  # stored bits, without the leading one
    min_exponent: int  # of the smallest normal number
    largest: float

    @property
    def eps(self) -> float:
        """One unit in the last place of 1.0."""
        return 2.0**-self.mantissa_bits


FLOATS = {
    "float64": FloatFormat(64, 52, -1022, 1.7976931348623157e308),
    "float32": FloatFormat(32, 23, -126, 3.4028234663852886e38),
    "float16": FloatFormat(16, 10, -14, 65504.0),
    "bfloat16": FloatFormat(16, 7, -126, 3.3895313892515355e38),
    "float8_e4m3fn": FloatFormat(8, 3, -6, 448.0),
    "float8_e5m2": FloatFormat(8, 2, -14, 57344.0),
}
INTEGER_BITS = {"int64": 64, "int32": 32, "int16": 16, "int8": 8, "uint8": 8, "bool": 8}
DTYPES = (*FLOATS, *INTEGER_BITS)


def dtype_name(dtype: object) -> str:
    """`torch.bfloat16` as `bfloat16`."""
    return str(dtype).removeprefix("torch.")


def itemsize(name: str) -> int:
    return (FLOATS[name].bits if name in FLOATS else INTEGER_BITS[name]) // 8
