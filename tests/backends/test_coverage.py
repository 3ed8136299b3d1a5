"""What each stand-in says that a point reached, and how the reports name the rest."""

import inspect

import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import kernel_from
from support.trials import run

from harness.backends.observers import LaunchLog, observing
from harness.report.markdown import render_summary
from harness.report.summary import Summary
from harness.report.terminal import render_text
from harness.results.coverage import Coverage, Site
from harness.results.records import PointResult


@triton.jit
def magnitude(x):
    return tl.where(x < -1e4, 1e4, tl.abs(x))  # where


@triton.jit
def rows_kernel(x, out, rows, cols, BLOCK: tl.constexpr):
    """Not a line that runs."""
    row = tl.program_id(0)
    if row >= rows:
        return  # spare
    for first in range(0, cols, BLOCK):  # loop
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + row * cols + at, at < cols)  # load
        if cols > 1000:
            values += 0.0  # wide

            values *= 1.0  # wider
        else:
            values -= 0.0
        tl.store(out + row * cols + at, magnitude(values), mask=at < cols)  # store


def absolute(x):
    out = torch.empty_like(x)
    rows_kernel[((len(x) + 1) // 2 * 2,)](x, out, *x.shape, BLOCK=64)
    return out


def line(mark):
    lines, _ = inspect.getsourcelines(inspect.getmodule(line))
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {mark}\n"))


def at(rows, cols):
    return run(absolute, torch.abs, shape={"rows": rows, "cols": cols}, backward=False)


def events(sites):
    return {site[1:] for site in sites}


def test_a_round_size_misses_the_masks_the_spare_program_and_a_second_turn():
    assert events(at(2, 64).coverage.missed) == {
        *(("line", line(mark)) for mark in ("spare", "wide", "wider")),
        *(("masked", line(mark)) for mark in ("load", "store")),
        ("repeated", line("loop")),
        ("true", line("where")),
    }


def test_a_ragged_size_reaches_them():
    reached = events(at(3, 70).coverage.reached)
    assert {("line", line("spare")), ("masked", line("load")), ("repeated", line("loop"))} <= reached
    assert ("line", line("wide")) not in reached


def test_reports_name_only_what_no_point_reached():
    results = [PointResult.model_validate_json(at(*shape).model_dump_json()) for shape in ((2, 64), (3, 70))]
    note = f"coverage.py: lines {line('wide')}-{line('wider')} never ran; line {line('where')} never true"
    assert f"{note}\n" in render_text(results)
    assert f"{note} |" in render_summary(Summary(results), None)


def test_a_kernel_of_torch_ops_has_no_coverage():
    assert run(torch.abs, torch.abs).coverage is None


def test_sites_are_stored_as_ranges():
    reached = {Site("a.py", "line", number) for number in (1, 2, 3, 7)}
    coverage = Coverage.of(reached, {Site("a.py", "line", 3), Site("b.py", "masked", 4)})
    assert coverage.hits == {"a.py": {"line": "1-3,7"}}
    assert (coverage.reached, coverage.missed) == (reached, {Site("b.py", "masked", 4)})


CUDA = """constexpr int triangle(int n) { int s = 0; for (int i = 1; i <= n; ++i) if (i) s += i; return s; }
__global__ void kernel(float* out, int n) {
  static_assert(triangle(3) == 6);
  if (threadIdx.x >= n) return;
  #pragma unroll
  for (int i = threadIdx.x; ; i += blockDim.x)
    if (i >= n) break;
    else if (int odd = i % 2) { if (odd > 1) out[i] = 5; else out[i] = 1; }
    else out[i] = 2;
}"""


@pytest.mark.parametrize(("size", "missed"), [(32, {("true", 4)}), (20, set())])
def test_the_emulator_counts_conditions_and_leaves_their_meaning(tmp_path, size, missed):
    out, log = torch.zeros(size), LaunchLog()
    with observing(log):
        kernel_from(tmp_path, CUDA).launch(1, 32, [out, size])
    assert out.tolist() == [2, 1] * (size // 2)
    assert events(log.coverage.missed) == missed
    assert ("repeated", 6) in events(log.coverage.reached)
    assert {site.file for site in log.coverage.reached} == {str(tmp_path / "source.cu")}
