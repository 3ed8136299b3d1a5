"""Calls the kernel of a case, whatever its kind."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch.utils._pytree import tree_map_only

from harness.calling.isolation import unpatched_by
from harness.calling.outputs import name_outputs
from harness.calling.signatures import as_callable, bind, call_by_name
from harness.calling.targets import OPERATORS, import_packages, place_and_name, resolve
from harness.case.expression import Names, evaluate
from harness.case.schema import BareCuda, BareTriton, Built, Call, Case
from harness.case.values import Number, Target, map_strings
from harness.dtypes import DTYPES, number_format
from harness.errors import UsageError

_DTYPE_NAMES = {name: getattr(torch, name) for name in DTYPES}
# Past these limits torch.compile quietly runs the Python function, and later points would check that.
_NO_RECOMPILE_LIMIT = {"recompile_limit": sys.maxsize, "accumulated_recompile_limit": sys.maxsize}


def kernel_target(call: Call) -> Target:
    match call.kernel:
        case Built(build=target) | BareTriton(triton=target) | BareCuda(cuda=target):
            return target
    return call.kernel


def import_kernel(call: Call) -> Any:
    if isinstance(call.kernel, BareCuda):
        return None
    if isinstance(call, Case) and str(kernel_target(call)).startswith(OPERATORS):
        # An operator exists only once the code that registers it has been imported.
        import_packages(call.requires.packages)
        for target in filter(None, (call.reference, call.host_reference, call.setup)):
            resolve(target)
    return resolve(kernel_target(call))


def out_of_the_kernels_reach(case: Case) -> AbstractContextManager[None]:
    """Returns a context without the patches that the kernels' modules made, for the reference."""

    def places(targets: Iterable[Target]) -> list[str]:
        return [place_and_name(target)[0] for target in targets if isinstance(target, str)]

    shared = places(case.helpers)
    return unpatched_by(place for place in places(map(kernel_target, case.calls)) if place not in shared)


def build_kernel(call: Call, case: Case, names: dict[str, Any], built: Any = None) -> Any:
    """The callable for one run. In `names`, an input that fills an attribute becomes that attribute."""
    kernel = import_kernel(call) if built is None else built
    if built is None and isinstance(call.kernel, Built):
        kernel = call_by_name(kernel, names, call.kernel.build)
    held = parameters_held(kernel, call, case)
    for name, attribute in held.items():
        _fill(kernel, attribute, names[name], kernel_target(call))
    if isinstance(kernel, torch.nn.Module):
        kernel.to(names["device"])
    names |= {name: getattr(*_owner(kernel, attribute)) for name, attribute in held.items()}
    return kernel


def parameters_held(kernel: Any, call: Call, case: Case) -> dict[str, str]:
    """The inputs that a module holds, with their attributes. A plain function is passed them instead."""
    if not (isinstance(kernel, torch.nn.Module) or isinstance(call.kernel, Built)):
        return {}
    return {name: spec.parameter for name, spec in case.inputs.items() if spec.parameter}


def call_kernel(kernel: Any, call: Call, case: Case, names: Names, ordered: Sequence[str]) -> dict[str, Any]:
    """Returns the outputs by name. Without `args`, the `ordered` names go first."""
    label = kernel_target(call)
    scope = {**_DTYPE_NAMES, **names}
    kwargs = {name: _substitute(value, scope) for name, value in call.kwargs.items()}
    if call.args is not None:
        args = _substitute(call.args, scope)
    elif isinstance(call.kernel, BareCuda):
        args = [names[name] for name in (*ordered, *case.params)]
    else:
        signed, hidden = signed_function(kernel) if isinstance(call.kernel, BareTriton) else (kernel, set())
        args, kwargs = bind(signed, names, label, ordered, case.params, dict.fromkeys(hidden) | kwargs)
        if hidden:
            kwargs |= dict(zip(kernel.arg_names, args, strict=False))
            args, kwargs = [], {name: value for name, value in kwargs.items() if name not in hidden}
    returned = None
    if isinstance(call.kernel, BareCuda):
        _launch_cuda(call.kernel, args, scope)
    elif isinstance(call.kernel, BareTriton):
        grid = call.kernel.grid
        args, kwargs = tree_map_only(torch.Tensor, _for_triton, (args, kwargs))
        kernel[lambda meta: _whole_numbers(grid, {**meta, **scope})](*args, **kwargs)
    else:
        with torch._dynamo.config.patch(_NO_RECOMPILE_LIMIT):
            returned = as_callable(kernel)(*args, **kwargs)
    return name_outputs(returned, call.outputs, names, label, written=True)


def _for_triton(tensor: torch.Tensor) -> torch.Tensor:
    """Triton has no type for some dtypes. It gets e8m0 and fp4 as bytes, and complex numbers as pairs."""
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    return tensor.view(torch.uint8) if number_format(tensor.dtype).is_coded else tensor


def signed_function(kernel: Any) -> tuple[Any, set[str]]:
    """Returns a Triton kernel's Python function, and the arguments that autotune and heuristics supply."""
    chosen: set[str] = set()
    while hasattr(kernel, "fn"):
        chosen |= {name for config in getattr(kernel, "configs", ()) for name in config.kwargs}
        chosen |= set(getattr(kernel, "values", ()))
        kernel = kernel.fn
    return kernel, chosen


def _launch_cuda(kernel: BareCuda, args: list[Any], scope: Names) -> None:
    template = tuple(_substitute(kernel.template, scope))
    compiled = _cuda_kernel(kernel.cuda, template, tuple(kernel.options))
    grid, block = _whole_numbers(kernel.grid, scope), _whole_numbers(kernel.block, scope)
    compiled.launch(grid, block, args, shared_bytes=_whole_numbers([kernel.shared_bytes], scope)[0])


@lru_cache(maxsize=256)
def _cuda_kernel(target: str, template: tuple[Any, ...], options: tuple[str, ...]) -> Any:
    from harness.backends.cuda import CudaKernel

    path, _, name = target.partition(".cu:")
    return CudaKernel(Path(f"{path}.cu"), name, template, options)


def _whole_numbers(values: Sequence[Number], scope: Names) -> tuple[int, ...]:
    numbers = [evaluate(value, scope) if isinstance(value, str) else value for value in values]
    for value, number in zip(values, numbers, strict=True):
        if number != int(number):
            raise UsageError(f"`{value}` is {number}, but a launch needs a whole number; use cdiv")
    return tuple(map(int, numbers))


def _substitute(value: Any, scope: Names) -> Any:
    return map_strings(value, lambda text: evaluate(text, scope), prefix="$")


def _owner(module: Any, attribute: str) -> tuple[Any, str]:
    *path, last = attribute.split(".")
    for part in path:
        module = getattr(module, part, None)
    return module, last


def _fill(module: Any, attribute: str, value: torch.Tensor | None, label: Target) -> None:
    owner, last = _owner(module, attribute)
    if not hasattr(owner, last):
        known = [name for name, _ in module.named_parameters()] if isinstance(module, torch.nn.Module) else []
        listed = ", ".join(known) or "none"
        raise UsageError(f"what {label} builds has no attribute `{attribute}`. Its parameters: {listed}")
    present = getattr(owner, last)
    if value is not None and isinstance(present, torch.nn.Parameter):
        # A subclass may quantise itself on its way to the GPU, so it is filled where it was built.
        place = value.device if type(present) is torch.nn.Parameter else present.device
        present.requires_grad_(False).data = value.detach().to(place)
        present.requires_grad_(value.requires_grad)
    else:
        setattr(owner, last, value)
