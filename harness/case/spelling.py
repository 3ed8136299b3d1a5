"""The ways people write a dtype, and the nearest valid choice to a misspelt word."""

import difflib
from collections.abc import Iterable

from harness.dtypes import DTYPES

_OTHER_NAMES = {
    "float64": "fp64 f64 double",
    "float32": "fp32 f32 float single",
    "float16": "fp16 f16 half",
    "bfloat16": "bf16",
    "float8_e4m3fn": "float8_e4m3 fp8_e4m3fn fp8_e4m3 fp8e4m3 e4m3fn e4m3 float8e4nv",
    "float8_e5m2": "fp8_e5m2 fp8e5m2 e5m2 float8e5",
    "int64": "i64 long",
    "int32": "i32 int",
    "int16": "i16 short",
    "int8": "i8",
    "uint8": "u8",
}
DTYPE_SPELLINGS = {
    spelling: dtype for dtype in DTYPES for spelling in (dtype, *_OTHER_NAMES.get(dtype, "").split())
}


def canonical_dtype(text: str) -> str | None:
    library, _, name = text.strip().lower().rpartition(".")
    return DTYPE_SPELLINGS.get(name) if library in ("", "torch", "tl", "np", "numpy") else None


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word[:100].lower(), by_folded, n=1, cutoff=0.6)
    return by_folded[found[0]] if found else None


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(dict.fromkeys(choices))
    if match := nearest(word, choices):
        return f"did you mean `{match}`?"
    return f"choose from {', '.join(choices[:60])}" if choices else ""
