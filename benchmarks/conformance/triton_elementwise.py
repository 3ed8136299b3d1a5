"""Triton programs that work lane by lane: casts, operators, maths and libdevice."""

from collections.abc import Iterator
from itertools import permutations, product
from random import Random

from benchmarks.conformance import errors
from benchmarks.conformance.errors import FAST, FAST_DIVISION, FAST_ROOT, ROUNDINGS, call
from benchmarks.conformance.programs import EXACT, Error, Program, program_maker, random_expression
from benchmarks.conformance.values import (
    ARITHMETIC,
    DTYPES,
    FP8,
    INTEGERS,
    NUMBERS,
    WIDE,
    WORDS,
    bits_of,
    pick,
)
from harness.dtypes import FLOATS

_COMPARISONS = tuple(f"{{}} {sign} {{}}" for sign in ("<", "<=", "==", "!=", ">", ">="))
_EXTREMES = ("tl.minimum({}, {})", "tl.maximum({}, {})")
_OF_NUMBERS = ("{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", *_EXTREMES, *_COMPARISONS)
_OF_BITS = ("{} & {}", "{} | {}", "{} ^ {}")
_OF_INTEGERS = ("{} // {}", *_OF_BITS)
_FLOAT_LITERALS = ("0.1", "-0.0", "3.0", "1e-8", "1e-40", "70000.0", "1e39", "float('inf')", "float('nan')")
_INTEGER_LITERALS = ("1", "3", "100", "127")
_EXACT_FUNCTIONS = (
    "abs floor ceil trunc rint nearbyint round llrint llround sqrt isnan isinf signbit ilogb logb "
    "copysign nextafter fmod remainder fdim fma"
)


def in_triton(dtype: str) -> str:
    return f"tl.{FLOATS[dtype].triton if dtype in FLOATS else dtype.replace('bool', 'int1')}"


def casts() -> Iterator[Program]:
    make = program_maker("Triton", "casts")
    for source, target in permutations(DTYPES, 2):
        if not {source, target} & set(FP8) or {source, target} <= FLOATS.keys():
            yield make(f"x.to({in_triton(target)})", source)
        if bits_of(source) == bits_of(target) and "bool" not in (source, target):
            yield make(f"x.to({in_triton(target)}, bitcast=True)", source)
    for target in ("float16", "bfloat16"):
        yield make(f"x.to({in_triton(target)}, fp_downcast_rounding='rtz')", "float32")
    for dtype, literal in product((*ARITHMETIC, *FP8), ("0.1", "-0.0", "1e-7", "500.0", "1.00390626")):
        yield make(f"tl.full(x.shape, {literal}, x.dtype)", dtype)


def operators() -> Iterator[Program]:
    make = program_maker("Triton", "operators")
    for dtype in (*NUMBERS, "bool"):
        for form in _OF_NUMBERS + (() if dtype in FLOATS else _OF_INTEGERS):
            if dtype != "bool" or form not in ("{} % {}", "{} // {}"):  # the compiler assumes a divisor of 1
                yield make(form.format("x", "y"), dtype, dtype, error=_error_of(form))
        for text in ("-x", "tl.abs(x)", "tl.where(x > 0, x, 1)", "x != x", "not (x > 0)"):
            yield make(text, dtype)
    for dtype in INTEGERS:
        yield make("~x", dtype)
        yield make("tl.cdiv(x, y)", dtype, dtype)
        yield from (make(f"x {shift} y", dtype, f"count {dtype}") for shift in ("<<", ">>"))
        yield from (make(f"x {shift} y", dtype, "index int32") for shift in ("<<", ">>"))
        yield from (make(f"x {shift} y", dtype, "index uint32") for shift in ("<<", ">>"))
        if bits_of(dtype) >= 32:
            yield make("tl.umulhi(x, y)", dtype, dtype)
    for dtype, nans in product(ARITHMETIC, ("NONE", "ALL")):
        option = f"propagate_nan=tl.PropagateNan.{nans}"
        yield from (make(f"tl.{name}(x, y, {option})", dtype, dtype) for name in ("minimum", "maximum"))
        yield from (make(f"tl.clamp(x, {ends}, {option})", dtype) for ends in ("-1.0, 1.0", "0.0, 6.0"))
        yield make(f"tl.clamp(x, -tl.abs(y), tl.abs(y), {option})", dtype, f"moderate {dtype}")
    for dtype in ARITHMETIC:
        yield make("tl.fma(x, y, z)", dtype, dtype, dtype)
        yield make("tl.fma(x, y, -(x * y))", f"moderate {dtype}", f"moderate {dtype}")
        yield make("x * y + z", *[f"moderate {dtype}"] * 3, error=errors.of_fusing(dtype))
    yield from (make("tl.abs(x)", dtype) for dtype in FP8)


def promotions() -> Iterator[Program]:
    """Operands of two types, literals, and the scalar arguments `s` and `n`."""
    make, random = program_maker("Triton", "promotions"), Random("promotions")
    for first, second in permutations((*NUMBERS, "bool"), 2):
        forms = [*_OF_NUMBERS, "tl.where(i % 2 == 0, {}, {})"]
        if not {first, second} & FLOATS.keys():  # Triton refuses to divide integers of unlike signs
            forms = [form for form in forms if form not in ("{} / {}", "{} % {}")] + list(_OF_BITS)
        for form in dict.fromkeys(pick(random, forms) for _ in range(2)):
            yield make(form.format("x", "y"), first, second, error=_error_of(form))
    for dtype, scalar in product(NUMBERS, (*_FLOAT_LITERALS, *_INTEGER_LITERALS, "s", "n")):
        form = pick(random, [form for form in _OF_NUMBERS if "%" not in form])
        form = "{} * {}" if (form, scalar, dtype[0]) == ("{} / {}", "n", "u") else form
        yield make(form.format(*pick(random, (("x", scalar), (scalar, "x")))), dtype, error=_error_of(form))


