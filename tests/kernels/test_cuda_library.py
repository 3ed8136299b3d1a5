import math
import re
from pathlib import Path

import harness_cases
import harness_kernels.cuda
import pytest
import torch
from harness_kernels.cuda import arithmetic, decoding, embedding, gelu, rms_norm_rope, softmax
from support.cuda_library import CALLS, normal
from support.cuda_sources import on_both_devices

from harness.backends.cuda import CudaKernel, compile_for
from harness.ops import lookups

pytestmark = pytest.mark.filterwarnings("error::harness.errors.RaceWarning")

# In ulps. The light product sums in float16, and softmax's backward starts from a rounded output.
LOOSER = {"gemv_light": 4, "softmax": 2}


def scattered(tensor):
    """The same values with the axes reversed in memory, gaps between them and a misaligned start."""
    reverse = tuple(reversed(range(tensor.dim())))
    room = tensor.new_zeros((*tensor.permute(reverse).shape, 2))
    return room[..., 1].permute(reverse).copy_(tensor)


def steps_apart(got, expected):
    """The largest difference, in units in the last place of the larger of the value and the tensor's RMS."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    eps = torch.finfo(got.dtype).eps if got.is_floating_point() else 1e-9
    got, expected = got.cpu().double(), expected.cpu().double()
    size = expected.abs().clamp(min=expected.square().mean().sqrt())
    return ((got - expected).abs() / (size.log2().floor().exp2() * eps)).max().item()


@on_both_devices
@pytest.mark.parametrize("name", CALLS)
def test_right_in_dense_and_in_scattered_memory(name, device):
    call = CALLS[name]
    for arrange in (torch.clone, scattered):
        results = call.of_kernel(lambda tensor, arrange=arrange: arrange(tensor.to(device)))
        for got, expected in zip(results, call.of_reference(), strict=True):
            assert steps_apart(got, expected) <= LOOSER.get(name, 1)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_the_emulator_agrees_with_the_gpu(name):
    pairs = list(
        zip(CALLS[name].of_kernel(torch.Tensor.cpu), CALLS[name].of_kernel(torch.Tensor.cuda), strict=True)
    )
    differing = sum((emulated.double() != real.cpu().double()).sum().item() for emulated, real in pairs)
    worst = max(steps_apart(*pair) for pair in pairs)
    print(f"{name}: {differing} of {sum(real.numel() for _, real in pairs)} elements differ, by {worst} ulp")
    assert worst <= 1


def test_every_shipped_kernel_compiles_for_sm_90(monkeypatch):
    (cases,), (library,) = harness_cases.__path__, harness_kernels.cuda.__path__
    example = CudaKernel(Path(cases, "normalize_rows.cu"), "normalize_rows", [torch.float16])
    sources = {example.source.name: example.source}
    monkeypatch.setattr(
        CudaKernel, "launch", lambda self, *_: sources.update({self.source.name: self.source})
    )
    for call in CALLS.values():
        call.of_kernel(torch.clone)
    texts = [file.read_text() for folder in (cases, library) for file in Path(folder).glob("*.cu")]
    assert set(sources) == set(re.findall(r"__global__ void (\w+)", "".join(texts)))
    for source in sources.values():
        assert source.name in compile_for(source.path, source.name, source.template).symbol


def test_offsets_past_32_bits():
    x = (
        torch.empty(2**31 + 8, dtype=torch.float16)
        .as_strided((2, 4, 2), (2**31, 2, 1))
        .copy_(normal(2, 4, 2))
    )
    expected = softmax.softmax(x.contiguous())
    assert torch.equal(softmax.softmax_(x), expected)


def test_a_sum_over_an_empty_axis_is_zero():
    x, y = normal(0, 3, 4).requires_grad_(), normal(3, 1).requires_grad_()
    arithmetic.multiply(x, y).sum().backward()
    assert y.grad.eq(0).all()


@pytest.mark.parametrize("bidirectional", [True, False])
def test_the_references_buckets_follow_the_logarithmic_rule(bidirectional):
    buckets = lookups.position_bias(torch.arange(32.0)[None], 1, 300, 128, bidirectional)[0, 0]
    exact = 8 if bidirectional else 16
    wide = [exact + int(math.log(n / exact, 128 / exact) * exact + 1e-9) for n in range(exact, 300)]
    assert buckets.tolist() == [min(bucket, 2 * exact - 1) for bucket in [*range(exact), *wide]]


WIDE = torch.zeros(1, 32770, dtype=torch.bfloat16)


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (rms_norm_rope.rms_norm_rope, [WIDE, None, WIDE, WIDE], "width 32770"),
        (rms_norm_rope.rms_norm_rope, [WIDE[:, :3], None, WIDE[:, :3], WIDE[:, :3]], "width 3"),
        (gelu.gelu, [normal(3).double()], "x is torch.float64"),
        (gelu.gelu_, [normal(1).expand(4)], "overlap"),
        (gelu.gelu_, [normal(4).requires_grad_()], "no backward"),
        (gelu.gelu_, [normal(2, 3, 4, 5).transpose(0, 1)], "cannot write"),
        (softmax.softmax, [normal(3, 4)], r"shape \(3, 4\)"),
        (arithmetic.add, [normal(3, 4), normal(3)], "does not broadcast"),
        (embedding.embedding, [torch.zeros(1, 1, dtype=torch.int64), normal(2, 2)], "ids is torch.int64"),
        (decoding.read_position, [normal(1, 2, 3), 3], "position 3"),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)
