"""CUDA C++ programs, one thread a lane. `ys` points to the second operand, and `i` is the thread."""

from collections.abc import Iterator
from itertools import permutations, product
from random import Random

from benchmarks.conformance import errors
from benchmarks.conformance.errors import FAST, FAST_DIVISION, ROUNDINGS, call
from benchmarks.conformance.programs import EXACT, Error, Program, program_maker, random_expression
from benchmarks.conformance.values import ARITHMETIC, FP8, INTEGERS, WIDE, WORDS, bits_of, pick
from harness.dtypes import FLOATS

_SHORT_WORDS = {"short": "int16", "ushort": "uint16"}
_HALVES = {"half": "float16", "bfloat16": "bfloat16"}
_REGISTERS = tuple(WORDS.values())
_EXACT_FUNCTIONS = (
    "fabs floor ceil trunc rint nearbyint round lrint llrint lround llround sqrt ilogb logb "
    "copysign nextafter fmod remainder fdim fmin fmax fma"
)
_RARE_FUNCTIONS = ("erfcx", "erfcinv", "normcdfinv", "cyl_bessel_i0", "cyl_bessel_i1")  # the emulator skips
_PACKED = (
    "vadd vsub vaddss vsubss vaddus vsubus vmaxs vmaxu vmins vminu vabsdiffs vabsdiffu vavgu "
    "vcmpeq vcmpne vcmpgts vcmpgtu vcmplts vcmpltu"
)
_BIT_TRICKS = ("(1u << y) - 1", "x >> y & 1", "x << y | x >> (32 - y)", "~0u >> (32 - y)", "(1ull << y) - 1")
_AFTERWARDS = "__syncthreads(); ys[i]"


def in_cuda(dtype: str) -> str:
    spelled = {"int64": "long long", "uint64": "unsigned long long", "bool": "bool"}
    return FLOATS[dtype].cpp if dtype in FLOATS else spelled.get(dtype, f"{dtype}_t")


def operators() -> Iterator[Program]:
    make = program_maker("CUDA", "operators")
    for dtype in (*ARITHMETIC, *INTEGERS):
        yield from (make(f"x {sign} y", dtype, dtype) for sign in ("+", "-", "*", "<", ">=", "==", "!="))
        yield make("-x", dtype)
    for dtype in ARITHMETIC:
        yield make("x / y", dtype, dtype, error=EXACT if dtype in WIDE else Error(1))
        yield make("x * y + z", *[f"moderate {dtype}"] * 3, error=errors.of_fusing(dtype))
    for dtype in INTEGERS:
        yield from (make(f"x {sign} (y && y + 1 ? y : 3)", dtype, dtype) for sign in "/%")
        for shift in ("<<", ">>"):
            yield make(f"x {shift} y", dtype, "count int32")
            yield make(f"x {shift} (y & 31)", dtype, "int32")
    yield from (make(text, "any uint32", "count int32") for text in _BIT_TRICKS)
    yield make("x << y", "any uint32", "int32")
    yield make("(long long)((__int128)x << (y & 127) >> 64)", "any int64", "any int32")
    yield make("(long long)((__int128)x * x >> (y & 127))", "any int64", "any int32")
    pairs: list[tuple[str, ...]] = [(dtype, dtype) for dtype in (*WIDE, *INTEGERS)]
    pairs += [*permutations(WIDE), *permutations(_REGISTERS[:2]), *permutations(_REGISTERS[2:])]
    for name, pair in product(("min", "max"), pairs):
        yield make(f"{name}(x, y)", *pair)
    yield from (make(f"std::{name}(x, y)", "float32", "float32") for name in ("min", "max"))
    yield from (make("abs(x)", dtype) for dtype in (*WIDE, "int8", "int32", "int64"))


