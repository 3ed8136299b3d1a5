"""Each example of docs/ops.md passes a sound kernel and fails a faulty one, with no tolerance."""

import re
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from support import op_kernels
from support.trials import causes, reasons, trial_of

from harness.case.expand import expand
from harness.casefile.build import build_case
from harness.casefile.dump import dump_point
from harness.casefile.load import load_text
from harness.trial.probing import derived_points

PAGE = (Path(__file__).parents[2] / "docs/ops.md").read_text()
EXAMPLES = {
    case["kernel"].partition(":")[2]: case
    for case in map(yaml.safe_load, re.findall(r"^```yaml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
}
# The unrounded run is slow over these.
TOKEN_LOOPS = ("gated_linear_attention", "gated_delta_rule", "packed_delta_rule", "selective_scan")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def points_of(name, fault, **keys):
    example = EXAMPLES[name] | {"name": name, "kernel": partial(getattr(op_kernels, name), fault=fault)}
    return list(expand(build_case(example | keys)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_sound_kernel_passes_and_the_faulty_one_fails(name, device):
    sound, faulty = points_of(name, False), points_of(name, True)
    assert not sound[0].case.setup
    unrounded = name not in TOKEN_LOOPS
    for point in sound[:1] + sound[1:][-1:]:
        result = trial_of(point, device, unrounded)[1]
        assert (result.status, causes(result) - {"too-large"}) == ("pass", set()), reasons(result)
    assert trial_of(faulty[-1], device, unrounded)[1].status == "fail"


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "dropout"])
def test_the_reference_takes_the_smallest_sizes_that_its_op_allows(name):
    reference = points_of(name, False)[0].case.reference
    itself = points_of(name, False, kernel=reference, probes=["size:*=0", "size:*=1"], backward=True)[0]
    results = [
        trial_of(each, unrounded=False)[1] for each in derived_points(*trial_of(itself, unrounded=False))
    ]
    assert results
    assert {result.probe: reasons(result) for result in results if causes(result) - {"inconclusive"}} == {}


def test_an_earlier_case_keeps_a_new_op_s_name_as_its_label():
    case = {"name": "mine", "op": "dropout", "kernel": torch.neg, "reference": torch.neg, "shapes": {"n": 4}}
    labelled = build_case(case | {"inputs": {"values": ["n"]}}).case
    assert (list(labelled.inputs), labelled.params, labelled.random) == (["values"], {}, False)
    assert build_case(case | {"inputs": {"x": {"std": 2}}, "shapes": {"rows": 2, "hidden": 2}}).case.random


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_point_can_be_written_out_and_read_back(name, tmp_path):
    point = next(expand(build_case(EXAMPLES[name] | {"name": name, "kernel": "elsewhere:kernel"})))
    [again] = expand(*load_text(dump_point(point, tmp_path), tmp_path))
    assert (again.dims, again.params, again.case.random) == (point.dims, point.params, point.case.random)
    assert [spec.init for spec in again.case.inputs.values()] == [s.init for s in point.case.inputs.values()]
