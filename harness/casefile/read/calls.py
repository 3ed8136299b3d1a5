"""Reading a kernel and how it is called: the case's own, `same_as` and `backward`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from harness.case.expression import words_in
from harness.case.roles import Role, owner_of
from harness.case.schema import BareCuda, BareTriton, Built, Call
from harness.case.spelling import nearest, suggest
from harness.casefile.definitions import cuda_names, signature_of
from harness.casefile.read import values
from harness.casefile.read.scope import NumberKind, Scope, target
from harness.casefile.read.tensors import output_entries, read_outputs
from harness.casefile.text.node import Node

CALL_KEYS = ("kernel", "args", "kwargs", "outputs", "mutates")
_DEFAULT_OUTPUTS = ("out", *(f"out{index}" for index in range(16)))


def forward_outputs(scope: Scope) -> list[str]:
    return list(scope.outputs or _DEFAULT_OUTPUTS)


def read_call(node: Node, scope: Scope, backward: bool = False) -> Call:
    entries = values.known_entries(node, CALL_KEYS)
    own = [entry[0] for entry in output_entries(entries["outputs"]) if entry] if "outputs" in entries else []
    upstream = [Role.UPSTREAM.name_for(name) for name in forward_outputs(scope)]
    tensors = [*scope.inputs, *(forward_outputs(scope) if backward else ()), *upstream]
    if backward:
        own = [Role.GRADIENT.name_for(owner_of(name)) for name in own]
    visible = [*scope.inputs, *own, "device", *(tensors if backward else scope.outputs)]
    keywords = list(entries["kwargs"].entries) if "kwargs" in entries else []

    def argument(item: Node) -> Any:
        return item.plain(lambda scalar: _argument(scalar, scope, None if scope.is_open else visible))

    def mutated(item: Node) -> str:
        name = values.text(item).removeprefix("$")
        if name not in (*tensors, *forward_outputs(scope)) and not scope.is_open:
            raise item.problem(f"`mutates` names {item.shown}, which is not an input", suggest(name, tensors))
        return name

    readers: dict[str, values.Reader[Any]] = {
        "kernel": lambda item: _kernel(item, scope, [*visible, *keywords], argument),
        "args": values.each(argument),
        "kwargs": lambda item: {name: argument(value) for name, value in values.mapping(item).items()},
        "outputs": lambda item: read_outputs(item, scope, tensors, gradients=backward),
        "mutates": values.each(mutated),
    }
    return Call(**{"kernel": "", **values.fields(replace(node, value=entries), readers, ["kernel"])})


def read_same_as(node: Node, scope: Scope) -> Call:
    if not any(nearest(key, CALL_KEYS) for key in node.entries):
        node = replace(node, value={"kernel": node})
    return read_call(node, scope)


def read_backward(node: Node, scope: Scope) -> bool | Call:
    if isinstance(node.value, dict):
        return read_call(node, scope, backward=True)
    if not values.is_flag(node):
        raise node.expected("true, false or a mapping with `kernel`")
    return values.flag(node)


def _argument(node: Node, scope: Scope, visible: Collection[str] | None) -> Any:
    if node.text.startswith("$"):
        return "$" + scope.expression(node, node.text[1:].strip(), NumberKind.ANY, visible)
    if not node.quoted and any(node.text in table for table in (scope.inputs, scope.dims, scope.params)):
        advice = f'write `${node.text}` for its value, or "{node.text}" in quotes for the string'
        raise node.problem(f"{node.shown} would be passed as a string", advice)
    return values.literal(node)


def _kernel(node: Node, scope: Scope, visible: list[str], argument: values.Reader[Any]) -> Any:
    if not isinstance(node.value, dict):
        return target(node)
    forms = ("build", "triton", "cuda")
    named = [form for form in forms if form in node.entries]
    named = named or [match for key in node.entries if (match := nearest(key, forms))]
    if len(named) != 1:
        raise node.problem("a kernel given as a mapping has exactly one of `build`, `triton` and `cuda`")
    if named == ["build"]:
        return Built(**{"build": "", **values.fields(node, {"build": target})})
    if named == ["triton"]:
        fields = values.fields(node, {"triton": target, "grid": lambda item: item}, ["grid"])
        # A grid may use a block size that only the autotuner's config supplies.
        signature = signature_of(str(fields.get("triton", "")))
        names = [*visible, *signature.names] if signature and not scope.is_open else None
        grid = _extent(scope, names)(fields["grid"]) if "grid" in fields else []
        return BareTriton(triton=fields.get("triton", ""), grid=grid)
    names = None if scope.is_open else visible
    readers: dict[str, values.Reader[Any]] = {
        "cuda": _cuda_target,
        "template": values.each(argument),
        "grid": _extent(scope, names),
        "block": _extent(scope, names),
        "shared_bytes": scope.number(NumberKind.COUNT, names),
        "options": values.each(values.text),
    }
    fields = values.fields(node, readers, ["grid", "block"])
    return BareCuda(**{"cuda": "", "grid": [], "block": [], **fields})


def _extent(scope: Scope, names: Collection[str] | None) -> values.Reader[list[Any]]:
    def read(node: Node) -> list[Any]:
        if not 1 <= len(node.items) <= 3:
            node.report(f"a grid or a block has one to three sizes, not {len(node.items)}")
        return values.each(scope.number(NumberKind.COUNT, names))(node)

    return read


def _cuda_target(node: Node) -> str:
    file, separator, name = node.text.strip().partition(".cu:")
    if not separator or not name.strip(": "):
        raise node.expected("FILE.cu:name")
    path, name = values.existing_file(node, f"{file}.cu"), name.strip(": ")
    if (defined := cuda_names(path)) is not None and not words_in(name.partition("<")[0]) <= defined:
        raise node.problem(f"`{file}.cu` does not define `{name}`", suggest(name, sorted(defined)))
    return f"{path}:{name}"
