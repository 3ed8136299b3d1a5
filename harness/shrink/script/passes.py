"""A forward and a backward pass as the body of a function: the kernel's, or the reference's."""

from collections.abc import Collection

import torch

from harness.calling.gradients import writable_names
from harness.calling.outputs import canonical_outputs, name_outputs
from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.case.roles import Role
from harness.case.schema import Call, Output
from harness.case.values import Live
from harness.codes import is_inexact
from harness.dtypes import number_format
from harness.inputs.assemble import blank_buffers, initialised_buffers
from harness.inputs.copies import copy_tensors
from harness.reference.widening import WIDER
from harness.shrink.script.calls import helper_call, kernel_call, named_results
from harness.shrink.script.checks import Failure
from harness.shrink.script.decoding import decoded
from harness.shrink.script.imports import copied_or_imported
from harness.shrink.script.source import Body, Code, Module, NoScript, Spellings, literal
from harness.shrink.script.tensors import MOST_LITERAL_ELEMENTS, tensor_source, unpacked


class Pass:
    """`results` has the outputs and gradients so far. It stays empty if the forward call does not return."""

    def __init__(self, module: Module, failure: Failure, source: str = "inputs()") -> None:
        self.module, self.failure, self.case = module, failure, failure.case
        self.body = Body(module, failure.may_run)
        self.results: Spellings = {}
        self.scope = {name: Code(module.variable(name)) for name in (*failure.inputs.names, *failure.tensors)}
        self._returned: Spellings = {}
        self._leaves: dict[str, str] = {}
        module.objects["inputs"] = lambda: copy_tensors(failure.tensors).values()
        self.body.add(f"{unpacked(module, failure.tensors)} = {source}")
        self.body.add(f"torch.manual_seed({failure.point.draw_seed})")

    def kernel_forward(self, call: Call) -> None:
        buffers = self._buffers(call)
        if self._explicit(call) is None:
            self._track()
        source = kernel_call(self.body, call, self.failure.inputs, self.scope, [*self.case.inputs, *buffers])
        self._returned = self._call(source, call)
        if self._returned:
            self._canonicalize()

    def reference_forward(self) -> None:
        target = str(self.case.reference)
        name = copied_or_imported(self.module, target, "reference", widen=True)
        self._buffers(self.case, only=names_taken(resolve(target)), fill=0)
        self._track()
        source = helper_call(resolve(target), name, self.scope, list(self.case.inputs), self.case.params)
        self._returned = self._named(source, self.case, written=False)
        self._canonicalize()

    def kernel_backward(self, call: Call) -> None:
        # Nothing that follows depends on what autograd returns, and this may be where the kernel crashes.
        self.body.live = self.body.live and self.failure.trial is not None
        if explicit := self._explicit(call):
            self._explicit_backward(explicit)
        else:
            self.autograd_backward()

    def autograd_backward(self) -> None:
        if not (self.results and self.failure.needs_backward):
            return
        names = [name for name in self.failure.upstream if name in self.results]
        flags = [f"{self.results[name].text}.requires_grad" for name in names]
        if self.body.live and not all(map(self.body.value_of, flags)):
            self.body.lines += [f"if not {' and '.join(flags)}:", "    return None"]
            self.body.live = False
        targets = map(Role.GRADIENT.name_for, self._leaves)
        gradients = {name: Code(self.module.variable(name)) for name in targets}
        outputs = literal([self.results[name] for name in names])
        leaves = literal([Code(leaf) for leaf in self._leaves.values()])
        upstream = literal([self.scope[Role.UPSTREAM.name_for(name)] for name in names])
        call = f"torch.autograd.grad({outputs}, {leaves}, {upstream}, allow_unused=True)"
        self.body.add(f"{literal([*gradients.values()])} = {call}")
        self.results |= gradients

    def _explicit(self, call: Call) -> Call | None:
        return self.case.backward if call is self.case and isinstance(self.case.backward, Call) else None

    def _explicit_backward(self, call: Call) -> None:
        if not (self.results and self.failure.needs_backward):
            return
        upstream = [Role.UPSTREAM.name_for(name) for name in self.failure.upstream]
        self.scope |= self._returned
        if len(upstream) == 1:
            self.scope["upstream"], upstream = self.scope[upstream[0]], ["upstream"]
        if not call.outputs:
            given = {name: value for name, value in self.failure.tensors.items() if name in self.case.inputs}
            floats = [name for name, value in given.items() if is_inexact(value)]
            call = call.replaced(outputs=[(Role.GRADIENT.name_for(name), Output()) for name in floats])
        ordered = [*upstream, *self.case.inputs, *self._buffers(call)]
        source = kernel_call(self.body, call, self.failure.inputs, self.scope, ordered)
        self.results |= self._call(source, call)

    def _call(self, source: str, call: Call) -> Spellings:
        if self.body.live:
            try:
                return self._named(source, call, written=True)
            except Exception:
                if self.failure.trial:  # it returned then, so the script's call is at fault
                    raise
        self.body.lines.append(source)
        return {}

    def _named(self, source: str, call: Call, written: bool) -> Spellings:
        def naming(returned: object, names: dict) -> dict:
            return name_outputs(returned, call.outputs, names, source, written)

        return named_results(self.body, source, self.scope, naming, declared=len(call.outputs))

    def _canonicalize(self) -> None:
        updated = {name: self.scope[name] for name in self.failure.inputs.updated}
        self.results = decoded(self.body, self._canonical(), self.failure.point) | updated

    def _canonical(self) -> Spellings:
        if not (target := self.case.canonicalize):
            return self._returned
        name = copied_or_imported(self.module, str(target), "canonicalize")
        source = helper_call(resolve(target), name, self.scope | self._returned, list(self._returned))

        def naming(returned: object, names: dict) -> dict:
            case = self.case.replaced(canonicalize=Live(lambda: returned))
            return dict(canonical_outputs({name: names[name] for name in self._returned}, case, {}))

        return named_results(self.body, source, self._returned, naming, suffix="_compared")

    def _buffers(
        self, call: Call, only: Collection[str] | None = None, fill: float | None = None
    ) -> list[str]:
        """Unless `fill` is given, blank ones hold what shows an element that is never written."""
        inputs = self.failure.inputs
        sources = {}
        for name, blank in blank_buffers(call, inputs.point, inputs.device, only).items():
            value = ("nan" if is_inexact(blank) else 123) if fill is None else fill
            dtype = blank.dtype if fill is None else WIDER.get(blank.dtype, blank.dtype)
            dtype, view = (torch.uint8, f".view({dtype})") if number_format(dtype).is_coded else (dtype, "")
            sources[name] = f"torch.full({tuple(blank.shape)}, {value}, dtype={dtype}, device=device){view}"
        initialised = {} if call is self.case else initialised_buffers(call, inputs.point, inputs.names)
        for name, values in initialised.items():
            sources[name] = tensor_source(values, name)
            if sources[name].startswith("stored"):
                most = MOST_LITERAL_ELEMENTS
                raise NoScript(f"the buffer `{name}` starts with over {most} different values")
        for name, source in sources.items():
            self.scope[name] = Code(self.module.variable(name))
            self.body.add(f"{self.scope[name].text} = {source}")
        return [name for name, spec in filter(None, call.outputs) if spec.shape is not None]

    def _track(self) -> None:
        for name in self.failure.inputs.differentiated:
            variable = self._leaves[name] = self.scope[name].text
            if name in writable_names(self.case):
                leaf = self._leaves[name] = self.module.variable(f"{name}.leaf")
                self.body.add(f"{leaf} = {variable}.clone().requires_grad_()")
                self.body.add(f"{variable}.copy_({leaf})  # autograd lets nothing write to a leaf itself")
            else:
                self.body.add(f"{variable}.requires_grad_()")
