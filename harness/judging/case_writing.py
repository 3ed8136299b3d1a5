"""Describes a problem as a case: its sizes as dimensions, and its inputs' shapes as expressions of them."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml

from harness.dtypes import dtype_name
from harness.judging import sizing
from harness.judging.exams import Exam, Recipe
from harness.judging.instances import Source
from harness.judging.records import Importing, Settings, Sizes
from harness.judging.referee import refusal_of, sources_of
from harness.judging.syllabus import Syllabus
from harness.workers.machine import prepare_device
from harness.workers.worker_loop import settle_in

Group = tuple[str, ...]
_RESERVED = (
    "shape",
    "rng",
    "probe",
    "tensor",
    "reason",
    "dtype",
    "device",
    "upstream",
    "requires",
    "problem",
)
_HEAD = '''"""Written by `harness import`, for {case}."""

from pathlib import Path

from harness.judging.imported import Imported

HERE = Path(__file__).parent
problem = Imported({arguments})
'''


def serve(kind: str, channel: int, log: int) -> None:
    """Is sent what to import, and answers with the files' texts by path."""
    parent = settle_in(kind, channel, log)
    asked: Importing = parent.recv()
    try:
        parent.send(_files(asked, prepare_device(kind)))
    except Exception as error:
        parent.send(refusal_of(asked.problem, error))


@dataclass
class _Dimensions:
    names: dict[Group, str]  # in the case
    sizes: Sizes  # the problem's own, at the first point
    shapes: list[list[int | str]]

    def row(self, sizes: Sizes) -> dict[str, Any]:
        return {name: sizes[group[0]] for group, name in self.names.items()}

    def written(self, published: Sizes) -> str:
        """Returns the problem's sizes as Python, in terms of the dimensions."""
        named = {size: name for group, name in self.names.items() for size in group}
        changed = (size for size, value in self.sizes.items() if size in named or value != published[size])
        return "{" + ", ".join(f"{size!r}: {named.get(size, self.sizes[size])}" for size in changed) + "}"


def _files(asked: Importing, device: torch.device) -> dict[Path, str]:
    sources = sources_of(asked.problem, device)[0]
    syllabus, source = Syllabus(sources, device, Settings()), sources[0]
    exam = syllabus.open()
    tensors = {re.sub(r"\W+", "_", name): name for name in exam.instance.arguments}
    dimensions = _dimensions(source, dict(syllabus.main.sizes), {*tensors, *_RESERVED})
    signed = Exam(Recipe(source, syllabus.main.sizes, "redrawn"), device, 0).signed
    drawn = [name for name, own in tensors.items() if not _is_free(exam, own, signed)]
    stem = re.sub(r"\W+", "_", asked.out.stem)
    reference, kernel = (asked.out.with_name(f"{stem}_{role}.py") for role in ("reference", "kernel"))
    case = {
        "op": re.sub(r"\W+", "_", f"imported {asked.problem.name}"),  # never a name in the catalogue
        "kernel": f"{kernel.name}:kernel",
        "reference": f"{reference.name}:reference",
        "inputs": {
            name: {"shape": shape, "dtype": dtype_name(exam.tensors[own].dtype)}
            | ({"init": f"{reference.name}:draw_{name}"} if name in drawn else {})
            for (name, own), shape in zip(tensors.items(), dimensions.shapes, strict=True)
        },
        "shapes": _rows(sources, dimensions),
        "dims": {name: {"min": 1} for name in dimensions.names.values()},
        "dtypes": exam.prepared.point.dtype,
        "mutates": exam.instance.scratch,
        "accepts": ["contiguous"],
        "random": exam.prepared.point.case.random,
        "must_launch": asked.candidate is not None,
    }
    case = {key: value for key, value in case.items() if value} | {"backward": False}
    dims, sizes = list(dimensions.names.values()), dimensions.written(source.published)
    given = "{" + ", ".join(f"{own!r}: {name}" for name, own in tensors.items()) + "}"

    def module(role: str, **paths: Path | None) -> str:
        paths = {"problem": asked.problem.path, "workloads": asked.workloads, **paths}
        relative = {key: os.path.relpath(path, asked.out.parent) for key, path in paths.items() if path}
        arguments = ", ".join(f"{key}=HERE / {path!r}" for key, path in relative.items())
        function = _function(role, [*tensors, *dims], f"problem.{role}({given}, {sizes})")
        return _HEAD.format(case=stem, arguments=arguments) + function

    draws = (
        _function(
            f"draw_{name}",
            ["device", "rng", *dims],
            f"problem.drawn({tensors[name]!r}, {sizes}, device, rng)",
        )
        for name in drawn
    )
    return {
        asked.out: yaml.safe_dump(case, sort_keys=False, default_flow_style=None, allow_unicode=True),
        reference: module("reference") + "".join(draws),
        kernel: module("kernel", candidate=asked.candidate),
    }


