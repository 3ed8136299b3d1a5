"""Moves that change a param, or leave out an input that both sides can do without.

With no `domains`, a param is varied only where that is surely fair: every kernel is handed it, and the
reference takes the new value and gives another result.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from inspect import Parameter
from typing import Any

import torch

from harness.calling.calls import import_kernel, signed_function
from harness.calling.signatures import VARIADIC, names_taken, parameters_of
from harness.calling.targets import resolve
from harness.case.changes import Move
from harness.case.expression import words_in
from harness.case.formulas import Formulas
from harness.case.point import Point
from harness.case.schema import BareCuda, BareTriton, Built, Call, Case
from harness.case.values import Target, strings_in
from harness.inputs.seeding import is_seed
from harness.probes.base_run import BaseRun
from harness.probes.constants import Constants, constants_of
from harness.probes.neighbourhood import LARGEST_IN_PLACE

SWITCHED_ON = 0.25  # valid as a probability, and as a cap it bites
SWITCH_WEIGHT = 8


def param_moves(base: BaseRun) -> Iterator[Move]:
    point, case = base.point, base.point.case
    shared, formulas = _shared_defaults(case), Formulas(point)
    defaults = {
        name: each.default for name, each in shared.items() if name not in (*point.names, *case.inputs)
    }
    for name, value in (dict(point.params) | defaults).items():
        is_stated = name in case.domains
        if not is_stated and (
            formulas.computes(name) or is_seed(name, value) or not _reaches_both_sides(case, name)
        ):
            continue
        annotation = str(shared[name].annotation) if name in shared else ""
        if is_stated:
            values = _within_domain(base, name)
        else:
            values = (
                _words(base, name) if isinstance(value, str) else _guesses(value, annotation, base.constants)
            )
        declared = [value, *case.params.get(name, ())]
        others = [each for each in values if each not in declared]
        for index, other in enumerate(others if base.thorough else others[:1]):
            # A feature that is switched on or off is another code path, where another number seldom is.
            is_switch = isinstance(other, str) or (_is_off(value) != _is_off(other) and not index)
            weight = SWITCH_WEIGHT if is_switch else 1 + (not index)
            move = base.around.param_move(name, other, rank=(index > 1) + (not base.thorough), weight=weight)
            if is_stated or _changes_the_result(base, move):
                yield move
    for name, spec in point.present_inputs.items():
        if name in shared and shared[name].default is None and not spec.optional and not spec.parameter:
            move = Move(
                name=f"params:{name}=None",
                rank=0,
                factor=f"layout:{name}",
                weight=SWITCH_WEIGHT,
                absent={name},
            )
            if base.thorough and _changes_the_result(base, move):
                yield move


def _is_off(value: Any) -> bool:
    return not value or (type(value) is int and value < 0)


def _within_domain(base: BaseRun, name: str) -> list[Any]:
    if isinstance(domain := base.point.case.domains[name], list):
        return domain
    low, high = base.point.number(domain.min), base.point.number(domain.max)
    inside: list[float]
    if type(low) is type(high) is int and not isinstance(base.point.params[name], float):
        inside = [low + 1, high, low, (low + high) // 2, high - 1]
    else:
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        inside = [float(f"{middle:.3g}"), float(high), float(low)]
    return [each for each in dict.fromkeys(inside) if low <= each <= high]


def _words(base: BaseRun, name: str) -> list[str]:
    """Returns the words that the kernel compares a param with, and that the reference knows too."""
    known = constants_of(map(resolve, _references(base.point.case)), 1).words[name]
    takes_any = base.reference.at(_at_modest_sizes(base, base.around.param_move(name, "no such word")))
    return [word for word in base.constants.words[name] if word in known or not takes_any]


def _at_modest_sizes(base: BaseRun, move: Move) -> Point | None:
    return replace(base.around, point=base.reference.modest).point_of([move])


def _guesses(value: Any, annotation: str, constants: Constants) -> list[Any]:
    """Returns values that are likely to be as valid as this one: of its sign, and on its side of 1."""
    if value is None:  # only an annotation tells a number that is off from a tensor that is left out
        kinds = set(re.findall(r"\w+", annotation)) & {
            "float",
            "int",
            "Tensor",
            "list",
            "tuple",
            "List",
            "Tuple",
        }
        value = 0.0 if kinds == {"float"} else 0 if kinds == {"int"} else None
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        near = [1, 5, 17, 2] if value <= 0 else [value + 1, max(value - 1, 1), 1, 2 * value]
        past = [size + 1 for size in (*constants.thresholds, *constants.tiles) if size < LARGEST_IN_PLACE]
        return list(dict.fromkeys([*near, *past[:1]]))
    if not isinstance(value, float) or not math.isfinite(value):
        return []
    if value == 0:
        return [SWITCHED_ON]
    guesses = (
        [value / 2] if value < 0 or value == 1 else [math.sqrt(value), value / 4 if value < 1 else 2 * value]
    )
    return [float(f"{guess:.2g}") for guess in guesses]


def _changes_the_result(base: BaseRun, move: Move) -> bool:
    before, after = base.reference.at(base.reference.modest), base.reference.at(_at_modest_sizes(base, move))
    if not (before and after) or after.work.is_random > before.work.is_random:
        return False
    return before.outputs.keys() == after.outputs.keys() and any(
        old.shape != new.shape or not torch.equal(old.nan_to_num(), new.nan_to_num())
        for old, new in zip(before.outputs.values(), after.outputs.values(), strict=True)
    )


def _reaches_both_sides(case: Case, name: str) -> bool:
    """Whether every kernel and reference is handed a param, or none is and it only shapes the inputs."""
    taken = [names_taken(resolve(target)) for target in _references(case)]
    references = [names is None or name in names for names in taken]
    return len({*references, *(_is_handed(call, name) for call in case.calls)}) == 1


def _is_handed(call: Call, name: str) -> bool:
    written = [call.args, call.kwargs, getattr(call.kernel, "template", None)]
    if any(name in words_in(text) for text in strings_in(written) if text.startswith("$")):
        return True
    if call.args is not None and not isinstance(call.kernel, Built):
        return False
    if isinstance(call.kernel, BareCuda):
        return True
    return name in _kernel_parameters(call) and name not in call.kwargs


def _shared_defaults(case: Case) -> dict[str, Parameter]:
    """Returns the parameters that have one and the same default in every kernel and reference."""
    if not case.reference or any(
        call.args is not None or isinstance(call.kernel, Built | BareCuda) for call in case.calls
    ):
        return {}
    first, *others = [
        *(_named(resolve(target)) for target in _references(case)),
        *map(_kernel_parameters, case.calls),
    ]
    return {
        name: parameter
        for name, parameter in first.items()
        if isinstance(parameter.default, bool | int | float | None)
        and all(name in other and other[name].default is not Parameter.empty for other in others)
        and all(repr(other[name].default) == repr(parameter.default) for other in others)
        and not any(name in call.kwargs for call in case.calls)
    }


def _references(case: Case) -> list[Target]:
    return list(filter(None, (case.reference, case.host_reference)))


def _kernel_parameters(call: Call) -> dict[str, Parameter]:
    kernel = import_kernel(call)
    return _named(signed_function(kernel)[0] if isinstance(call.kernel, BareTriton) else kernel)


def _named(function: Any) -> dict[str, Parameter]:
    return {each.name: each for each in parameters_of(function) or () if each.kind not in VARIADIC}
