import re
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from typer.testing import CliRunner

from harness.audit.jobs import audit_point, measure_point
from harness.audit.records import Caught
from harness.audit.session import measured_points, representatives
from harness.audit.suggest import suggest
from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.cli.app import app
from harness.trial.trial import Trial

CPU = torch.device("cpu")
CODE = """
import os, torch
def exact(x): return 2 * x
def coarse(x): return 2 * x + (2 * x.to(torch.float8_e4m3fn).to(x.dtype) - 2 * x).detach()
def wrong(x): return coarse(x) * 1.1
def useless(x): return -x
def overflows(x): return x * 1e5 / 1e5 * 2
def dies(x): os._exit(9)
"""


def write_case(folder, kernel="exact", more="", shapes="{rows: 20, cols: 50}"):
    (folder / "ops.py").write_text(CODE)
    text = f"""
    op: double
    kernel: ops.py:{kernel}
    reference: ops.py:exact
    inputs: {{x: {{shape: [rows, cols]}}}}
    shapes: [{shapes}]
    """
    (folder / "case.yaml").write_text(dedent(text) + more)
    return folder / "case.yaml"


def points_of(path):
    return list(expand(load_cases([path])[0]))


def audited(folder, tier, kernel="exact"):
    [point] = points_of(write_case(folder, kernel, f"tolerances: [{tier}]"))
    return audit_point(point, CPU, lambda stage: None)[1][0]


def suggested(path):
    points = measured_points(points_of(path))
    return suggest(
        points[0].case, [(point, *measure_point(point, CPU, lambda stage: None)) for point in points], 0
    )


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments), "--device", "cpu"], catch_exceptions=False)


def test_the_smallest_faults_are_those_that_the_tier_implies(tmp_path):
    faults = audited(tmp_path, "{max_rel_rms: 0.01}").faults
    assert faults["scale"].by_tiers == pytest.approx(0.01, rel=0.1)
    assert faults["element"].by_tiers == pytest.approx(0.01 * 1000**0.5, rel=0.1)
    assert faults["zeros"] == faults["rows"] == faults["columns"] == Caught(1, 1)
    assert faults["narrower"] == Caught(None, None)


def test_what_only_the_safety_rules_catch_is_kept_apart(tmp_path):
    faults = audited(tmp_path, "{atol: 1.0e-6, max_mismatch: 12%}").faults
    assert faults["rows"] == Caught(by_tiers=3, at_all=1)
    assert faults["element"].by_tiers is None
    assert audited(tmp_path, "{atol: 100}").faults["zeros"] == Caught(by_tiers=None, at_all=1)


def test_the_automatic_bound_catches_every_kind(tmp_path):
    faults = audited(tmp_path, "{auto: true}").faults
    assert len(faults) == 6 and all(caught.by_tiers for caught in faults.values())
    assert faults["scale"].by_tiers < 1e-4


def test_a_result_that_fails_is_not_corrupted(tmp_path):
    tensor = audited(tmp_path, "{auto: true}", "wrong")
    assert tensor.fails and not tensor.faults


def test_one_point_stands_for_each_dtype_and_set_of_tiers(tmp_path):
    more = "dtypes: [float32, float16]\ntolerances: [{atol: 1, when: {rows: 1, dtype: float16}}]"
    points = points_of(write_case(tmp_path, more=more, shapes="{rows: [1, 8, 100000], cols: [3, 64]}"))
    assert [(point.dtype, point.shape) for point in representatives(points)] == [
        ("float32", "rows=8-cols=64"),
        ("float16", "rows=1-cols=64"),
        ("float16", "rows=8-cols=64"),
    ]


def test_suggested_tiers_pass_the_kernel_on_new_seeds_and_fail_a_wrong_one(tmp_path):
    dtypes = "dtypes: [float32, float16]\n"
    suggestion = suggested(write_case(tmp_path, "coarse", dtypes))
    assert suggestion.complete and "{for: grad.x, when: {dtype: float16}, auto: true}" in suggestion.text
    for kernel, status in (("coarse", "pass"), ("wrong", "fail")):
        points = points_of(write_case(tmp_path, kernel, f"{dtypes}seeds: 6\n{suggestion.text}"))
        results = [Trial(point, CPU).result() for point in points]
        assert {
            row.status
            for result in results
            for row in result.rows
            if (row.tensor, row.against) == ("out", "host")
        } == {status}


def test_the_bound_is_suggested_where_it_holds_and_nothing_where_zeros_would_pass(tmp_path):
    assert suggested(write_case(tmp_path)).text.endswith("tolerances:\n  - {auto: true}")
    hopeless = suggested(write_case(tmp_path, "useless"))
    assert not hopeless.complete and "tolerances:" not in hopeless.text


def test_the_published_gradient_tiers_accept_all_zeros():
    case = Path(__file__).parents[2] / "cases/matmul_int8.yaml"
    result = audit(case, "-k", "matmul_int8[ or matmul_int8_unit_upstream[float32", "--suggest")
    published, unit_upstream = result.output.split("matmul_int8_unit_upstream:", 1)
    assert re.search(r"grad\.a +1 tier +ACCEPTED \[caught\]", published)
    assert "ACCEPTED" not in unit_upstream and "max_rel_rms" in unit_upstream
    assert "matmul_int8: the tiers accept all zeros for grad.a" in result.output
    assert result.exit_code == 1 and "\x1b" not in result.output


def test_a_kernel_that_ends_its_process_is_reported(tmp_path):
    result = audit(write_case(tmp_path, "dies"))
    assert result.exit_code == 1 and "exit status 9" in result.output


def test_no_tier_is_suggested_for_a_kernel_that_overflows(tmp_path):
    suggestion = suggested(write_case(tmp_path, "overflows", "dtypes: float16"))
    assert not suggestion.complete and "No tier fits out in float16" in suggestion.text


def test_a_required_module_is_found_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "only_here.py").touch()
    result = audit(write_case(tmp_path, more="requires: only_here"))
    assert result.exit_code == 0, result.output
