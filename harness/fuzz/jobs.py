"""Fuzzing's own work in a worker: learning the moves around a declared point."""

import torch

from harness.case.point import Point
from harness.probes.derive import neighbourhood_of
from harness.probes.neighbourhood import Neighbourhood, Probing
from harness.results.records import PointResult
from harness.trial.preparation import OnStage
from harness.trial.probing import base_run
from harness.trial.trial import Trial


def survey(
    point: Point, device: torch.device, on_stage: OnStage, oracle: str, unrounded: bool
) -> tuple[PointResult, Neighbourhood | None]:
    trial = Trial(point, device, oracle, on_stage=on_stage, unrounded=unrounded)
    result = trial.result()
    base = base_run(trial, result, Probing())
    return result, neighbourhood_of(base) if base else None
