"""Which kernels have an unrounded form. SLIP is a fault that only that form can show."""

import math
from functools import cache

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import kernel_from, on_both_devices
from support.trials import causes, maths_of, reasons, row_of, run, trial_of, verdict_of, with_backward
from triton.tools.tensor_descriptor import TensorDescriptor

from harness.case.expand import expand

GAIN, SLIP = 0.3, 1.0002
SIZE = 32 * 64
PASSES, WRONG_MATHS = ("pass", ""), ("fail", "maths")


def scaled(x):
    return (x.float() * GAIN).to(x.dtype)


def judged(kernel, gain, reference=scaled, **keys):
    return run(lambda x: kernel(x, gain), reference, **{"dtype": "bfloat16", "backward": False} | keys)


def assert_maths_is_judged(kernel, reference=scaled, **keys):
    right, wrong = (judged(kernel, gain, reference, **keys) for gain in (GAIN, GAIN * SLIP))
    assert (right.status, maths_of(right)) == ("pass", PASSES), reasons(right)
    assert (wrong.status, verdict_of(wrong), maths_of(wrong)) == ("fail", PASSES, WRONG_MATHS), reasons(wrong)


def assert_the_bound_judges_alone(kernel, why, **keys):
    right, wrong = (judged(kernel, gain, **keys) for gain in (GAIN, GAIN * 1.1))
    assert (right.status, maths_of(right)) == ("pass", ("skip", "no-unrounded-form")), reasons(right)
    assert why in row_of(right, against="unrounded").reason
    assert (wrong.status, verdict_of(wrong)) == ("fail", ("fail", "bound")), reasons(wrong)


def launching(jitted, programs=1, fresh=torch.empty_like, **constants):
    def kernel(x, gain):
        out = fresh(x)
        jitted[(programs,)](x, out, gain, SIZE // programs, **constants)
        return out

    return kernel


@triton.jit
def _scale(x, out, gain, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at).to(tl.float32) * gain)


@triton.jit
def _scale_by_type(x, out, gain, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.static_assert(values.dtype.primitive_bitwidth == 16)
    if x.dtype.element_ty == tl.bfloat16:
        tl.store(out + at, (values.to(tl.float32) * gain).to(out.dtype.element_ty))
    else:
        tl.store(out + at, values)


@triton.jit
def _scale_by_atomics(x, out, gain, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for _ in range(2):
        tl.atomic_add(out + at, tl.load(x + at).to(tl.float32) * gain / 2)


@triton.jit
def _scale_by_descriptors(source, out, gain):
    target = tl.make_tensor_descriptor(out, [32, 64], [64, 1], [32, 64])
    target.store([0, 0], (source.load([0, 0]).to(tl.float32) * gain).to(tl.bfloat16))


@triton.jit
def _scale_by_host_descriptors(source, target, gain):
    target.store([0, 0], (source.load([0, 0]).to(tl.float32) * gain).to(tl.bfloat16))


@triton.jit
def _scale_by_block_pointers(x, out, gain, BLOCK: tl.constexpr):
    values = tl.load(tl.make_block_ptr(x, (BLOCK,), (1,), (0,), (BLOCK,), (0,))).to(tl.float32)
    tl.store(tl.make_block_ptr(out, (BLOCK,), (1,), (0,), (BLOCK,), (0,)), (values * gain).to(tl.bfloat16))


_tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (512, 1024)], key=[])(_scale)


def in_torch(x, gain):
    return (x.float() * gain).to(x.dtype)


def asserting(x, gain):
    assert (x.dtype, x.element_size(), x.nbytes) == (torch.bfloat16, 2, 2 * SIZE)
    wide = torch.empty_like(x, dtype=torch.float32)
    _scale[(1,)](x, wide, gain, SIZE)
    assert (wide.dtype, wide.element_size(), (wide + x).dtype) == (torch.float32, 4, torch.float32)
    return wide.bfloat16()


def branching(x, gain):
    is_narrow = x.element_size() == 2 and torch.finfo(x.dtype).bits == 16 and x.dtype is torch.bfloat16
    return launching(_scale, 2)(x, gain) if is_narrow else scaled(x)


def by_atomics(x, gain):
    return launching(_scale_by_atomics, fresh=lambda x: torch.zeros_like(x).float())(x, gain).to(x.dtype)


def by_descriptors(x, gain):
    out = torch.empty_like(x)
    _scale_by_host_descriptors[(1,)](*(TensorDescriptor.from_tensor(t, [32, 64]) for t in (x, out)), gain)
    return out