def _function(name: str, parameters: list[str], returned: str) -> str:
    return f"\n\ndef {name}({', '.join(parameters)}):\n    return {returned}\n"


def _is_free(exam: Exam, name: str, signed: list[str]) -> bool:
    """Whether normal values would do: it may have both signs, and is neither sparse nor symmetric."""
    instance, tensor = exam.instance, exam.tensors[name]
    if name not in instance.unbounded or (name in instance.one_signed and name not in signed):
        return False
    is_symmetric = tensor.ndim > 1 and tensor.shape[-1] == tensor.shape[-2] and tensor.equal(tensor.mT)
    return bool((tensor == 0).float().mean() < 0.01) and not is_symmetric


def _dimensions(source: Source, sizes: Sizes, taken: set[str]) -> _Dimensions:
    """An axis must be a product of sizes, or one size times a number plus another. Others stay fixed."""
    usual = source.shapes(sizes)
    doubled = {
        group: source.shapes(sizes | dict.fromkeys(group, 2 * sizes[group[0]])) for group in source.groups
    }
    doubled = {
        group: shapes for group, shapes in doubled.items() if [*map(len, shapes)] == [*map(len, usual)]
    }
    names: dict[Group, str] = {}
    for group in doubled:
        name = re.sub(r"\W+", "_", group[0]).strip("_").replace("literal", "size")
        while name in (*taken, *names.values()):
            name += "_"
        names[group] = name

    def axis(tensor: int, index: int) -> int | str:
        size = usual[tensor][index]
        grown = {group: doubled[group][tensor][index] - size for group in names}
        if not (grown := {group: growth for group, growth in grown.items() if growth}):
            return size
        product = math.prod(sizes[group[0]] for group in grown)
        if all(growth == size for growth in grown.values()) and size % product == 0:
            return " * ".join(
                [*[str(size // product)] * (size != product), *(names[group] for group in grown)]
            )
        (group, growth), *others = grown.items()
        if not others and growth % product == 0:
            return f"{growth // product} * {names[group]} + {size - growth}".removeprefix("1 * ")
        raise _Irregular(*grown)

    while True:
        try:
            shapes = [
                [axis(tensor, index) for index in range(len(shape))] for tensor, shape in enumerate(usual)
            ]
            return _Dimensions(names, sizes, shapes)
        except _Irregular as irregular:
            names = {group: name for group, name in names.items() if group not in irregular.args}


class _Irregular(Exception):
    pass


def _rows(sources: list[Source], dimensions: _Dimensions) -> list[dict[str, Any]]:
    """Returns the first point's sizes, ragged ones, and the published ones for a GPU."""
    source, sizes = sources[0], dimensions.sizes
    free = [name for group in dimensions.names for name in group]
    rows = {}
    for other in (sizes, sizing.ragged(source, sizes), *(each.published for each in sources)):
        whole = sizes | {name: other[name] for name in free}
        if (work := source.work(whole)) and (row := dimensions.row(whole)):
            is_large = whole != sizes and sizing.USUAL.excess(work) > 4 * max(
                sizing.USUAL.excess(source.work(sizes)), 1
            )
            rows[str(row)] = row | ({"requires": "cuda"} if is_large else {})
    return list(rows.values())
