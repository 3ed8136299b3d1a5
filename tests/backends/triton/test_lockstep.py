"""Many programs at once must leave the same bits, coverage and counts as one at a time."""

from contextlib import nullcontext

import pytest
import torch
import triton
import triton.language as tl

from harness.backends.observers import LaunchLog, Observer, observing
from harness.backends.triton import prepare
from harness.errors import OutOfBounds, Unsupported

prepare("cpu")
PROGRAMS = 40  # more than one pass


class Alone(Observer):
    watches_accesses = True


class Log(LaunchLog):
    was_in_lockstep = False

    def on_steps(self, steps, effort):
        super().on_steps(steps, effort)
        self.was_in_lockstep |= effort == 0


@triton.jit
def tile(x):
    return x + tl.program_id(0) * 256 + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]


@triton.jit
def line(x):
    return x + tl.program_id(0) * 256 + tl.arange(0, 16)


@triton.jit
def product(x, out):
    shared = tl.load(x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.store(tile(out), tl.dot(tl.trans(tl.load(tile(x))), shared) + tl.dot(shared, tl.load(tile(x))))


@triton.jit
def reductions(x, out):
    block = tl.load(tile(x))
    terms = tl.exp((block - tl.max(block, -1, keep_dims=True)).to(tl.float32))
    tl.store(tile(out), tl.cumsum(terms, 0, reverse=True) / tl.sum(terms) + tl.argmin(block, 0)[None, :])


@triton.jit
def shapes(x, out):
    even, odd = tl.split(tl.reshape(tl.load(tile(x)), (16, 8, 2)))
    woven = tl.reshape(tl.join(odd, tl.zeros_like(even) + 1), (16, 16))
    tl.store(tile(out), tl.gather(woven, tl.broadcast_to(15 - tl.arange(0, 16)[None, :], (16, 16)), 1))


@triton.jit
def ragged_masks(x, out):
    cols, program = tl.arange(0, 16), tl.program_id(0)
    row = tl.load(x + cols, cols < program % 17, other=program)
    tl.store(line(out), tl.where(program % 2 == 0, row, -row), cols % 3 != 1)
    tl.store(line(out) + 16, tl.load(line(x), (cols > 2) & (cols < 9)), cols < 11)


@triton.jit
def branches(x, out):
    tl.store(line(out), tl.load(line(out)) + 1)  # which a pass that is split must not repeat
    if tl.program_id(0) % 5 == 0:
        return
    if tl.load(x + tl.program_id(0)) > 0:
        tl.store(line(out) + 16, 2)


@triton.jit
def uneven_loops(x, out):
    total = tl.zeros((16,), tl.float32)
    for start in range(tl.program_id(0), 100, tl.num_programs(0)):
        total += tl.load(x + start + tl.arange(0, 16))
    left = tl.program_id(0) % 3
    while left > 0:
        total, left = total * 2, left - 1
    tl.store(line(out), total)


@triton.jit
def in_place(x, out):
    tl.store(tile(x), tl.load(tile(x)) * 2)
    tl.store(tile(out), tl.load(tile(x)))


@triton.jit
def reads_the_previous(x, out):
    program = tl.program_id(0)
    tl.store(out + program + 1, tl.load(out + program) + tl.load(x + program))


@triton.jit
def reads_the_first_pass(x, out):
    program = tl.program_id(0)
    tl.store(out + program, tl.load(out + program - 35, program >= 35, other=1) * 2)


@triton.jit
def overwrites_what_all_read(x, out):
    tl.store(x + tl.program_id(0), tl.load(x + 7) + 1)


@triton.jit
def shares_an_element(x, out):
    tl.store(line(x), tl.load(line(x)) + 1)
    tl.store(out + tl.program_id(0) // 2, tl.program_id(0))


@triton.jit
def shares_as_another_type(x, out):
    program = tl.program_id(0)
    tl.store(out + program + 1, 3 + tl.load(out.to(tl.pointer_type(tl.int8)) + 4 * program + 1))


@triton.jit
def accumulates(x, out):
    tl.store(line(x), tl.load(line(x)) + 1)
    tl.atomic_add(out + tl.arange(0, 16), tl.load(line(x)))


@triton.jit
def overlapping_tiles(x, out):
    tl.store(tile(out) - tl.program_id(0), tl.load(tile(x)))


@triton.jit
def reads_the_next_tile(x, out):
    tl.store(tile(x), tl.load(tile(x) + 255, tl.program_id(0) < tl.num_programs(0) - 1))


@triton.jit
def by_grid(out):
    place = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.store(out + place, place)


def launched(kernel, dtype, *observers):
    x = torch.randn(PROGRAMS * 256, generator=torch.Generator().manual_seed(0)).to(dtype)
    out = torch.zeros_like(x)
    with observing(log := Log(), *observers):
        kernel[(PROGRAMS,)](x, out)
    return log, torch.cat([x, out]).view(torch.uint8)


APART = [product, reductions, shapes, ragged_masks, branches, uneven_loops, in_place]
RACING = [reads_the_previous, reads_the_first_pass, overwrites_what_all_read, shares_an_element]
RACING += [overlapping_tiles, reads_the_next_tile]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "kernel", [*APART, *RACING, shares_as_another_type, accumulates], ids=lambda kernel: kernel.__name__
)
def test_lockstep_changes_nothing(kernel, dtype):
    (log, bits), (alone, expected) = launched(kernel, dtype), launched(kernel, dtype, Alone())
    assert (log.was_in_lockstep, alone.was_in_lockstep) == (kernel in APART, False)
    assert torch.equal(bits, expected)
    assert (log.coverage, log.steps, log.races) == (alone.coverage, alone.steps, alone.races)
    assert bool(log.races) == (kernel in RACING)


def test_each_program_knows_its_place_in_the_grid():
    out = torch.zeros(5 * 7 * 11, dtype=torch.int32)
    by_grid[5, 7, 11](out)
    assert out.tolist() == list(range(len(out)))


@pytest.mark.parametrize("limit", [nullcontext, lambda: observing(LaunchLog(10))], ids=["few", "too-many"])
def test_a_fault_names_its_program(limit):
    with limit(), pytest.raises(OutOfBounds, match=r"1 element past the end .* in program \(199, 0, 0\)"):
        by_grid[(200,)](torch.zeros(199))


@triton.jit
def through_a_table(x, out, table):
    offsets = tl.load(tile(table))
    tl.store(out + offsets, tl.load(x + offsets) + tl.arange(0, 16)[None, :])


def offsets_of(program, row, column):
    places = torch.arange(PROGRAMS * 256).view(PROGRAMS, 16, 16)
    return (places // 256 * program + places // 16 % 16 * row + places % 16 * column).contiguous()


@pytest.mark.parametrize("strides", [(256, 1, 16), (1, 640, 40), (256, 16, 0), (256, 8, 1)], ids=str)
@pytest.mark.parametrize("is_bent", [False, True])
def test_tiles_of_any_strides_and_near_misses_leave_the_same_bits(strides, is_bent):
    x, table = torch.randn(PROGRAMS * 256), offsets_of(*strides).flip(0)
    if is_bent:
        table[9, 5, [6, 7]] = table[9, 5, [7, 6]]
    outs = torch.zeros_like(x), torch.zeros_like(x)
    for out, observers in zip(outs, ([log := Log()], [Alone()]), strict=True):
        with observing(*observers):
            through_a_table[(PROGRAMS,)](x, out, table)
    assert log.was_in_lockstep and torch.equal(*outs)


@pytest.mark.parametrize(("lanes", "by"), [((9, 5, 6), 10**6), ((31,), 2049), ((0,), -1)])
def test_a_lane_or_a_tile_that_strays_is_caught(lanes, by):
    x, table = torch.zeros(PROGRAMS * 256), offsets_of(256, 16, 1)
    table[lanes] += by
    with pytest.raises(OutOfBounds, match=rf"in program \({lanes[0]}, 0, 0\)"):
        through_a_table[(PROGRAMS,)](x, x.clone(), table)


@triton.jit
def extremes(x, out):
    row = tl.load(line(x))
    tl.store(out + 2 * tl.program_id(0), tl.max(row, 0))
    tl.store(out + 2 * tl.program_id(0) + 1, tl.min(row, 0))


@pytest.mark.parametrize(
    ("row", "expected"),
    [([2.0, -3.0], [2.0, -3.0]), ([torch.nan, 1.0], [1.0, 1.0]), ([0.0, -0.0], [0.0, -0.0])],
)
def test_extremes_pass_over_nans_and_order_zeros(row, expected):
    extremes[(4,)](torch.tensor(row).repeat(512), out := torch.ones(8))
    assert torch.equal(out.view(torch.int32), torch.tensor(expected).repeat(4).view(torch.int32))


def test_only_lockstep_may_pass_the_limit_on_programs():
    assert launched(in_place, torch.float32, LaunchLog(10))[0].was_in_lockstep
    with pytest.raises(Unsupported, match="more than 10 programs"):
        launched(accumulates, torch.float32, LaunchLog(10))
