"""Complex, coded, fnuz and unsigned tensors, from drawing to the verdict."""

import pytest
import torch
from support.trials import causes, failing, point_of, probe, reasons, row_of, run, with_backward

import harness
from harness.codes import E8M0, FP4, as_numbers, from_numbers
from harness.inputs.assemble import assemble

COMPLEX = ["complex64", "complex128"]
FNUZ = ["float8_e4m3fnuz", "float8_e5m2fnuz"]
UNSIGNED = ["uint16", "uint32", "uint64"]
CODED = ["float4_e2m1fn_x2", "float8_e8m0fnu"]
SMALL = {"rows": 4, "cols": 16}
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def matrix(**keys):
    return {"x": {"shape": ["rows", "cols"], **keys}}


def drawn(dtype, device, shape=None, **keys):
    with point_of(torch.clone, torch.clone, matrix(**keys), shape, dtype) as point:
        return assemble(point, torch.device(device)).names["x"]


@pytest.mark.parametrize("rows", [32, 8192], ids=["on the host", "on the device"])
def test_each_is_drawn_over_its_range(device, rows):
    shape = {"rows": rows, "cols": 64}
    parts = as_numbers(drawn("complex64", device, shape)).flatten(0, 1).T
    assert torch.allclose(parts.cov().cpu(), torch.eye(2), atol=0.15)
    assert (drawn("complex64", device, shape, init="ones") == 1).all()
    fp4 = drawn("fp4", device, shape, std=3)
    assert fp4.shape == (rows, 64) and len(as_numbers(fp4).unique()) == 15
    scales = drawn("e8m0", device, shape, init="log_uniform", low=0.25, high=4)
    assert scales.float().unique().tolist() == [0.25, 0.5, 1, 2, 4]
    assert drawn("e4m3fnuz", device, shape, std=1000).float().max() == 240
    for bits in (16, 32, 64):
        numbers = drawn(f"uint{bits}", device, shape, init="randint", high=2**bits).flatten()[:2048].tolist()
        assert max(numbers) > 0.99 * 2**bits and min(numbers) < 0.01 * 2**bits
        assert {number % 2 for number in numbers} == {0, 1}


@pytest.mark.parametrize("dtype", ["complex64", *CODED, FNUZ[0], "uint32"])
def test_every_probe_can_make_and_judge_it(device, dtype):
    inputs = matrix(init="randint", high=2**32) if dtype == "uint32" else matrix()

    def copy(x):
        return x.view(torch.uint8).clone().view(x.dtype) if x.itemsize == 1 else x.clone()

    results = probe(
        copy, copy, inputs, SMALL, dtype, device=device, probes={"skip": ["offsets", "size:*=*0*"]}
    )
    assert not failing(results)
    assert results["layout:x=strided"].status == "pass"


def rotated(x):
    return torch.exp(x * 1j / 4) * x


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_results_and_gradients(device, dtype):
    def by_parts(x):
        size, angle = torch.exp(-x.imag / 4), x.real / 4
        return torch.complex(size * angle.cos(), size * angle.sin()) * x

    sound = run(by_parts, rotated, dtype=dtype, device=device)
    assert sound.status == "pass", reasons(sound)
    assert row_of(sound, "grad.x").tensor_dtype == dtype

    conjugated = run(lambda x: rotated(x).conj(), rotated, dtype=dtype, device=device)
    assert conjugated.status == "fail" and "complex conjugate" in row_of(conjugated).reason
    slightly = run(lambda x: rotated(x) * (1 + 1e-4j), rotated, dtype=dtype, device=device)
    assert slightly.status == "fail"


def test_a_complex_backward_must_conjugate(device):
    def square(slope):
        return with_backward(torch.square, lambda x, upstream: 2 * slope(x) * upstream)

    assert run(square(torch.conj), torch.square, dtype="complex64", device=device).status == "pass"
    forgetful = run(square(torch.clone), torch.square, dtype="complex64", device=device)
    assert (row_of(forgetful).status, row_of(forgetful, "grad.x").status) == ("pass", "fail")


def test_a_complex_table_from_setup_needs_no_gradient(device):
    inputs, setup = {**matrix(), "table": ["cols"]}, lambda table: {"table": torch.exp(1j * table)}
    kernel, reference = (lambda x, table: x * table.detach().real), (lambda x, table: (x * table).real)
    assert run(kernel, reference, inputs, setup=setup, device=device).status == "pass"


def test_a_transform_from_real_to_complex(device):
    def by_matrix(x, sign=-1):
        turns = torch.outer(torch.arange(64), torch.arange(33)).remainder(64).to(x.device) / 64
        return x.to(torch.complex64) @ torch.exp(sign * 2j * torch.pi * turns)

    reference = lambda x: torch.fft.rfft(x)  # noqa: E731
    sound = run(lambda x: by_matrix(x), reference, device=device)
    assert sound.status == "pass", reasons(sound)
    assert run(lambda x: by_matrix(x, 1), reference, device=device).status == "fail"


