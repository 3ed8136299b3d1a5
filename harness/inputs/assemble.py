"""Builds a point's namespace: dimensions, params, drawn inputs, buffers, and what `setup` adds."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from harness.backends.pose import cuda_redirected, posing_as_cuda
from harness.calling.signatures import SetupName, call_by_name
from harness.calling.targets import resolve
from harness.case.changes import EditValues, OtherInit, Sentinels
from harness.case.inits import FromFile, FromFunction, Init
from harness.case.point import Point
from harness.case.schema import Call, Input
from harness.case.values import Target
from harness.codes import is_inexact
from harness.dtypes import DTYPES, number_format
from harness.errors import UsageError
from harness.inputs.bits import key_of
from harness.inputs.draw import as_given, draw, generator_for
from harness.inputs.files import read_tensor
from harness.inputs.layouts import lay_out
from harness.inputs.structures import SENTINEL_SHARE, with_sentinels
from harness.inputs.value_edits import apply_edit, resized

TORCH_DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in DTYPES}


@dataclass(frozen=True)
class Inputs:
    """The originals. Every side works on copies."""

    point: Point
    device: torch.device
    names: dict[str, Any]
    differentiated: tuple[str, ...]  # the inputs whose gradients are compared
    updated: tuple[str, ...] = ()  # the tensors that the reference overwrites, which are compared too
    made_by_setup: frozenset[str] = frozenset()

    @property
    def elements(self) -> int:
        return sum(value.numel() for value in self.names.values() if isinstance(value, torch.Tensor))


def assemble(point: Point, device: torch.device, samples: Mapping[str, torch.Tensor] | None = None) -> Inputs:
    """Draws and lays out a point's inputs. `samples` stand in for the draws of those that they name."""
    case = point.case
    names = {name: _as_torch(value) for name, value in point.names.items()} | {"device": device}
    for name, spec in case.inputs.items():
        if name in point.absent:
            names[name] = None
            continue
        values = _values(name, spec, point, names, (samples or {}).get(name))
        names[name] = lay_out(values, point.layouts.get(name, "contiguous"))
    names |= initialised_buffers(case, point, names)
    made = _run_setup(case.setup, point, names) if case.setup else {}
    names |= made
    differentiated = tuple(name for name in case.inputs if _is_differentiated(name, names[name], point))
    return Inputs(point, device, names, differentiated, made_by_setup=frozenset(made))


def _values(
    name: str, spec: Input, point: Point, names: Mapping[str, Any], sample: torch.Tensor | None
) -> torch.Tensor:
    """Returns an input's values, as its probe changes them."""
    shape, dtype = point.sizes(spec.shape), TORCH_DTYPES[point.dtype_of(spec.dtype)]
    changes = point.changes_to(name)
    init = next((change.init for change in changes if isinstance(change, OtherInit)), spec.init)
    if sample is not None and init is spec.init:
        values = resized(sample, shape)
    else:
        values = make_tensor(name, init, shape, dtype, point, names)
    for change in changes:
        if isinstance(change, EditValues):
            values = apply_edit(values, change)
    if spec.sentinel is None:
        return values
    share = next((change.share for change in changes if isinstance(change, Sentinels)), SENTINEL_SHARE)
    rng = generator_for(f"sentinels of {name}", point)
    return with_sentinels(values, int(point.number(spec.sentinel)), share, rng)


def initialised_buffers(call: Call, point: Point, names: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The output buffers that have an `init`. The others are made, poisoned, for each run."""
    return {
        name: make_tensor(
            name, spec.init, point.sizes(spec.shape), TORCH_DTYPES[point.dtype_of(spec.dtype)], point, names
        )
        for name, spec in filter(None, call.outputs)
        if spec.shape is not None and spec.init is not None
    }


def blank_buffers(
    call: Call, point: Point, device: torch.device, only: Collection[str] | None = None
) -> dict[str, torch.Tensor]:
    return {
        name: torch.empty(
            point.sizes(spec.shape), dtype=TORCH_DTYPES[point.dtype_of(spec.dtype)], device=device
        )
        for name, spec in filter(None, call.outputs)
        if spec.shape is not None and spec.init is None and (only is None or name in only)
    }


def make_tensor(
    name: str, init: Init, shape: tuple[int, ...], dtype: torch.dtype, point: Point, names: Mapping[str, Any]
) -> torch.Tensor:
    source: object
    if isinstance(init, FromFile):
        source, values = init.path, read_tensor(init)
    elif isinstance(init, FromFunction):
        returned = _call_seeded(init.init, name, point, {**names, "shape": shape})
        source, values = init.init, torch.as_tensor(returned)
    else:
        return draw(name, init, shape, dtype, point, names["device"])
    values = as_given(values.detach(), dtype, len(shape))
    if isinstance(init, FromFile) and init.resize and values.ndim == len(shape):
        values = resized(values, shape)
    if tuple(values.shape) != shape:
        found = list(values.shape)
        raise UsageError(f"{source} gives `{name}` the shape {found}, but it must be {list(shape)}")
    return values.to(names["device"]).contiguous()


def _call_seeded(target: Target, label: str, point: Point, names: Mapping[str, Any]) -> Any:
    # Its module may hold another case's kernel, and is imported only once.
    with posing_as_cuda(names["device"]) if point.case.pose else nullcontext():
        function = resolve(target)
    seed_torch(key_of(label, point.draw_seed), names["device"])
    with cuda_redirected(names["device"]):
        return call_by_name(function, {**names, "rng": generator_for(label, point)}, target)


def seed_torch(seed: int, device: torch.device) -> None:
    # Not torch.manual_seed, which formats a stack trace for each device that is not yet in use.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _run_setup(target: Target, point: Point, names: dict[str, Any]) -> dict[str, Any]:
    added = _call_seeded(target, "setup", point, names) or {}
    if not isinstance(added, Mapping):
        raise UsageError(f"{target} must return a dict of names, and returned a {type(added).__name__}")
    result: dict[str, Any] = {}
    for name, value in added.items():
        if name in point.absent:
            continue
        if hasattr(value, "__array__") and getattr(value, "ndim", 0) > 0:
            value = torch.as_tensor(value)
        if isinstance(value, torch.Tensor):
            value = value.detach().to(names["device"])
            layout = point.layouts.get(name, "contiguous")
            # Broadcasting changes values, and others may depend on the ones that setup chose.
            if layout != "broadcast" and value.is_contiguous():
                value = lay_out(value, layout)
        result[SetupName(name)] = value
    return result


def _is_differentiated(name: str, value: object, point: Point) -> bool:
    if point.case.backward is False or not isinstance(value, torch.Tensor) or not is_inexact(value):
        return False
    # A complex tensor that `setup` puts in a float's place is a table, such as one of rotations.
    is_complex = value.is_complex() and bool(DTYPES[point.dtype_of(point.case.inputs[name].dtype)].part)
    return point.requires_grad.get(name, is_complex or number_format(value.dtype).is_arithmetic)


def _as_torch(value: Any) -> Any:
    return TORCH_DTYPES.get(value, value) if isinstance(value, str) else value
