from importlib.metadata import version
from pathlib import Path

import pytest
from support.trials import reasons, trial_of

from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.results.records import Device
from harness.session.plan import unmet_requirement
from harness.trial.probing import derived_points

CASES = {loaded.case.name: loaded for loaded in load_cases([Path(__file__).parents[1] / "cases/third_party"])}
CPU = Device(kind="cpu", name="any")
# Unsloth needs a GPU, and Inductor spends a minute in the C++ compiler.
ON_A_CPU = [
    name
    for name in CASES
    if name.startswith(("liger", "torch", "bnb", "fla", "mamba", "sglang")) and "compiled" not in name
]


def first_point(name):
    point = next(expand(CASES[name]))
    if reason := unmet_requirement(point, CPU):
        pytest.skip(reason)
    return point


@pytest.mark.parametrize("name", ON_A_CPU)
def test_the_smallest_point_holds(name):
    _, result = trial_of(first_point(name))
    assert {row.cause for row in result.rows if row.status != "pass"} <= {"no-unrounded-form"}, reasons(
        result
    )
    assert any(row.stats for row in result.rows)
    if (
        name.startswith(("liger", "fla", "mamba", "sglang", "torchao"))
        and "stochastic" not in name
        and "eager" not in name
    ):
        assert result.backend == "triton-interpreter"


@pytest.mark.parametrize(
    ("name", "probe"),
    [
        ("liger_cross_entropy", "layout:logits=transposed"),
        ("liger_linear_cross_entropy", "requires_grad:weight"),
    ],
)
def test_a_probe_finds_each_known_failure_of_liger(name, probe):
    declared = first_point(name)
    if version("liger-kernel") != "0.8.7":
        pytest.skip("the failures are those of liger-kernel 0.8.7")
    derived = {point.probe.name: point for point in derived_points(*trial_of(declared))}
    assert trial_of(derived[probe])[1].status == "xfail"


def test_each_case_is_skipped_without_its_package():
    packages = {
        "liger": "liger_kernel",
        "bnb": "bitsandbytes",
        "unsloth": "unsloth",
        "fla": "fla",
        "mamba": "mamba_ssm",
        "sglang": "sglang",
        "torchao": "torchao",
    }
    for name, loaded in CASES.items():
        if package := packages.get(name.partition("_")[0]):
            assert package in loaded.case.requires.packages, name
