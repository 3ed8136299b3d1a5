"""Finds the small faults that can be made in one Triton function's source."""

import ast
import copy
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple, TypeVar

from harness.mutate.records import Edit, Kind, Mutant, another

Node = TypeVar("Node", bound=ast.AST)

_BOUNDS = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPERATORS: dict[type[ast.AST], type[ast.AST]] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult},
    **{ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv, ast.LShift: ast.RShift, ast.RShift: ast.LShift},
    **{ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd, ast.BitXor: ast.BitOr, ast.And: ast.Or, ast.Or: ast.And},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
}
_OPPOSITES = {"maximum": "minimum", "minimum": "maximum", "max": "min", "min": "max"}
_UPDATES = {
    "atomic_add": "{} + {}",
    "atomic_max": "{tl}.maximum({}, {})",
    "atomic_min": "{tl}.minimum({}, {})",
}
# A fault in these changes no result, or never compiles.
_HINTS = {"assume", "static_assert", "static_print", "device_assert", "device_print"}
_HINT_KEYWORDS = {"axis", "dim", "order", "boundary_check", "num_stages", "loop_unroll_factor"}
_TAKE_A_HINT = {"multiple_of", "max_contiguous", "max_constancy"}
_TAKE_AN_AXIS = {"sum", "max", "min", "argmax", "argmin", "cumsum", "expand_dims", "arange"}


class _Fault(NamedTuple):
    kind: Kind
    old: ast.expr | ast.stmt
    new: ast.AST
    at: ast.expr | None = None  # the part that changes, where it may lie on a later line


def mutants_of(source: str, file: str, first_line: int) -> list[Mutant]:
    """`source` starts at the function's `def`, which is on `first_line` of `file`."""
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    strides = [each.arg for each in definition.args.args if "stride" in each.arg.lower()]
    nodes = (pair for statement in definition.body for pair in _mutable(statement, statement))
    return [
        Mutant(
            file,
            first_line + (at or old).lineno - 1,
            _edit(source, old, new),
            definition.name,
            kind,
            _first_line(statement),
            _first_line(copy.deepcopy(statement, {id(old): new})),
            first_line,
        )
        for statement, node in nodes
        for kind, old, new, at in _faults(node, strides)
    ]


def _first_line(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0]


def _edit(source: str, old: ast.expr | ast.stmt, new: ast.AST) -> Edit:
    lines = source.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def offset(line: int, column: int) -> int:  # columns count bytes
        return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())

    assert old.end_lineno
    text = ast.unparse(new)
    if isinstance(old, ast.expr):
        text = "(" + text + "\n" * (old.end_lineno - old.lineno) + ")"
    return Edit(offset(old.lineno, old.col_offset), offset(old.end_lineno, old.end_col_offset or 0), text)


def _mutable(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[ast.stmt, ast.AST]]:
    """Yields the nodes in which a fault may matter, each with its innermost statement."""
    if isinstance(node, ast.Assert) or (isinstance(node, ast.keyword) and node.arg in _HINT_KEYWORDS):
        return
    if (name := _called(node)) in _HINTS:
        return
    yield (statement := node if isinstance(node, ast.stmt) else statement), node
    children = list(ast.iter_child_nodes(node))
    if name in _TAKE_A_HINT:
        children = children[:2]
    for child in children:
        if not (name in _TAKE_AN_AXIS and isinstance(child, ast.Constant)):
            yield from _mutable(child, statement)


