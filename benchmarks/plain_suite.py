"""The suite's baseline: a plain pytest file over the shipped cases' points. benchmarks/suite.py runs it."""

import json
import os
from collections.abc import Iterator

import pytest
import torch

from benchmarks.plain import PlainPoint
from harness.backends import triton
from harness.backends.pose import posing_as_cuda
from harness.case.point import Point
from harness.casefile.load import builtin_folder, load_cases
from harness.session.plan import Plan, unmet_requirement
from harness.workers.machine import describe_machine
from harness.workers.options import Options

SETTINGS = json.loads(os.environ["PLAIN_SUITE"])
DEVICE = torch.device(SETTINGS["device"])
TOLERANCES = {"float64": 1e-6, "float32": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}
QUANTISED_TOLERANCE = 0.2


def selected_points() -> list[Point]:
    device = describe_machine(DEVICE.type).device
    plan = Plan(load_cases([builtin_folder()]), Options(SETTINGS["keyword"], shard=(1, SETTINGS["sample"])))
    return [task.point for task in plan.tasks(device) if not unmet_requirement(task.point, device)]


@pytest.fixture(autouse=True, scope="module")
def _stand_ins_without_a_gpu() -> Iterator[None]:
    if DEVICE.type == "cpu":
        triton.prepare("cpu")
    with posing_as_cuda(DEVICE):
        yield


@pytest.mark.parametrize("point", selected_points(), ids=lambda point: point.id)
def test_against_eager_and_float64(point: Point) -> None:
    plain = PlainPoint(point, DEVICE)
    references = plain.eager(), plain.float64(DEVICE)
    got = plain.kernel()
    is_quantised = any(word in f"{point.case.op} {point.id}" for word in ("int8", "int4", "quantize"))
    tolerance = QUANTISED_TOLERANCE if is_quantised else TOLERANCES.get(point.dtype, QUANTISED_TOLERANCE)
    for reference in references:
        for name, value in reference.items():
            if value is not None and value.numel():
                expected = value.detach().to(DEVICE).float()
                atol = tolerance * expected.nan_to_num(0, 0, 0).abs().max().item()
                torch.testing.assert_close(
                    got[name].detach().float(), expected, atol=atol, rtol=tolerance, equal_nan=True
                )
