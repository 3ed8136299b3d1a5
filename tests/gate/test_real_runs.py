"""The gate on real runs, with kernels whose accuracy the test sets."""

import pytest

from harness.gate import accept, compare
from harness.session.run import run_cases
from harness.workers.options import Options

KERNELS = """
import itertools, os, torch

calls = itertools.count()

def reference(x):
    return x.sum(0)

def shuffled(x):
    # As with atomics, every call adds the rows in another order.
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(next(calls)))
    return sum(x.float()[order]).to(x.dtype)

def dulled(x):
    exact = x.double().sum(0)
    excess = float(os.environ["TIMES_ROUNDING"]) * (exact.to(x.dtype) - exact)
    return (exact + excess.roll(1) / exact.roll(1) * exact).to(x.dtype)
"""
CASE = """
op: column_sum
kernel: kernels.py:{kernel}
reference: kernels.py:reference
inputs: {{x: {{shape: [rows, columns]}}}}
backward: false
shapes: [{{rows: 96, columns: {columns}}}]
dtypes: {dtypes}
tolerances: [{{atol: {atol}, rtol: 0.05}}]
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(kernel, columns=512, dtypes="[float16, bfloat16]", atol=0.01):
        case = tmp_path / "column_sum.yaml"
        case.write_text(CASE.format(kernel=kernel, columns=columns, dtypes=dtypes, atol=atol))
        run_cases([case], tmp_path / "run", Options(device="cpu", in_process=True))
        if not (tmp_path / "baseline.csv").exists():
            accept(tmp_path / "run", tmp_path / "baseline.csv")
        return compare(tmp_path / "run", tmp_path / "baseline.csv")

    return run


def test_three_times_the_rounding_error_trips_inside_the_tolerance(run, monkeypatch):
    monkeypatch.setenv("TIMES_ROUNDING", "0")
    assert run("dulled").held
    monkeypatch.setenv("TIMES_ROUNDING", "2.83")  # with the last rounding, three times in all
    assert [change.kind for change in run("dulled").items] == ["worse", "worse"]


def test_ten_runs_that_sum_in_other_orders_never_trip(run):
    for _ in range(10):
        changes = run("shuffled", columns=[1, 3, 16, 200], dtypes="[float32, float16]")
        assert (changes.held, changes.items) == (True, [])


def test_a_wider_tolerance_in_the_case_file_trips(run):
    run("shuffled")
    assert {change.kind for change in run("shuffled", atol=0.02).items} == {"loosened"}
