"""Gives a user's function the names that its signature asks for."""

import inspect
import keyword
from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import Parameter
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from harness.case.expression import Names
from harness.case.values import Target
from harness.errors import UsageError

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_DECLARED: WeakKeyDictionary[FunctionType, tuple[Parameter, ...]] = WeakKeyDictionary()


class SetupName(str):
    """A name that `setup` added. A parameter of that name gets its value, never an input by position."""


def is_autograd_function(function: object) -> bool:
    return isinstance(function, type) and issubclass(function, torch.autograd.Function)


def parameters_of(function: Any) -> tuple[Parameter, ...] | None:
    """Returns the parameters of a function, module or operator; None for a builtin that does not say."""
    if isinstance(function, torch.nn.Module):
        return parameters_of(getattr(function, "_orig_mod", function).forward)
    if is_autograd_function(getattr(function, "__self__", None)):
        return parameters_of(function.__self__)
    if is_autograd_function(function):
        takes_context = function.setup_context is torch.autograd.Function.setup_context
        forward = _declared(function.forward)[takes_context:]
        # `apply` takes no keywords.
        return tuple(
            p.replace(kind=Parameter.POSITIONAL_ONLY) if p.kind in POSITIONAL else p for p in forward
        )
    overload = getattr(function, "_opoverload", function)
    if isinstance(overload, torch._ops.OpOverloadPacket):
        overload = getattr(overload, "default", None) or getattr(overload, overload.overloads()[0])
    if isinstance(overload, torch._ops.OpOverload):
        return tuple(map(_schema_parameter, overload._schema.arguments))
    try:
        return _declared(function)
    except (TypeError, ValueError):
        return None


def _declared(function: Any) -> tuple[Parameter, ...]:
    if not isinstance(function, FunctionType):
        return tuple(inspect.signature(function).parameters.values())
    if function not in _DECLARED:
        _DECLARED[function] = tuple(inspect.signature(function).parameters.values())
    return _DECLARED[function]


def _schema_parameter(argument: Any) -> Parameter:
    default = argument.default_value if argument.has_default_value() else Parameter.empty
    if keyword.iskeyword(argument.name):
        return Parameter(argument.name, Parameter.POSITIONAL_ONLY, default=default)
    kind = Parameter.KEYWORD_ONLY if argument.kwarg_only else Parameter.POSITIONAL_OR_KEYWORD
    return Parameter(argument.name, kind, default=default)


def names_taken(function: Any) -> set[str] | None:
    """Returns the names of a function's parameters; None when it may take any name."""
    parameters = parameters_of(function)
    if parameters is None or any(p.kind is Parameter.VAR_KEYWORD for p in parameters):
        return None
    return {parameter.name for parameter in parameters if parameter.kind not in VARIADIC}


def bind(
    function: Any,
    names: Names,
    label: Target,
    ordered: Sequence[str] = (),
    params: Collection[str] = (),
    given: Mapping[str, Any] | None = None,
) -> tuple[list[Any], dict[str, Any]]:
    """Returns a call's arguments: the `ordered` names by position, then any other that it asks for.

    `params` go to a `**kwargs`, and to a builtin. `given` keywords win over the namespace.
    """
    given = given or {}
    parameters = parameters_of(function)
    if parameters is None:
        return [names[name] for name in ordered], dict(given) or {name: names[name] for name in params}
    asked = {parameter.name for parameter in parameters if parameter.kind not in VARIADIC}
    # An input that the signature names goes where its name is, so another order is no fault.
    unplaced = [name for name in ordered if name not in asked]
    by_name = {*ordered, *params, *(name for name in names if isinstance(name, SetupName))}
    args: list[Any] = []
    skipped: list[Any] = []  # defaults, passed only to reach a later parameter that takes no keyword
    kwargs = {name: value for name, value in given.items() if name not in asked}
    for parameter in parameters:
        name = parameter.name
        if parameter.kind is Parameter.VAR_POSITIONAL:
            args += [names[name] for name in unplaced]
            unplaced = []
            continue
        if parameter.kind is Parameter.VAR_KEYWORD:
            kwargs = {name: names[name] for name in (*unplaced, *params) if name not in asked} | kwargs
            continue
        if name in given:
            value = given[name]
        elif unplaced and parameter.kind in POSITIONAL and name not in by_name:
            value = names[unplaced.pop(0)]
        elif name in names:
            value = names[name]
        elif parameter.default is not Parameter.empty:
            skipped.append(parameter.default)
            continue
        else:
            known = ", ".join(names)
            raise UsageError(f"{label} takes `{name}`, which the case does not define. It has {known}")
        if parameter.kind is Parameter.POSITIONAL_ONLY or (parameter.kind in POSITIONAL and not skipped):
            args += [*skipped, value]
            skipped = []
        else:
            kwargs[name] = value
    return args, kwargs


def as_callable(function: Any) -> Callable[..., Any]:
    return function.apply if is_autograd_function(function) else function


def call_by_name(
    function: Any,
    names: Names,
    label: Target,
    ordered: Sequence[str] = (),
    params: Collection[str] | None = None,
) -> Any:
    """Calls a reference or a helper. Unless `params` narrows it, a `**kwargs` gets every name.

    One that has names of its own, as `F.linear` does, gets the `ordered` ones by position.
    """
    parameters = parameters_of(function)
    if parameters is not None and all(
        p.kind is Parameter.VAR_KEYWORD
        or (p.kind not in VARIADIC and (p.name in names or p.default is not Parameter.empty))
        for p in parameters
    ):
        ordered = ()
    args, kwargs = bind(function, names, label, ordered, names if params is None else params)
    return as_callable(function)(*args, **kwargs)
