"""A definition's reference and inputs, at one of its workloads or at other sizes."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from harness.backends.pose import cuda_redirected
from harness.calling.pairing import is_blank
from harness.calling.targets import resolve
from harness.case.inits import FromFile, Init, Normal, Ones, RandInt, Softmax, Uniform, Xavier, Zeros
from harness.case.point import Origin, Point
from harness.case.schema import Case
from harness.dtypes import DTYPES, dtype_name
from harness.errors import UsageError
from harness.inputs.assemble import TORCH_DTYPES, seed_torch
from harness.inputs.draw import draw
from harness.inputs.files import read_tensor
from harness.inputs.value_edits import looks_like_rand
from harness.judging.instances import Calling, Instance, OutputSpec, Slot, Source, Tensors, by_output
from harness.judging.records import Sizes
from harness.judging.sizing import USUAL
from harness.judging.work import Work
from harness.problems.definitions import DefinedProblem, Derived, Scalar, Stored, TensorSpec, Workload

_PACKED = "float4_e2m1fn_x2"
# What SOL-ExecBench takes an input of such a name to hold.
_BY_NAME: dict[str, Init] = {
    r"(.*_|.*layer)?norm\d*_weight": Ones(),
    r"(.*_|.*layer)?norm\d*_bias": Zeros(),
    r"(x|text|aspect_ratio|drop|attention)_mask": RandInt(),
    r"(rope_)?(cos|sin)(_cached)?": Uniform(low=-1, high=1),
    r"(.*_)?(r?std|var|variance)\d*": Uniform(low=0.1, high=3),
    r"A|A_cumsum": Uniform(low=-1, high=-0.001),
    r"A_log": Uniform(low=-5, high=-1),
    r"g": Uniform(low=-5, high=0),
    r"(attn|attention|routing)_weights": Softmax(),
}
_MATRIX = r"weight\d*|.*_(weights?|projs?|weight_matrix)\d*"


def dtype_of(spec: TensorSpec) -> str:
    return _PACKED if spec.dtype.startswith("float4") else spec.dtype


def workload_sources(problem: DefinedProblem, device: torch.device) -> tuple[list[Source], list[str]]:
    """Returns the workloads from the smallest up, but with the largest that needs no shrinking first."""
    missing = {
        index: stored.path
        for index, workload in enumerate(problem.workloads)
        for stored in workload.inputs.values()
        if isinstance(stored, Stored) and not problem.stored_file(stored)
    }
    usable = [each for index, each in enumerate(problem.workloads) if index not in missing]
    example = next(iter(missing.values()), "")
    if not usable:
        raise UsageError(f"{problem.path}: every workload needs a file that is not there, such as {example}")
    sources = sorted((WorkloadSource(problem, each, device) for each in usable), key=WorkloadSource.elements)
    first = next(
        (each for each in reversed(sources) if USUAL.excess(each.work(each.published)) <= 1), sources[0]
    )
    notes = [f"{len(missing)} workloads are left out for files that are not there, such as {example}"]
    return [first, *(each for each in sources if each is not first)], notes if missing else []


class WorkloadSource:
    def __init__(self, problem: DefinedProblem, workload: Workload, device: torch.device) -> None:
        self.problem, self.workload, self._device = problem, workload, device
        self._definition = problem.definition
        self.published = dict(workload.axes)
        given = workload.inputs.values()
        self.scalars: tuple[object, ...] = tuple(each.value for each in given if isinstance(each, Scalar))
        self.constructor_sizes: set[str] = set()
        # Stored values, such as offsets, hold only at their own sizes.
        is_fixed = any(isinstance(each, Stored) for each in given)
        self.groups: list[tuple[str, ...]] = [] if is_fixed else [(name,) for name in workload.axes]

    def elements(self) -> int:
        return math.prod(self.published.values())

    def work(self, sizes: Sizes) -> Work | None:
        """Counts only the tensors whose shapes vary. A constant axis is never changed."""
        if not self.problem.allows(sizes):
            return None
        axes, definition = self.problem.axes_at(sizes), self._definition
        varying = {*sizes, *(name for name, axis in definition.axes.items() if isinstance(axis, Derived))}
        specs = [*definition.inputs.values(), *definition.outputs.values()]
        shapes = [self.shape(each, axes) for each in specs if varying.intersection(each.shape or ())]
        # Rows are long here, so a few of them already fill the usual budget.
        return Work(largest=max(map(math.prod, shapes), default=0) // 4)

    def shape(self, spec: TensorSpec, axes: Mapping[str, int]) -> tuple[int, ...]:
        shape = [axes[axis] if axis in axes else int(axis) for axis in spec.shape or ()]
        if shape and dtype_of(spec) == _PACKED:
            shape[-1] //= 2
        return tuple(shape)

    def shapes(self, sizes: Sizes) -> list[tuple[int, ...]]:
        axes = self.problem.axes_at(sizes)
        return [self.shape(each, axes) for each in self._definition.inputs.values() if each.shape is not None]

    def init(self, name: str) -> Init:
        """Returns how an input that the workload calls `random` is drawn."""
        spec = self._definition.inputs[name]
        number = DTYPES[dtype_of(spec)]
        if spec.dtype == "bool":
            return RandInt()
        if "int" in spec.dtype:
            return RandInt(low=-128, high=128) if number.bits == 8 else RandInt(low=-1024, high=1024)
        if name == "probs" and self._definition.op_type == "sampling":
            return Softmax()
        if not (self.workload.draws_by_name and number.is_arithmetic and spec.shape):
            return Normal()
        if re.search(r"(?is)(?=.*softmax).*output", spec.description or ""):
            return Softmax()
        named = (init for pattern, init in _BY_NAME.items() if re.fullmatch(pattern, name))
        return next(named, Xavier() if len(spec.shape) > 1 and re.fullmatch(_MATRIX, name) else Normal())

    def instance(self, sizes: Sizes, seed: int) -> Instance:
        axes, definition = self.problem.axes_at(sizes), self._definition
        custom = self.custom(axes, seed)
        values = {name: self._value(name, axes, custom, seed) for name in definition.inputs}
        # A result may have an input's name, and is compared beside it.
        labels = {name: name + "_" * (name in (*definition.outputs, "dtype", "device")) for name in values}
        tensors = {labels[name]: each for name, each in values.items() if isinstance(each, torch.Tensor)}
        template = [Slot(labels[name]) if labels[name] in tensors else each for name, each in values.items()]
        calling = Calling(template, self.outputs(axes))
        drawn = {labels[name]: self.init(name) for name in values if self.kind_of(name) == "random"}
        floats = [name for name, each in tensors.items() if DTYPES[dtype_name(each.dtype)].is_arithmetic]
        made = [labels[name] for name in custom if self.kind_of(name) == "custom" and labels[name] in floats]
        one_signed = [name for name in made if looks_like_rand(tensors[name])]
        return Instance(
            sizes,
            calling,
            tensors,
            lambda given: self.reference(calling, given),
            one_signed,
            unbounded=[name for name in floats if type(drawn.get(name)) is Normal or name in one_signed],
            blank=[
                name
                for name in floats
                if isinstance(drawn.get(name), Ones | Zeros)
                or (name in made and re.search("weight|bias", name) and is_blank(tensors[name]))
            ],
        )

    def kind_of(self, name: str) -> str:
        return self.workload.inputs[name].type if name in self.workload.inputs else "random"

    def outputs(self, axes: Mapping[str, int]) -> dict[str, OutputSpec]:
        return {
            name: OutputSpec(self.shape(spec, axes), TORCH_DTYPES[dtype_of(spec)])
            for name, spec in self._definition.outputs.items()
        }

    def reference(self, calling: Calling, tensors: Tensors) -> dict[str, Any]:
        with torch.no_grad():
            results = by_output(self._run(*calling.filled(tensors)), calling.outputs, self._device)
        if results.keys() != calling.outputs.keys():
            found = f"returns {len(results)} values, and `outputs` lists {len(calling.outputs)}"
            raise UsageError(f"{self.problem.path}: reference: `run` {found}")
        # A solution is held to the dtypes that are declared.
        return {
            name: each.to(calling.outputs[name].dtype)
            if each.is_floating_point() and each.itemsize > 1
            else each
            for name, each in results.items()
        }

    def custom(self, axes: Mapping[str, int], seed: int) -> Mapping[str, Any]:
        inputs = self.workload.inputs
        if not any(each.type == "custom" for each in inputs.values()):
            return {}
        scalars = {name: each.value for name, each in inputs.items() if isinstance(each, Scalar)}
        with cuda_redirected(self._device):
            make = resolve(f"{self.problem.reference_file}:{self._definition.custom_inputs_entrypoint}")
            seed_torch(seed, self._device)
            return make({**axes, **scalars}, self._device)

    @cached_property
    def _run(self) -> Any:
        return resolve(f"{self.problem.reference_file}:run")

    def _value(self, name: str, axes: Mapping[str, int], custom: Mapping[str, Any], seed: int) -> Any:
        spec, given = self._definition.inputs[name], self.workload.inputs.get(name)
        shape, dtype = self.shape(spec, axes), TORCH_DTYPES[dtype_of(spec)]
        if isinstance(given, Scalar):
            return given.value
        if isinstance(given, Stored):
            file = self.problem.stored_file(given)
            stored = read_tensor(FromFile(path=str(file), key=given.tensor_key))
            if (tuple(stored.shape), stored.dtype) != (shape, dtype):
                found = f"{list(stored.shape)} {dtype_name(stored.dtype)}, not {list(shape)} {spec.dtype}"
                raise UsageError(f"{file}: `{given.tensor_key}` is {found}")
            return stored.to(self._device)
        if self.kind_of(name) == "custom":
            if name not in custom:
                raise UsageError(f"{self.problem.path}: custom_inputs_entrypoint: it returns no `{name}`")
            value = custom[name]
            return value.detach().to(self._device) if isinstance(value, torch.Tensor) else value
        if self.workload.draws_by_name and _is_causal_mask(name, spec, shape):
            return torch.full(shape, torch.finfo(dtype).min, dtype=dtype, device=self._device).triu(1)
        case = Case(name=self.problem.name, op=self.problem.name, kernel="", inputs={})
        point = Point(
            case, Origin(self.problem.path, 1), dtype_of(spec), {}, {}, seed if spec.shape is not None else 0
        )
        values = draw(name, self.init(name), shape, dtype, point, self._device)
        return values.item() if spec.shape is None else values


def _is_causal_mask(name: str, spec: TensorSpec, shape: tuple[int, ...]) -> bool:
    is_square = len(shape) > 1 and shape[-1] == shape[-2] and DTYPES[dtype_of(spec)].is_arithmetic
    is_described = re.search(r"(?is)(?=.*causal).*attention mask", spec.description or "")
    return is_square and bool(name in ("attention_mask", "causal_mask") or is_described)
