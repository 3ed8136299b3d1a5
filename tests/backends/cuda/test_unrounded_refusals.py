import pytest
import torch
from support.cuda_unrounded import Unrounded, doubles

from harness.backends.rounding import NoUnroundedForm

WHEN_REACHED = {
    "y[0] = __float_as_int(y[0]);": "bits of a float",
    "y[0] = __half_as_ushort(x[0]);": "bits of a float",
    "y[0] = __builtin_bit_cast(int, y[0]);": "bit cast",
    "y[0] = *(int*)&local;": "another type",
    "y[0] = reinterpret_cast<unsigned&>(local);": "another type",
    "y[0] = reinterpret_cast<const uint4*>(x)->x;": "another type",
    "y[0] = ((float4*)x)->x;": "another type",
    "y[0] = ((Wide)x)->x;": "another type",
    "y[0] = ((float (*)[2])x)[0][0];": "another type",
    "y[0] = *(float*)((char*)y + 4);": "another type",
    "y[0] = *static_cast<float*>(static_cast<void*>(x));": r"void\*",
    "y[0] = *(float*)((uintptr_t)y + 4);": "from an integer",
    "{ int bits; memcpy(&bits, y, 4); y[0] = bits; }": "another type",
    "memset(y, 0x3f, 4);": "memset",
    "{ shared[0] = 1; y[0] = *(int*)shared; }": "another type",
    'asm("ex2.approx.f32 %0, %0;" : "+f"(local));': "inline PTX",
    "y[0] = (y[0] + 12582912.f) - 12582912.f;": "make a float round",
}
HEAD = """#include <cuda_fp16.h>
typedef float4* Wide;
__global__ void kernel(half* x, float* y, int which) {
  extern __shared__ float shared[];
  float local = *y;
"""


@pytest.fixture(scope="module")
def dishonest(tmp_path_factory):
    body = "".join(f"if (which == {index}) {statement}\n" for index, statement in enumerate(WHEN_REACHED))
    return Unrounded.of_text(tmp_path_factory.mktemp("dishonest"), HEAD + body + "}")


@pytest.mark.parametrize(("index", "statement"), list(enumerate(WHEN_REACHED)))
def test_a_construct_is_refused_with_its_line_only_when_a_thread_reaches_it(dishonest, index, statement):
    with pytest.raises(NoUnroundedForm, match=WHEN_REACHED[statement]) as refusal:
        dishonest.launch(1, 1, [doubles(8), doubles(8), index], 16)
    assert refusal.value.line.number == 6 + index
    dishonest.launch(1, 1, [doubles(8), doubles(8), -1], 16)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("union { float value; int bits; } pun = {*y}; *y = pun.bits;", "union"),
        ("union { uint4 raw; struct { half2 low, high; }; }; raw = {}; *x = low.x;", "union"),
        ("struct Both { float value; int count; }; *y = sizeof(Both);", "sizeof"),
        ("*y = j0f(*y);", "does not build"),
        ("*x = __float2half_rd(*y);", "does not build"),
    ],
)
def test_a_construct_that_cannot_be_widened_is_refused_with_its_line(tmp_path, statement, reason):
    with pytest.raises(NoUnroundedForm, match=reason) as refusal:
        Unrounded.of_text(tmp_path, f"{HEAD}{statement}\n}}")
    assert refusal.value.line.number == 6


def test_a_parameter_must_point_to_what_its_tensor_nominally_holds(tmp_path):
    source = """__global__ void kernel(const float4* x, void* out, const uint16_t* bits) {
      *(float*)out = x->w;
    }"""
    kernel, x, out = Unrounded.of_text(tmp_path, source), doubles(4), doubles(1, seed=1)
    kernel.launch(1, 1, [x, out, None], dtypes=[torch.float32, torch.float32, None])
    assert out == x[3]
    for bits, dtypes, reason in [
        (None, None, "`x` may point"),
        (None, [torch.float16, torch.float32, None], "`x` points"),
        (None, [torch.float32, torch.float16, None], r"void\*.*source\.cu:2"),
        (x, [torch.float32, torch.float32, torch.float16], "`bits` points"),
    ]:
        with pytest.raises(NoUnroundedForm, match=reason):
            kernel.launch(1, 1, [x, out, bits], dtypes=dtypes)
