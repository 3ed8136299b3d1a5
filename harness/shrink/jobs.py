"""Shrinking's work in a worker: one more run of a point, and writing out the last one."""

from dataclasses import replace

import torch

from harness.case.changes import EditUpstream, InputChange
from harness.case.inits import FromFile
from harness.case.point import Point
from harness.case.roles import Role
from harness.inputs.assemble import TORCH_DTYPES, Inputs, assemble
from harness.inputs.draw import as_given
from harness.inputs.files import read_tensor
from harness.reference.references import References, Tensors
from harness.results.causes import STOPPED, Cause
from harness.results.records import PointResult, Row
from harness.shrink.files import Export
from harness.shrink.script.checks import Failure
from harness.shrink.script.source import NoScript
from harness.shrink.script.tensors import serialise
from harness.shrink.script.write import write_script
from harness.shrink.simplifications import with_case
from harness.trial.preparation import OnStage
from harness.trial.trial import Trial


def attempt(
    point: Point, device: torch.device, on_stage: OnStage, oracle: str = "auto", unrounded: bool = True
) -> tuple[PointResult | None, None]:
    return Trial(point, device, oracle, _stored_inputs(point, device), on_stage, unrounded).result(), None


def export(
    point: Point,
    device: torch.device,
    on_stage: OnStage,
    row: Row,
    heading: str,
    tensor_file: str,
    may_run: bool,
) -> tuple[None, Export]:
    """Makes a point's tensors and script. Without `may_run` it never calls the kernel, which may crash."""
    samples = _stored_inputs(point, device)
    on_stage("kernel")
    if may_run and row.cause not in (*STOPPED, Cause.OUT_OF_BOUNDS):
        trial = Trial(point, device, samples=samples, unrounded=False)
        trial.result()
        failure = Failure(row, trial.prepared.inputs, trial.prepared.upstream, may_run, trial)
    else:
        inputs = assemble(point, device, samples)
        failure = Failure(row, inputs, _upstream_for(inputs), may_run)
    drawn = _drawn(failure, samples)
    try:
        script, caveat, extra = write_script(failure, heading, tensor_file)
    except NoScript as refusal:
        script, caveat, extra = "", str(refusal), {}
    extra |= {f"drawn.{name}": values for name, values in drawn.items()}
    return None, Export(serialise(failure.tensors, extra), list(drawn), script, caveat)


def _stored_inputs(point: Point, device: torch.device) -> Tensors:
    """Reads the inputs that come from a file. As samples, they are then cropped to the point's sizes."""
    return {
        name: as_given(
            read_tensor(spec.init), TORCH_DTYPES[point.dtype_of(spec.dtype)], len(point.sizes(spec.shape))
        ).to(device)
        for name, spec in point.case.inputs.items()
        if isinstance(spec.init, FromFile) and name not in point.absent
    }


def _upstream_for(inputs: Inputs) -> Tensors:
    references = References(inputs, torch.device("cpu"))
    if inputs.point.case.reference:
        references.eager()
    return references.upstream or {}


def _drawn(failure: Failure, samples: Tensors) -> Tensors:
    """Returns the tensors that no init gives, as before layouts and `setup`, which the case applies again."""
    point = failure.point
    plain = assemble(replace(with_case(point, setup=None), layouts={}), failure.inputs.device, samples)
    edited = (change.tensor for change in point.changes if isinstance(change, InputChange))
    names = [name for name in (*samples, *edited) if name not in point.absent]
    upstream = failure.upstream if point.change(EditUpstream) else {}
    gradients = {Role.UPSTREAM.name_for(name): gradient for name, gradient in upstream.items()}
    return {name: plain.names[name] for name in names} | gradients
