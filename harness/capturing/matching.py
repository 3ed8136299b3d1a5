"""Finds the catalogue's ops that give a captured case's recorded results, and offers them as a reference."""

import itertools
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Any

import torch

from harness.calling.nesting import by_position
from harness.calling.signatures import parameters_of
from harness.calling.targets import resolve
from harness.capturing.journal import Entry, Settings, note
from harness.case.expand import expand
from harness.case.inits import INITS
from harness.case.point import Point
from harness.case.values import strings_in
from harness.casefile.load import load_cases
from harness.casefile.outline import outline_of_file
from harness.casefile.read.op_files import read_op_file
from harness.casefile.text.problems import Problems
from harness.dtypes import FLOATS, dtype_name
from harness.inputs.assemble import assemble
from harness.ops.catalogue import op_names, op_path
from harness.results.files import replacing

MOST_INPUTS = 6
MOST_SETTINGS = 48  # of an op's params, for one choice of inputs
MOST_TRIES = 400  # for one case and op
LEAST_TOLERANCE = 2e-5
_USUAL: dict[str, list[Any]] = {
    "eps": [1e-5, 1e-6],
    "approximate": ["tanh", "none"],
    "reduction": ["mean", "sum", "none"],
}
Source = tuple[str, Any]  # how an argument is written, and its value


@dataclass(frozen=True)
class Op:
    name: str
    target: str
    shapes: dict[str, list[str]]
    integers: set[str]
    defaults: dict[str, Any]  # of the reference's other parameters


@dataclass(frozen=True)
class Match:
    op: Op
    arguments: dict[str, str]  # as written
    position: int | None  # among the op's results, if it has several
    error: float

    @property
    def source(self) -> str:
        listed = ", ".join(f"{name}={written}" for name, written in self.arguments.items())
        index = "" if self.position is None else f"[{self.position}]"
        return f"{self.op.target.replace(':', '.')}({listed}){index}"


def suggest_for_all(settings: Settings) -> None:
    for recorded in sorted(settings.scratch.glob("*.pt")):
        path = settings.out / f"{recorded.stem}.yaml"
        if path.exists() and (ops := suggest(path, torch.load(recorded, weights_only=True))):
            note(settings, Entry(kind="suggested", case=recorded.stem, text=ops))


def suggest(path: Path, results: Mapping[str, torch.Tensor | None]) -> str:
    """Writes a reference beside the case, and a comment in it. Returns the names of the ops that it calls."""
    point = next(expand(load_cases([path])[0]))
    names = assemble(point, torch.device("cpu")).names
    inputs = {name: _widened(names[name]) for name in point.case.inputs}
    if len(inputs) > MOST_INPUTS:
        return ""
    matches = {
        name: min(_matches(point, inputs, each), key=lambda match: _rank(match, inputs), default=None)
        for name, each in results.items()
        if each is not None
    }
    found = {name: match for name, match in matches.items() if match}
    used = {written for match in found.values() for written in match.arguments.values()}
    if not found or any(each.is_floating_point() and name not in used for name, each in inputs.items()):
        return ""
    ops = " and ".join(dict.fromkeys(match.op.name for match in found.values()))
    reference = path.with_name(f"{path.stem}_reference.py")
    _write_reference(reference, point, found, results)
    comment = (
        f"# The recorded {', '.join(found)} matched the catalogue's {ops}. To check the forward maths too:\n"
    )
    if others := [name for name in matches if name not in found]:
        comment += f"# give {', '.join(others)} `compare: false` under `outputs`, and uncomment this.\n"
    text = path.read_text(encoding="utf-8")
    with replacing(path) as file:
        file.write(f"{text}{comment}# reference: {reference.name}:reference\n")
    return ops


def _write_reference(
    path: Path, point: Point, found: Mapping[str, Match], results: Mapping[str, torch.Tensor | None]
) -> None:
    def source(name: str) -> str:
        if name not in found or (result := results[name]) is None:
            return "None"
        return (
            f"{found[name].source}.to({'dtype' if dtype_name(result.dtype) == point.dtype else result.dtype})"
        )

    used = {written for match in found.values() for written in match.arguments.values()}
    parameters = [*point.case.inputs, *(name for name in point.params if name in used), "dtype"]
    modules = sorted({"torch", *(match.op.target.partition(":")[0] for match in found.values())})
    lines = [*(f"import {module}" for module in modules), "", "", f"def reference({', '.join(parameters)}):"]
    with replacing(path) as file:
        file.write("\n".join([*lines, f"    return {', '.join(map(source, results))}", ""]))


def _rank(match: Match, inputs: Mapping[str, torch.Tensor]) -> tuple[int, int, float]:
    """At a weight of ones a simpler op matches too, and so does a larger one with a part left out."""
    written = list(match.arguments.values())
    return -sum(each in inputs for each in written), written.count("None"), match.error


