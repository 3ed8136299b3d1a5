"""`unrounded: off` leaves the bound to judge alone, and the bound cannot see this kernel's fault."""

import pandas
import pytest
import torch
from support.runs import run_command

import harness

KERNELS = """
def third(x):
    return (x.float() / 3).to(x.dtype)

def nearly(x):
    return (x.float() * 0.3333).to(x.dtype)
"""
CASE = """
op: custom
kernel: thirds.py:nearly
reference: thirds.py:third
inputs: {x: [n]}
shapes: {n: 64}
dtypes: bfloat16
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "thirds.py").write_text(KERNELS)
    (tmp_path / "cases.yaml").write_text(CASE)
    return tmp_path


def test_on_the_command_line(project):
    status, output = run_command(project, "--jobs", 1, "--unrounded", "off")
    assert status == 0, output
    assert set(pandas.read_csv(project / "out/results.csv").against) == {"eager", "host"}
    status, output = run_command(project, "--unrounded", "never")
    assert (status, "never" in output) == (2, True), output


def test_in_run(project):
    auto, off = (
        harness.run(project / "cases.yaml", device="cpu", in_process=True, **options)
        for options in ({}, {"unrounded": "off"})
    )
    assert (auto.attrs["exit_status"], off.attrs["exit_status"]) == (1, 0)
    failed = auto[auto.status == "fail"]
    assert (set(failed.against), set(failed.cause)) == ({"unrounded"}, {"maths"})
    assert "unrounded" not in set(off.against)
    with pytest.raises(harness.UsageError, match="`unrounded` is False"):
        harness.run(project / "cases.yaml", unrounded=False)


def test_in_check():
    exec(KERNELS, kernels := {})
    arguments = kernels["nearly"], kernels["third"], torch.linspace(-3, 3, 64).bfloat16()
    with pytest.raises(AssertionError, match="the maths is wrong"):
        harness.check(*arguments)
    rows = harness.check(*arguments, unrounded="off", probe="layout").to_frame()
    assert rows.id.nunique() > 1 and "unrounded" not in set(rows.against)
