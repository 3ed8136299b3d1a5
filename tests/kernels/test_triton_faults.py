"""The fault library's catalogue, its case files and the harness's verdicts agree."""

import re

import pytest
import torch
from harness_kernels.faults.catalogue import ALL, FAULTS, SOUND
from harness_kernels.faults.swiglu import swiglu
from support.trials import causes, reasons, trial_of

import harness
from harness.case.expand import expand
from harness.casefile.load import builtin_folder, load_cases
from harness.trial.probing import derived_points

CASES = builtin_folder() / "faults"


def declared(path):
    (loaded,) = load_cases([path])
    assert not loaded.case.tolerances
    return {(point.params["variant"], point.dtype, point.requires.cuda) for point in expand(loaded)}


@pytest.mark.parametrize("op", SOUND)
def test_cases_hold_exactly_the_catalogue(op):
    faults = [fault for fault in FAULTS if fault.op == op]
    assert declared(CASES / f"{op}.yaml") == {
        (fault.name, dtype, fault.needs_gpu) for fault in faults for dtype in fault.dtypes
    }
    assert declared(CASES / "sound" / f"{op}.yaml") == {
        (name, dtype, False) for name in SOUND[op] for dtype in ALL
    }


@pytest.fixture(scope="module")
def rows():
    paths = [*CASES.glob("*.yaml"), *CASES.glob("sound/*.yaml")]
    return harness.run(paths, k="bfloat16 or tf32", device="cpu", jobs=1)


def test_sound_variants_pass(rows):
    sound = rows[rows.case.str.startswith("sound_")]
    assert sound.case.nunique() == len(SOUND)
    assert set(sound.status) == {"pass"}
    assert set(sound[sound.against == "unrounded"].id) == set(sound.id)


@pytest.mark.parametrize(
    "fault",
    [fault for fault in FAULTS if not (fault.probe or fault.needs_gpu)],
    ids=lambda fault: f"{fault.op}-{fault.name}",
)
def test_fault_shows_at_its_declared_point(rows, fault):
    mine = rows[(rows.case == f"faulty_{fault.op}") & rows.id.str.contains(rf"variant={fault.name}\b")]
    real = mine[(mine.status == fault.status) & (mine.against != "unrounded")]
    assert any(re.search(fault.reason, reason) for reason in real.reason)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(fault, id=f"{fault.op}-{fault.name}", marks=[pytest.mark.gpu] * fault.needs_gpu)
        for fault in FAULTS
        if fault.probe or fault.needs_gpu
    ],
)
def test_fault_shows_under_its_probes_or_on_a_gpu(fault):
    (loaded,) = load_cases([CASES / f"{fault.op}.yaml"])
    device = "cuda" if fault.needs_gpu else "cpu"
    point = next(point for point in expand(loaded) if point.params["variant"] == fault.name)
    if fault.shows_unrounded:
        assert causes(trial_of(point, device)[1]) == {"maths"}
    trial, declared = trial_of(point, device, unrounded=not fault.shows_unrounded)
    results = [declared]
    if fault.probe:
        assert declared.status == "pass", reasons(declared)
        probes = (each for each in derived_points(trial, declared) if each.probe.name.startswith(fault.probe))
        results = (trial_of(each, device)[1] for each in probes)
    real = (row for result in results for row in result.rows if row.against != "unrounded")
    found = (row.reason for row in real if row.status == fault.status)
    assert any(re.search(fault.reason, reason) for reason in found)


def test_a_misspelt_variant_is_an_error():
    with pytest.raises(KeyError, match="no variant 'plane'"):
        swiglu(torch.ones(1), torch.ones(1), "plane")
