"""Mutation's work in a worker, where the mutants share each point's inputs and references."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

import torch

from harness.calling.torch_errors import is_out_of_memory
from harness.case.point import Point
from harness.inputs.copies import as_bits
from harness.mutate.records import Attempt, Likeness, Survey
from harness.mutate.swapping import Builds, compiling_into, mutating
from harness.results.records import FAILING, PointResult
from harness.trial.execution import execute
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import OnStage, Prepared, prepare
from harness.trial.trial import Trial
from harness.workers.footprint import likely_bytes

MOST_KEPT_BYTES = 1 << 30
MOST_DIGESTED = 1 << 22  # elements

_kept: dict[tuple[Path, str, int], tuple[Prepared, int]] = {}  # with its bytes; the least recently used first


def survey(point: Point, device: torch.device, on_stage: OnStage) -> tuple[None, Survey]:
    prepared, builds = shared_preparation(point, device, on_stage), Builds()
    try:
        digest = _digest(_executed(prepared, builds))
    except Exception as error:
        if not (point.case.known_failures or (point.probe and is_out_of_memory(error))):
            raise
        return None, Survey()
    return None, Survey({key: build.mutants for key, build in builds.seen.items()}, digest)


def try_mutant(
    point: Point, device: torch.device, on_stage: OnStage, attempt: Attempt
) -> tuple[PointResult | None, dict[str, Likeness]]:
    """Runs a mutant. If it passes, compares its code with the original's in the builds that are unproven."""
    prepared = shared_preparation(point, device, on_stage)
    result, builds = _tried(prepared, attempt)
    # Nothing keeps a stray store on a GPU from the references that are kept there.
    if device.type == "cuda" and result and result.status == "fail" and _result(prepared).status == "fail":
        _kept.clear()
        result, builds = _tried(shared_preparation(point, device, on_stage), attempt)
    likenesses: dict[str, Likeness] = {}
    if result is None or result.status not in FAILING:
        with compiling_into(attempt.scratch):
            for key in sorted(builds.seen.keys() & attempt.unproven):
                likenesses[key] = builds.seen[key].likeness(attempt.mutant)
                if likenesses[key] == "differs":
                    break
    return result, likenesses


def shared_preparation(point: Point, device: torch.device, on_stage: OnStage) -> Prepared:
    key = point.origin.path, point.id, point.seed
    _kept[key] = (
        _kept.pop(key) if key in _kept else (prepare(point, device, on_stage=on_stage), likely_bytes(point))
    )
    while len(_kept) > 1 and sum(size for _, size in _kept.values()) > MOST_KEPT_BYTES:
        del _kept[next(iter(_kept))]
    return _kept[key][0]


@contextmanager
def under_trial(attempt: Attempt, device: torch.device) -> Iterator[Builds]:
    """Has the block run the mutant. On a CPU the process ends if it hangs, however busy the machine is."""
    if device.type == "cpu":
        signal.setitimer(signal.ITIMER_PROF, attempt.most_seconds * torch.get_num_threads())
    try:
        with compiling_into(attempt.scratch), mutating(attempt.mutant) as builds:
            builds.spares_the_compiler = attempt.has_run
            yield builds
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _tried(prepared: Prepared, attempt: Attempt) -> tuple[PointResult | None, Builds]:
    """Returns no result for a probe that gives the original's very bits, as that needs no judging."""
    with under_trial(attempt, prepared.inputs.device) as builds:
        if prepared.point.probe and attempt.digest:
            with suppress(Exception):  # the trial makes a row of it
                if _digest(run := _executed(prepared)) == attempt.digest and not run.findings():
                    return None, builds
        return _result(prepared), builds


def _executed(prepared: Prepared, *observers: Builds) -> KernelRun:
    return execute(prepared, prepared.point.case, observers)


def _result(prepared: Prepared) -> PointResult:
    return Trial(prepared.point, prepared.inputs.device, on_stage=prepared.on_stage).result(prepared)


def _digest(run: KernelRun) -> str:
    """Returns a digest of a run's results, or nothing if they are too large to be worth reading."""
    tensors = {name: tensor for name, tensor in run.tensors.items() if tensor is not None}
    if sum(tensor.numel() for tensor in tensors.values()) > MOST_DIGESTED:
        return ""
    digest = blake2b(repr([(name, each.dtype, each.shape) for name, each in tensors.items()]).encode())
    for tensor in tensors.values():
        digest.update(as_bits(tensor).cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()
