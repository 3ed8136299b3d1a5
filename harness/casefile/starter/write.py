"""Writing a first case for a kernel."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.case.expression import ExpressionError, evaluate, next_pow2, words_in
from harness.case.spelling import suggest
from harness.casefile.definitions import SourceSignature, definitions_in, names_instead_of, signature_of
from harness.casefile.outline import Outline, outline_of_file, outline_of_reference
from harness.casefile.starter.guess import THREADS, Guess, guess_bare, guess_function
from harness.casefile.text.files import SUFFIXES, nearest_file
from harness.errors import UsageError
from harness.ops.catalogue import op_names, op_path

# Sizes differ within a row, so that swapped axes show. The second row fits no tile.
_INNER_SIZES = ((64, 32, 16, 48), (33, 17, 21, 9))
_OUTER_SIZES = ((2, 4, 8, 6), (3, 2, 7, 5))
_CUDA_TYPES = {"bfloat16": "bfloat16", "half": "float16", "double": "float64"}
_POSITION_NOTE = "# The inputs go in by position, then the params that it names. Otherwise give `args`."
_TOLERANCE_NOTE = (
    "# The automatic bound judges every tensor. To set limits of your own:",
    "# tolerances:",
    "#   - {for: forward, atol: 1e-2, rtol: 1e-2}",
)


@dataclass(frozen=True)
class Starter:
    text: str
    to_check: list[str]  # what had to be guessed


def write_starter(kernel: str, op: str | None, reference: str | None, directory: Path) -> Starter:
    """Drafts a first case for the kernel, with its paths rewritten relative to `directory`."""
    kernel = _absolute(kernel)
    reference = reference and _absolute(reference)
    label, outline, declared = _outline(op, reference, kernel, directory)
    signature = signature_of(kernel)
    to_check = ["the inputs' shapes and the params' values"] if not declared else []
    lines = [f"op: {_scalar(label)}"]
    guess = None
    if signature and (".cu:" in kernel or "jit" in signature.decorators):
        guess = guess_bare(signature, outline, is_cuda=".cu:" in kernel)
        lines += _bare_lines(_relative(kernel, directory), signature, outline, guess)
        to_check.append("the launch: `grid`, `args` and the output's shape")
    else:
        lines.append(f"kernel: {_scalar(_relative(kernel, directory))}")
        if signature and signature.parameters:
            guess = guess_function(signature, outline)
        if signature and guess and any(name != value for name, value in guess.arguments.items()):
            lines += _argument_lines(signature, guess)
        if not signature:
            lines.append(_POSITION_NOTE)
    if reference:
        lines.append(f"reference: {_scalar(_relative(reference, directory))}")
    elif not declared:
        lines.append("reference: null  # so the forward maths is not checked; give FILE.py:name")
    if not declared:
        lines.append("inputs:")
        lines += [f"  {name}: {{shape: [{', '.join(shape)}]}}" for name, shape in outline.inputs.items()]
    if guess:
        to_check += [f"the value of `{name}`" for name, value in guess.arguments.items() if value is None]
        taken = set().union(*(words_in(value) for value in guess.arguments.values() if value))
        left_out = [name for name in outline.inputs if name not in taken]
        if left_out and declared and signature and not signature.variadic:
            lines.append("inputs:  # the kernel does not take these")
            lines += [f"  {name}: {{absent: true}}" for name in left_out]
            to_check.append(f"that the reference works without {', '.join(left_out)}")
    if "backward: false" not in lines:
        lines.append("# backward: false  # for a kernel with no gradients")
    lines += _grid_lines(outline, declared)
    lines += [f"dtypes: [{', '.join(_dtypes(kernel, signature))}]", *_TOLERANCE_NOTE]
    return Starter("\n".join(lines) + "\n", to_check)


def _outline(
    op: str | None, reference: str | None, kernel: str, directory: Path
) -> tuple[str, Outline, bool]:
    """What to write after `op:`, the op's outline, and whether an op file declares it."""
    if op in op_names():
        return op, outline_of_file(op_path(op)), True
    if op and op.lower().endswith(SUFFIXES):
        return os.path.relpath(op, directory), outline_of_file(Path(op).absolute()), True
    if op and not reference:
        problem = f"unknown op `{op}`; {suggest(op, op_names())}"
        raise UsageError(f"{problem}\nGive --op a name from `harness ops`, or give --reference FILE.py:name")
    signature = (reference and signature_of(reference)) or signature_of(kernel)
    outline = outline_of_reference(signature) if signature else Outline({}, {})
    if not outline.inputs:
        outline = Outline({"x": ["rows", "hidden"]}, outline.params)
    label = op or target_name(kernel)
    return f"my_{label}" if label in op_names() else label, outline, False


def target_name(target: str) -> str:
    return re.sub(r"\W", "_", re.split(r"[:.]", target.removesuffix(".apply"))[-1])


