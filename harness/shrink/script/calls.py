"""One call as a line of source, and names for what it returns.

The runner's own code does the binding and the naming, on stand-ins, so a script calls as a run does.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from harness.calling.calls import build_kernel, call_kernel, import_kernel, kernel_target, parameters_held
from harness.calling.nesting import LABELS, attributes
from harness.calling.signatures import call_by_name, is_autograd_function, parameters_of
from harness.case.schema import BareCuda, BareTriton, Built, Call
from harness.inputs.assemble import Inputs
from harness.inputs.copies import copy_tensors
from harness.shrink.script.imports import imported
from harness.shrink.script.source import Body, Code, NoScript, Spellings, literal

# Given a stand-in for what was returned, and one for each name in scope, it names the outputs.
Naming = Callable[[Any, dict[str, torch.Tensor]], Mapping[str, Any]]


class _CallSpeller:
    """Looks like `function` to whatever binds arguments, and spells the call instead of making it."""

    def __init__(self, function: Any, name: str) -> None:
        self._function, self._parameters = function, parameters_of(function)
        self.source = name + ".apply" * is_autograd_function(function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    @property
    def __signature__(self) -> inspect.Signature:
        if self._parameters is None:
            raise ValueError("it is a builtin")
        return inspect.Signature(self._parameters, __validate_parameters__=False)

    def __getitem__(self, grid: Any) -> "_CallSpeller":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        given, parameters = list(args), self._parameters or ()
        defaults = {p.name: p.default for p in parameters if p.kind is not p.POSITIONAL_ONLY}
        in_order = [defaults.get(parameter.name, ...) for parameter in parameters]
        while 0 < len(given) <= len(in_order) and given[-1] is in_order[len(given) - 1]:
            given.pop()
        changed = {name: value for name, value in kwargs.items() if value is not defaults.get(name, ...)}
        keywords = [f"{name}={literal(value)}" for name, value in changed.items()]
        self.source += f"({', '.join([*map(literal, given), *keywords])})"


def helper_call(
    function: Any,
    name: str,
    scope: Spellings,
    ordered: Sequence[str] = (),
    params: Collection[str] | None = None,
) -> str:
    recorder = _CallSpeller(function, name)
    call_by_name(recorder, scope, name, ordered, params)
    return recorder.source


def kernel_call(body: Body, call: Call, inputs: Inputs, scope: Spellings, ordered: Sequence[str]) -> str:
    """Adds the lines that build a module, if the kernel is one."""
    if isinstance(call.kernel, BareCuda):
        raise NoScript("a bare .cu kernel needs the harness to compile and launch it")
    module, case = body.module, inputs.point.case
    name = imported(module, str(kernel_target(call)))
    kernel = build_kernel(call, case, copy_tensors(inputs.names))
    if isinstance(call.kernel, Built):
        body.add(f"built = {helper_call(import_kernel(call), name, scope)}")
        name = "built"
    held = parameters_held(kernel, call, case)
    _fill_module(body, name, kernel, held, scope)
    if isinstance(call.kernel, BareTriton):
        grid = literal(tuple(module.translate([f"${size}" for size in call.kernel.grid], scope)))
        name += f"[{'lambda meta: ' * ('meta[' in grid)}{grid}]"
    recorder = _CallSpeller(kernel, name)
    args, kwargs = module.translate(call.args, scope), module.translate(call.kwargs, scope)
    spelt = call.replaced(args=args, kwargs=kwargs, outputs=[])
    call_kernel(recorder, spelt, case, scope, [n for n in ordered if n not in held])
    return recorder.source


def _fill_module(body: Body, name: str, kernel: Any, held: Mapping[str, str], scope: Spellings) -> None:
    parameters = {}
    for key, attribute in held.items():
        variable = scope[key].text
        place = name + "".join(f"[{part}]" if part.isdigit() else f".{part}" for part in attribute.split("."))
        if isinstance(attrgetter(attribute)(kernel), torch.nn.Parameter):
            body.add(f"{place}.requires_grad_(False).data = {variable}.detach()")
            parameters[variable] = place
        else:
            body.add(f"{place} = {variable}")
    if isinstance(kernel, torch.nn.Module):
        body.add(f"{name}.to(device)")
    for variable, place in parameters.items():
        body.add(f"{variable} = {place}.requires_grad_({variable}.requires_grad)")


def named_results(
    body: Body, source: str, scope: Spellings, naming: Naming, declared: int = 0, suffix: str = ""
) -> Spellings:
    """Makes the call, and gives each output a variable. `declared` is how many values the case lists."""
    returned = body.value_of(source)
    places: dict[torch.Tensor, str] = {}

    def stand_in(place: str) -> torch.Tensor:
        places[tensor := torch.empty(0)] = place
        return tensor

    def mirrored(value: Any, place: str, keeps_none: bool = True) -> Any:
        if isinstance(value, Mapping):
            return {key: mirrored(item, f"{place}[{key!r}]", False) for key, item in value.items()}
        if (fields := attributes(value)) is not None:
            inner = {key: mirrored(item, f"{place}.{key}", False) for key, item in fields.items()}
            return value._make(inner.values()) if hasattr(value, "_make") else SimpleNamespace(**inner)
        if isinstance(value, LABELS):
            return value
        if isinstance(value, tuple | list):
            # A None where the case expects a value is the fault, and a mended kernel returns something there.
            return [mirrored(item, f"{place}[{at}]", len(value) != declared) for at, item in enumerate(value)]
        if value is None:
            return None if keeps_none else stand_in(place)
        if isinstance(value, float):
            return stand_in(f"torch.tensor({place}, dtype=torch.float64)")
        is_number = isinstance(value, int | complex | np.ndarray | np.generic)
        return stand_in(f"torch.as_tensor({place})" if is_number else place)

    mirror = mirrored(returned, "returned")
    named = naming(mirror, {name: stand_in(code.text) for name, code in scope.items()})
    present = {name: value for name, value in named.items() if value is not None or returned is None}
    outputs = {name: Code(places.get(value, "returned")) for name, value in present.items()}
    fresh = {name: code.text for name, code in outputs.items() if code not in scope.values()}
    variables = {name: body.module.variable(name + (suffix or "_out" * (name in scope))) for name in fresh}
    if not fresh:
        body.lines.append(source)
    elif list(fresh.values()) == ["returned"]:
        body.assign(*variables.values(), source, returned)  # type: ignore[call-arg]
    else:
        body.assign("returned", source, returned)
        for name, place in fresh.items():
            body.add(f"{variables[name]} = {place}")
    return outputs | {name: Code(variable) for name, variable in variables.items()}
