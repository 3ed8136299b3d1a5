"""`harness.compare_models`: holds each module of one model to its namesake in another."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from harness.api.arguments import Arguments
from harness.api.checking import leaving_no_trace
from harness.api.describe import described
from harness.backends.observers import LaunchLog, observing
from harness.backends.pose import posing_as_cuda
from harness.case.roles import is_gradient
from harness.dtypes import dtype_name
from harness.errors import UsageError
from harness.inputs.assemble import seed_torch
from harness.inputs.seeding import python_generators_kept
from harness.models.calls import Pair, paired, recorded_calls
from harness.models.comparison import MODEL, WHOLE, ModelComparison, ModuleResult
from harness.models.ops import differing_op
from harness.models.pieces import Piece
from harness.models.values import rebuilt, tensors_in
from harness.results.causes import NOT_THE_KERNEL, Cause
from harness.results.records import FAILING, Row
from harness.trial.trial import Trial
from harness.workers.options import checked_options

MOST_LISTED = 4
_SHARED_KERNELS = (
    " The reference launches custom kernels too, as after a patch of the module that defines both, and those "
    "are taken on trust."
)


def compare_models(
    candidate: nn.Module,
    reference: nn.Module,
    /,
    *inputs: Any,
    backward: bool = True,
    arithmetic: str | None = None,
    approximates: Mapping[str, Any] | None = None,
    pose: bool = True,
    unrounded: str = "auto",
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> ModelComparison:
    """Finds the first module at which two models part by more than rounding explains.

    Modules are paired by name, and each is given the reference's inputs on both sides. The options mean what
    they do in `harness.check`. Neither model is changed, and a parting raises nothing: see `.first`.
    """
    keywords |= kwargs or {}
    for role, model in (("candidate", candidate), ("reference", reference)):
        if not isinstance(model, nn.Module):
            found = f"the {role} must be a torch.nn.Module, not a {type(model).__name__}"
            raise UsageError(f"harness.compare_models: {found}. For functions, use harness.check")
    device = _device_of(candidate, reference, (inputs, keywords))
    if torch.is_autocast_enabled(device.type):
        arithmetic = arithmetic or dtype_name(torch.get_autocast_dtype(device.type))
    keys = {"arithmetic": arithmetic, "approximates": approximates, "pose": pose, "probes": False}
    judge = _Judge(device, keys, backward, checked_options(unrounded=unrounded).unrounded != "off")
    with python_generators_kept(), leaving_no_trace(device), torch.set_grad_enabled(backward):
        seed_torch(0, device)
        with observing(launches := LaunchLog()):
            theirs = recorded_calls(reference, *_cast_for(reference, candidate, (inputs, keywords)))
        seed_torch(0, device)
        with judge.posing():
            ours = recorded_calls(candidate, *_cast_for(candidate, reference, (inputs, keywords)))
        pairs = paired(ours, theirs)
        if not pairs[0].outputs:
            own, other = (
                ", ".join(path or "a tensor" for path in tensors_in(calls[0].result)) or "no tensor"
                for calls in (ours, theirs)
            )
            raise UsageError(
                f"harness.compare_models: the candidate returns {own}, and the reference {other}"
            )
        judged = [judge.judged(pair) for pair in sorted(pairs, key=lambda pair: pair.candidate.ended)]
        # What passes between modules, such as a tensor that one of them overwrites, shows only in the whole.
        if pairs[0].inner and not any(each.result.direction for each in judged):
            judged.append(judge.judged(pairs[0], is_whole=True))
    parted = [each for each in judged if each.result.direction]
    first = min(parted, key=lambda each: each.order).result if parted else None
    place = torch.cuda.get_device_name(device) if device.type == "cuda" else "a CPU, and nothing on a GPU"
    remark = f"It ran on {place}." + _SHARED_KERNELS * bool(launches.counts)
    return ModelComparison([each.result for each in judged], first, remark)


@dataclass(frozen=True)
class _Judged:
    result: ModuleResult
    order: tuple[int, int]  # in which a training step would meet its parting


@dataclass(frozen=True)
class _Judge:
    device: torch.device
    keys: dict[str, Any]
    backward: bool
    unrounded: bool

    def posing(self) -> AbstractContextManager[None]:
        return posing_as_cuda(self.device) if self.keys["pose"] else nullcontext()

    def judged(self, pair: Pair, is_whole: bool = False) -> _Judged:
        piece, call = Piece(pair, is_whole), pair.candidate
        ours, theirs = (getattr(each.module, "_orig_mod", each.module) for each in (call, pair.reference))
        label = WHOLE if is_whole else call.label or MODEL
        result = ModuleResult(label, type(ours).__name__, type(theirs).__name__, self._rows(piece))
        for names, note in (
            (piece.differing, "The models hold different values in {}; load one's state_dict into the other"),
            (piece.unshared, "Only one model has {} in this form, so no gradient of that is compared"),
        ):
            listed = ", ".join([*names[:MOST_LISTED], *["..."] * (len(names) > MOST_LISTED)])
            result.notes += [note.format(listed)] * bool(names)
        if result.status == "skip" and pair.reference.module.training:
            result.notes.append("If it has dropout, compare the models after `eval()`")
        failed = [row.tensor for row in result.rows if row.status in FAILING and not is_gradient(row.tensor)]
        time = min((piece.times.get(name, call.started) for name in failed), default=None)
        if result.direction and not is_whole:
            with suppress(Exception), self.posing():  # it may be a module that raises
                result.op = differing_op(piece, time)
        return _Judged(result, (1, -call.ended) if time is None else (0, time))

    def _rows(self, piece: Piece) -> list[Row]:
        if not piece.tensors:
            return [
                Row(status="skip", cause=Cause.NOTHING, reason="it takes no tensor, and has no parameter")
            ]
        arguments = Arguments(
            piece.function("candidate"), piece.function("reference"), (), piece.tensors, taken=()
        )
        tensors = arguments.tensors
        differentiated = [name for name, each in tensors.items() if each.requires_grad and self.backward]
        point = described(arguments, differentiated, self.keys | {"mutates": list(tensors)}, seed=0)
        samples = {name: tensor.detach() for name, tensor in tensors.items()}
        rows = Trial(point, self.device, samples=samples, unrounded=self.unrounded).result().rows
        # A module may overwrite what it is given. Whether that does harm shows end to end.
        return [
            row.model_copy(update={"status": "skip"})
            if row.cause in NOT_THE_KERNEL and row.status == "error"
            else row
            for row in rows
            if row.cause != Cause.OVERWRITTEN and row.tensor not in piece.activations
        ]


def _device_of(candidate: nn.Module, reference: nn.Module, given: Any) -> torch.device:
    tensors = (*candidate.parameters(), *reference.parameters(), *tensors_in(given).values())
    devices = {tensor.device for tensor in tensors if not tensor.is_cpu}
    homes = {parameter.device for model in (candidate, reference) for parameter in model.parameters()}
    if len(devices | homes) > 1 or any(device.type != "cuda" for device in devices):
        listed = " and ".join(sorted(map(str, devices | homes)))
        raise UsageError(f"harness.compare_models takes models on the CPU or on one GPU, not on {listed}")
    return next(iter(devices), torch.device("cpu"))


def _cast_for(model: nn.Module, other: nn.Module, given: Any) -> Any:
    """Where the models differ in dtype, an input in the other's is given to this one in its own."""
    own, theirs = (
        {each.dtype for each in one.parameters() if each.is_floating_point()} for one in (model, other)
    )
    wanted = min(own, key=lambda dtype: dtype.itemsize, default=None)
    return rebuilt(given, lambda _, each: each.to(wanted) if wanted and each.dtype in theirs - own else each)
