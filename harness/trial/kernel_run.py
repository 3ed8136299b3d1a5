"""One run of a kernel, forward and backward, on guarded copies and poisoned memory."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from harness.backends.callers import LaunchedCode
from harness.backends.cuda.extensions.counting import counting_launches
from harness.backends.observers import AutotuneChoice, LaunchLog, UndefinedLanes, observing
from harness.backends.pose import POSED_DEVICE, cuda_redirected, posing_as_cuda
from harness.backends.storage import without_repeats
from harness.backends.triton.allocator import autograds_allocator
from harness.calling.calls import build_kernel, call_kernel, parameters_held
from harness.calling.gradients import backpropagate, track, writable_names
from harness.calling.outputs import compared_outputs
from harness.case.changes import AutotuneConfig, CallMode, SpreadOffsets
from harness.case.roles import Role, owner_of
from harness.case.schema import Call, Case, Output
from harness.codes import is_inexact
from harness.contracts.allocations import AllocationWatch
from harness.contracts.guards import POISONS, Guards, overwritten
from harness.inputs.assemble import Inputs, blank_buffers, initialised_buffers
from harness.inputs.copies import all_equal, as_bits, copy_tensors, storage_id
from harness.inputs.layouts import spread_past_int32
from harness.inputs.seeding import seed_generators
from harness.probes.neighbourhood import MOST_PROGRAMS_ON_A_PROBE
from harness.results.causes import Cause
from harness.results.records import Row


def standing_in(case: Case, device: torch.device) -> AbstractContextManager[None]:
    """Returns the context in which a case's kernel is imported, built and called."""
    return posing_as_cuda(device) if case.pose or device.type == "cuda" else cuda_redirected()


