"""A point's inputs and references, which any number of kernels can share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch

from harness.calling.calls import import_kernel, out_of_the_kernels_reach
from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.calling.torch_errors import is_device_fault
from harness.case.changes import PlantNan, PoisonUnread, RealSize
from harness.case.point import Point
from harness.codes import as_numbers, is_inexact
from harness.errors import UsageError
from harness.inputs.assemble import Inputs, assemble
from harness.inputs.upstream import draw_upstream
from harness.reference.noise import Noise
from harness.reference.references import References, Tensors
from harness.reference.unread import with_unread_poisoned
from harness.reference.widening import widened
from harness.results.records import Stage
from harness.trial.exceptions import summary_of
from harness.trial.expected import Expected
from harness.trial.kernel_run import KernelRun, standing_in
from harness.trial.params import check_params_are_taken
from harness.trial.planted_nan import with_planted
from harness.trial.real_size import independent_tensors
from harness.trial.remote import Remote
from harness.verdict.criteria import criteria_for

LARGEST_ON_HOST = 1 << 18  # input elements; above this, `--oracle auto` uses the GPU's float64
OnStage = Callable[[Stage], None]  # hears whose code is about to run


@dataclass(frozen=True)
class Prepared:
    inputs: Inputs
    upstream: Tensors
    expected: Expected | None  # None for a case with no reference
    on_stage: OnStage
    samples: Mapping[str, torch.Tensor] | None = None
    remote: Remote | None = None  # runs the kernel, in place of this process

    @property
    def point(self) -> Point:
        return self.inputs.point


def prepare(
    point: Point,
    device: torch.device,
    oracle: str = "auto",
    samples: Mapping[str, torch.Tensor] | None = None,
    on_stage: OnStage = lambda stage: None,
) -> Prepared:
    """Imports the case's code, draws the inputs that `samples` lacks, and runs the references."""
    case = point.case
    on_stage("import")
    with standing_in(case, device):
        for call in case.calls:
            import_kernel(call)
        with out_of_the_kernels_reach(case):
            for target in case.helpers:
                resolve(target)
    check_params_are_taken(case)
    on_stage("inputs")
    inputs = assemble(point, device, samples)
    if planted := point.change(PlantNan):
        inputs = with_planted(inputs, planted)
    if unread := point.change(PoisonUnread):
        inputs = with_unread_poisoned(inputs, unread)
    upstream = None if case.reference else _upstream_from_a_kernel(inputs, on_stage)
    if not (case.reference or case.host_reference):
        return Prepared(inputs, upstream or {}, None, on_stage)
    on_stage("reference")
    on_device = oracle == "device" or (oracle == "auto" and inputs.elements > LARGEST_ON_HOST)
    references = References(inputs, device if on_device else torch.device("cpu"))
    references.upstream = upstream
    expected = _run_references(references)
    if on_device:  # else float64 has waited for eager, to fetch the inputs
        wait_for(device)
    if change := point.change(RealSize):
        expected = replace(expected, float64=independent_tensors(references, expected.float64, change.dim))
    inputs = replace(inputs, updated=references.updated)
    return Prepared(inputs, references.upstream or {}, expected, on_stage, samples)


def wait_for(device: torch.device) -> None:
    """Waits for a GPU, so that a fault surfaces in the stage that caused it."""
    if device.type == "cuda":
        torch.cuda.synchronize()


def _upstream_from_a_kernel(inputs: Inputs, on_stage: OnStage) -> Tensors:
    """Draws upstream gradients in the shapes of a kernel's outputs, for want of an eager reference."""
    case = inputs.point.case
    numpy = case.host_reference
    if not inputs.differentiated or (numpy and "upstream" not in (names_taken(resolve(numpy)) or ())):
        return {}
    on_stage("kernel")
    run = KernelRun(inputs, case.same_as or case).complete({})
    on_stage("inputs")
    outputs = {name: out for name, out in run.tensors.items() if out is not None}
    return draw_upstream(
        inputs, {name: out for name, out in outputs.items() if numpy or run.is_differentiable(name)}
    )


def _run_references(references: References) -> Expected:
    eager = references.eager() if references.case.reference else {}
    try:
        float64 = references.float64()
    except Exception as error:
        if eager and not references.case.host_reference:
            point = references.inputs.point
            criteria = [criteria_for(point, name, is_inexact(value), True) for name, value in eager.items()]
            if not any(each.against("host") for each in criteria) and not is_device_fault(error):
                float64 = {name: widened(as_numbers(value), value.device) for name, value in eager.items()}
                why = (
                    f"float64 could not run, so eager alone judges: the reference raised {summary_of(error)}"
                )
                return Expected(point, float64, eager, Noise(references, float64), no_float64=why)
            error.add_note(
                "It runs in the point's dtype but not in float64: leave dtype checks out, or "
                "give a `host_reference`"
            )
        raise
    for name in float64.keys() & eager.keys():
        if float64[name].shape != as_numbers(eager[name]).shape:
            raise UsageError(
                f"`{name}` has the shape {list(eager[name].shape)} from eager, and "
                f"{list(float64[name].shape)} in float64"
            )
    return Expected(references.inputs.point, float64, eager, Noise(references, float64))
