"""Guessing, from its parameters' names, how a kernel takes an op's inputs and params."""

import re
from dataclasses import dataclass, field

from harness.casefile.definitions import SourceParameter, SourceSignature
from harness.casefile.outline import Outline

_SYNONYMS = {
    "weight": ("w", "gamma", "weights"),
    "bias": ("b", "beta"),
    "eps": ("epsilon", "variance_epsilon"),
    "causal": ("is_causal",),
    "target": ("labels", "targets"),
    "q": ("query",),
    "k": ("key",),
    "v": ("value",),
}
_OUTPUT = re.compile(r"out|output|y|o|z|c|dst|result")
_ELEMENTS = re.compile(r"(n|num|total)_?el\w*|numel|size|count|total|length")
_COLUMNS = re.compile(r"(n_?|num_)?col(umn)?s|n|d|dim|width|hidden\w*|features")
_ROWS = re.compile(r"(n_?|num_)?rows|m")
_ELEMENTWISE_BLOCK = 1024
THREADS = 256


@dataclass
class Guess:
    """Each parameter's argument as an expression; None where there is no telling."""

    arguments: dict[str, str | None] = field(default_factory=dict)
    grid: str = "1"


def guess_function(signature: SourceSignature, op: Outline) -> Guess:
    """Matches a function's parameters to the op: by name, then the spare inputs in order."""
    found = _by_name({name: name.lower() for name in signature.names}, op)
    spare = [name for name in op.inputs if name not in found.values()]
    for parameter in signature.parameters:
        may_be_tensor = parameter.default is None and parameter.annotation not in ("int", "float", "bool")
        if parameter.name not in found and may_be_tensor and spare:
            found[parameter.name] = spare.pop(0)
    return Guess({p.name: found.get(p.name) for p in signature.parameters if p.required or p.name in found})


def guess_bare(signature: SourceSignature, op: Outline, is_cuda: bool) -> Guess:
    """Guesses a bare kernel's arguments and launch: a program for each row, or each block of elements."""
    stems = {name: re.sub(r"^(ptr|p|d)_|_?(ptr|pointer)$", "", name.lower()) for name in signature.names}
    found = _by_name(stems, op)
    pointers = [p.name for p in signature.parameters if _is_pointer(p, stems[p.name], op, is_cuda)]
    free = [name for name in pointers if name not in found]
    for out in ([name for name in free if _OUTPUT.fullmatch(stems[name])] or free[-1:])[:1]:
        found[out] = (op.outputs or ["out"])[0]
    spare = [name for name in op.inputs if name not in found.values()]
    found |= dict(zip([name for name in free if name not in found], spare, strict=False))
    tensors = {stems[name]: found[name] for name in pointers if name in found}

    first, shape = next(iter(op.inputs.items()))
    columns = f"{first}.shape[-1]" if not shape or not shape[-1].isidentifier() else shape[-1]
    rows = " * ".join(axis if axis.isidentifier() else f"({axis})" for axis in shape[:-1]) or "1"
    sizes = [name for name in signature.names if name not in found and name not in pointers]
    by_row = any("stride" in stems[name] or _ROWS.fullmatch(stems[name]) for name in sizes)
    by_row |= any(_COLUMNS.fullmatch(stems[name]) and stems[name] != "n" for name in sizes)
    by_row |= any(dim in found.values() for dim in op.dims)
    block = str(THREADS if is_cuda else _ELEMENTWISE_BLOCK)
    for name in sizes:
        stem = stems[name]
        if "stride" in stem:
            found[name] = _stride(stem, tensors, first)
        elif "block" in stem and "autotune" in signature.decorators:
            block = name
        elif "block" in stem:
            found[name] = f"next_pow2({columns})" if by_row else block
        elif _ELEMENTS.fullmatch(stem) or (stem == "n" and not by_row):
            found[name] = f"{first}.numel()"
        elif _COLUMNS.fullmatch(stem) or _ROWS.fullmatch(stem):
            found[name] = columns if _COLUMNS.fullmatch(stem) else rows
    asked = [p.name for p in signature.parameters if p.name in found or (p.required and p.name != block)]
    grid = rows if by_row else f"cdiv({first}.numel(), {block})"
    return Guess({name: found.get(name) for name in asked}, grid)


def _by_name(stems: dict[str, str], op: Outline) -> dict[str, str]:
    known = [*op.inputs, *op.params, *op.dims]
    found = {parameter: name for parameter, stem in stems.items() for name in known if stem == name.lower()}
    for name in known:
        alike = [parameter for parameter, stem in stems.items() if stem in _SYNONYMS.get(name, ())]
        if alike and alike[0] not in found and name not in found.values():
            found[alike[0]] = name
    return found


def _is_pointer(parameter: SourceParameter, stem: str, op: Outline, is_cuda: bool) -> bool:
    if is_cuda:
        return "*" in parameter.annotation
    tensor_names = [word for name in op.inputs for word in (name.lower(), *_SYNONYMS.get(name, ()))]
    return stem != parameter.name.lower() or stem in tensor_names or _OUTPUT.fullmatch(stem) is not None


def _stride(stem: str, tensors: dict[str, str], first: str) -> str:
    """The expression for a stride parameter named like `input_row_stride` or `stride_xm`."""
    rest = stem.replace("stride", "").strip("_")
    owner = max((name for name in tensors if rest.startswith(name)), key=len, default="")
    innermost = re.fullmatch(r"col\w*|n|d|1", rest.removeprefix(owner).strip("_"))
    return f"{tensors.get(owner, first)}.stride({-1 if innermost else -2})"
