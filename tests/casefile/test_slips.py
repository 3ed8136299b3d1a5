"""Likely slips warn and stay valid; too many points for one run are refused at once."""

import warnings

import pytest
from typer.testing import CliRunner

from harness.casefile.load import CaseError, builtin_folder, load_cases, load_text
from harness.cli.app import app
from harness.errors import CaseWarning

CODE = """
def one(x): ...
def two(x, y): ...
def renamed(a, b): ...
def optional(x, scale=1): ...
def anything(*args): ...
"""
CASE = "kernel: k.py:{}\nreference: k.py:{}\ninputs: {{x: [n], y: [n]}}\nshapes: {{n: 4}}\n{}"


@pytest.fixture
def slips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.py").write_text(CODE)

    def slips(kernel="two", reference="two", more=""):
        with warnings.catch_warnings(record=True, action="always") as seen:
            assert load_text(CASE.format(kernel, reference, more))
        return [str(each.message).splitlines()[0] for each in seen if each.category is CaseWarning]

    return slips


@pytest.mark.parametrize("key", ["max_rel_rms", "rtol"])
def test_a_percentage_without_its_sign(slips, key):
    (slip,) = slips(more=f"tolerances: [{{{key}: 2}}]")
    assert slip.startswith(f"case.yaml:5:{17 + len(key)}: warning: `{key}: 2` allows an error of 200%")
    assert slips(more=f"tolerances: [{{{key}: 2%}}, {{{key}: 0.5}}, {{{key}: 200%}}, {{atol: 2}}]") == []


@pytest.mark.parametrize("reference", ["one", "optional"])
def test_an_input_that_no_function_takes(slips, reference):
    assert slips("one", reference) == ["case.yaml:3:18: warning: no function takes the input `y`"]


@pytest.mark.parametrize(
    "case",
    [
        ("one", "two"),
        ("renamed", "one"),
        ("one", "renamed"),
        ("anything", "one"),
        ("one", "one", "setup: k.py:two"),
        ("one", "one", "args: [$y]"),
    ],
)
def test_an_input_may_be_taken_in_any_way(slips, case):
    assert slips(*case) == []


def test_the_command_prints_the_place_and_goes_on(slips, tmp_path):
    (tmp_path / "case.yaml").write_text(CASE.format("one", "one", ""))
    listed = CliRunner().invoke(app, ["list", "case.yaml"])
    assert listed.exit_code == 0
    assert listed.stderr.startswith("case.yaml:3:18: warning: no function takes the input `y`\n 3 | inputs:")


@pytest.mark.filterwarnings("error::harness.errors.CaseWarning")
def test_the_shipped_cases_have_none():
    assert load_cases([builtin_folder()])


def test_the_limit_on_points_is_the_run_s_and_comes_before_any_is_walked(slips, tmp_path, monkeypatch):
    for name, seeds in (("a", 400_000), ("b", 700_000)):
        (tmp_path / f"{name}.yaml").write_text(CASE.format("two", "two", f"seeds: {seeds}"))
    assert load_cases(["a.yaml"]) and load_cases(["b.yaml"])
    monkeypatch.setattr("harness.casefile.read.case.check_points", lambda *_: pytest.fail("walked"))
    with pytest.raises(CaseError, match=r"(?s)b.yaml:4:1: .*2 cases have 1,100,000 points.*largest is `b`"):
        load_cases(["."])
