"""A KernelBench problem: one Python file, whose sizes are numbers written in it."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType

from harness.case.expression import ExpressionError, evaluate
from harness.errors import UsageError
from harness.problems.files import parse_python, read_text

SEED = 42  # that both sides are built from
_REQUIRED = ("Model", "get_inputs", "get_init_inputs")
# These say which op it is, and a kernel may well be written for them.
_STRUCTURAL = re.compile(r"(?i)kernel|stride|pad|dilat|patch|pool|window|scal|factor|ratio|value")


@dataclass(frozen=True)
class ModelProblem:
    path: Path
    source: str

    @property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Each whole number that may be a size: `dim`, `shape[1]`, or `literal0` in the inputs' functions."""
        return {name: value for name, value, _ in _numbers(ast.parse(self.source))}

    def compiled(self, sizes: Mapping[str, int]) -> CodeType:
        """Returns the file with other sizes written into it, so that those derived from them follow."""
        tree = ast.parse(self.source)
        new = {node: sizes.get(name, value) for name, value, node in _numbers(tree)}

        class Rewriter(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                if node in new:
                    return ast.copy_location(ast.Constant(new[node]), node)
                return self.generic_visit(node)

        Rewriter().visit(tree)
        return compile(tree, self.path, "exec", dont_inherit=True)


def read_model_problem(path: Path) -> ModelProblem:
    source = read_text(path)
    tree = parse_python(source, str(path))
    defined = {getattr(node, "name", None) or getattr(node, "id", None) for node in ast.walk(tree)}
    if missing := [name for name in _REQUIRED if name not in defined]:
        raise UsageError(f"{path}: a KernelBench problem defines `{missing[0]}`, and this file does not")
    return ModelProblem(path.absolute(), source)


def _numbers(tree: ast.Module) -> list[tuple[str, int, ast.AST]]:
    found: dict[str, tuple[int, ast.AST]] = {}
    literals: list[tuple[int, ast.AST]] = []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name in _REQUIRED:
            literals += (each for statement in node.body for each in _whole_numbers(statement))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            found |= _assigned(target, node.value)
    found |= {f"literal{index}": each for index, each in enumerate(literals)}
    return [(name, *each) for name, each in found.items() if each[0] > 1 and not _STRUCTURAL.search(name)]


def _assigned(target: ast.expr, value: ast.expr) -> dict[str, tuple[int, ast.AST]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        pairs = zip(target.elts, value.elts, strict=False)
        return {name: each for pair in pairs for name, each in _assigned(*pair).items()}
    name, numbers = ast.unparse(target), list(_whole_numbers(value))
    if numbers and numbers[0][1] is value:
        return {name: numbers[0]}
    return {f"{name}[{index}]": each for index, each in enumerate(numbers)}


def _whole_numbers(node: ast.AST) -> Iterator[tuple[int, ast.AST]]:
    """Yields each largest expression of numbers alone, such as `2048 * 2`."""
    if all(isinstance(part, ast.Constant | ast.BinOp | ast.operator) for part in ast.walk(node)):
        try:
            if isinstance(node, ast.expr) and type(value := evaluate(ast.unparse(node), {})) is int:
                yield value, node
        except ExpressionError:
            pass
    elif isinstance(node, ast.BinOp) and isinstance(node.left, ast.List | ast.Tuple):
        yield from _whole_numbers(node.left)
    elif not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Subscript | ast.keyword):
        for child in ast.iter_child_nodes(node):
            yield from _whole_numbers(child)
