"""Triton programs across lanes: reductions, shapes, products, memory, random numbers and control flow.

`xs` and `ys` point to the operands, `i` numbers the lanes, `s` is 0.3 and `n` is 5.
"""

from collections.abc import Iterator
from itertools import product
from random import Random

from benchmarks.conformance import errors
from benchmarks.conformance.programs import Error, Program, program_maker
from benchmarks.conformance.triton_elementwise import in_triton
from benchmarks.conformance.values import ARITHMETIC, DTYPES, FP8, INTEGERS, NUMBERS, WIDE, bits_of, pick
from harness.dtypes import FLOATS

_VIEWS = (("x", 0), ("x.reshape(8, 16)", 0), ("x.reshape(16, 8)", 1), ("x.reshape(4, 8, 4)", 1))
_ROWS = "x.reshape(16, 8)"
_SHAPES = (
    "x.reshape(8, 16).T",
    "x.reshape(2, 4, 16).permute(2, 0, 1)",
    "tl.flip(x.reshape(8, 16), 1)",
    "tl.join(x, y)",
    "tl.interleave(x, y)",
    "tl.split(x.reshape(64, 2))[1]",
    "tl.broadcast_to(x[:, None], (128, 2))",
    "tl.gather(x, i * 5 % 128, 0)",
    "tl.gather(x.reshape(8, 16), (i * 3 % 8).reshape(8, 16), 0)",
    "tl.where(i < 127, tl.gather(x, i + 1, 0), y)",
    "tl.where(i > 0, tl.gather(x, i - 1, 0), y)",
)
_AFTERWARDS = "tl.debug_barrier(); tl.load(ys + i)"


def reductions() -> Iterator[Program]:
    make, random = program_maker("Triton", "reductions"), Random("reductions")
    for dtype in NUMBERS:
        names = ["sum", "cumsum"] + ([] if dtype in FLOATS else ["xor_sum", "reduce_or", "cumprod"])
        for name in names:
            view, axis = pick(random, _VIEWS)
            yield make(f"tl.{name}({view}, {axis})", f"spiked {dtype}")
        for name, draw in product(("max", "min", "argmax", "argmin"), ("edges", "whole")):
            view, axis = pick(random, _VIEWS[1:])
            yield make(f"tl.{name}({view}, {axis})", f"{draw} {dtype}")
        yield make(f"tl.sum({_ROWS})", f"whole {dtype}")
        yield make(f"tl.sum({_ROWS}, 1, keep_dims=True, dtype=tl.float32)", f"whole {dtype}")
        yield make(f"tl.cumsum({_ROWS}, 1, reverse=True)", f"spiked {dtype}")
        yield make(f"tl.max({_ROWS}, 1, return_indices=True)[0]", f"finite {dtype}")
        yield make(f"tl.sort({_ROWS}, descending={random.random() < 0.5})", f"finite {dtype}")
    for dtype in ARITHMETIC:
        yield make(f"tl.sum({_ROWS}, 1)", f"moderate {dtype}", error=errors.of_sum(dtype, 8))
        yield make(f"tl.cumsum({_ROWS}, 1)", f"moderate {dtype}", error=errors.of_sum(dtype, 8))
        yield make(f"tl.sum({_ROWS}, 1)", f"subnormal {dtype}")
        yield make(f"tl.cumprod({_ROWS}, 1)", f"spiked {dtype}")
        yield make(f"tl.sort({_ROWS})", f"spiked {dtype}")
        yield make(f"tl.topk({_ROWS}, 2)", f"finite {dtype}")
    yield from (make("tl.softmax(x)", f"moderate {dtype}", error=Error(32)) for dtype in WIDE)
    yield from (make(f"tl.{name}({_ROWS}, 1)", "any bool") for name in ("sum", "max", "min", "cumsum"))
    for dtype in ("float32", "bfloat16", "int32", "uint8"):
        pair, whole = f"({_ROWS}, y.reshape(16, 8))", f"whole {dtype}"
        yield make(f"tl.reduce({_ROWS}, 1, larger)", f"finite {dtype}")
        yield make(f"tl.associative_scan({_ROWS}, 0, larger)", f"finite {dtype}")
        for reverse in (False, True):
            yield make(f"tl.associative_scan({pair}, 1, affine, reverse={reverse})[1]", whole, whole)
    yield make("tl.histogram(x, 16)", "index int32")
    yield make("tl.histogram(x, 32, mask=i % 3 == 0)", "index int32")
    yield make("tl.histogram(x, 32)", "count int32")


def shapes() -> Iterator[Program]:
    make, random = program_maker("Triton", "shapes"), Random("shapes")
    for text in _SHAPES:
        for dtype in dict.fromkeys(pick(random, NUMBERS) for _ in range(4)):
            yield make(text, dtype, dtype)
    yield make("a, b = tl.swizzle2d(i // 16, i % 16, 8, 16, 3); a * 16 + b", "int32")