def casts() -> Iterator[Program]:
    make = program_maker("CUDA", "casts")
    for source, target in permutations((*ARITHMETIC, *FP8, *INTEGERS), 2):
        if {source, target} & FLOATS.keys() and {source, target} != set(FP8):
            yield make(f"static_cast<{in_cuda(target)}>(x)", source)
    for (word, integer), mode in product(WORDS.items(), ROUNDINGS):
        yield make(f"__float2{word}_{mode}(x)", "float32")
        yield make(f"__double2{word}_{mode}(x)", "float64")
        yield make(f"__{word}2float_{mode}(x)", integer)
        if "ll" in word or mode == "rn":
            yield make(f"__{word}2double_{mode}(x)", integer)
    for mode in ROUNDINGS:
        yield make(f"__double2float_{mode}(x)", "float64")
        for half, dtype in _HALVES.items():
            yield make(f"__float2{half}_{mode}(x)", "float32")
            for word, integer in (_SHORT_WORDS | WORDS).items():
                yield make(f"__{half}2{word}_{mode}(x)", dtype)
                yield make(f"__{word}2{half}_{mode}(x)", integer)
    for dtype in WIDE:  # as kernels quantize
        yield make("int8_t(max(-127, min(127, int(round(x)))))", dtype)
        yield make("int8_t(fmin(fmax(rint(x), -127), 127))", dtype)
        yield make("uint8_t(fmin(fmax(x, 0), 255))", dtype)
    for form, overflow in product(("E4M3", "E5M2"), ("NOSAT", "SATFINITE")):
        yield make(f"__nv_cvt_float_to_fp8(x, __NV_{overflow}, __NV_{form})", "float32")
    yield from (make(f"__float_as_{word}(x)", "float32") for word in ("int", "uint"))
    yield from (make(f"__{word}_as_float(x)", WORDS[word]) for word in ("int", "uint"))
    yield from (make(f"__double{name}(x)", "float64") for name in ("_as_longlong", "2hiint", "2loint"))
    yield make("__hiloint2double(x, y)", "int32", "int32")
    limits = ("min", "max", "lowest", "epsilon", "infinity", "denorm_min", "quiet_NaN")
    for dtype, limit in product(ARITHMETIC, limits):
        yield make(f"std::numeric_limits<{in_cuda(dtype)}>::{limit}()", dtype)
    yield from (make(f"int(std::numeric_limits<{in_cuda(dtype)}>::digits)", dtype) for dtype in ARITHMETIC)


def maths() -> Iterator[Program]:
    make = program_maker("CUDA", "maths")
    names = [
        name for name in (*errors.APPROXIMATED, *_EXACT_FUNCTIONS.split()) if name not in _RARE_FUNCTIONS
    ]
    for name in names:
        yield make(*call(name, f"{name}f", "float32"), error=errors.of_function(name, "float32"))
        yield make(*call(name, name, "float64"), error=errors.of_function(name, "float64"))
    for name in (
        "exp",
        "log",
        "sqrt",
        "rsqrt",
        "tanh",
        "erf",
        "pow",
        "fabs",
        "floor",
        "fmax",
        "fma",
        "exp10",
    ):
        yield make(*call(name, name, "float32"), error=errors.of_function(name, "float32"))
    for name, error in FAST.items():
        yield make(*call(name, f"__{name}f", "float32"), error=error)
    yield make("__tanhf(x)", "float32", error=Error(2**13))
    yield make("float s, c; __sincosf(x, &s, &c); c", "float32", error=FAST["cos"])
    yield make("float s, c; sincosf(x, &s, &c); s", "float32", error=errors.of_function("sin", "float32"))
    yield make("__fdividef(x, y)", "float32", "float32", error=FAST_DIVISION)
    yield make("fdividef(x, y)", "float32", "float32")
    yield from (make(f"{name}(x)", "float32") for name in ("__saturatef", "__frsqrt_rn"))
    for dtype in WIDE:
        yield from (make(f"bool({name}(x))", dtype) for name in ("isnan", "isinf", "isfinite", "signbit"))
        yield make("ldexp(x, y)", dtype, "moderate int32")
        yield make("int e; frexp(x, &e)", dtype)
        yield make("auto whole = x; modf(x, &whole)", dtype)
    for name, mode in product(("add", "sub", "mul", "div", "rcp", "sqrt"), ROUNDINGS):
        yield make(*call(name, f"__f{name}_{mode}", "float32"))
        yield make(*call(name, f"__d{name}_{mode}", "float64"))
    for mode in ROUNDINGS:
        yield make(*call("fma", f"__fmaf_{mode}", "float32"))
        yield make(*call("fma", f"__fma_{mode}", "float64"))


