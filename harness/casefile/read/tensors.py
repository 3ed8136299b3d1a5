"""Reading `inputs` and `outputs`."""

from dataclasses import replace
from typing import Any, Literal, get_args

from pydantic.fields import FieldInfo

from harness.case.inits import AMOUNT, COUNT, INIT_FIELDS, INITS, FromFunction, Init, Normal, inits_taking
from harness.case.roles import Role
from harness.case.schema import Case, Input, Layout, LayoutName, Output, ProbedLayout, Strides
from harness.case.spelling import nearest, suggest
from harness.case.values import Live, Target
from harness.casefile.read import values
from harness.casefile.read.scope import NumberKind, Scope, target
from harness.casefile.text.node import Node

_DATA_SUFFIXES = (".safetensors", ".npy", ".pt", ".pth")
_IGNORED_OUTPUT = ("null", "~", "None", "_")


def read_inputs(scope: Scope) -> dict[str, Input]:
    readers = {
        **_tensor_readers(scope),
        "layout": values.alternatives(_layout),
        "requires_grad": values.alternatives(values.flag),
        "optional": values.flag,
        "parameter": values.text,
        "exact": values.flag,
        "absent": values.flag,
        "sentinel": scope.number(NumberKind.REAL),
        "accepts": read_accepted,
    }
    inputs = {}
    for name, node in scope.inputs.items():
        with node.gathering():
            if node.value is None:
                match = nearest(name, scope.inputs.keys() - {name})
                advice = f"did you mean `{match}`?" if match else "give it a `shape`"
                raise node.problem(f"the op has no input `{name}` to remove", advice)
            fields = _drawn_fields(node, readers, required=[] if scope.is_open else ["shape"])
            inputs[name] = Input(**{"dtype": fields["init"].own_dtype, **fields})
    return inputs


def read_accepted(node: Node) -> list[Any]:
    names = [name for kind in get_args(ProbedLayout) for name in get_args(kind)]
    if not node.items:
        raise node.expected("at least one layout", "such as `[contiguous]`")
    return values.each(values.choice("a layout", names))(node)


def with_accepted_layouts(case: Case) -> Case:
    """Returns the case with each input that declares no layout in one that it accepts."""

    def placed(name: str, spec: Input) -> Input:
        named = [layout for layout in case.layouts_accepted(name) or () if layout != "permuted"]
        is_placed = not named or "contiguous" in named or "layout" in spec.model_fields_set
        return spec if is_placed else spec.replaced(layout=named[:1])

    return case.replaced(inputs={name: placed(name, spec) for name, spec in case.inputs.items()})


def output_entries(node: Node) -> list[tuple[str, Node] | None]:
    """Each returned value's name and settings, whichever way `outputs` is written."""
    entries: list[tuple[str, Node]] = []
    for item in node.items if node.value is not None else ():
        if isinstance(item.value, dict):
            entries += item.entries.items()
        elif isinstance(item.value, list):
            item.report("expected an output's name, found a list")
        else:
            entries.append((item.text or "null", replace(item, value=None, key=item.place)))
    return [None if name in _IGNORED_OUTPUT else (name, settings) for name, settings in entries]


def read_outputs(node: Node, scope: Scope, sources: list[str], gradients: bool) -> list[Any]:
    def source(item: Node) -> str:
        name = values.text(item).removeprefix("$")
        if name not in sources and not scope.is_open:
            raise item.problem(f"`from` names {item.shown}, which is not an input", suggest(name, sources))
        return name

    entries = output_entries(node)
    listed = [entry[0] for entry in entries if entry]

    readers = {
        **_tensor_readers(scope),
        "scaled_by": values.choice("another output", listed),
        "from": source,
        "compare": values.flag,
        "upstream": lambda item: _upstream(item, scope),
        "upstream_layout": values.alternatives(_layout),
    }
    outputs: list[tuple[str, Output] | None] = []
    seen = set()
    for entry in entries:
        if entry is None:
            outputs.append(None)
            continue
        name, settings = entry
        with settings.gathering():
            name = _gradient_name(name, settings, scope) if gradients else name
            if name in seen:
                settings.key_place.report(f"the output `{name}` is listed twice")
            seen.add(name)
            if "from" in settings.entries and "shape" in settings.entries:
                advice = "a result is in place or in a buffer"
                settings.report(f"`{name}` has both `from` and `shape`", advice)
            fields = _drawn_fields(settings, readers)
            if fields.get("scaled_by") == name:
                settings.entries["scaled_by"].report(f"`{name}` cannot hold its own scales")
            if "init" not in settings.entries:
                del fields["init"]
            outputs.append((name, Output(**fields)))
    return outputs


