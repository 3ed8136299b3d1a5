"""A point as a plain test would run it: no guards, no poison, no second run, no dispatch mode.

The harness only draws the inputs and binds the arguments, so that both sides cover the same work.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from harness.calling.calls import build_kernel, call_kernel
from harness.calling.gradients import backpropagate, track, writable_names
from harness.calling.outputs import compared_outputs, name_outputs
from harness.calling.signatures import call_by_name, names_taken
from harness.calling.targets import resolve
from harness.case.point import Point
from harness.case.schema import Call, Output
from harness.inputs.assemble import assemble, blank_buffers
from harness.inputs.copies import copy_tensors
from harness.inputs.upstream import draw_upstream
from harness.reference.references import References

Tensors = dict[str, Any]


class PlainPoint:
    """Each side returns outputs and gradients by name. `eager` goes first, as it draws the upstream ones."""

    def __init__(self, point: Point, device: torch.device) -> None:
        self.point, self.case, self.device = point, point.case, device
        self.inputs = assemble(point, device)
        self.upstream: Tensors = {}
        self._writable = writable_names(self.case)

    def eager(self) -> Tensors:
        outputs, leaves = self._reference(self._own_names())
        self.upstream = self.upstream or draw_upstream(
            self.inputs, {name: out for name, out in outputs.items() if out.requires_grad}
        )
        return outputs | backpropagate(outputs, self.upstream, leaves)

    def float64(self, device: torch.device) -> Tensors:
        if self.case.host_reference:
            references = References(self.inputs, device)
            references.upstream = self.upstream
            return references.float64()

        def widen(name: str, tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(device).double() if tensor.is_floating_point() else tensor.to(device, copy=True)

        with _float_means_double():
            outputs, leaves = self._reference(self._own_names(widen) | {"device": device})
        upstream = {name: widen(name, gradient) for name, gradient in self.upstream.items()}
        return outputs | backpropagate(outputs, upstream, leaves)

    def kernel(self) -> Tensors:
        case, backward = self.case, self.case.backward
        buffers = blank_buffers(case, self.point, self.device)
        names = self._own_names() | buffers
        leaves = track(
            names, () if isinstance(backward, Call) else self.inputs.differentiated, self._writable
        )
        given = [name for name, spec in filter(None, case.outputs) if spec.shape is not None]
        returned = call_kernel(build_kernel(case, case, names), case, case, names, [*case.inputs, *given])
        outputs = compared_outputs(returned, case, names)
        upstream = {name: gradient.clone() for name, gradient in self.upstream.items()}
        if isinstance(backward, Call):
            return copy_tensors(outputs) | self._explicit_backward(backward, names | returned, upstream)
        return outputs | backpropagate(outputs, upstream, leaves)

    def _explicit_backward(self, call: Call, names: Tensors, upstream: Tensors) -> Tensors:
        if not call.outputs:
            gradients = [(f"grad.{name}", Output()) for name in self.inputs.differentiated]
            call = call.model_copy(update={"outputs": gradients})
        names |= {f"upstream.{name}": gradient for name, gradient in upstream.items()}
        names |= {"upstream": next(iter(upstream.values())), **blank_buffers(call, self.point, self.device)}
        kernel = build_kernel(call, self.case, names)
        return call_kernel(kernel, call, self.case, names, ["upstream", *self.case.inputs])

    def _own_names(self, convert: Callable[[str, torch.Tensor], torch.Tensor] | None = None) -> Tensors:
        """Only what a side converts or overwrites is copied."""
        names = self.inputs.names
        shared = {name: value.detach() for name, value in names.items() if isinstance(value, torch.Tensor)}
        copied = {name: value for name, value in shared.items() if convert or name in self._writable}
        return names | shared | copy_tensors(copied, convert)

    def _reference(self, names: Tensors) -> tuple[Tensors, Tensors]:
        case, target = self.case, self.case.reference or ""
        function = resolve(target)
        buffers = blank_buffers(case, self.point, names["device"], only=names_taken(function))
        names |= {name: buffer.zero_() for name, buffer in buffers.items()}
        leaves = track(names, self.inputs.differentiated, self._writable)
        returned = call_by_name(function, names, target, list(case.inputs), case.params)
        return compared_outputs(name_outputs(returned, case.outputs, names, target), case, names), leaves


@contextmanager
def _float_means_double() -> Iterator[None]:
    """A float64 reference that was written as one would not ask for float32."""
    float32 = torch.float32
    torch.Tensor.float, torch.float32 = torch.Tensor.double, torch.float64  # type: ignore[method-assign]
    try:
        yield
    finally:
        del torch.Tensor.float
        torch.float32 = float32
