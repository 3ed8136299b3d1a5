"""Turns a kernel's source into a Python function whose every operation goes through a `Runtime`.

`y = a + f(b)` becomes `y = runtime.variable(runtime.binary("add", a, runtime.call(f, b)))`, at the same
file and line, so that a traceback shows the kernel as its author wrote it.
"""

import ast
import inspect
import linecache
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from types import CodeType, FrameType, FunctionType
from typing import Any

from harness.backends.triton.compiler.errors import TRITON_FOLDER
from harness.errors import SourceLine

_RUNTIME = "_kernel_runtime_"
_CONDITION = "_kernel_condition_"
# Each operator's method is its node's name in lower case, but for these.
_METHOD_NAMES = {
    "Mult": "mul",
    "Div": "truediv",
    "MatMult": "matmul",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "NotEq": "ne",
    "LtE": "le",
    "GtE": "ge",
    "USub": "neg",
    "UAdd": "pos",
}


@cache
def rewritten(function: FunctionType, source: str) -> Callable[..., Any]:
    """`function`, taking a `Runtime` before its own arguments. `source` starts at its `def`."""
    definition = placed_definition(function, source)
    rewriter = _Rewriter(definition)
    definition.body = [rewriter.visit(statement) for statement in definition.body]
    definition.args.posonlyargs.insert(0, ast.arg(_RUNTIME))

    # Compiled inside a function that defines its free variables, it can share the original's closure.
    original = function.__code__
    module = ast.parse(f"def enclosing({', '.join(original.co_freevars)}): pass")
    definition.name = "rewritten"
    module.body[0].body = [definition]  # type: ignore[attr-defined]
    code = compile(ast.fix_missing_locations(module), original.co_filename, "exec", dont_inherit=True)
    code = _inner_code(_inner_code(code, "enclosing"), definition.name).replace(co_name=function.__name__)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def current_place() -> str:
    """`file:line: source` of what the running kernel is doing."""
    return line.quoted if (line := current_line()) else "before the kernel's first line"


def current_line() -> SourceLine | None:
    """The line that the running kernel is at, outside Triton's own library."""
    frame = _users_frame()
    return frame and _line_at(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


def current_lines() -> range:
    """The numbers of all the lines of the expression that the running kernel is at."""
    frame = _users_frame()
    return _span(frame.f_code, frame.f_lasti) if frame else range(0)


def _users_frame() -> FrameType | None:
    frame = inspect.currentframe()
    while frame and not _is_users_kernel(frame.f_code):
        frame = frame.f_back
    return frame


def _is_users_kernel(code: CodeType) -> bool:
    return _RUNTIME in code.co_varnames[:1] + code.co_freevars and not code.co_filename.startswith(
        TRITON_FOLDER
    )


@cache
def _line_at(file: str, code: CodeType, instruction: int) -> SourceLine:
    span = _span(code, instruction)
    return SourceLine(file, span.start, " ".join(linecache.getline(file, line).strip() for line in span))


@cache
def _span(code: CodeType, instruction: int) -> range:
    first, last, _, _ = list(code.co_positions())[instruction // 2]
    first = first or code.co_firstlineno
    return range(first, (last or first) + 1)


def _inner_code(code: CodeType, name: str) -> CodeType:
    return next(inner for inner in code.co_consts if isinstance(inner, CodeType) and inner.co_name == name)


def placed_definition(function: FunctionType, source: str) -> ast.FunctionDef:
    """Parses a function's source, with each node at its line and column in the file."""
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.FunctionDef)
    lines, first = inspect.getsourcelines(function)
    skipped, line = next((n, line) for n, line in enumerate(lines) if line.lstrip().startswith("def "))
    ast.increment_lineno(definition, first + skipped - 1)
    indent = len(line) - len(line.lstrip())
    for node in ast.walk(definition):
        if isinstance(node, ast.expr | ast.stmt) and node.end_col_offset is not None:
            node.col_offset += indent
            node.end_col_offset += indent
    return definition


def _ask(method: str, at: ast.AST, *args: ast.expr | str, keywords: list[ast.keyword] | None = None) -> Any:
    """`runtime.method(*args)`, at the position of `at`."""
    # An attribute that spans lines would move the call's line number to the last of them.
    function = ast.copy_location(ast.Attribute(ast.Name(_RUNTIME, ast.Load()), method, ast.Load()), at)
    function.end_lineno, function.end_col_offset = function.lineno, function.col_offset
    values = [ast.Constant(arg) if isinstance(arg, str) else arg for arg in args]
    return ast.copy_location(ast.Call(function, values, keywords or []), at)


def _method_name(operator: ast.AST) -> str:
    name = type(operator).__name__
    return _METHOD_NAMES.get(name, name.lower())


def _deferred(value: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), value)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: ast.FunctionDef) -> None:
        self._declared_constant: set[str] = set()

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return _ask("call", node, node.func, *node.args, keywords=node.keywords)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        return _ask("attribute", node, node.value, node.attr) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return _ask("item", node, node.value, node.slice) if isinstance(node.ctx, ast.Load) else node

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        self.generic_visit(node)
        bounds = (bound or ast.Constant(None) for bound in (node.lower, node.upper, node.step))
        return _ask("slice", node, *bounds)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _ask("binary", node, _method_name(node.op), node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return _ask("unary", node, _method_name(node.op), self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return _ask("logical", node, _method_name(node.op), *map(_deferred, node.values))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        links = []
        for op, (lhs, rhs) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            if isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
                link = ast.Compare(_ask("constant", node, lhs), [op], [_ask("constant", node, rhs)])
                links.append(ast.copy_location(link, node))
            else:
                links.append(_ask("binary", node, _method_name(op), lhs, rhs))
        return links[0] if len(links) == 1 else _ask("logical", node, "and", *map(_deferred, links))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        is_constant = ast.unparse(node.targets[0]) in self._declared_constant
        node.value = _ask("constant" if is_constant else "variable", node.value, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        is_constant = ast.unparse(node.annotation).endswith("constexpr")
        if node.value is not None:
            node.value = _ask("constant" if is_constant else "variable", node.value, self.visit(node.value))
        elif is_constant:
            self._declared_constant.add(ast.unparse(node.target))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not isinstance(node.target, ast.Name):
            return node
        value = ast.copy_location(ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value), node)
        return self.visit(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_For(self, node: ast.For) -> ast.stmt:
        self.generic_visit(node)
        steps, index = f"_kernel_steps_{node.lineno}_", ast.unparse(node.target)
        node.iter = _ask("loop", node.iter, ast.NamedExpr(ast.Name(steps, ast.Store()), node.iter))
        spent = f"if (_kernel_index_ := {_RUNTIME}.after_loop({steps})) is not None: {index} = _kernel_index_"
        node.orelse = ast.increment_lineno(ast.parse(spent), node.lineno - 1).body
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        self.generic_visit(node)
        return ast.copy_location(ast.Expr(_ask("check", node, node.test, node.msg or "")), node)

    def _visit_branch(self, node: ast.If | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _ask("truth", node.test, node.test)
        return node

    visit_If = visit_While = _visit_branch

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        """The condition is evaluated once, and decides both the value and whether it is a constant."""
        self.generic_visit(node)
        test, condition = node.test, ast.Name(_CONDITION, ast.Load())
        node.test = _ask("truth", test, condition)
        choice = _deferred(_ask("chosen", node, condition, node), _CONDITION)
        return ast.copy_location(ast.Call(choice, [test], []), node)