def _absolute(target: str) -> str:
    if target.startswith("torch.ops."):
        return target
    module, _, name = target.replace("::", ":").rpartition(":")
    if target.endswith(".py") and (names := definitions_in(target)):
        raise UsageError(f"{target}: add the kernel's name, as in FILE.py:name. It has {', '.join(names)}")
    is_module = module.endswith((".py", ".cu")) or all(part.isidentifier() for part in module.split("."))
    if not is_module or not name:
        forms = "FILE.py:name, FILE.cu:name, package.module:name or torch.ops.ns.name"
        raise UsageError(f"`{target}` is not {forms}")
    if module.endswith((".py", ".cu")):
        if not Path(module).is_file():
            raise UsageError(f"no such file: `{module}`; {nearest_file(Path(module))}")
        module = str(Path(module).absolute())
    if module.endswith(".cu") and not signature_of(f"{module}:{name}"):
        raise UsageError(f"{target}: found no __global__ function `{name}` with plain parameters")
    if (defined := names_instead_of(name.split(".")[0], module)) is not None:
        raise UsageError(f"{target}: there is no `{name}`; {suggest(name, sorted(defined))}")
    return f"{module}:{name}"


def _relative(target: str, directory: Path) -> str:
    return os.path.relpath(target, directory) if Path(target).is_absolute() else target


def _scalar(value: Any) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[$\w./][\w./:-]*\w|\$?\w", value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _argument(expression: str | None) -> str:
    return "null" if expression is None else expression if expression.isdigit() else _scalar(f"${expression}")


def _argument_lines(signature: SourceSignature, guess: Guess) -> list[str]:
    keywords = [p.name for p in signature.parameters if p.keyword_only or "constexpr" in p.annotation]
    if "jit" in signature.decorators and keywords:  # whatever follows a constexpr has lost its position
        keywords = signature.names[signature.names.index(keywords[0]) :]
    positional = [p for p in signature.parameters if p.name not in keywords]
    while positional and positional[-1].name not in guess.arguments:
        positional.pop()

    def note(name: str) -> str:
        return f"{name}: give it a value" if guess.arguments.get(name, "") is None else name

    lines = ["args:  # a leading $ starts an expression"] if positional else ["args: []"]
    for p in positional:
        value = _argument(guess.arguments[p.name]) if p.name in guess.arguments else json.dumps(p.default)
        lines.append(f"  - {value}  # {note(p.name)}")
    given = [f"  {name}: {_argument(guess.arguments[name])}" for name in keywords if name in guess.arguments]
    return [*lines, "kwargs:", *given] if given else lines


def _bare_lines(kernel: str, signature: SourceSignature, outline: Outline, guess: Guess) -> list[str]:
    is_cuda = ".cu:" in kernel
    lines = ["kernel:", f"  {'cuda' if is_cuda else 'triton'}: {_scalar(kernel)}"]
    if signature.is_template:
        lines.append("  template: [$dtype]")
    lines.append(f"  grid: [{_scalar(guess.grid)}]")
    if is_cuda:
        lines.append(f"  block: [{THREADS}]")
    shapes = list(outline.inputs.values())
    first, last = shapes[0], shapes[-1]
    is_product = len(shapes) == 2 and len(last) > 1 and first != last and first[-1:] == last[-2:-1]
    shape = [*first[:-1], last[-1]] if is_product else first
    output = f"{(outline.outputs or ['out'])[0]}: {{shape: [{', '.join(map(_scalar, shape))}]}}"
    return [*lines, *_argument_lines(signature, guess), f"outputs: {{{output}}}", "backward: false"]


def _dtypes(kernel: str, signature: SourceSignature | None) -> list[str]:
    if signature and ".cu:" in kernel and not signature.is_template:
        pointed_at = " ".join(p.annotation for p in signature.parameters if "*" in p.annotation)
        return [next((dtype for word, dtype in _CUDA_TYPES.items() if word in pointed_at), "float32")]
    return ["float32", "float16", "bfloat16"]


def _grid_lines(outline: Outline, declared: bool) -> list[str]:
    lines = []
    if outline.params:
        params = ", ".join(f"{name}: {json.dumps(value)}" for name, value in outline.params.items())
        lines.append(f"# params: {{{params}}}  # the op's defaults" if declared else f"params: {{{params}}}")
    if outline.dims and not outline.has_shapes:
        lines.append("shapes:  # a list in a row multiplies; add `requires: cuda` to a large row")
        for row in range(len(_INNER_SIZES)):
            cells = ", ".join(f"{name}: {size}" for name, size in _sizes(outline, row).items())
            lines.append(f"  - {{{cells}}}")
    return lines


def _numbers(limits: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
    """Works out a dimension's limits, less those that depend on a size that is not yet chosen."""
    numbers = {}
    for key, limit in limits.items():
        with suppress(ExpressionError):
            numbers[key] = evaluate(limit, names) if isinstance(limit, str) else limit
    return numbers


def _sizes(outline: Outline, row: int) -> dict[str, int]:
    innermost = {shape[-1] for shape in outline.inputs.values() if shape}
    sizes: dict[str, int] = {}
    for name in outline.dims:
        pool = (_INNER_SIZES if name in innermost else _OUTER_SIZES)[row]
        size = pool[sum((other in innermost) == (name in innermost) for other in sizes) % len(pool)]
        size = sizes.get(name.partition("_")[2], size)  # kv_heads must divide heads
        limits = _numbers(outline.dim_limits.get(name, {}), outline.params | sizes)
        step = limits.get("multiple_of", 1)
        size = -(-max(size, limits.get("min", 0)) // step) * step
        most = limits.get("max") or size * 2
        sizes[name] = min(next_pow2(size) if limits.get("power_of_two") else size, most)
    return sizes
