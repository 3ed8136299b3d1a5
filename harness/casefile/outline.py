"""An op's signature, for `harness ops` and `harness new`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.case.expression import GRAMMAR_WORDS, words_in
from harness.casefile.definitions import SourceSignature
from harness.casefile.read.op_files import read_op_file
from harness.casefile.read.tensors import output_entries
from harness.casefile.text.node import Node
from harness.casefile.text.problems import Problems
from harness.dtypes import DTYPES

_SCALAR_TYPES = {"float": 1.0, "int": 1, "bool": False}
_SCALAR_NAMES = {"eps": 1e-5, "epsilon": 1e-5, "alpha": 0.5, "scale": 0.5, "dim": -1, "axis": -1}
_PER_COLUMN = ("weight", "bias", "gamma", "beta", "w")


@dataclass(frozen=True)
class Outline:
    inputs: dict[str, list[str]]  # each one's shape, as written
    params: dict[str, Any]  # each one's first value
    outputs: list[str] = field(default_factory=list)
    description: str = ""
    dim_limits: dict[str, dict[str, Any]] = field(default_factory=dict)
    has_shapes: bool = False

    @property
    def dims(self) -> list[str]:
        axes = [axis for shape in self.inputs.values() for axis in shape]
        names = [word for axis in axes for word in sorted(words_in(axis)) if f"{word}(" not in axis]
        others = {*self.params, *GRAMMAR_WORDS, *DTYPES}
        return [name for name in dict.fromkeys(names) if name not in others]

    def signature(self) -> str:
        inputs = [f"{name}[{', '.join(shape)}]" for name, shape in self.inputs.items()]
        params = [f"{name}={value}" for name, value in self.params.items()]
        return f"({', '.join([*inputs, *params])}) -> {', '.join(self.outputs) or 'out'}"


def outline_of_file(path: Path) -> Outline:
    problems = Problems()
    op: dict[str, Node] = {}
    with problems.gathering():
        op = read_op_file(path, problems).entries
    problems.raise_any()

    def table(key: str) -> dict[str, Node]:
        return op[key].entries if key in op else {}

    shapes = {name: node.entries.get("shape") for name, node in table("inputs").items()}
    return Outline(
        inputs={name: [axis.text for axis in shape.items] if shape else [] for name, shape in shapes.items()},
        params={name: item.plain() for name, node in table("params").items() for item in node.items[:1]},
        outputs=[entry[0] for entry in output_entries(op["outputs"]) if entry] if "outputs" in op else [],
        description=op["description"].text.strip() if "description" in op else "",
        dim_limits={name: node.plain() or {} for name, node in table("dims").items()},
        has_shapes="shapes" in op,
    )


def outline_of_reference(signature: SourceSignature) -> Outline:
    """Guesses inputs and params: a parameter is a tensor unless its default, type or name is a scalar's."""
    inputs: dict[str, list[str]] = {}
    params: dict[str, Any] = {}
    for parameter in signature.parameters:
        name = parameter.name
        if not parameter.required:
            if isinstance(parameter.default, int | float | str):
                params[name] = parameter.default
        elif name in _SCALAR_NAMES and "Tensor" not in parameter.annotation:
            params[name] = _SCALAR_NAMES[name]
        elif parameter.annotation in _SCALAR_TYPES:
            params[name] = _SCALAR_TYPES[parameter.annotation]
        elif name not in ("dtype", "device"):
            inputs[name] = ["hidden"] if inputs and name in _PER_COLUMN else ["rows", "hidden"]
    return Outline(inputs, params)
