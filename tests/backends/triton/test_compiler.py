"""What would not compile for an H100, or not fit on one, fails on a CPU as it does there."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
import triton
import triton.language as tl
from support.trials import failing, probe, reasons, run, with_backward
from triton.language.extra import libdevice
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources

from harness.backends.triton import as_compile_error, prepare
from harness.backends.triton.compiler import answers, stages
from harness.backends.triton.compiler.specialization import Specialization
from harness.backends.triton.stand_in import driver_stand_in
from harness.errors import CompileError

prepare("cpu")
NOT_CONSTEXPR = 2


@triton.jit
def leaves_a_loop(x, n):
    for i in range(4):
        if i == n:
            break  # refused


@triton.jit
def names_a_value_in_one_branch(x, n):
    if n > 0:
        value = tl.load(x)
    tl.store(x, value)  # refused


@triton.jit
def changes_type_in_a_loop(x, n):
    total = tl.zeros((4,), tl.float16)
    for _ in range(n):  # refused
        total += tl.load(x + tl.arange(0, 4))


@triton.jit
def odd_block():
    return tl.zeros((3,), tl.float32)  # refused


@triton.jit
def errs_in_a_branch_not_taken(x, n):
    if n < 0:
        odd_block()


@triton.jit
def reads_a_plain_global(x, n):
    tl.store(x, NOT_CONSTEXPR)  # refused


def not_jitted(value):
    return value


@triton.jit
def calls_plain_python(x, n):
    tl.store(x, not_jitted(n))  # refused


@triton.jit
def takes_tanh_of_a_half(x, n):
    libdevice.tanh(tl.load(x).to(tl.float16))  # refused


@triton.jit
def asserts(x, n):
    tl.static_assert(x.dtype.element_ty == tl.int8, "bytes only")  # refused


def line_marked_in(function):
    lines = enumerate(function.raw_src, function.starting_line_number)
    return next(number for number, text in lines if "# refused" in text)


def refusal_of(kernel, *args, **kwargs):
    with pytest.raises(Exception) as caught:
        kernel[(1,)](*args, **kwargs)
    return as_compile_error(caught.value)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (leaves_a_loop, "Break"),
        (names_a_value_in_one_branch, "value is not defined"),
        (changes_type_in_a_loop, "Loop-carried variable total"),
        (errs_in_a_branch_not_taken, "power of 2"),
        (reads_a_plain_global, "NOT_CONSTEXPR"),
        (calls_plain_python, "not_jitted"),
        (takes_tanh_of_a_half, "float16"),
        (asserts, "static assertion failed (bytes only)"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_front_end_refuses_with_its_message_and_the_line(device, kernel, message):
    refusal = refusal_of(kernel, torch.zeros(4, device=device), 3)
    assert message in str(refusal)
    at = odd_block if kernel is errs_in_a_branch_not_taken else kernel
    assert (refusal.line.file, refusal.line.number) == (__file__, line_marked_in(at))


@triton.jit
def double_in(x, DTYPE: tl.constexpr):
    value = tl.load(x).to(DTYPE)
    tl.store(x, (value + value).to(tl.float32))  # refused


@triton.jit
def hinted(x, EVICTION: tl.constexpr):
    tl.store(x, tl.load(x, cache_modifier=".cg", eviction_policy=EVICTION) + 1)


def test_what_cannot_be_lowered_is_refused(device):
    x = torch.ones(1, device=device)
    double_in[(1,)](x, tl.float16)
    refusal = refusal_of(double_in, x, tl.float8e4nv)
    assert x.item() == 2
    if device == "cpu":  # on a GPU, Triton prints this and raises a bare error
        assert "llvm.fadd" in str(refusal)
        assert refusal.line.number == line_marked_in(double_in)


@triton.jit
def through_fp8(wide, narrow):
    lanes = tl.arange(0, 4)
    tl.store(narrow + lanes, tl.load(wide + lanes), lanes < 3)
    tl.store(wide + lanes, tl.load(narrow + lanes, lanes < 3, 0.0).to(wide.dtype.element_ty))


@pytest.mark.parametrize("narrow", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@pytest.mark.parametrize("wide", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_the_back_end_is_spared_only_the_casts_that_it_takes(wide, narrow):
    with driver_stand_in():
        launch = Specialization(through_fp8, (torch.ones(4, dtype=wide), torch.ones(4).to(narrow)), {})
        outline = launch.outline()
        assert outline.is_ordinary == (wide != torch.float64)
        with nullcontext() if outline.is_ordinary else pytest.raises(CompileError):
            assert launch.load(replace(outline, is_ordinary=False))["shared"] == 0


@triton.jit
def contracts_halves(x):
    square = tl.load(x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]).to(tl.float16)
    tl.store(x, tl.sum(tl.sum(square[:, :, None] * square[None, :, :], 1)))  # refused


def test_a_pass_that_fails_before_the_back_end_gives_its_line():
    assert refusal_of(contracts_halves, torch.ones(256)).line.number == line_marked_in(contracts_halves)


def test_what_ptxas_refuses_is_refused(device):
    x = torch.ones(1, device=device)
    hinted[(1,)](x, "")
    assert "cannot be combined" in str(refusal_of(hinted, x, "evict_last")).splitlines()[0]
    assert x.item() == 2


@triton.jit
def product(out, a, b, steps, SIZE: tl.constexpr):
    tile = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for step in range(steps):
        total = tl.dot(tl.load(a + step * SIZE * SIZE + tile), tl.load(b + step * SIZE * SIZE + tile), total)
    tl.store(out + tile, total)


def test_a_pipeline_must_fit_in_shared_memory(device):
    out, ones = torch.zeros(128, 128, device=device), torch.ones(2, 128, 128, dtype=torch.half, device=device)
    product[(1,)](out, ones, ones, 2, 128, num_stages=3)
    assert out.unique().tolist() == [256]
    with pytest.raises(OutOfResources, match="shared memory, Required: 262144"):
        product[(1,)](out, ones, ones, 2, 128, num_stages=4)


def test_a_program_has_at_most_32_warps(device):
    x = torch.ones(1, device=device)
    double_in[(1,)](x, tl.float32, num_warps=32)
    assert "threads" in str(refusal_of(double_in, x, tl.float32, num_warps=64))


@triton.jit
def through_a_descriptor(x):
    tiles = tl.make_tensor_descriptor(x, [8, 8], [8, 1], [8, 8])
    tiles.store([0, 0], tiles.load([0, 0]) + 1)


def test_a_kernel_that_makes_a_descriptor_needs_an_allocator(device, request):
    x = torch.zeros(8, 8, device=device)
    with pytest.raises(RuntimeError, match="no allocator was set"):
        through_a_descriptor[(1,)](x)
    allocations = request.getfixturevalue("allocations")
    through_a_descriptor[(1,)](x)
    assert (allocations, x.unique().tolist()) == ([128], [1])


@pytest.mark.parametrize("is_set_again", [False, True])
def test_a_backward_pass_does_not_see_the_allocator_of_another_thread(allocations, is_set_again):
    allocate = _allocation._allocator.get()

    def backward(x, upstream):
        if is_set_again:
            triton.set_allocator(allocate)
        through_a_descriptor[(1,)](torch.zeros(8, 8))
        if is_set_again:
            triton.set_allocator(_allocation.NullAllocator())
        return -upstream

    result = run(with_backward(torch.neg, backward), torch.neg, unrounded=False)
    assert ("no allocator was set" in reasons(result)) == (result.status != "pass") == (not is_set_again)


@triton.jit
def average(out, x, count, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 2, "too narrow")
    lanes = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(x + lanes, lanes < count, 0.0)) / count.to(tl.float32))


def mean_with(least_block):
    def mean(x):
        out, count = x.new_empty(()), len(x)
        average[(1,)](out, x.contiguous(), count, max(least_block, triton.next_power_of_2(count)))
        return out

    return mean


VECTOR = {"inputs": {"x": {"shape": ["n"]}}, "backward": False, "unrounded": False}


def test_the_row_has_a_cause_of_its_own_and_the_line(device):
    (row,) = run(mean_with(1), torch.mean, shape={"n": 1}, device=device, **VECTOR).rows
    assert (row.status, row.cause) == ("error", "does-not-compile")
    assert "static assertion failed (too narrow)" in row.reason
    assert row.source == f"{__file__}:{average.starting_line_number + 2}"


def test_at_a_probe_a_limit_is_a_refusal_and_a_mistake_is_an_error():
    assert not failing(probe(mean_with(1), torch.mean, shape={"n": 4}, **VECTOR))
    # An argument of 1 becomes a Python integer, which has no `to`.
    (reason,) = set(failing(probe(mean_with(2), torch.mean, shape={"n": 4}, **VECTOR)).values())
    assert "does not compile: 'int' object has no attribute 'to'" in reason


@pytest.fixture
def questions(tmp_path, monkeypatch):
    """Empties the caches, and lists the kernels that the front end then sees."""
    asked, outline_of = [], stages.outline_of
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(answers, "_known", {})
    monkeypatch.setattr(stages, "outline_of", lambda ttir: asked.append(ttir) or outline_of(ttir))
    return asked


def test_launches_share_an_answer_unless_their_types_or_constants_differ(questions):
    x = torch.ones(32)
    average[(1,)](x, x, 16, 16)
    average[(1,)](x[1:], x, 3, 16, num_warps=8)
    assert len(questions) == 1
    average[(1,)](x, x, 3, 8)
    average[(1,)](x, x.half(), 3, 8)
    assert len(questions) == 3


def test_answers_are_kept_on_disk_and_a_damaged_one_is_asked_again(questions, tmp_path):
    for expected in (1, 1, 2):
        if expected == 2:
            (file,) = tmp_path.glob("triton/*")
            file.write_text("{")
        answers._known.clear()
        average[(1,)](torch.ones(1), torch.ones(2), 2, 2)
        assert len(questions) == expected


def test_a_cache_that_cannot_be_written_stops_nothing(questions, tmp_path):
    (tmp_path / "triton").touch()
    out = torch.zeros(1)
    average[(1,)](out, torch.ones(2), 2, 2)
    assert out.item() == 1