def maths() -> Iterator[Program]:
    make = program_maker("Triton", "maths")
    for name, dtype in product(("exp2", "log", "log2", "sin", "cos", "rsqrt", "erf", "floor", "ceil"), WIDE):
        yield make(f"tl.{name}(x)", dtype, error=errors.of_function(name, dtype))
    yield make("tl.exp(x)", "float32", error=FAST["exp"])
    yield make("tl.exp(x)", "float64", error=errors.of_function("exp", "float64"))
    yield make("tl.sqrt(x)", "float32", error=FAST_ROOT)
    yield make("tl.sqrt(x)", "float64")
    yield make("tl.sqrt_rn(x)", "float32")
    yield make("tl.div_rn(x, y)", "float32", "float32")
    yield make("tl.fdiv(x, y)", "float32", "float32", error=FAST_DIVISION)
    yield make("tl.exp(x - tl.max(x))", "moderate float32", error=Error(24))
    yield make("tl.log(1 + tl.exp(x))", "moderate float32", error=Error(16, absolute=lambda x: 2**-23))
    yield make("1 / x", "float32", error=FAST_DIVISION)
    yield make("tl.sigmoid(x)", "float32", error=Error(5, FAST["exp"].more_ulps))
    yield make("tl.sigmoid(x)", "float64", error=Error(3))
    for dtype in ARITHMETIC:
        yield make("x % y", f"moderate {dtype}", f"moderate {dtype}")
        yield make("x / y", f"subnormal {dtype}", f"finite {dtype}", error=FAST_DIVISION)


def libdevice() -> Iterator[Program]:
    make = program_maker("Triton", "libdevice")
    for name, dtype in product((*errors.APPROXIMATED, *_EXACT_FUNCTIONS.split()), WIDE):
        error = FAST_ROOT if (name, dtype) == ("sqrt", "float32") else errors.of_function(name, dtype)
        yield make(*call(name, f"libdevice.{name}", dtype), error=error)
    for name, error in FAST.items():
        yield make(*call(name, f"libdevice.fast_{name}f", "float32"), error=error)
    yield make("libdevice.fast_dividef(x, y)", "float32", "float32", error=FAST_DIVISION)
    for name, mode, dtype in product(("add", "sub", "mul", "div", "rcp", "sqrt", "fma"), ROUNDINGS, WIDE):
        yield make(*call(name, f"libdevice.{name}_{mode}", dtype))
    for dtype in WIDE:
        yield from (make(f"libdevice.{name}(x, y)", dtype, "moderate int32") for name in ("ldexp", "scalbn"))
        yield make("libdevice.pow(x, y)", dtype, "whole int32", error=errors.of_function("pow", dtype))
    for name in ("saturatef", "rsqrt_rn", "finitef", "float_as_int", "float_as_uint"):
        yield make(f"libdevice.{name}(x)", "float32")
    for name in ("isfinited", "double_as_longlong", "double2hiint", "double2loint"):
        yield make(f"libdevice.{name}(x)", "float64")
    for (word, integer), mode in product(WORDS.items(), ROUNDINGS):
        yield make(f"libdevice.float2{word}_{mode}(x)", "float32")
        yield make(f"libdevice.double2{word}_{mode}(x)", "float64")
        yield make(f"libdevice.{word}2float_{mode}(x)", integer)
        if "ll" in word or mode == "rn":
            yield make(f"libdevice.{word}2double_{mode}(x)", integer)
    yield from (make(f"libdevice.double2float_{mode}(x)", "float64") for mode in ROUNDINGS)
    for name, dtype in product(("clz", "popc", "brev", "ffs", "abs"), ("int32", "int64")):
        yield make(f"libdevice.{name}(x)", dtype)
    for name, dtype in product(("mulhi", "mul24", "hadd", "rhadd"), ("int32", "uint32")):
        yield make(f"libdevice.{name}(x, y)", dtype, dtype)
    yield from (make("libdevice.mulhi(x, y)", dtype, dtype) for dtype in ("int64", "uint64"))
    yield make("libdevice.byte_perm(x, y, z)", *["any int32"] * 3)
    yield make("libdevice.int_as_float(x)", "int32")
    yield make("libdevice.longlong_as_double(x)", "int64")


def expressions() -> Iterator[Program]:
    """Random trees of exact operations. No float product is added to, since a GPU would fuse the two."""
    make, random = program_maker("Triton", "expressions"), Random("expressions")
    shared = ("({} + {})", "({} - {})", *_EXTREMES, "tl.where({} < {}, {}, {})", "tl.abs({})", "(-{})")
    of_integers = (*shared, *(f"({form})" for form in _OF_BITS), "({} * {})", "({} >> 3)", "({} << 2)")

    for _ in range(200):
        kind = pick(random, (ARITHMETIC, INTEGERS))
        dtypes = [pick(random, kind) for _ in range(3)]
        forms = shared if kind is ARITHMETIC else of_integers
        conversions = [f"{{}}.to({in_triton(dtype)})" for dtype in kind]
        yield make(random_expression(random, forms, conversions, pick(random, (2, 3))), *dtypes)


def _error_of(form: str) -> Error:
    return FAST_DIVISION if " / " in form else EXACT


FAMILIES = (casts, operators, promotions, maths, libdevice, expressions)
