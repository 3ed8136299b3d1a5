"""A point too large to interpret has its maths judged at a smaller shape."""

from dataclasses import replace

import pytest
import torch
from support.trials import maths_of, point_of, reasons, row_of, run, trial_of

from harness.case.expand import expand
from harness.trial import assessment, maths
from harness.trial.preparation import prepare
from harness.trial.unrounded import UnroundedRuns

CPU = torch.device("cpu")
LARGE = {"rows": 300, "cols": 1001}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """A CPU interprets every point anyway, so here the choice is made as if the inputs were on a GPU."""

    def as_on_a_gpu(prepared, *rest):
        disguised = replace(prepared, inputs=replace(prepared.inputs, device=torch.device("cuda")))
        with monkeypatch.context() as patch:
            patch.setattr(maths, "prepare", lambda point, _, **keys: prepare(point, CPU, **keys))
            patch.setattr(
                maths,
                "UnroundedRuns",
                lambda at, *args: UnroundedRuns(prepared if at is disguised else at, *args),
            )
            return maths.measure_maths(disguised, *rest)

    if request.param == "cpu":
        monkeypatch.setattr(assessment, "measure_maths", as_on_a_gpu)
    return request.param


def centred(x):
    return (x.float() - x.float().mean(-1, keepdim=True)).to(x.dtype)


def slips(x):
    return (centred(x.float()) * 1.0002).to(x.dtype)


def judged(kernel, device, **keys):
    return run(kernel, centred, shape=LARGE, dtype="bfloat16", device=device, backward=False, **keys)


def twin_of(shape, **keys):
    with point_of(centred, centred, shape=shape, **keys) as point:
        twin = maths._twin(point)
    return twin and twin.dims


def test_a_case_with_no_small_point_is_judged_at_its_own_if_that_is_affordable(device):
    def slips_when_wide(x):
        return slips(x) if x.shape[1] > 1000 else centred(x)

    assert maths_of(judged(centred, device)) == ("pass", "")
    assert maths_of(judged(slips_when_wide, device)) == ("fail", "maths")


@pytest.fixture
def unaffordable(monkeypatch):
    monkeypatch.setattr(maths, "UNAIDED", maths.ROUTINE)


def test_a_fault_below_the_rounding_shows_at_the_twin(device, unaffordable):
    right, wrong = judged(centred, device), judged(slips, device)
    assert (right.status, maths_of(right)) == ("pass", ("pass", "")), reasons(right)
    assert row_of(right, against="unrounded").stats.elements <= maths.TWIN.elements
    assert (row_of(wrong).status, maths_of(wrong)) == ("pass", ("fail", "maths")), reasons(wrong)
    assert "with no rounding and at rows=" in reasons(wrong)


def test_a_wrong_tail_fails_although_it_makes_the_twin_look_unmeant(device, unaffordable):
    def counts_the_padding(x):
        padded = x.shape[1] + -x.shape[1] % 8
        return (x.float() - x.float().sum(-1, keepdim=True) / padded).to(x.dtype)

    result = judged(counts_the_padding, device)
    assert (row_of(result).status, maths_of(result)) == ("pass", ("fail", "maths")), reasons(result)


def fixed_width(x):
    return (x.float() - x.float().sum(-1, keepdim=True) / LARGE["cols"]).to(x.dtype)


def asserts_its_width(x):
    assert x.shape[1] == LARGE["cols"]
    return centred(x)


@pytest.mark.parametrize("kernel", [fixed_width, asserts_its_width])
def test_a_kernel_made_for_the_declared_shape_alone_is_not_failed(kernel, device, unaffordable):
    result = judged(kernel, device)
    assert result.status == "pass", reasons(result)


def test_a_case_with_a_small_point_needs_no_twin(folder, device):
    folder.write("centre.py", "def centred(x):\n    return x - x.mean(-1, keepdim=True)\n")
    (loaded,) = folder.load("""
        op: custom
        kernel: centre.py:centred
        reference: centre.py:centred
        inputs: {x: [rows, cols]}
        shapes: [{rows: 300, cols: 1001}, {rows: 3, cols: 5}]
        backward: false
    """)
    result = trial_of(next(expand(loaded)), device)[1]
    assert (result.status, maths_of(result)) == ("pass", ("skip", "too-large"))
    assert "the case has smaller points" in reasons(result)


def test_a_twin_is_small_and_keeps_each_sizes_remainder():
    dims = twin_of({"rows": 4099, "cols": 8192})
    assert dims["rows"] * dims["cols"] <= maths.TWIN.elements
    assert (dims["rows"] % maths.TILE, dims["cols"] % maths.TILE) == (3, 0)


def test_a_twin_keeps_to_the_limits_of_its_dimensions():
    dims = twin_of({"rows": 4096, "cols": 4096}, dims={"cols": {"min": 2048}})
    assert dims["cols"] >= 2048 and dims["rows"] * dims["cols"] <= maths.TWIN.elements
    assert twin_of({"rows": 512, "cols": 512}, dims={"rows": {"min": 512}, "cols": {"min": 512}}) is None