def products() -> Iterator[Program]:
    """Tiles of 16 rows take `mma`, and those of 64 take `wgmma`."""
    make = program_maker("Triton", "products")
    modes = [(dtype, "") for dtype in (*ARITHMETIC, *FP8)]
    modes += [("float32", f", input_precision='{mode}'") for mode in ("ieee", "tf32x3", "bf16x3", "bf16x6")]
    for rows in (16, 64):
        tiles = f"a = tile(xs, {rows}, 32); b = tile(ys, 32, 16)"
        for dtype, option in modes:
            total = "float64" if dtype == "float64" else "float32"
            text = f"{tiles}; tl.dot(a, b{option}, out_dtype={in_triton(total)})"
            yield make(text, f"whole {dtype}", f"whole {dtype}")
            yield make(text, f"spiked {dtype}", f"whole {dtype}")
            yield make(text, f"subnormal {dtype}", f"whole {dtype}")
            yield make(text, f"moderate {dtype}", f"moderate {dtype}", error=errors.of_sum(total, 32))
        by_hand, moderate = "tl.sum(a[:, :, None] * b[None, :, :], 1)", ["moderate float32"] * 2
        yield make(f"{tiles}; {by_hand}", *moderate, error=errors.of_sum("float32", 32))
        scales = f"c = (125 + tl.arange(0, {rows}) % 4).to(tl.uint8)[:, None]"
        for form, dtype in zip(("e4m3", "e5m2"), FP8, strict=True):
            scaled = f"tl.dot_scaled(a, c, '{form}', b, None, 'bf16')"
            yield make(f"{tiles}; {scales}; {scaled}", f"whole {dtype}", "whole bfloat16")
        yield make(f"{tiles}; tl.dot(a, b)", "any int8", "any int8")
        yield make(f"{tiles}; tl.dot(a, b, out_dtype=tl.float16)", "whole float16", "whole float16")
        yield make(f"{tiles}; tl.dot(a, b, tl.dot(a, b))", "whole bfloat16", "whole bfloat16")


def memory() -> Iterator[Program]:
    make, random = program_maker("Triton", "memory"), Random("memory")
    for dtype in DTYPES:
        other = pick(random, ("float('-inf')", "0.1", "-1e6")) if dtype in FLOATS else "-1"
        yield make(f"tl.load(xs + i, mask=i % 3 > 0, other={other})", dtype)
        source = pick(random, WIDE[:1] if dtype in FP8 else NUMBERS)
        yield make(f"tl.store(ys + i, x, mask=i % 5 > 0); {_AFTERWARDS}", source, dtype)
    for dtype, padding in product(("float32", "bfloat16"), ("zero", "nan")):
        block = "block = tl.make_block_ptr(xs, (7, 13), (16, 1), (2, 4), (8, 16), (1, 0))"
        yield make(f"{block}; tl.load(block, boundary_check=(0, 1), padding_option='{padding}')", dtype)
    for dtype in (*ARITHMETIC, *(dtype for dtype in INTEGERS if bits_of(dtype) >= 32)):
        names = ["add"] + ["max", "min", "xchg"] * (bits_of(dtype) >= 32)
        for name in names + ["and", "or", "xor"] * (dtype in INTEGERS):
            yield make(f"tl.atomic_{name}(ys + i, x); {_AFTERWARDS}", dtype, dtype)
            yield make(f"tl.atomic_{name}(ys + i, x)", dtype, dtype)
            if name != "xchg":
                shared = f"tl.atomic_{name}(ys + i % 8, x, mask=i % 7 > 0); {_AFTERWARDS}"
                yield make(shared, f"whole {dtype}", f"whole {dtype}")
        if bits_of(dtype) >= 32:
            yield make(f"tl.atomic_cas(ys + i, x, z); {_AFTERWARDS}", dtype, dtype, dtype)
        if dtype in FLOATS:
            yield make(f"tl.atomic_add(ys + i, x); {_AFTERWARDS}", *[f"subnormal {dtype}"] * 2)


def random_numbers() -> Iterator[Program]:
    make = program_maker("Triton", "random numbers")
    for seed, dtype in product(("n", "-1", "1099511627783"), ("int32", "int64")):
        yield from (make(f"tl.{name}({seed}, x)", dtype) for name in ("randint", "rand"))
        yield make(f"tl.rand4x({seed}, x)[3]", dtype)
        yield make(f"tl.randn({seed}, x)", dtype, error=Error(8, absolute=lambda x: 2**-21))


def control_flow() -> Iterator[Program]:
    """A number takes a type where it is assigned, returned, or chosen by a condition at run time."""
    make = program_maker("Triton", "control flow")
    texts = (
        "x * (300.0 if n > 0 else 0.5)",
        "x * (3 if n < 0 else 100)",
        "x * (0.1 if x.dtype.is_floating() else 3)",
        "x + (s if n < 0 else 0.1)",
        "x if n > 0 else -x",
        "c = 0.1; x * c",
        "c: tl.constexpr = 0.1; x * c",
        "x * tenth()",
        "x * tl.where(n > 0, 0.1, 2.0)",
        "x * min(s, 0.1)",
        "x + max(n, 200)",
        "summed(x, 0, n, 2)",
        "summed(x, n, 0, -2)",
    )
    for text, dtype in product(texts, (*ARITHMETIC, "int8", "int32")):
        yield make(text, dtype)


FAMILIES = (reductions, shapes, products, memory, random_numbers, control_flow)