def halves() -> Iterator[Program]:
    """A function of pairs takes (x, y), (y, z) and (z, x), and its second half is the answer."""
    make = program_maker("CUDA", "halves")
    approximated = (
        "exp",
        "exp2",
        "exp10",
        "log",
        "log2",
        "log10",
        "sin",
        "cos",
        "tanh",
        "sqrt",
        "rsqrt",
        "rcp",
    )
    arithmetic = [name + kind for name in ("add", "sub", "mul") for kind in ("", "_rn", "_sat")]
    for half, dtype in _HALVES.items():
        pairs = [f"make_{half}2({first}, {second})" for first, second in ("zx", "xy", "yz")]
        for name in (*approximated, "floor", "ceil", "trunc", "rint"):
            error = Error(1) if name in approximated else EXACT
            yield make(f"h{name}(x)", dtype, error=error)
            yield make(f"h2{name}(make_{half}2(-x, x)).y", dtype, error=error)
        yield from (make(f"__h{name}(x)", dtype) for name in ("abs", "neg", "isnan", "isinf"))
        tests = [name + kind for name in ("eq", "ne", "lt", "le", "gt", "ge") for kind in ("", "u")]
        of_two = (*arithmetic, "max", "min", "max_nan", "min_nan", *tests)
        for name, arity in [(name, 2) for name in of_two] + [(f"fma{k}", 3) for k in ("", "_sat", "_relu")]:
            stem, _, kind = name.partition("_")
            yield make(f"__h{name}({', '.join('xyz'[:arity])})", *[dtype] * arity)
            yield make(f"__h{stem}2{kind and '_'}{kind}({', '.join(pairs[:arity])}).y", *[dtype] * 3)
        yield make("__hdiv(x, y)", dtype, dtype, error=Error(1))
        yield make(f"__h2div({pairs[0]}, {pairs[1]}).y", *[dtype] * 3, error=Error(1))
        yield make(f"__floats2{half}2_rn(x, y).y", "float32", "float32")
        yield make(f"__{half}22float2({pairs[1]}).y", dtype, dtype)
        yield make(f"__double2{half}(x)", "float64")


def integers() -> Iterator[Program]:
    make = program_maker("CUDA", "integers")
    for name in ("popc", "ffs", "clz", "brev"):
        yield make(f"__{name}(x)", "int32")
        yield make(f"__{name}ll(x)", "int64")
    for name in ("mulhi", "mul24", "hadd", "rhadd"):
        yield make(f"__u{name}(x, y)", "uint32", "uint32")
        if name != "hadd":  # which CUDA 13 keeps for halves
            yield make(f"__{name}(x, y)", "int32", "int32")
    yield make("__mul64hi(x, y)", "int64", "int64")
    yield make("__umul64hi(x, y)", "uint64", "uint64")
    yield make("__sad(x, y, z)", "int32", "int32", "uint32")
    yield make("__usad(x, y, z)", *["uint32"] * 3)
    yield make("__byte_perm(x, y, z)", *["any uint32"] * 3)
    for name, dtype in product(("dp4a", "dp2a_lo", "dp2a_hi"), ("int32", "uint32")):
        yield make(f"__{name}(x, y, z)", *[dtype] * 3)
    yield make("__dp4a(make_char4(x, y, 3, -x), make_char4(y, y, x, 7), 1)", "int8", "int8")
    yield make("__dp4a(make_uchar4(x, y, 3, -x), make_uchar4(y, y, x, 7), 1u)", "uint8", "uint8")
    for side in ("l", "lc", "r", "rc"):
        yield make(f"__funnelshift_{side}(x, y, z)", "any uint32", "any uint32", "count uint32")
    for name, parts in product(_PACKED.split(), (2, 4)):
        yield make(f"__{name}{parts}(x, y)", "uint32", "uint32")


