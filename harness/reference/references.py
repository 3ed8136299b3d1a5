"""Runs a case's references, forward and backward: eager, in float64, and in float64 with jitter."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from harness.backends.pose import cuda_redirected
from harness.backends.transfers import fetching, sent_to
from harness.calling.calls import out_of_the_kernels_reach
from harness.calling.gradients import backpropagate, track, writable_names
from harness.calling.outputs import check_selectors, compared_outputs, name_outputs
from harness.calling.precision_flags import full_float32
from harness.calling.signatures import call_by_name, names_taken
from harness.calling.targets import resolve
from harness.case.roles import Role, is_gradient, role_of
from harness.codes import as_numbers, is_inexact
from harness.dtypes import DTYPES, dtype_name, number_format
from harness.errors import UsageError
from harness.inputs.assemble import TORCH_DTYPES, Inputs, blank_buffers
from harness.inputs.bits import key_of
from harness.inputs.copies import all_equal, copy_tensors, storage_id
from harness.inputs.seeding import seed_generators
from harness.inputs.upstream import draw_upstream
from harness.reference.dtype_queries import DtypeQueries
from harness.reference.jitter import Jitter, NarrowSteps, Precision
from harness.reference.rounding import MEANT_ROUNDING
from harness.reference.ties import TieBreakMode
from harness.reference.widening import WIDEST, Widening, widened

Tensors = dict[str, torch.Tensor]


class References:
    """Each method returns outputs and `grad.NAME`s by name. The first one called draws `upstream`.

    Eager's are as the reference returned them, and the others the real numbers that are compared.
    """

    def __init__(self, inputs: Inputs, float64_device: torch.device) -> None:
        self.inputs = inputs
        self.case = inputs.point.case
        self.float64_device = float64_device
        self.upstream: Tensors | None = None
        self.suspects: set[str] = set()
        self.is_exact = not self.case.host_reference  # whether float64 surely rounds nothing
        self.draws_numbers = False  # whether it calls one of torch's random ops
        self.rounds = False  # whether it calls `harness.round_to`
        self.updated: tuple[str, ...] = ()  # the tensors that it overwrites, which are results too
        self.ties: TieBreakMode | None = None
        self._dtype = TORCH_DTYPES[inputs.point.dtype]
        self._queries = DtypeQueries(self._dtype)
        self._fetched: dict[tuple[torch.UntypedStorage, torch.dtype], torch.Tensor] = {}

    @property
    def oracle(self) -> Literal["host", "device", "self"]:
        """Where float64 runs."""
        return "device" if self.float64_device.type == "cuda" and not self.case.host_reference else "host"

    def eager(self) -> Tensors:
        with full_float32(), self._queries.recording():
            return self._differentiate(
                copy_tensors(self._names()),
                lambda upstream: copy_tensors(self._dense(upstream, Role.UPSTREAM)),
            )

    def float64(self) -> Tensors:
        calls = MEANT_ROUNDING.calls
        tensors = self._numpy(lambda _, values: values) if self.case.host_reference else self.widened()
        self.rounds |= MEANT_ROUNDING.calls > calls
        if not self.case.host_reference:
            return tensors
        if self.updated:
            tensors |= {name: value for name, value in self.widened().items() if name in self.updated}
        if self.case.reference and self.upstream and not any(is_gradient(name) for name in tensors):
            tensors |= {name: value for name, value in self.widened().items() if is_gradient(name)}
        return tensors

    def widened(self, **replaced: float) -> Tensors:
        mode = Widening(self._dtype, self.float64_device)
        tensors = self.under(mode, lambda _, values: values, replaced)
        self.suspects |= mode.suspects
        self.is_exact &= mode.is_exact
        self.draws_numbers |= mode.draws_numbers
        return tensors

    @cached_property
    def has_narrow_steps(self) -> bool:
        """Whether eager's forward pass rounds anything to 16 bits. Without eager, it may."""
        if not (target := self.case.reference):
            return True
        names = copy_tensors(self._names())
        track(names, self.inputs.differentiated, writable_names(self.case))
        with NarrowSteps() as steps:
            call_by_name(resolve(target), names, target, list(self.case.inputs), self.case.params)
        return steps.seen

    def jittered(self, precision: Precision, key: int) -> tuple[Tensors, Jitter]:
        """Runs `reference` with rounding imitated. A NumPy function shows only its inputs to the jitter."""
        mode = Jitter(self._dtype, self.float64_device, precision, key)
        originals = self.inputs.names

        def move(name: str, values: torch.Tensor) -> torch.Tensor:
            if role_of(name) is Role.UPSTREAM:
                return mode.by_position(values, precision.stored, key_of(name))
            exact = name in self.case.inputs and self.case.inputs[name].exact
            if (
                exact
                or values.dtype not in WIDEST
                or name not in originals
                or number_format(originals[name].dtype).is_storage_only
            ):
                return values
            return mode.by_position(values, precision.inputs, key_of(name))

        if not self.case.reference:
            return self._numpy(move), mode
        with torch.autograd.graph.saved_tensors_hooks(mode.saved, lambda saved: saved):
            return self.under(mode, move), mode

    def _names(self, device: torch.device | None = None) -> dict[str, Any]:
        device = device or self.inputs.device
        taken = names_taken(resolve(self.case.reference or self.case.host_reference or ""))
        buffers = blank_buffers(self.case, self.inputs.point, device, only=taken)
        names = self._on(device, self.inputs.names)
        return self._dense(names) | {name: buffer.zero_() for name, buffer in buffers.items()}

    def _on(self, device: torch.device, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns inputs or upstream gradients there, to be read. The host's are kept for the reruns."""
        if device.type == self.inputs.device.type:
            return values
        with fetching() as fetch:

            def on_the_host(name: str, flat: torch.Tensor) -> torch.Tensor:
                if (key := (flat.untyped_storage(), flat.dtype)) not in self._fetched:
                    self._fetched[key] = fetch(flat)
                return self._fetched[key]

            copy_tensors(self.upstream or {}, on_the_host)  # in the same wait
            return copy_tensors(values, on_the_host)

    def _dense(self, values: Mapping[str, Any], role: Role = Role.FORWARD) -> dict[str, Any]:
        """Undoes a probe's layouts, which are meant for the kernel: torch's own ops have such faults too."""
        probe = self.inputs.point.probe
        moved = {name for move in probe.moves for name in move.layouts} if probe else set()
        tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
        users = Counter(map(storage_id, tensors.values())) if moved else Counter()
        return dict(values) | {
            name: value.clone(memory_format=torch.contiguous_format)
            for name, value in tensors.items()
            if role.name_for(name) in moved and users[storage_id(value)] == 1
        }

    def under(
        self,
        mode: Widening,
        move: Callable[[str, torch.Tensor], torch.Tensor],
        replaced: Mapping[str, float] | None = None,
    ) -> Tensors:
        """Runs the reference in a mode. `move` may change each widened storage first."""
        device = self.float64_device

        def wide_upstream(upstream: Mapping[str, torch.Tensor]) -> Tensors:
            return {
                name: move(Role.UPSTREAM.name_for(name), widened(value, device))
                for name, value in self._dense(self._on(device, upstream), Role.UPSTREAM).items()
            }

        names = copy_tensors(self._names(device), lambda name, flat: move(name, mode.given(flat)))
        tensors = self._differentiate({**names, **(replaced or {}), "device": device}, wide_upstream, mode)
        return {
            name: sent_to(self.inputs.device, as_numbers(mode.unrounded(value)))
            for name, value in tensors.items()
        }

    def _differentiate(
        self, names: dict[str, Any], copy_upstream: Callable[[Tensors], Tensors], mode: Widening | None = None
    ) -> Tensors:
        case, target = self.case, self.case.reference or ""
        leaves = track(names, self.inputs.differentiated, writable_names(case))
        seed_generators(self.inputs)
        with self._context(mode):
            returned = call_by_name(resolve(target), names, target, list(case.inputs), case.params)
            outputs = compared_outputs(name_outputs(returned, case.outputs, names, target), case, names)
        outputs = self._present(outputs, target)
        if mode is None:
            self.updated = self._overwritten(names, outputs)
        updated = {name: names[name].detach().clone() for name in self.updated}
        if self.upstream is None:
            self.upstream = draw_upstream(
                self.inputs, {name: out for name, out in outputs.items() if out.requires_grad}
            )
        upstream = copy_upstream(self.upstream)
        # Waking the GPU's autograd thread takes longer than a small backward pass.
        with self._context(mode), torch.autograd.set_multithreading_enabled(False):
            gradients = backpropagate(outputs, upstream, leaves)
        return {
            name: value.detach()
            for name, value in (outputs | updated | gradients).items()
            if value is not None
        }

    def _present(self, outputs: Mapping[str, Any], target: object) -> Tensors:
        """Returns the outputs that are not None. The kernel is to return None for the rest too."""
        present = {name: value for name, value in outputs.items() if value is not None}
        absent = [name for name in outputs if name not in present]
        if absent and (self.case.canonicalize or not present):
            raise UsageError(f"{target} returned nothing for `{absent[0]}`")
        check_selectors(self.case, [*outputs, *self.case.inputs])
        return present

    def _overwritten(self, names: Mapping[str, Any], outputs: Mapping[str, Any]) -> tuple[str, ...]:
        """Returns the tensors that eager changed, less those that the case already has as outputs."""
        known = {
            *outputs,
            *(each for name, spec in filter(None, self.case.outputs) for each in (name, spec.source)),
        }
        pairs = {
            name: (names[name], before)
            for name, before in self.inputs.names.items()
            if isinstance(before, torch.Tensor) and name not in known and dtype_name(before.dtype) in DTYPES
        }
        return (
            () if all_equal(pairs.values()) else tuple(name for name in pairs if not all_equal([pairs[name]]))
        )

    @contextmanager
    def _context(self, mode: Widening | None) -> Iterator[None]:
        with out_of_the_kernels_reach(self.case), cuda_redirected(self.inputs.device), ExitStack() as stack:
            if self.ties:
                stack.enter_context(self.ties)
            if mode:
                stack.enter_context(self._queries.replaying())
                stack.enter_context(mode.applied())
            yield

    def _numpy(self, move: Callable[[str, torch.Tensor], torch.Tensor]) -> Tensors:
        case, target, cpu = self.case, self.case.host_reference or "", torch.device("cpu")
        function = resolve(target)
        wide = copy_tensors(self._names(cpu), lambda name, flat: move(name, widened(flat, cpu))) | {
            "device": cpu
        }

        def call(upstream: Any) -> Any:
            arrays = {
                name: _as_array(value) if isinstance(value, torch.Tensor) else value
                for name, value in wide.items()
            }
            with out_of_the_kernels_reach(case), np.errstate(all="ignore"):
                return call_by_name(
                    function, arrays | {"upstream": upstream}, target, list(case.inputs), case.params
                )

        gradients: Mapping[str, Any] = {}
        if "upstream" in (names_taken(function) or ()):
            returned, gradients = self._numpy_with_gradients(call, move)
        else:
            returned = call(None)
        outputs = compared_outputs(name_outputs(returned, case.outputs, wide, target), case, wide)
        outputs = self._present(outputs, target)
        for name in self.inputs.differentiated:
            gradient = gradients.get(name, gradients.get(Role.GRADIENT.name_for(name)))
            if gradient is not None and self.upstream:
                outputs[Role.GRADIENT.name_for(name)] = torch.from_numpy(np.array(gradient))
        return {
            name: sent_to(self.inputs.device, widened(as_numbers(value), cpu))
            for name, value in outputs.items()
        }

    def _numpy_with_gradients(
        self, call: Callable[[Any], Any], move: Callable[[str, torch.Tensor], torch.Tensor]
    ) -> tuple[Any, Mapping[str, Any]]:
        upstream = {
            name: move(Role.UPSTREAM.name_for(name), widened(value, torch.device("cpu"))).numpy()
            for name, value in self._on(torch.device("cpu"), self.upstream or {}).items()
        }
        several = len([entry for entry in self.case.outputs if entry]) > 1 and len(upstream) != 1
        result = call(upstream if several else next(iter(upstream.values()), np.zeros(())))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError(
                f"{self.case.host_reference} takes `upstream`, so it must return (outputs, gradients)"
            )
        returned, gradients = result
        if not isinstance(gradients, Mapping):
            floats = [name for name in self.case.inputs if is_inexact(self.inputs.names[name])]
            gradients = dict(
                zip(floats, gradients if isinstance(gradients, tuple | list) else [gradients], strict=False)
            )
        return returned, gradients


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    return (as_numbers(tensor).double() if number_format(tensor.dtype).is_coded else tensor).numpy().copy()