def _gradient_name(written: str, node: Node, scope: Scope) -> str:
    name = written.removeprefix(Role.GRADIENT.value)
    if name not in scope.inputs and not scope.is_open:
        advice = suggest(name, scope.inputs)
        node.key_place.report(f"`{written}` is not the gradient of an input", advice)
    return Role.GRADIENT.name_for(name)


def _init_readers(scope: Scope) -> dict[str, values.Reader[Any]]:
    def reader(field: FieldInfo) -> values.Reader[Any]:
        if field.annotation in (bool, str | None):
            return values.flag if field.annotation is bool else values.text
        marks = [mark for mark in field.metadata if mark in (AMOUNT, COUNT)]
        return scope.number(NumberKind(marks[0]) if marks else NumberKind.REAL)

    return {"init": _init, **{key: reader(field) for key, field in INIT_FIELDS.items()}, "path": _data_file}


def _tensor_readers(scope: Scope) -> dict[str, values.Reader[Any]]:
    shape = values.each(scope.number(NumberKind.AXES))
    return {"shape": shape, "dtype": scope.tensor_dtype, **_init_readers(scope)}


def _init(node: Node) -> Target:
    if isinstance(node.value, Live) or ":" in node.text or node.text.endswith(".py"):
        return target(node)
    return values.choice("an init or FILE.py:name", list(INITS))(node)


def _data_file(node: Node) -> str:
    path = values.existing_file(node)
    if path.suffix not in _DATA_SUFFIXES:
        raise node.expected(f"a file that ends in {', '.join(_DATA_SUFFIXES)}")
    return str(path)


def _drawn_fields(node: Node, readers: dict[str, Any], required: list[str] | None = None) -> dict[str, Any]:
    """Reads a tensor's fields, refusing settings that its init would silently ignore."""
    fields = values.fields(node, readers, required or ())
    init = fields.get("init", "normal")
    settings = {key: fields.pop(key) for key in INIT_FIELDS if key in fields}
    if init not in INITS:
        ignored = {key: value for key, value in settings.items() if value != INIT_FIELDS[key].default}
        return fields | {"init": FromFunction(init=init, ignored=ignored)}
    chosen = node.entries.get("init")
    for key in settings.keys() - INITS[init].model_fields.keys():
        del settings[key]
        setting = node.entries.get(key)
        # An op file's settings lapse when the case chooses another init.
        if setting and setting.place.source is node.place.source and (not chosen or "init" in fields):
            takers = " or ".join(f"`init: {name}`" for name in inits_taking(key))
            setting.key_place.report(f"`{key}` does nothing with `init: {init}`", f"it belongs to {takers}")
    if chosen and init == "file" and "path" not in node.entries:
        chosen.report("`init: file` needs `path`")
    return fields | {"init": INITS[init](**settings)}


def _upstream(node: Node, scope: Scope) -> Init | Literal[False]:
    if isinstance(node.value, dict):
        return _drawn_fields(node, _init_readers(scope))["init"]
    if values.is_flag(node):
        return Normal() if values.flag(node) else False
    return _upstream(replace(node, value={"init": node}), scope)


def _layout(node: Node) -> Layout:
    if not isinstance(node.value, dict):
        if isinstance(node.value, int):
            raise node.expected("a layout", "an order of axes is written `{order: [0, 2, 1]}`")
        name: Any = values.choice("a layout", get_args(LayoutName))(node)
        return name
    if "strides" in node.entries:
        readers: dict[str, values.Reader[Any]] = {
            "strides": values.each(values.whole(0)),
            "offset": values.whole(0),
        }
        return Strides(**{"strides": (), **values.fields(node, readers)})
    order = values.fields(node, {"order": values.each(values.whole(0))}, ["order"]).get("order", [])
    if sorted(order) != list(range(len(order))):
        written = node.entries.get("order", node)
        raise written.problem(f"`order` must list each of the axes 0 to {len(order) - 1}")
    return tuple(order)
