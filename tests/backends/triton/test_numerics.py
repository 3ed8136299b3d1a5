"""Small kernels with known answers. The interpreter must give them, and a GPU must agree with it."""

from dataclasses import dataclass, field
from math import inf, nan

import pytest
import torch
import triton
import triton.language as tl
from support.sm90 import TARGET, recorded_launches
from triton.language.extra import libdevice

from harness.backends.triton import prepare

prepare("cpu")
bf16, fp16, fp32, fp64 = torch.bfloat16, torch.float16, torch.float32, torch.float64
e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2


@triton.jit
def elementwise(out, source, scalar, N: tl.constexpr, F: tl.constexpr):
    lanes = tl.arange(0, N)
    tl.store(out + lanes, F(tl.load(source + lanes), scalar))


@triton.jit
def product(out, a, b, PRECISION: tl.constexpr):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    x, y = tl.load(a + tile), tl.load(b + tile)
    if PRECISION == "default":
        tl.store(out + tile, tl.dot(x, y.T))
    elif PRECISION == "no tf32":
        tl.store(out + tile, tl.dot(x, y.T, allow_tf32=False))
    else:
        tl.store(out + tile, tl.dot(x, y.T, input_precision=PRECISION))


@triton.jit
def scatter_add(out, source, index):
    lanes = tl.arange(0, 8)
    values = tl.load(source + lanes, mask=lanes < 6, other=1)
    tl.atomic_add(out + tl.load(index + lanes), values, mask=lanes < 7)


@triton.jit
def scatter_max(out, source, index):
    lanes = tl.arange(0, 8)
    tl.atomic_max(out + tl.load(index + lanes), tl.load(source + lanes))


@triton.jit
def identity(x, s):
    return x


@triton.jit
def truncated(x, s):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz")


@triton.jit
def with_literals(x, s):
    return tl.where(x > 1, -x * 1.5 + 2, tl.abs(x) - 0.25)


@triton.jit
def scaled_in_own_dtype(x, s):
    return x * s.to(x.dtype)


@triton.jit
def scaled(x, s):
    return x * s


@triton.jit
def floor_and_remainder(x, s):
    return x // s * 10 + x % s


@triton.jit
def at_least(x, s):
    return tl.maximum(x, s)