def collectives() -> Iterator[Program]:
    make = program_maker("CUDA", "collectives")
    for kind, width in product(("", "_up", "_down", "_xor"), (32, 8, 1)):
        for dtype in ("float32", "float16", "int64", "int8"):
            yield make(f"__shfl{kind}_sync(~0u, x, y, {width})", dtype, "count int32")
    for name, dtype in product(("add", "min", "max"), ("int32", "uint32")):
        yield make(f"__reduce_{name}_sync(0xffu << (i & 24), x)", dtype)
    yield from (make(f"__reduce_{name}_sync(3u << (i & 30), x)", "uint32") for name in ("and", "or", "xor"))
    for name in ("ballot", "any", "all"):
        yield make(f"__{name}_sync(0xfu << (i & 28), x)", "whole int32")
    yield from (make("__match_any_sync(~0u, x)", f"spiked {dtype}") for dtype in WIDE)
    yield from (make(f"__syncthreads_{name}(x)", "whole int32") for name in ("count", "and", "or"))
    kinds = {
        "Add": (*ARITHMETIC, "int32", "uint32", "uint64"),
        "Exch": ("float32", "int32", "uint64"),
        **dict.fromkeys(("Min", "Max", "And", "Or", "Xor"), _REGISTERS),
        **dict.fromkeys(("Sub", "Inc", "Dec"), ("uint32",)),
    }
    for name, dtypes in kinds.items():
        for dtype in dtypes:
            yield make(f"atomic{name}(ys + i, x); {_AFTERWARDS}", dtype, dtype)
            yield make(f"atomic{name}(ys + i, x)", dtype, dtype)
    for dtype in ARITHMETIC:
        tiny, whole = f"subnormal {dtype}", f"whole {dtype}"
        yield make(f"atomicAdd(ys + i, x); {_AFTERWARDS}", tiny, tiny)
        yield make(f"atomicAdd(ys + i % 8, x); {_AFTERWARDS}", whole, whole)
        if bits_of(dtype) == 32:
            yield make("__shared__ float s[128]; s[i] = y; atomicAdd(s + i, x); s[i]", tiny, tiny)
    for dtype in ("int32", "uint16", "uint64"):
        yield make(f"atomicCAS(ys + i, x, z); {_AFTERWARDS}", dtype, dtype, dtype)


def expressions() -> Iterator[Program]:
    """Random trees of exact operations. Integers are unsigned, as only they wrap."""
    make, random = program_maker("CUDA", "expressions"), Random("CUDA expressions")
    shared = ("({} + {})", "({} - {})", "({} < {} ? {} : {})", "(-{})")
    of_floats = (*shared, "min({}, {})", "max({}, {})", "fabs({})", "rint({})", "floor({})")
    shifts = ("({} << {} % 70)", "({} >> {} % 70)", "({} << ({} & 31))", "({} >> ({} & 31))")
    of_integers = (*shared, *shifts, "({} * {})", "({} & {})", "({} ^ {})", "(~{})")
    for _ in range(150):
        kind, forms = pick(random, ((WIDE, of_floats), (("uint32", "uint64"), of_integers)))
        conversions = [f"static_cast<{in_cuda(dtype)}>({{}})" for dtype in kind]
        yield make(random_expression(random, forms, conversions, 3), *(pick(random, kind) for _ in "xyz"))


FAMILIES = (operators, casts, maths, halves, integers, collectives, expressions)
