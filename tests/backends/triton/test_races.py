"""Each kernel here is right when its programs run from first to last."""

import inspect

import pytest
import torch
import triton
import triton.language as tl
from support.trials import causes, probe, reasons, run

from harness.backends.observers import LaunchLog, observing
from harness.backends.triton import prepare
from harness.errors import RaceWarning

prepare("cpu")

SHAPE = {"rows": 4, "cols": 16}


@triton.jit
def _add_row(x, total):
    cols = tl.arange(0, 16)
    so_far = tl.load(total + cols)
    tl.store(total + cols, so_far + tl.load(x + tl.program_id(0) * 16 + cols))


@triton.jit
def column_sums(x, total, scratch, flags, HOW: tl.constexpr):
    row, rows, cols = tl.program_id(0), tl.num_programs(0), tl.arange(0, 16)
    if HOW == "unlocked":
        _add_row(x, total)
    if HOW == "unlocked, beside a float atomic":
        tl.atomic_add(scratch, 1.0)
        _add_row(x, total)
        tl.atomic_add(scratch, 1.0)
    if HOW == "locked" or (HOW == "a lock each" or HOW == "unlocked too soon"):
        lock = flags + row * (HOW == "a lock each")
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        if HOW == "unlocked too soon":
            tl.atomic_xchg(lock, 0)
            _add_row(x, total)
        else:
            _add_row(x, total)
            tl.atomic_xchg(lock, 0)
    if HOW == "atomics" or HOW == "zeroed by the first":
        if HOW == "zeroed by the first" and row == 0:
            tl.store(total + cols, 0.0)
        tl.atomic_add(total + cols, tl.load(x + row * 16 + cols))
    if HOW == "last to arrive" or HOW == "last by number":
        tl.store(scratch + row * 16 + cols, tl.load(x + row * 16 + cols))
        turn = tl.atomic_add(flags, 1) if HOW == "last to arrive" else row
        if turn == rows - 1:
            tl.store(total + cols, tl.sum(tl.load(scratch + tl.arange(0, 4)[:, None] * 16 + cols), 0))
            tl.store(flags, 0)
    if HOW == "in turn":
        while tl.atomic_add(flags, 0) != row:
            pass
        _add_row(x, total)
        tl.atomic_add(flags, 1)
    if HOW == "in turn, by a volatile flag":
        while tl.load(flags, volatile=True) != row:
            pass
        _add_row(x, total)
        tl.store(flags, row + 1)


def summed(how):
    def kernel(x):
        total, flags = x.new_zeros(16), torch.zeros(4, dtype=torch.int32)
        column_sums[(4,)](x, total, torch.zeros_like(x), flags, how)
        return total

    return run(kernel, lambda x: x.sum(0), shape=SHAPE, backward=False, unrounded=False)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function.fn)
    return f"test_races.py:{first + next(index for index, line in enumerate(lines) if text in line)}:"


@pytest.mark.parametrize(
    "how", ["locked", "atomics", "last to arrive", "in turn", "in turn, by a volatile flag"]
)
def test_programs_that_order_their_accesses_pass(how):
    result = summed(how)
    assert (result.status, result.repeatable) == ("pass", True), reasons(result)


@pytest.mark.parametrize(
    "how", ["unlocked", "unlocked, beside a float atomic", "a lock each", "unlocked too soon"]
)
def test_a_lost_update_fails_with_both_lines(how):
    result = summed(how)
    assert (result.status, causes(result)) == ("fail", {"race"})
    for part in ("run at once", line_of(_add_row, "so_far ="), line_of(_add_row, "tl.store")):
        assert part in reasons(result)


@pytest.mark.parametrize(
    ("how", "lines"),
    [
        ("zeroed by the first", ["tl.store(total + cols, 0.0)", "tl.atomic_add(total"]),
        ("last by number", ["tl.store(scratch", "tl.load(scratch"]),
    ],
)
def test_counting_on_the_order_of_programs_fails_with_both_lines(how, lines):
    result = summed(how)
    assert (result.status, causes(result)) == ("fail", {"race"})
    assert "from last to first" in reasons(result)
    assert all(line_of(column_sums, line) in reasons(result) for line in lines)


@triton.jit
def relu_rows(x, out, spare, n, HOW: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, 32)
    at, inside = row * 16 + cols, row * 16 + cols < n
    if HOW == "pads the next row":
        tl.store(out + at, tl.where(cols < 16, tl.maximum(tl.load(x + at, inside, 0.0), 0.0), 0.0), inside)
    elif HOW == "overlaps in place":
        tl.store(out + at, tl.maximum(tl.load(out + at, inside, 0.0), 0.0), inside)
    else:
        tl.store(out + at, tl.maximum(tl.load(x + at, inside, 0.0), 0.0), inside)
    if HOW == "scribbles on a spare":
        tl.store(spare, row)


def relu(how):
    def kernel(x):
        out = x.clone()
        relu_rows[(len(x),)](x, out, torch.zeros(1, dtype=torch.int32), x.numel(), how)
        return out

    return run(kernel, torch.relu, shape=SHAPE, backward=False, unrounded=False)


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ("overlaps", "pass"),
        ("pads the next row", "fail"),
        ("overlaps in place", "warn"),
        ("scribbles on a spare", "warn"),
    ],
)
def test_equal_stores_are_harmless_and_a_race_fails_only_if_a_result_can_be_wrong(how, status):
    result = relu(how)
    assert (result.status, causes(result)) == (status, set() if status == "pass" else {"race"})


@triton.jit
def shift_in_place(x, n):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    ahead = tl.load(x + at + 1, at + 1 < n, 0.0)
    tl.store(x + at, ahead, at < n)


def shifted(x):
    out = x.clone(memory_format=torch.contiguous_format)
    shift_in_place[(triton.cdiv(len(x), 16),)](out, len(x))
    return out


def test_a_probe_finds_a_race_that_the_declared_size_does_not_have():
    results = probe(
        shifted,
        lambda x: torch.cat([x[1:], x[:1] * 0]),
        {"x": {"shape": ["n"]}},
        {"n": 16},
        backward=False,
        unrounded=False,
        probes={"only": ["size:n=1", "size:n=17"]},
    )
    assert {name: result.status for name, result in results.items()} == {
        "size:n=1": "pass",
        "size:n=17": "fail",
    }
    assert "overwrites what program (0, 0, 0) loads" in reasons(results["size:n=17"])


def test_a_race_is_a_warning_where_nobody_reports_it_and_changes_no_value():
    x = torch.arange(32.0)
    with pytest.warns(RaceWarning, match=line_of(shift_in_place, "ahead =")):
        assert shifted(x).tolist() == [*range(1, 32), 0]
    with observing(log := LaunchLog()):
        shifted(x)
    assert len(log.races) == 1


def test_a_deterministic_case_may_not_sum_with_atomics():
    def kernel(x):
        total = x.new_zeros(16)
        column_sums[(len(x),)](x, total, x, x, "atomics")
        return total

    result = run(kernel, lambda x: x.sum(0), shape=SHAPE, backward=False, unrounded=False, deterministic=True)
    assert (result.status, causes(result)) == ("fail", {"race"})
