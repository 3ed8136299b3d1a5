"""Picks out of a script the statements that define a name, so that the rest of it need not run."""

import ast
import dis
import tokenize
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType

LOCALS = ".<locals>."
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
# Methods that complete a definition, as `op.register_autograd(...)` and `CONFIGS.append(...)` do.
_COMPLETING = ("register", "impl", "define", "append", "extend", "insert", "update", "add", "setdefault")
_REGISTERING = {"library", "Library", "load_library", "load_inline", "custom_op", "triton_op"}
_SETTINGS = ("sys.path", "os.environ")


class NotSeparable(Exception):
    """Says why a definition cannot be run without the code around it."""


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    code: CodeType
    binds: frozenset[str]
    reads: frozenset[str]
    completes: str  # the variable that it registers with or stores into, as written
    registers: bool  # an operator, which is then found by no variable
    is_guarded: bool = False  # under `if __name__ == "__main__"`

    @property
    def is_inert(self) -> bool:
        is_text = isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Constant)
        return self.is_guarded or is_text or isinstance(self.node, (*_DEFINITIONS, *_IMPORTS))


@cache
def statements_of(file: Path, function: str = "") -> list[Statement]:
    """Returns a script's top-level statements, or those in the body of a function of it."""
    return list(_statements(_scope(file, function).body, file))


def needed(
    statements: Sequence[Statement], names: Collection[str], operators: bool = False
) -> list[Statement]:
    """Returns the statements that the names depend on, in order; with `operators`, all that register one."""
    imports = [each for each in statements if isinstance(each.node, _IMPORTS) and not each.is_guarded]
    imported = {name for each in imports for name in each.binds}
    unguarded = {name for each in statements if not each.is_guarded for name in each.binds}
    chosen: set[Statement] = set()
    wanted = set(names)

    def is_needed(each: Statement) -> bool:
        if each.is_guarded:
            return bool((each.binds - unguarded) & wanted)
        return (
            each in imports
            or bool(each.binds & wanted)
            or each.completes in _SETTINGS
            or each.completes.partition(".")[0] in wanted - imported
            or (each.registers and (operators or any(other.registers for other in chosen)))
        )

    while found := [each for each in statements if each not in chosen and is_needed(each)]:
        chosen.update(found)
        wanted.update(*(each.reads | each.binds if each.registers else each.reads for each in found))
    return [each for each in statements if each in chosen]


def needed_inside(file: Path, function: str, name: str) -> list[Statement]:
    """Returns the statements of a function's body that one of its local definitions depends on."""
    scope, statements = _scope(file, function), statements_of(file, function)
    chosen = needed(statements, [name])
    varying = _own_arguments(scope) | {
        bound
        for each in statements
        if not isinstance(each.node, (*_DEFINITIONS, *_IMPORTS, ast.Assign, ast.AnnAssign))
        or any(other is not each and other.binds & each.binds for other in statements)
        for bound in each.binds
    }
    if name in varying or not any(name in each.binds for each in chosen):
        raise NotSeparable(f"it is defined inside `{function}`, in a branch or more than once")
    if used := sorted(varying & {read for each in chosen for read in each.reads}):
        raise NotSeparable(f"it is defined inside `{function}`, and uses its variable `{used[0]}`")
    return chosen


def _own_arguments(scope: ast.AST) -> set[str]:
    return {each.arg for each in ast.walk(getattr(scope, "args", scope)) if isinstance(each, ast.arg)}


@cache
def _tree(file: Path) -> ast.Module:
    with tokenize.open(file) as source:
        return ast.parse(source.read(), str(file))


def _scope(file: Path, function: str) -> ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef:
    scope: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef = _tree(file)
    for part in filter(None, function.split(".")):
        found = [each for each in scope.body if isinstance(each, _DEFINITIONS) and each.name == part]
        if not found:
            raise NotSeparable(
                f"it is defined inside `{function}`, which is itself not at the top of its file"
            )
        scope = found[-1]
    return scope


def _statements(body: Sequence[ast.stmt], file: Path, is_guarded: bool = False) -> Iterator[Statement]:
    futures = [each for each in _tree(file).body if getattr(each, "module", "") == "__future__"]
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in (
            "__name__ == '__main__'",
            "'__main__' == __name__",
        ):
            yield from _statements(node.body, file, is_guarded=True)
            continue
        try:
            code = compile(ast.Module([*futures, node], []), str(file), "exec", dont_inherit=True)
        except SyntaxError:  # it returns from its function
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            binds = frozenset(each.id for each in stored if isinstance(each.ctx, ast.Store))
            yield Statement(node, compile("", str(file), "exec"), binds, frozenset(), "", False)
            continue
        binds = frozenset(_operands(code, ("STORE_NAME", "STORE_GLOBAL"), deep=False)) - {"annotations"}
        reads = frozenset(_operands(code, ("LOAD_NAME", "LOAD_GLOBAL"), deep=True))
        registers = not isinstance(node, _IMPORTS) and not _REGISTERING.isdisjoint(code.co_names)
        yield Statement(node, code, binds, reads, _completed(node), registers, is_guarded)


def _operands(code: CodeType, operations: Collection[str], deep: bool) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in operations)
    for inner in code.co_consts if deep else ():
        if isinstance(inner, CodeType):
            yield from _operands(inner, operations, deep)


def _completed(node: ast.stmt) -> str:
    match node:
        case ast.Assign(targets=[ast.Subscript(value=owner) | ast.Attribute(value=owner)]):
            return ast.unparse(owner)
        case ast.Expr(value=ast.Call(func=called)) | ast.FunctionDef(decorator_list=[called, *_]):
            called = called.func if isinstance(called, ast.Call) else called
            if isinstance(called, ast.Attribute) and called.attr.startswith(_COMPLETING):
                return ast.unparse(called.value)
        case ast.If(body=[first]) | ast.For(body=[first]):
            return _completed(first)
    return ""
