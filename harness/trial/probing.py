"""Reads a finished trial for what its probes need to know."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import torch

from harness.backends.cuda.source import KernelSource
from harness.calling.calls import import_kernel
from harness.case.changes import Move
from harness.case.point import Point
from harness.case.roles import Role
from harness.case.schema import BareCuda, Case
from harness.dtypes import DTYPES
from harness.inputs.assemble import assemble
from harness.probes.base_run import BaseRun
from harness.probes.constants import Constants, constants_of
from harness.probes.derive import neighbourhood_of
from harness.probes.neighbourhood import Cost, Neighbourhood, Probing
from harness.probes.planning import plan
from harness.probes.work import Sampler
from harness.reference.unread import drawn_floats, unread_elements
from harness.results.records import FAILING, PointResult
from harness.trial.kernel_run import KernelRun
from harness.trial.trial import Trial
from harness.verdict.comparison import TensorComparison
from harness.verdict.constants import COMFORTABLY_INSIDE
from harness.verdict.criteria import AUTO, Criteria

MOST_AVERAGING = 4.0
# What each counted thing costs, fitted to the shipped cases on a CPU.
PER_POINT, PER_OP, PER_STEP, PER_PROGRAM, PER_EFFORT = 8.0, 0.4, 1.4, 1.0, 3.0
PER_ELEMENT = {False: 3e-5, True: 3e-7}  # by `on_gpu`


def derived_points(
    trial: Trial, result: PointResult, probing: Probing | None = None, further: Iterable[Move] = ()
) -> list[Point]:
    """Returns a trial's probes, and notes in `result` those that are left out."""
    if not (base := base_run(trial, result, probing := probing or Probing())):
        return []
    around = neighbourhood_of(base)
    points, result.left_out = plan(base, replace(around, moves=[*further, *around.moves]), probing)
    return points


def base_run(trial: Trial, result: PointResult, probing: Probing) -> BaseRun | None:
    """Returns what probes start from; None for a point that fails, as each would repeat that finding."""
    if trial.run is None or trial.error or result.status in FAILING:
        return None
    point, prepared, on_gpu = trial.point, trial.prepared, trial.device.type == "cuda"
    tensors = {name: prepared.inputs.names[name] for name in point.case.inputs}
    tensors |= {Role.UPSTREAM.name_for(name): gradient for name, gradient in prepared.upstream.items()}
    sampler = Sampler(point, on_gpu)
    cost = _cost(trial.run, sampler, bool(prepared.upstream), on_gpu)
    log, usual_errors = trial.run.log, _usual_errors(trial, result)
    sizes = {name: size for name, size in result.extents.items() if size > 1}
    grid = max(sorted(log.grids), key=math.prod, default=(1,))
    grid_dims = [name for name, size in sizes.items() if any(axis % size == 0 for axis in grid)]
    around = Neighbourhood(
        point, cost, sampler.inferred_limits(), {}, usual_errors, log.steps, grid_dims, math.prod(grid)
    )
    around = replace(around, in_lockstep=_is_in_lockstep(trial.run))
    return BaseRun(
        replace(around, scalings={name: sampler.scaling(around.limited, name) for name in point.dims}),
        sampler,
        _constants(point.case, trial.run, DTYPES[point.dtype].bits // 8),
        on_gpu,
        shapes={
            name: tuple(value.shape) for name, value in tensors.items() if isinstance(value, torch.Tensor)
        },
        differentiated=prepared.inputs.differentiated if prepared.upstream else (),
        made_by_setup=prepared.inputs.made_by_setup,
        partly_read=_partly_read(sampler.modest),
        autotune_configs=trial.run.autotuning.config_count,
        interpreted="triton-interpreter" in trial.run.log.counts,
        thorough=probing.thorough,
        narrowest=probing.narrowest,
    )


def _cost(run: KernelRun, sampler: Sampler, has_backward: bool, on_gpu: bool) -> Cost:
    work, passes = sampler.declared_work(), 2 if has_backward else 1
    log = run.log
    kernel = PER_STEP * log.steps + PER_PROGRAM * log.programs
    if _is_in_lockstep(run):
        kernel = min(kernel, PER_EFFORT * log.effort)
    return Cost(
        PER_POINT,
        PER_OP * passes * work.ops,
        PER_ELEMENT[on_gpu] * passes * work.elements,
        kernel * (not on_gpu),
    )


def _is_in_lockstep(run: KernelRun) -> bool:
    """Whether nearly all of its interpreted work was."""
    return 2 * run.log.effort < run.log.steps


def _constants(case: Case, run: KernelRun, itemsize: int) -> Constants:
    kernels = [
        KernelSource.of(call.kernel.cuda.partition(".cu:")[0] + ".cu", "", (), call.kernel.options)
        if isinstance(call.kernel, BareCuda)
        else import_kernel(call)
        for call in case.calls
    ]
    constants = constants_of([*kernels, *run.launched.found.values()], itemsize)
    for call in case.calls:  # a bare kernel's block sizes are written in its case
        for written in (
            *call.kwargs.values(),
            *getattr(call.kernel, "block", ()),
            *getattr(call.kernel, "template", ()),
        ):
            if type(written) is int:
                constants.add(written)
    return constants


def _partly_read(point: Point) -> tuple[str, ...]:
    with suppress(Exception):  # as from a reference that is only NumPy's
        return tuple(unread_elements(assemble(point, torch.device("cpu")), drawn_floats(point)))
    return ()


def _usual_errors(trial: Trial, result: PointResult) -> dict[str, float]:
    """Returns the relative RMS error of each tensor that is approximate by design."""
    errors = {
        item.name: item.measurement.float64.stats.rel_rms
        for item in trial.comparisons
        if trial.expected and _is_approximate(item, trial.expected.criteria(item.name, item.got))
    }
    known_to_fail = {row.tensor for row in result.rows if row.status == "xfail"}
    coarsest = max((error for name, error in errors.items() if name not in known_to_fail), default=0.0)
    # A long sum averages its terms' errors away, which a probe's shorter or repetitive one does not.
    return {name: max(error, min(coarsest, MOST_AVERAGING * error)) for name, error in errors.items()}


def _is_approximate(item: TensorComparison, criteria: Criteria) -> bool:
    if not item.format.is_float or AUTO in criteria.limits:
        return False
    declared = any(limit.kind == "max_rel_rms" for limit in criteria.limits)
    return declared or item.bound_scores.excess > COMFORTABLY_INSIDE