def _matches(point: Point, inputs: Mapping[str, torch.Tensor], result: torch.Tensor) -> Iterator[Match]:
    if (
        dtype_name(result.dtype) not in FLOATS
        or not result.double().isfinite().all()
        or not result.double().any()
    ):
        return
    tolerance = max(
        *(FLOATS[name].eps for name in (point.dtype, dtype_name(result.dtype)) if name in FLOATS),
        LEAST_TOLERANCE,
    )
    result = result.double()
    for op in _catalogue():
        tries = (tensors | settings for tensors in _placings(op, inputs) for settings in _settings(op, point))
        for arguments in itertools.islice(tries, MOST_TRIES):
            outputs = _outputs(op, arguments)
            errors = {
                position: ((each.double() - result).norm() / result.norm()).item()
                for position, each in enumerate(outputs)
                if isinstance(each, torch.Tensor) and each.shape == result.shape and each.is_floating_point()
            }
            if close := [position for position, error in errors.items() if error <= tolerance]:
                written = {name: source for name, (source, _) in arguments.items()}
                yield Match(op, written, close[0] if len(outputs) > 1 else None, errors[close[0]])
                break


def _outputs(op: Op, arguments: Mapping[str, Source]) -> list[Any]:
    values = {name: each.clone() if torch.is_tensor(each) else each for name, (_, each) in arguments.items()}
    try:
        return by_position(resolve(op.target)(**values))
    except Exception:  # most guesses make no sense to the op
        return []


def _placings(op: Op, inputs: Mapping[str, torch.Tensor]) -> Iterator[dict[str, Source]]:
    """Yields each way to give the op the inputs that fits its shapes. Its last may be left out."""
    for count in (len(op.shapes), len(op.shapes) - 1):
        for chosen in itertools.permutations(inputs, count) if count else ():
            pairs = list(zip(op.shapes, chosen, strict=False))
            sizes: dict[str, int] = {}
            if all(
                (own in op.integers) != inputs[name].is_floating_point()
                and _fits(op.shapes[own], inputs[name].shape, sizes)
                for own, name in pairs
            ):
                yield dict.fromkeys(op.shapes, ("None", None)) | {
                    own: (name, inputs[name]) for own, name in pairs
                }


def _fits(axes: Sequence[str], shape: Sequence[int], sizes: dict[str, int]) -> bool:
    """Whether the last axes agree with the sizes so far. An op may take more in front, or fewer."""
    pairs = zip(reversed(axes), reversed(shape), strict=False)
    return all(sizes.setdefault(axis, size) == size for axis, size in pairs)


def _settings(op: Op, point: Point) -> Iterator[dict[str, Source]]:
    """Yields values for the op's params: the call's own before the usual ones."""
    words = [
        (repr(word), word) for word in strings_in([point.case.args, point.case.kwargs]) if word[:1] != "$"
    ]

    def choices(name: str, default: Any) -> list[Source]:
        if type(default) in (bool, int, float, type(None)) and name in point.params:
            return [(name, point.params[name])]
        kind = float if default is None else type(default)
        own = [(key, value) for key, value in point.params.items() if type(value) is kind]
        usual = [default, not default] if kind is bool else [default, *_USUAL.get(name, [])]
        others = [("dtype" if name == "dtype" else repr(each), each) for each in dict.fromkeys(usual)]
        given = words if kind is str else own
        is_off = not default and kind is not str  # a switch that the call does not name is likely off
        return [*others, *given] if is_off else [*given, *others]

    options = [choices(name, default) for name, default in op.defaults.items()]
    for chosen in itertools.islice(itertools.product(*options), MOST_SETTINGS):
        yield dict(zip(op.defaults, chosen, strict=True))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if dtype_name(tensor.dtype) in FLOATS and tensor.itemsize < 4 else tensor


@cache
def _catalogue() -> list[Op]:
    ops = []
    for name in op_names():
        keys, outline = read_op_file(op_path(name), Problems()).entries, outline_of_file(op_path(name))
        if "reference" not in keys or keys.keys() & {"random", "canonicalize"}:
            continue
        target, specs = (
            keys["reference"].text,
            {name: node.plain() for name, node in keys["inputs"].entries.items()},
        )
        known = {"dtype": torch.float32, **outline.params}
        taken = {
            each.name: known.get(each.name, each.default) for each in parameters_of(resolve(target)) or ()
        }
        defaults = {key: value for key, value in taken.items() if key not in outline.inputs}
        is_spelt = all(
            isinstance(each, bool | int | float | str | torch.dtype | None) for each in defaults.values()
        )
        if (
            is_spelt
            and ":" in target
            and outline.inputs.keys() <= taken.keys()
            and Parameter.empty not in defaults.values()
        ):
            integers = {key for key, spec in specs.items() if _holds_integers(spec)}
            ops.append(Op(name, target, outline.inputs, integers, defaults))
    return ops


def _holds_integers(spec: Mapping[str, Any]) -> bool:
    init = INITS.get(spec.get("init", "normal"))
    dtype = str(spec.get("dtype") or (init and init.own_dtype))
    return "int" in dtype or dtype == "bool"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    suggest_for_all(Settings.model_validate_json(sys.argv[1]))