def autotuned(x, gain):
    out = torch.empty_like(x)
    _tuned[lambda meta: (SIZE // meta["BLOCK"],)](x, out, gain)
    return out


@torch.library.custom_op("unrounded_forms::scale", mutates_args=())
def custom_op(x: torch.Tensor, gain: float) -> torch.Tensor:
    return launching(_scale)(x, gain)


@on_both_devices
@pytest.mark.parametrize(
    "kernel",
    [
        in_torch,
        asserting,
        branching,
        pytest.param(launching(_scale_by_type), id="by_pointer_type"),
        by_atomics,
        by_descriptors,
        autotuned,
        pytest.param(custom_op, id="custom_op"),
        pytest.param(
            launching(_scale_by_block_pointers),
            id="by_block_pointers",
            marks=pytest.mark.skipif(
                not triton.__version__.startswith("3.6"), reason="later releases drop block pointers"
            ),
        ),
    ],
)
def test_the_unrounded_run_takes_the_real_runs_path(kernel, device):
    assert_maths_is_judged(kernel, device=device)


def test_a_descriptor_made_in_the_kernel(allocations):
    def kernel(x, gain):
        out = torch.empty_like(x)
        _scale_by_descriptors[(1,)](TensorDescriptor.from_tensor(x, [32, 64]), out, gain)
        return out

    assert_maths_is_judged(kernel)


@on_both_devices
def test_a_gradients_maths_is_judged_by_itself(device):
    scale = launching(_scale)
    kernel = with_backward(lambda x: scale(x, GAIN), lambda x, upstream: scale(upstream, GAIN * SLIP))
    result = run(kernel, scaled, dtype="bfloat16", device=device)
    assert (maths_of(result), maths_of(result, "grad.x")) == (PASSES, WRONG_MATHS)


@on_both_devices
def test_a_compiled_kernel_is_judged_and_stays_compiled(device):
    calls = []

    def counting(graph, examples):
        return lambda *args: calls.append(1) or graph(*args)

    def counted(gain, unrounded):
        calls.clear()
        return judged(compiled, gain, device=device, unrounded=unrounded), len(calls)

    compiled = torch.compile(lambda x, gain: in_torch(x, gain), backend=counting, fullgraph=True)
    (right, first), (wrong, later), (_, usual) = map(counted, (GAIN, GAIN * SLIP, GAIN), (True, True, False))
    assert (maths_of(right), maths_of(wrong)) == (PASSES, WRONG_MATHS), reasons(right)
    assert first == later == usual > 0


@on_both_devices
def test_a_cached_table_counts_as_rounded_constants(device):
    def waves(x):
        return (torch.arange(64, device=x.device) / 7).cos()

    @cache
    def table(device):
        return waves(torch.empty(0, device=device))

    def kernel(x, gain):
        return (x * table(x.device) * gain).to(x.dtype)

    assert_maths_is_judged(kernel, lambda x: (x * waves(x) * GAIN).to(x.dtype), device=device)
    assert table(torch.device(device, 0 if device == "cuda" else None)).dtype == torch.float32


@triton.jit
def _exp(x, out, unused, BLOCK: tl.constexpr, LOG2_E: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.exp2(tl.load(x + at).to(tl.float32) * LOG2_E))


@on_both_devices
@pytest.mark.parametrize("language", ["triton", "torch"])
@pytest.mark.parametrize(
    ("log2_e", "verdict"),
    [
        (math.log2(math.e), PASSES),
        (float(np.float32(math.log2(math.e))), PASSES),
        (1.44269504, PASSES),
        (1.4427, WRONG_MATHS),
        (1.44, WRONG_MATHS),
    ],
)
def test_a_literal_may_be_rounded_to_float32_and_no_further(log2_e, verdict, language, device):
    def torch_exp(x, log2_e):
        return (x.float() * log2_e).exp2().to(x.dtype)

    kernel = launching(_exp, LOG2_E=log2_e) if language == "triton" else torch_exp
    result = judged(kernel, log2_e, torch.exp, device=device)
    assert (result.status, maths_of(result)) == (verdict[0], verdict), reasons(result)


@triton.jit
def _through(x, out, gain, BLOCK: tl.constexpr, TYPE: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, (tl.load(x + at).to(tl.float32) * 16).to(TYPE).to(tl.float32) * gain)


@on_both_devices
@pytest.mark.parametrize("language", ["triton", "torch"])
@pytest.mark.parametrize(
    ("dtype", "in_triton"), [(torch.float8_e4m3fn, tl.float8e4nv), (torch.int8, tl.int8)], ids=["fp8", "int8"]
)
def test_casts_that_are_the_op_stay(dtype, in_triton, language, device):
    def quantised(x, gain=GAIN):
        return ((x.float() * 16).to(dtype).float() * gain).to(x.dtype)

    kernel = launching(_through, TYPE=in_triton) if language == "triton" else quantised
    assert_maths_is_judged(kernel, quantised, device=device)


@triton.jit
def _scale_by_bits(x, out, gain, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    bits = (tl.load(x + at).to(tl.float32) * -gain).to(tl.uint32, bitcast=True)
    tl.store(out + at, (bits ^ 0x80000000).to(tl.float32, bitcast=True))


@triton.jit
def _scale_by_words(x, out, gain, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    words = tl.load(x.to(tl.pointer_type(tl.uint16)) + at)
    tl.store(out + at, words.to(tl.bfloat16, bitcast=True).to(tl.float32) * gain)


@triton.jit
def _scale_by_ptx(x, out, gain, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    operands = [tl.load(x + at).to(tl.float32), tl.full((BLOCK,), gain, tl.float32)]
    product = tl.inline_asm_elementwise("mul.f32 $0, $1, $2;", "=f,f,f", operands, tl.float32, True, 1)
    tl.store(out + at, product)


def by_torch_bits(x, gain):
    return (x.float() * gain).view(torch.int32).clone().view(torch.float32).to(x.dtype)


def dithered(x, gain):
    return (x.float() * gain + 0 * torch.rand(x.shape, device=x.device)).to(x.dtype)


@on_both_devices
@pytest.mark.parametrize(
    ("kernel", "why"),
    [
        (launching(_scale_by_bits), "reads the bits of a float, at "),
        (launching(_scale_by_words), "a pointer of another type, at "),
        (by_torch_bits, "reads the bits of a float, at "),
        (dithered, "draws random numbers, at "),
    ],
    ids=["bit-cast", "pointer-cast", "torch-bit-cast", "random"],
)
def test_a_kernel_with_no_unrounded_form_says_why(kernel, why, device):
    assert_the_bound_judges_alone(kernel, why, device=device)


@pytest.mark.gpu
def test_inline_ptx_has_no_unrounded_form():
    assert_the_bound_judges_alone(launching(_scale_by_ptx), "inline PTX", device="cuda")


def test_a_wrapper_that_catches_the_refusal_does_not_hide_it():
    def with_fallback(x, gain):
        try:
            return launching(_scale_by_bits)(x, gain)
        except Exception:
            return scaled(x)

    assert_the_bound_judges_alone(with_fallback, "reads the bits of a float")


def returns_numpy(x, gain):
    return torch.from_numpy(x.numpy() * np.float32(gain))


def writes_by_numpy(x, gain):
    out = torch.empty_like(x)
    np.multiply(x.numpy(), np.float32(gain), out=out.numpy())
    return out


def overwrites_by_numpy(x, gain):
    out = torch.zeros_like(x)
    np.multiply(x.numpy(), np.float32(gain), out=out.numpy())
    return out


@pytest.mark.parametrize("kernel", [returns_numpy, writes_by_numpy, overwrites_by_numpy])
def test_compiled_code_has_no_unrounded_form(kernel):
    assert_the_bound_judges_alone(kernel, "", dtype="float32")


SCALE_CU = """
#include <cuda_bf16.h>
__global__ void kernel(const __nv_bfloat16* x, __nv_bfloat16* out, float gain) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = __float2bfloat16(__bfloat162float(x[at]) * gain);
}
"""


@on_both_devices
def test_cuda_in_a_case_file(folder, device):
    folder.write("scale.cu", SCALE_CU)
    folder.write("scale.py", f"def reference(x):\n    return (x.float() * {GAIN}).to(x.dtype)\n")
    (loaded,) = folder.load(f"""
        op: custom
        kernel: {{cuda: scale.cu:kernel, grid: rows, block: cols}}
        reference: scale.py:reference
        inputs: {{x: [rows, cols]}}
        outputs: {{out: {{shape: [rows, cols]}}}}
        args: [$x, $out, $gain]
        params: {{gain: [{GAIN}, {GAIN * SLIP}]}}
        shapes: {{rows: 8, cols: 64}}
        dtypes: bfloat16
        backward: false
    """)
    right, wrong = (trial_of(point, device)[1] for point in expand(loaded))
    assert (right.status, maths_of(right)) == ("pass", PASSES), reasons(right)
    assert (verdict_of(wrong), causes(wrong)) == (PASSES, {"maths"})


@on_both_devices
def test_cuda_that_reads_a_floats_bits(tmp_path, device):
    product = "__bfloat162float(x[at]) * gain"
    cuda = kernel_from(tmp_path, SCALE_CU.replace(product, f"__int_as_float(__float_as_int({product}) & ~1)"))

    def kernel(x, gain):
        out = torch.empty_like(x)
        cuda.launch(*x.shape, [x, out, gain])
        return out

    assert_the_bound_judges_alone(kernel, "source.cu:5", device=device)
