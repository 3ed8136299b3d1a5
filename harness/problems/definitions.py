"""A flashinfer-bench or SOL-ExecBench problem: a definition and its workloads."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from harness.case.expression import ExpressionError, evaluate
from harness.errors import UsageError
from harness.problems.files import parse_json, parse_python, read_text, validated, written_out

Dtype = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1",
    "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "bool",
]  # fmt: skip
MOST_FOLDERS_UP = 4  # from a definition to the root of its data set


class Constant(BaseModel):
    type: Literal["const"]
    value: NonNegativeInt


class Variable(BaseModel):
    type: Literal["var"]


class Derived(BaseModel):
    type: Literal["expr"]
    expression: str


class TensorSpec(BaseModel):
    shape: list[str] | None  # None for a Python scalar
    dtype: Dtype
    description: str | None = None


class Definition(BaseModel):
    name: str
    op_type: str | None = None
    axes: dict[str, Annotated[Constant | Variable | Derived, Field(discriminator="type")]]
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec] = Field(min_length=1)
    reference: str
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None


class Drawn(BaseModel):
    type: Literal["random", "custom"]


class Scalar(BaseModel):
    type: Literal["scalar"]
    value: bool | int | float


class Stored(BaseModel):
    type: Literal["safetensors"]
    path: str
    tensor_key: str


class Workload(BaseModel):
    axes: dict[str, NonNegativeInt]
    inputs: dict[str, Annotated[Drawn | Scalar | Stored, Field(discriminator="type")]]
    draws_by_name: bool = False  # as SOL-ExecBench does


@dataclass(frozen=True)
class DefinedProblem:
    path: Path
    definition: Definition
    workloads: list[Workload]
    reference_file: Path

    @property
    def name(self) -> str:
        return self.definition.name

    def axes_at(self, variables: Mapping[str, int]) -> dict[str, int]:
        axes = self.definition.axes
        known = {name: axis.value for name, axis in axes.items() if isinstance(axis, Constant)} | {
            **variables
        }
        for name, axis in axes.items():
            if isinstance(axis, Derived):
                try:
                    known[name] = int(evaluate(axis.expression, known))
                except ExpressionError as error:
                    raise UsageError(f"{self.path}: axes.{name}.expression: {error}") from None
        return known

    def allows(self, variables: Mapping[str, int]) -> bool:
        """Whether the constraints that are about axes alone hold."""
        for constraint in self.definition.constraints or ():
            with suppress(ExpressionError):
                if not evaluate(constraint, self.axes_at(variables)):
                    return False
        return True

    def stored_file(self, stored: Stored) -> Path | None:
        """Finds a blob. Its path starts at the data set's root, or at some folder above that."""
        parts = Path(stored.path).parts
        tails = [Path(*parts[start:]) for start in range(len(parts))]
        roots = self.path.parents[:MOST_FOLDERS_UP]
        return next((root / tail for tail in tails for root in roots if (root / tail).is_file()), None)


def read_defined_problem(path: Path, workloads: Path | None) -> DefinedProblem:
    definition = validated(Definition, parse_json(read_text(path), path), path)
    for side, specs in (("inputs", definition.inputs), ("outputs", definition.outputs)):
        for name, spec in specs.items():
            for axis in spec.shape or ():
                if axis not in definition.axes and not axis.isdecimal():
                    raise UsageError(f"{path}: {side}.{name}.shape: there is no axis `{axis}`")
    tree = parse_python(definition.reference, f"{path}: reference")
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    for function in filter(None, ("run", definition.custom_inputs_entrypoint)):
        if function not in functions:
            raise UsageError(f"{path}: reference: it defines no function `{function}`")
    files = [workloads] if workloads else _workload_files(path.absolute(), definition.name)
    found = [workload for file in files for workload in _workloads_in(file, definition)]
    if not found:
        where = workloads or "workload.jsonl beside it, or in a `workloads` folder above it"
        raise UsageError(f"{path}: there is no workload for `{definition.name}` in {where}; see --workloads")
    file = written_out({"reference.py": definition.reference}) / "reference.py"
    problem = DefinedProblem(path.absolute(), definition, found, file)
    problem.axes_at(found[0].axes)
    return problem


def _workload_files(path: Path, name: str) -> list[Path]:
    for beside in (path.with_name("workload.jsonl"), path.with_suffix(".jsonl")):
        if beside.is_file():
            return [beside]
    for root in path.parents[:MOST_FOLDERS_UP]:
        if files := sorted(root.glob("workloads/**/*.jsonl")):
            return [file for file in files if file.stem == name] or files
    return []


def _workloads_in(file: Path, definition: Definition) -> Iterator[Workload]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not line.strip():
            continue
        data: Any = parse_json(line, file, number)
        is_wrapped = isinstance(data, dict) and "workload" in data  # as flashinfer-bench's are
        if is_wrapped and data.get("definition") != definition.name:
            continue
        workload = validated(Workload, data["workload"] if is_wrapped else data, f"{file}:{number}")
        if mismatch := next(_mismatches(workload, definition), None):
            raise UsageError(f"{file}:{number}: {mismatch}")
        variables = {name: workload.axes[name] for name in _variables(definition)}
        yield Workload(axes=variables, inputs=workload.inputs, draws_by_name=not is_wrapped)


def _variables(definition: Definition) -> list[str]:
    return [name for name, axis in definition.axes.items() if isinstance(axis, Variable)]


def _mismatches(workload: Workload, definition: Definition) -> Iterator[str]:
    for name in _variables(definition):
        if name not in workload.axes:
            yield f"axes: `{name}` has no value"
    for name, source in workload.inputs.items():
        if name not in definition.inputs:
            yield f"inputs: the definition has no input `{name}`"
        if source.type == "custom" and not definition.custom_inputs_entrypoint:
            yield f"inputs.{name}: it is `custom`, and the definition has no `custom_inputs_entrypoint`"