def _faults(node: ast.AST, strides: list[str]) -> Iterator[_Fault]:
    match node:
        case ast.Compare(ops=[op], comparators=[right]) if type(op) in _BOUNDS:
            yield _Fault("bound", node, _with(node, ops=[_BOUNDS[type(op)]()]), right)
        case ast.Compare(ops=[op], comparators=[right]) if type(op) in _OPERATORS:
            yield _Fault("operator", node, _with(node, ops=[_OPERATORS[type(op)]()]), right)
        case ast.BinOp(op=ast.BitAnd(), left=left, right=right) if not isinstance(right, ast.Constant):
            yield from (_Fault("mask", node, left, right), _Fault("mask", node, right, left))
        case ast.BinOp(op=op, right=right) | ast.BoolOp(op=op, values=[_, right, *_]) if (
            type(op) in _OPERATORS
        ):
            yield _Fault("operator", node, _with(node, op=_OPERATORS[type(op)]()), right)
        case ast.UnaryOp(op=ast.USub() | ast.Invert() | ast.Not(), operand=operand):
            yield _Fault("operator", node, operand)
        case ast.AugAssign(op=op, target=target, value=value) if type(op) in _OPERATORS:
            # To forget the old value of a pointer, as of a sum, would not compile.
            is_sum = isinstance(op, ast.Add) and "ptr" not in ast.unparse(target).lower()
            forgetful = ast.copy_location(ast.Assign([target], value), node)
            yield _Fault("operator", node, forgetful if is_sum else _with(node, op=_OPERATORS[type(op)]()))
        case ast.If(test=test, body=[*_, ast.Return()], orelse=[]):
            yield _Fault("mask", test, ast.Constant(False))
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            yield _Fault("constant", node, ast.Constant(another(value)))
        case ast.Name(id=name, ctx=ast.Load()) if name in strides and len(strides) > 1:
            place = strides.index(name)
            yield _Fault("stride", node, ast.Name(strides[place + 1 if name != strides[-1] else place - 1]))
        case ast.Expr(value=ast.Call() as call):
            yield from _statement_faults(node, call)
        case ast.Call():
            yield from (*_mask_faults(node), *_call_faults(node))


def _statement_faults(statement: ast.Expr, call: ast.Call) -> Iterator[_Fault]:
    if (name := _called(call)) == "debug_barrier":
        yield _Fault("barrier", statement, ast.Pass())
    if name in _UPDATES and isinstance(call.func, ast.Attribute) and len(call.args) >= 2:
        language, pointer, value = map(ast.unparse, (call.func.value, *call.args[:2]))
        masks = [*call.args[2:3], *(each.value for each in call.keywords if each.arg == "mask")]
        mask = f", mask={ast.unparse(masks[0])}" if masks else ""
        updated = _UPDATES[name].format(f"{language}.load({pointer}{mask})", f"({value})", tl=language)
        yield _Fault("atomic", statement, ast.parse(f"{language}.store({pointer}, {updated}{mask})").body[0])


def _mask_faults(call: ast.Call) -> Iterator[_Fault]:
    name = _called(call)
    if name == "where" and len(call.args) == 3:
        _, kept, filler = call.args
        yield _Fault("mask", call, filler if isinstance(kept, ast.Constant) else kept)
    if name not in ("load", "store") and name not in _UPDATES:
        return
    operands = 1 if name == "load" else 2
    if masks := [*call.args[operands:], *(each.value for each in call.keywords if each.arg == "mask")]:
        others = [each for each in call.keywords if each.arg not in ("mask", "other")]
        yield _Fault("mask", call, _with(call, args=call.args[:operands], keywords=others), masks[0])
    for keyword in call.keywords:
        if keyword.arg == "boundary_check" and isinstance(keyword.value, ast.Tuple | ast.List):
            axes = keyword.value.elts
            for dropped in axes:
                fewer = _with(keyword, value=ast.Tuple([axis for axis in axes if axis is not dropped]))
                keywords = [fewer if each is keyword else each for each in call.keywords]
                yield _Fault("mask", call, _with(call, keywords=keywords), dropped)


def _call_faults(call: ast.Call) -> Iterator[_Fault]:
    match _called(call), call.args:
        case ("range" | "static_range", [stop] | [_, stop, *_]):
            yield _Fault("bound", stop, ast.BinOp(stop, ast.Sub(), ast.Constant(1)))
        case "cdiv", [total, step]:
            yield _Fault("bound", call, ast.BinOp(total, ast.FloorDiv(), step))
        case "float", [ast.Constant(value=str())]:  # an infinity
            yield _Fault("constant", call, ast.Constant(0.0))
        case "to" | "cast", [*values, dtype] if isinstance(call.func, ast.Attribute) and not call.keywords:
            yield _Fault("cast", call, values[0] if values else call.func.value, dtype)
        case name, _ if name in _OPPOSITES:
            field = "attr" if isinstance(call.func, ast.Attribute) else "id"
            yield _Fault("operator", call, _with(call, func=_with(call.func, **{field: _OPPOSITES[name]})))


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def _with(node: Node, **fields: object) -> Node:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
