"""One point written back as a case file."""

import os
from pathlib import Path
from typing import Any

import yaml

from harness.case.inits import Draw
from harness.case.point import Point
from harness.case.roles import Role
from harness.case.schema import Case, KnownFailure, Layout, Match, Output, Requires, Strides
from harness.case.values import Model, map_strings
from harness.casefile.read.checks import why_idle, without_run_time_keys
from harness.casefile.read.op_files import read_op_file
from harness.casefile.text.node import Node
from harness.casefile.text.parse import scalar_value
from harness.casefile.text.problems import Problems
from harness.casefile.uses import unused_names
from harness.ops.catalogue import NEVER_A_LABEL, op_path

_FUNCTION_KEYS = ("kernel", "build", "triton", "reference", "host_reference", "setup", "canonicalize")
_PATH_KEYS = (*_FUNCTION_KEYS, "cuda", "init", "path")


class Quoted(str):
    """A string for user code, which must not be read back as a flag, a number or arithmetic."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        quoted = isinstance(text, Quoted) or scalar_value(text) != text
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style='"' if quoted else None)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def dump_point(point: Point, directory: str | Path) -> str:
    """A case of this point alone, with paths relative to `directory`.

    A case has no seed and no probe, so a comment gives those. Names that nothing reads any more are left out.
    """
    case = _narrowed(point)
    document = _CaseWriter(Path(directory).resolve()).model(case)
    document = {key: document.pop(key) for key in ("name", "op")} | document
    if case.is_held_to_itself:
        document["reference"] = None
    if case.op in NEVER_A_LABEL:
        _cancel(read_op_file(op_path(case.op), Problems()), document)
    header = f"# {point.id}\n# Run it with --seed {point.seed}{' --probe' if point.probe else ''}\n"
    return header + dump_document(document)


def dump_document(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def written_layout(layout: Layout) -> Any:
    if isinstance(layout, Strides):
        return layout.model_dump(mode="json", exclude_defaults=True)
    return {"order": list(layout)} if isinstance(layout, tuple) else layout


def _narrowed(point: Point) -> Case:
    inputs = {
        name: spec.replaced(
            layout=[point.layouts.get(name, "contiguous")],
            requires_grad=[point.requires_grad[name]] if name in point.requires_grad else None,
            optional=False,
            absent=name in point.absent,
        )
        for name, spec in point.case.inputs.items()
    }

    def laid_out(name: str, spec: Output) -> Output:
        layout = point.layouts.get(Role.UPSTREAM.name_for(name), "contiguous")
        return spec.replaced(upstream_layout=[layout if layout in spec.upstream_layout else "contiguous"])

    def applies(match: Match) -> bool:
        return point.matches(without_run_time_keys(match))

    # A param that the row sets keeps its place in the id.
    labelled = dict(point.labels)
    row = {**point.dims, **{name: value for name, value in point.params.items() if name in labelled}}
    case = point.case.replaced(
        inputs=inputs,
        outputs=[each and (each[0], laid_out(*each)) for each in point.case.outputs],
        shapes=[{name: [value] for name, value in row.items()}],
        params={name: [value] for name, value in point.params.items()},
        dtypes=[point.dtype],
        dims={name: limits for name, limits in point.case.dims.items() if name in point.dims},
        domains={},
        requires=point.requires,
        seeds=1,
        exclude=[],
        known_failures=[known for known in point.case.known_failures if applies(known.match)],
    )
    keys = {key for key, value in case if value is not None}
    tiers = [tier for tier in case.tolerances if applies(tier.when) and not why_idle(tier, case, keys)]
    case = case.replaced(tolerances=tiers)
    for name in unused_names(case):
        for table in (case.shapes[0], case.params, case.dims):
            table.pop(name, None)
    return case


class _CaseWriter:
    """The inverse of the readers."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def model(self, model: Model) -> dict[str, Any]:
        if isinstance(model, Draw):
            keys = model.as_written() or {"init": "normal"}
            return {key: self.field(key, value) for key, value in keys.items()}
        written = {
            field.alias or key: self.field(key, getattr(model, key))
            for key, field in type(model).model_fields.items()
            if getattr(model, key) != field.default or (key == "shape" and not isinstance(model, Output))
        }
        if isinstance(model, KnownFailure):
            return written.pop("match") | written
        return written.pop("init", {}) | written

    def field(self, key: str, value: Any) -> Any:
        if key in _PATH_KEYS and isinstance(value, str) and Path(value).is_absolute():
            return os.path.relpath(value, self.directory)
        if isinstance(value, Requires):
            return value.as_written()
        if key in ("params", "when", "match"):
            return _choices(value)
        if key == "shapes":
            return [_choices(row) for row in value]
        if key in ("args", "kwargs", "template"):
            return map_strings(value, Quoted)
        if key in ("layout", "upstream_layout"):
            return list(map(written_layout, value))
        if key == "outputs":
            return [output and {output[0]: self.model(output[1])} for output in value]
        if isinstance(value, dict):
            return {name: self.model(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.field("", item) for item in value]
        return self.model(value) if isinstance(value, Model) else value


def _choices(table: dict[str, list[Any]]) -> dict[str, Any]:
    def one(value: Any) -> Any:
        if isinstance(value, str) and (value.startswith("$") or isinstance(scalar_value(value), int | float)):
            return f"${value!r}"
        wrapped = value is None or isinstance(value, tuple | list | dict)
        return {"value": map_strings(value, Quoted)} if wrapped else map_strings(value, Quoted)

    return {
        name: one(listed[0]) if len(listed) == 1 else list(map(one, listed)) for name, listed in table.items()
    }


def _cancel(op: Node, document: dict[str, Any]) -> None:
    """Writes null over whatever the op file would bring back."""
    for key, node in op.entries.items():
        if key not in document and key != "description":
            document[key] = None
        elif isinstance(document.get(key), dict):
            _cancel(node, document[key])