class KernelRun:
    """`tensors` holds the results after `backward`. With no `poison`, no contract is checked."""

    def __init__(self, inputs: Inputs, call: Call, poison: int | None = POISONS[0]) -> None:
        self.inputs = inputs
        self.call = call
        self._is_plain = poison is None
        self.case = inputs.point.case
        self.tensors: dict[str, torch.Tensor | None] = {}
        probe = None if self._is_plain else inputs.point.probe
        self.log = LaunchLog(MOST_PROGRAMS_ON_A_PROBE, probe.most_steps or math.inf) if probe else LaunchLog()
        self.launched = LaunchedCode()
        config = inputs.point.change(AutotuneConfig)
        self.autotuning = AutotuneChoice(config.index if config else None)
        self.undefined_lanes = UndefinedLanes() if CallMode(mode="masked") in inputs.point.changes else None
        self.watch = AllocationWatch(poison or 0)
        self._writable = writable_names(self.case) | {*call.mutates, *inputs.updated}
        self._writable |= {
            spec.source or name
            for name, spec in filter(None, call.outputs)
            if spec.source or spec.shape is not None
        }
        self._guards = Guards(poison or 0, self._writable)
        self._explicit = (
            self.case.backward if call is self.case and isinstance(self.case.backward, Call) else None
        )
        self._kernel: Any = None
        self.returned: dict[str, Any] = {}  # the outputs before `canonicalize`
        self._outputs: dict[str, Any] = {}

    def complete(self, upstream: Mapping[str, torch.Tensor]) -> "KernelRun":
        self.forward()
        self.backward(upstream)
        return self

    def forward(self, after: "KernelRun | None" = None) -> None:
        """Runs it from the point's seed; or as in training, with the generators and the module of `after`."""
        inputs, case = self.inputs, self.case
        self._names = self._copy(inputs.names) | self._buffers(self.call, made=self.call is case)
        if inputs.device.type == "cpu":
            self._names["device"] = POSED_DEVICE
        if (spread := inputs.point.change(SpreadOffsets)) and not self._is_plain:
            self._names[spread.tensor] = spread_past_int32(inputs.names[spread.tensor])
        self._leaves = track(self._names, () if self._explicit else inputs.differentiated, self._writable)
        if not (after or (inputs.device.type == "cuda" and torch.cuda.is_current_stream_capturing())):
            seed_generators(inputs)
        with standing_in(self.case, self.inputs.device):
            self._kernel = kernel = build_kernel(self.call, case, self._names, after and after._kernel)
        held = list(parameters_held(kernel, self.call, case))
        self._leaves |= {name: self._names[name] for name in held if name in self._leaves}
        buffers = [name for name, spec in filter(None, self.call.outputs) if spec.shape is not None]
        self._passed = [name for name in (*case.inputs, *buffers) if name not in held]
        with self._watched():
            self.returned = call_kernel(kernel, self.call, case, self._names, self._passed)
        with cuda_redirected(inputs.device) if case.canonicalize else nullcontext():
            self._outputs = compared_outputs(self.returned, case, self._names)
        self._outputs |= {name: self._names[name].detach().clone() for name in inputs.updated}

    def backward(self, upstream: Mapping[str, torch.Tensor]) -> None:
        """Collects the outputs, and then the gradients if there is an `upstream`."""
        self.tensors = {name: None if out is None else out.detach() for name, out in self._outputs.items()}
        if not upstream or any(not self._fits(name, gradient) for name, gradient in upstream.items()):
            return
        # A backward pass may use the forward's outputs as scratch space.
        self.tensors = {name: None if out is None else out.clone() for name, out in self.tensors.items()}
        guarded = self._copy({Role.UPSTREAM.name_for(name): gradient for name, gradient in upstream.items()})
        if self._explicit:
            self.tensors |= self._explicit_backward(self._explicit, guarded)
        else:
            with self._watched(), autograds_allocator(self.inputs.device):
                self.tensors |= backpropagate(
                    self._outputs,
                    {name: guarded[Role.UPSTREAM.name_for(name)] for name in upstream},
                    self._leaves,
                )
        # A gradient may be a saved input, written over.
        self.tensors = {name: None if each is None else each.detach() for name, each in self.tensors.items()}

    def refilled(self, values: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor | None]:
        """Calls the kernel again on the same tensors, which now hold `values`. The run is then spent."""
        for name, value in values.items():
            without_repeats(self._names[name].data).copy_(without_repeats(value, self._names[name]))
        seed_generators(self.inputs)
        with self._watched():
            returned = call_kernel(self._kernel, self.call, self.case, self._names, self._passed)
        return {name: None if each is None else each.detach().clone() for name, each in returned.items()}

    def is_differentiable(self, output: str) -> bool:
        return self._explicit is not None or getattr(self._outputs.get(output), "requires_grad", False)

    def findings(self) -> list[Row]:
        rows = self._stray_writes()
        rows += [
            Row(status="fail", cause=Cause.RACE, reason=race, source=str(line or ""))
            for race, line in self.log.races.items()
        ]
        rows += [
            Row(status="warn", cause=Cause.UNDEFINED, reason=reason, source=str(line or ""))
            for line, reason in self.log.undefined.items()
        ]
        if self.log.failure or (self.case.must_launch and not self.log.counts and self.inputs.elements):
            failed = f"a launch raised {self.log.failure}, and a fallback gave the result"
            reason = failed if self.log.failure else "no kernel was launched, so torch did the work"
            rows.append(
                Row(status="fail" if self.case.must_launch else "warn", cause=Cause.NO_LAUNCH, reason=reason)
            )
        # Launches straight through the driver, such as CuPy's, are not seen, so zero alone proves nothing.
        elif self.watch.left_the_gpu and not self.watch.computed_on_gpu and not self.log.counts:
            reason = "the kernel copied its inputs to the host, and no launch was seen on the GPU"
            rows.append(Row(status="warn", cause=Cause.NO_LAUNCH, reason=reason))
        return rows

    def _copy(self, values: Mapping[str, Any], blank: bool = False) -> dict[str, Any]:
        if self._is_plain:
            return dict(values) if blank else copy_tensors(values)
        return self._guards.copy(values, blank)

    def _fits(self, name: str, gradient: torch.Tensor) -> bool:
        output = self._outputs.get(name)
        return output is not None and output.shape == gradient.shape

    def _buffers(self, call: Call, made: bool = False) -> dict[str, torch.Tensor]:
        point = self.inputs.point
        initialised = {} if made else initialised_buffers(call, point, self.inputs.names)
        return self._copy(initialised) | self._copy(
            blank_buffers(call, point, self.inputs.device), blank=True
        )

    def _explicit_backward(self, call: Call, upstream: dict[str, torch.Tensor]) -> dict[str, Any]:
        buffers = self._buffers(call)
        names = {**self._names, **self.returned, **upstream, **buffers}
        if len(upstream) == 1:
            names["upstream"] = next(iter(upstream.values()))
        wanted = [Role.GRADIENT.name_for(name) for name in self.inputs.differentiated]
        if not call.outputs:
            floats = [name for name in self.case.inputs if is_inexact(self._names[name])]
            call = call.model_copy(
                update={"outputs": [(Role.GRADIENT.name_for(name), Output()) for name in floats]}
            )
        with standing_in(self.case, self.inputs.device):
            kernel = build_kernel(call, self.case, names)
        first = ["upstream"] if len(upstream) == 1 else list(upstream)
        with self._watched():
            gradients = call_kernel(kernel, call, self.case, names, [*first, *self.case.inputs, *buffers])
        return {name: _unflattened(gradients.get(name), self.inputs.names[owner_of(name)]) for name in wanted}

    def _stray_writes(self) -> list[Row]:
        outputs = self._outputs_around_the_backward_pass()
        pairs = [*self._guards.must_match(), *self.watch.must_match(), *outputs.values()]
        if all_equal(pairs) and not self.watch.overrun_before_resizing:
            return []
        rows = [*self._guards.findings(), *self.watch.findings()]
        for name, (after, before) in outputs.items():
            if count := int((as_bits(after) != as_bits(before)).count_nonzero()):
                row = overwritten(name, count, after.numel())
                rows.append(row.model_copy(update={"reason": f"in the backward pass, {row.reason}"}))
        return rows

    def _outputs_around_the_backward_pass(self) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """Returns each output that it must leave alone, as it is now and as it was before."""
        declared = {name for call in (self.call, self._explicit) if call for name in call.mutates}
        declared |= {
            spec.source or name
            for name, spec in filter(None, self._explicit.outputs if self._explicit else ())
        }
        scratch = {
            storage_id(self._names[name])
            for name in declared
            if isinstance(self._names.get(name), torch.Tensor)
        }
        return {
            name: (output, before)
            for name, output in self._outputs.items()
            if output is not None
            and (before := self.tensors.get(name)) is not None
            and name not in declared
            and storage_id(output) not in (*scratch, storage_id(before))
        }

    @contextmanager
    def _watched(self) -> Iterator[None]:
        # Probes start only from a point's first run, so the others are spared the walk of the stack.
        launched = self.launched if self.watch.poison == POISONS[0] else None
        observers = self.log, self.autotuning, launched, None if self._is_plain else self.undefined_lanes
        with (
            standing_in(self.case, self.inputs.device),
            observing(*filter(None, observers)),
            nullcontext() if self._is_plain else self.watch,
            counting_launches(self.inputs.device),
        ):
            yield


def _unflattened(gradient: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor | None:
    """Returns the gradient in its input's shape, as backward kernels commonly merge the leading axes."""
    if gradient is None:
        return None
    is_rows = like.ndim > 2 and gradient.shape == (like.shape[:-1].numel(), like.shape[-1])
    return gradient.detach().reshape(like.shape) if is_rows else gradient.detach()