@pytest.mark.parametrize("name", FNUZ)
def test_fnuz_is_not_the_other_float8(device, name):
    dtype, other = (
        getattr(torch, name),
        getattr(torch, name.replace("m3fnuz", "m3fn").replace("m2fnuz", "m2")),
    )
    keys = {"backward": False, "device": device}
    assert run(lambda x: (x * 3).to(dtype), lambda x: (x / (1 / 3)).to(dtype), **keys).status == "pass"
    assert run(lambda x: x.to(other).view(dtype), lambda x: x.to(dtype), **keys).status == "fail"
    inputs = matrix(dtype=name)
    assert run(lambda x: x.float() * 3, lambda x: 3 * x.float(), inputs, **keys).status == "pass"
    assert run(lambda x: x.view(other).float(), lambda x: x.float(), inputs, **keys).status == "fail"


def test_a_reference_may_move_a_float8_as_bytes(device):
    def rolled(shift):
        return lambda x: x.view(torch.uint8).roll(shift, 1).view(x.dtype)

    assert run(rolled(1), rolled(1), dtype="e4m3", device=device).status == "pass"
    assert run(rolled(2), rolled(1), dtype="e4m3", device=device).status == "fail"


def test_a_float8_input_can_have_a_gradient(device):
    inputs, widened = matrix(dtype=FNUZ[0], requires_grad=True), lambda x: x.float() * 3
    assert row_of(run(widened, widened, inputs, device=device), "grad.x").status == "pass"
    halved = with_backward(widened, lambda x, upstream: (upstream * 1.5).to(x.dtype))
    assert row_of(run(halved, widened, inputs, device=device), "grad.x").status == "fail"


@pytest.mark.parametrize("name", UNSIGNED)
def test_one_bit_of_an_unsigned_integer_counts(device, name):
    signed, bits = getattr(torch, name[1:]), int(name[4:])
    inputs = matrix(init="randint", low=2 ** (bits - 1), high=2**bits)

    def flipped(mask):
        return lambda x: (x.view(signed) ^ mask).view(x.dtype)

    assert run(flipped(2), flipped(2), inputs, dtype=name, device=device).status == "pass"
    row = row_of(run(flipped(3), flipped(2), inputs, dtype=name, device=device))
    assert (row.status, row.stats.max_abs, row.tensor_dtype) == ("fail", 1, name)
    assert row.stats.worst[0].expected >= 2 ** (bits - 1)


def test_fp4_is_compared_by_its_values(device):
    def cast(x):
        return from_numbers(x, FP4)

    def judged(kernel, **keys):
        return run(
            kernel,
            lambda x: harness.round_to(x, FP4),
            outputs={"out": {"dtype": "fp4"}},
            backward=False,
            device=device,
        )

    assert judged(cast).status == "pass"
    assert judged(lambda x: cast(x).view(torch.uint8)).status == "pass"
    assert judged(lambda x: cast(torch.where(x.abs() < 0.25, 0, x))).status == "pass"  # no negative zeros
    assert judged(lambda x: cast(x.unflatten(1, (-1, 2)).flip(-1).flatten(1))).status == "fail"
    assert judged(lambda x: cast(x.clamp(-2, 2))).status == "fail"
    assert causes(judged(lambda x: x)) == {"dtype"}


def test_e8m0_is_compared_exactly(device):
    def power(rounding):
        return lambda x: (rounding(x.abs().log2()) + 127).to(torch.uint8).view(E8M0)

    def reference(x):
        return x.abs().log2().floor().exp2().to(E8M0)

    keys = {"backward": False, "device": device}
    assert run(power(torch.floor), reference, **keys).status == "pass"
    wrong = run(power(torch.round), reference, **keys)
    assert (wrong.status, row_of(wrong).tensor_dtype) == ("fail", "float8_e8m0fnu")


def test_check_takes_them(device):
    x = torch.randn(4, 16, dtype=torch.complex64, device=device, requires_grad=True)
    harness.check(lambda x: x * x, torch.square, x)
    with pytest.raises(AssertionError, match=r"grad\.x"):
        harness.check(
            with_backward(torch.square, lambda x, upstream: 2 * x * upstream).apply, lambda x: x * x, x
        )
    codes, scales = drawn("fp4", device, SMALL), drawn("e8m0", device, {"rows": 4, "cols": 1})
    harness.check(lambda codes, scales: as_numbers(codes) * scales.float(), harness.dequantize, codes, scales)
    with pytest.raises(AssertionError):
        harness.check(lambda codes, scales: as_numbers(codes), harness.dequantize, codes, scales)


KERNELS = """
import triton
import triton.language as tl

@triton.jit
def rotate(x, scales, out, SIGN: tl.constexpr):
    at = tl.arange(0, 16)
    scale = tl.exp2(tl.load(scales + at).to(tl.float32) - 127)
    tl.store(out + 2 * at, SIGN * tl.load(x + 2 * at + 1) * scale)
    tl.store(out + 2 * at + 1, tl.load(x + 2 * at) * scale)
"""


@pytest.mark.parametrize(("sign", "status"), [(-1, "pass"), (1, "fail")])
def test_a_bare_triton_kernel_gets_pairs_and_bytes(device, tmp_path, sign, status):
    (tmp_path / "rotations.py").write_text(KERNELS)
    result = run(
        {"triton": f"{tmp_path}/rotations.py:rotate", "grid": [1]},
        lambda x, scales: 1j * x * scales.float(),
        {"x": [16], "scales": {"shape": [16], "dtype": "e8m0"}},
        {},
        "complex64",
        args=["$x", "$scales", "$out", sign],
        outputs={"out": {"shape": [16]}},
        backward=False,
        device=device,
    )
    assert result.status == status, reasons(result)
