"""The fault library's catalogue, its case files and the harness's verdicts agree."""

import re

import pytest
import torch
from harness_kernels.faults.catalogue import ALL, FAULTS, SOUND
from harness_kernels.faults.swiglu import swiglu

import harness
from harness.case.expand import expand
from harness.case.load import builtin_folder, load_cases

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


@pytest.mark.parametrize(
    "fault",
    [fault for fault in FAULTS if not (fault.probe or fault.needs_gpu or fault.status == "pass")],
    ids=lambda fault: f"{fault.op}-{fault.name}",
)
def test_fault_shows_at_its_declared_point(rows, fault):
    mine = rows[(rows.case == f"faulty_{fault.op}") & rows.id.str.contains(rf"variant={fault.name}\b")]
    assert any(re.search(fault.reason, reason) for reason in mine[mine.status == fault.status].reason)


def test_a_misspelt_variant_is_an_error():
    with pytest.raises(KeyError, match="no variant 'plane'"):
        swiglu(torch.ones(1), torch.ones(1), "plane")