@triton.jit
def at_least_keeping_nan(x, s):
    return tl.maximum(x, s, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def clamped(x, s):
    return tl.clamp(x, 0.0, s)


@triton.jit
def reduced(x, s):
    return x.cumsum(0) + x.sum() + tl.max(x) + tl.argmin(x, 0)


@triton.jit
def affine_step(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def recurrence_from_the_right(x, s):
    return tl.associative_scan((tl.full(x.shape, s, x.dtype), x), 0, affine_step, reverse=True)[1]


@triton.jit
def larger_by_branch(a, b):
    if a > b:
        b = a
    return b


@triton.jit
def minus_largest(x, s):
    return x - tl.reduce(x, 0, larger_by_branch)


@triton.jit
def larger_through_a_block(a, b):
    return tl.maximum(a, b) if (a + tl.zeros((1,), a.dtype)).dtype.is_floating() else a


@triton.jit
def plus_largest(x, s):
    return x + tl.reduce(x, 0, larger_through_a_block)


@triton.jit
def larger_of_mirrored(x, s):
    return tl.map_elementwise(larger_by_branch, x, tl.flip(x, 0))


@triton.jit
def halves_counted(x, s):
    return tl.histogram(x // 2, 32)


@triton.jit
def looped(x, s):
    for i in range(1, s, 2):
        x += i.to(x.dtype)
    return x


@triton.jit
def loop_index_wraps(x, s):
    for i in tl.range(2, s):
        x += i * 2**30
    return x


@triton.jit
def from_libdevice(x, s):
    return libdevice.tanh(x) + libdevice.pow(x, s) + libdevice.round(x) + tl.erf(x)


@triton.jit
def in_order(x, s):
    return tl.sort(x) * 10 + tl.flip(x, 0)


@triton.jit
def either_end(x, s):
    return not (x > 1 and x < s)


@triton.jit
def alike_in_type(x, s):
    y = x + s
    return x * x + x * y + (x * 1) // 2 + (x * 1.0) / 2


@triton.jit
def random_bits(x, s):
    return tl.randint(s, x).to(tl.uint32, bitcast=True)


@triton.jit
def scaled_by_a_choice(x, s):
    return x * (300.0 if s > 0 else 0.5)


@triton.jit
def next_lane(x, s):
    lanes = tl.arange(0, 4)
    return tl.where(lanes < s, tl.gather(x, lanes + 1, 0), 0)


@triton.jit
def previous_lane(x, s):
    return tl.gather(x, tl.arange(0, 4) - 1, 0)


@triton.jit
def of_tiny_values(x, s):
    return tl.rsqrt(x) + tl.sqrt(x) + tl.ceil(x)


@triton.jit
def plus_epsilon(x, s):
    return x + 1e-7


@dataclass
class Known:
    kernel: triton.JITFunction
    args: tuple
    expected: torch.Tensor
    tolerance: dict = field(default_factory=lambda: {"rtol": 0, "atol": 0})

    def run(self, device):
        out = torch.zeros_like(self.expected, device=device)
        self.kernel[(1,)](out, *(arg.to(device) if torch.is_tensor(arg) else arg for arg in self.args))
        return out.cpu()

    def compare(self, actual, expected):
        if actual.dtype in (e4m3, e5m2):
            actual, expected = actual.float(), expected.float()
        torch.testing.assert_close(actual, expected, equal_nan=True, **self.tolerance)


def mapped(function, given, dtype, expected, result_dtype=None, scalar=0, **tolerance):
    given = torch.as_tensor(given, dtype=dtype)
    expected = torch.as_tensor(expected, dtype=result_dtype or dtype)
    return Known(
        elementwise, (given, scalar, len(given), function), expected, {"rtol": 0, "atol": 0} | tolerance
    )


def cast(given, dtype):
    return mapped(identity, given, given.dtype, given.to(dtype), dtype)


def dot(a, b, expected, precision="default"):
    return Known(product, (a, b, precision), expected)


def scattered(kernel, dtype, expected):
    values, index = torch.tensor([1.5, -2, 3, -4, 5, -6, 7, 8], dtype=dtype), torch.tensor([0, 1] * 4)
    return Known(kernel, (values, index), torch.tensor(expected, dtype=dtype))


seeded = torch.Generator().manual_seed(0)
wide = torch.randn(1024, generator=seeded) * 2.0 ** torch.randint(-20, 6, (1024,), generator=seeded)
every_byte = torch.arange(256, dtype=torch.uint8)
small = torch.randint(-4, 5, (32, 32), generator=seeded)
full_int8 = torch.randint(-128, 128, (32, 32), generator=seeded)
eye, above_one = torch.eye(32), torch.full((32, 32), 1 + 2**-10 + 2**-11 + 2**-12)
curve = torch.tensor([0.25, 0.5, 1.5, 2.5])
int32, int64 = torch.int32, torch.int64

KNOWN = {
    **{f"float32 to {dtype}": cast(wide, dtype) for dtype in (bf16, fp16, e4m3, e5m2)},
    **{f"{dtype} to float32": cast(every_byte.view(dtype), fp32) for dtype in (e4m3, e5m2)},
    "bfloat16 to float16": cast(wide.to(bf16), fp16),
    "bfloat16 to fp8": cast(wide.to(bf16), e4m3),
    "int32 to bfloat16": cast(torch.tensor([1, 257, 259, -70000], dtype=int32), bf16),
    "bfloat16 ties and overflow": cast(torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, nan]), bf16),
    "toward zero": mapped(truncated, [1.999, -1.999], fp32, [2 - 2**-7, 2**-7 - 2]),
    "e4m3 saturates": mapped(identity, [1.97, 464, -1e9, nan], fp32, [2, 448, -448, nan], e4m3),
    "e5m2 saturates": mapped(identity, [61440, -1e9], fp32, [57344, -57344], e5m2),
    "int32 saturates": mapped(identity, [3e9, -inf, nan, -1.9], fp32, [2**31 - 1, -(2**31), 0, -1], int32),
    "int8 wraps": mapped(identity, [127.9, 128, -129, 300], fp32, [127, -128, 127, 44], torch.int8),
    "bfloat16 with literals": mapped(with_literals, [2, -1.5], bf16, [-1, 1.25]),
    "a float argument is a tensor": mapped(scaled_in_own_dtype, [1.5, 3], bf16, [1.5, 3], fp32, 1.001),
    "a float argument is float32": mapped(
        scaled, [1, 2], fp64, torch.tensor([0.1, 0.2]).double(), scalar=0.1
    ),
    "an int32 argument wraps": mapped(scaled, [1, 2], int32, [2**30, -(2**31)], int64, 2**30),
    "an int64 argument does not": mapped(scaled, [1, 2], int32, [2**31, 2**32], int64, 2**31),
    "division truncates": mapped(floor_and_remainder, [7, -7], int32, [31, -31], scalar=2),
    "maximum drops NaN": mapped(at_least, [nan, 3], bf16, [2, 3], scalar=2.0),
    "maximum keeps NaN": mapped(at_least_keeping_nan, [nan, 1], fp32, [nan, 2], scalar=2.0),
    "clamp": mapped(clamped, [nan, -1, 1, 5], fp32, [0, 0, 1, 2], scalar=2.0),
    "a number chosen at run time is float32": mapped(scaled_by_a_choice, [300, 1], fp16, [9e4, 300], fp32, 5),
    "an unused lane may gather from outside": mapped(next_lane, [1, 2, 3, 4], fp32, [2, 3, 4, 0], scalar=3),
    "subnormals are flushed": mapped(of_tiny_values, [1e-40, 4], fp32, [inf, 6.5]),
    "a bfloat16 literal has six decimals": mapped(plus_epsilon, [0, 1], bf16, [0, 1]),
    "bfloat16 reductions": mapped(reduced, [1.5, -2, 4, 0.5], bf16, [10.5, 8.5, 12.5, 13]),
    "reverse scan": mapped(recurrence_from_the_right, [1, 2, 3, 4], fp32, [49, 24, 11, 4], scalar=2.0),
    "a combine that branches": mapped(minus_largest, [1, 7, 3, 4], fp32, [-6, 0, -4, -3]),
    "a combine that makes a block": mapped(plus_largest, [1, 7, 3, 4], fp32, [8, 14, 10, 11]),
    "a function of scalars": mapped(larger_of_mirrored, [1, 7, 3, 4], fp32, [4, 7, 7, 4]),
    "histogram": mapped(halves_counted, list(range(32)), int32, [2] * 16 + [0] * 16),
    "a run-time range": mapped(looped, [0, 1], fp32, [9, 10], scalar=6),
    "a loop index is int32": mapped(loop_index_wraps, [0, 1], int64, [-(2**31), 1 - 2**31], scalar=3),
    "libdevice": mapped(
        from_libdevice,
        curve,
        fp32,
        curve.tanh() + curve**3 + (curve + 0.5).floor() + curve.erf(),
        scalar=3.0,
        rtol=1e-6,
    ),
    "sort and flip": mapped(in_order, [3, -1, 4, 2], fp32, [-8, 24, 29, 43]),
    "logic by lane": mapped(either_end, [1, 2, 3, 4], int32, [1, 0, 0, 1], torch.bool, 4),
    "calls that look alike": mapped(alike_in_type, [1, 3], int32, [4.5, 26.5], fp32, 2),
    # The first word of Philox4x32-10 for a zero counter and key.
    "philox": mapped(random_bits, [0, 0], int32, [0x6627E8D5] * 2, int64),
    "dot is TF32": dot(above_one, eye, torch.full((32, 32), 1 + 2**-10)),
    "dot in ieee": dot(above_one, eye, above_one, "ieee"),
    "dot without TF32": dot(above_one, eye, above_one, "no tf32"),
    "dot in tf32x3": dot(above_one, eye, above_one, "tf32x3"),
    "dot in bf16x3": dot(above_one, eye, above_one, "bf16x3"),
    "dot of int8": dot(full_int8.to(torch.int8), full_int8.to(torch.int8), (full_int8 @ full_int8.T).int()),
    **{
        f"dot of {dtype}": dot(small.to(dtype), small.to(dtype), (small @ small.T).float())
        for dtype in (bf16, fp16, e4m3, e5m2)
    },
    **{f"atomic add of {dtype}": scattered(scatter_add, dtype, [10.5, -12]) for dtype in (bf16, fp16, fp32)},
    "atomic max": scattered(scatter_max, fp32, [7, 8]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_interpreter_gives_the_known_answer(name):
    known = KNOWN[name]
    known.compare(known.run("cpu"), known.expected)


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_interpreter_in_one_process():
    disagreements = []
    for name, known in KNOWN.items():
        try:
            known.compare(known.run("cpu"), known.run("cuda"))
        except Exception as error:
            disagreements.append(f"{name}: {error}")
    assert not disagreements, "\n".join(disagreements)


def test_the_environment_sets_the_default_precision_of_dot(monkeypatch):
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert torch.equal(KNOWN["dot is TF32"].run("cpu"), above_one)


def test_a_lane_that_gathers_from_outside_is_poisoned():
    gathered = mapped(previous_lane, [1, 2, 3, 4], fp32, [0] * 4).run("cpu")
    assert gathered[0].isnan() and gathered[1:].tolist() == [1, 2, 3]


def test_the_installed_compiler_still_drops_a_small_bfloat16_literal():
    with recorded_launches() as launches:
        KNOWN["a bfloat16 literal has six decimals"].run("cpu")
    ((source, options),) = launches.values()
    assert (
        "dense<0.000000e+00> : tensor<2xbf16>" in triton.compile(source, TARGET, options.__dict__).asm["ttir"]
    )


def test_subnormals_are_kept_where_a_launch_asks():
    out = torch.zeros(2)
    elementwise[(1,)](out, torch.tensor([1e-40, 4]), 0, 2, of_tiny_values, enable_reflect_ftz=False)
    assert out.tolist() == pytest.approx([1e20, 6.5], rel=1e-4)


def test_a_bfloat16_sum_rounds_as_it_goes():
    @triton.jit
    def total(x, s):
        return tl.zeros_like(x) + tl.sum(x)

    assert mapped(total, [256, 1, -256, 0], bf16, [0] * 4).run("cpu").tolist() == [0] * 4
