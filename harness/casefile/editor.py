"""JSON Schema of case files as people type them, for completion in editors. The loader has the last word."""

from typing import Any, get_args

from harness.case.changes import PROBE_FAMILIES
from harness.case.inits import INIT_FIELDS, INITS, inits_taking
from harness.case.schema import FORMAT_VERSION, LayoutName
from harness.dtypes import DTYPES
from harness.ops.catalogue import op_names

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": ["number", "string"]}
FLAG: Schema = {"enum": [True, False, "yes", "no", "on", "off"]}
TARGET: Schema = {"type": "string", "pattern": r":|^torch\.ops\."}
NULL: Schema = {"type": "null"}


def _any_of(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def _listed(item: Schema) -> Schema:
    return _any_of(item, {"type": "array", "items": item})


def _named(item: Schema) -> Schema:
    return {"type": "object", "additionalProperties": _any_of(item, NULL)}


def _offering(*choices: str) -> Schema:
    """Returns the schema of any string, with these offered as completions."""
    return _any_of({"enum": list(choices)}, TEXT)


def _keys(keys: dict[str, tuple[Schema, str]], required: tuple[str, ...] = (), others: Any = False) -> Schema:
    known = {key: {"description": about, **_any_of(schema, NULL)} for key, (schema, about) in keys.items()}
    return {"type": "object", "properties": known, "required": list(required), "additionalProperties": others}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


DTYPE = _offering(*DTYPES)
REQUIRES = _listed(_any_of(_offering("cuda", "sm_80", "sm_90"), {"type": "number"}))
PROBES = _listed(_offering(*PROBE_FAMILIES))
SIZES = _listed(_any_of({"type": "number", "minimum": 0}, TEXT))
SHARE = _any_of({"type": "number", "minimum": 0, "exclusiveMaximum": 1}, TEXT)
LAYOUT = _any_of(
    {"enum": list(get_args(LayoutName))},
    _keys({"order": (SIZES, "Axes, outermost first.")}),
    _keys(
        {"strides": (SIZES, "In elements, for each axis."), "offset": ({"type": "integer"}, "In elements.")}
    ),
)
ACCEPTED = _listed({"enum": [*get_args(LayoutName), "permuted"]})
INIT = _any_of({"enum": list(INITS)}, TARGET)

_INIT = {"init": (INIT, "How values are drawn. Default: normal.")} | {
    key: (
        FLAG if field.annotation is bool else NUMBER,
        f"{field.description}. For {', '.join(inits_taking(key))}.",
    )
    for key, field in INIT_FIELDS.items()
}
_TENSOR = {
    "shape": (SIZES, "Numbers, dimensions or expressions."),
    "dtype": (DTYPE, "A dtype, or a param that holds one. Default: the point's."),
    **_INIT,
}
_INPUT = {
    **_TENSOR,
    "layout": (_listed(LAYOUT), "Its layout in memory. A list multiplies."),
    "requires_grad": (_listed(FLAG), "Default: true for floats. A list multiplies."),
    "optional": (FLAG, "Also try None."),
    "absent": (FLAG, "Always None."),
    "parameter": (TEXT, "The attribute of the built module that it fills."),
    "exact": (FLAG, "Never given rounding noise."),
    "sentinel": (NUMBER, "A marker, such as -1, that some of an integer input's elements hold."),
    "accepts": (ACCEPTED, "The layouts that the kernel is meant for. Probes try no others."),
}
_OUTPUT = {
    **_TENSOR,
    "from": (TEXT, "The tensor that holds this result afterwards."),
    "scaled_by": (TEXT, "The output that holds its blocks' scales. Codes times scales are compared."),
    "compare": (FLAG, "False leaves it unjudged."),
    "upstream": (_any_of(FLAG, INIT, _keys(_INIT)), "How its upstream gradient is drawn; false for none."),
    "upstream_layout": (_listed(LAYOUT), "How its upstream gradient lies in memory."),
}
_GRID = (SIZES, "One to three sizes.")
_BARE_CUDA = {
    "cuda": (TARGET, "FILE.cu:name"),
    "template": ({}, "Template arguments."),
    "grid": _GRID,
    "block": _GRID,
    "shared_bytes": (NUMBER, "Dynamic shared memory."),
    "options": (_listed(TEXT), "Compiler options."),
}
KERNEL = _any_of(
    TARGET,
    _keys({"build": (TARGET, "Returns the module or callable to test.")}, ("build",)),
    _keys({"triton": (TARGET, "A @triton.jit function."), "grid": _GRID}, ("triton",)),
    _keys(_BARE_CUDA, ("cuda",)),
)
_CALL = {
    "kernel": (_ref("kernel"), "FILE.py:name, package.module:name, torch.ops.ns.name, or a mapping."),
    "args": ({}, "Positional arguments. A leading $ starts an expression."),
    "kwargs": ({"type": "object"}, "Keyword arguments. A leading $ starts an expression."),
    "outputs": (_listed(_any_of(TEXT, NULL, _named(_ref("output")))), "In return order; null ignores one."),
    "mutates": (_listed(TEXT), "The tensors that the kernel may overwrite."),
}
_MATCH = {
    "dtype": (_listed(DTYPE), "The point's dtype."),
    "probe": (PROBES, "A probe family, or a glob over probe names."),
    "tensor": (_listed(TEXT), "forward, backward, an output's name, or grad.NAME."),
}
_TIER = {
    "atol": (NUMBER, "Absolute tolerance."),
    "rtol": (NUMBER, "Tolerance relative to the reference."),
    "max_mismatch": (SHARE, "The share of elements that may mismatch: 0.001 or 0.1%."),
    "combine": ({"enum": ["sum", "max"]}, "How atol and rtol * |reference| combine."),
    "max_rel_rms": (NUMBER, "Limit on RMS error over the reference's RMS."),
    "eager_factor": (NUMBER, "Limit on the largest error, as a multiple of eager's."),
    "auto": (FLAG, "The automatic bound."),
    "for": (_listed(_offering("forward", "backward")), "forward, backward, an output's name, or grad.NAME."),
    "against": (_listed({"enum": ["eager", "host", "same_as"]}), "Default: eager and host."),
    "when": (_ref("match"), "The points that this tier judges."),
}
_ROW = {
    **dict.fromkeys(("dtype", "dtypes"), (_listed(DTYPE), "Replaces `dtypes` in this row.")),
    "requires": (REQUIRES, "Added to the case's `requires`."),
}
_DIM_LIMITS = {
    "multiple_of": (NUMBER, "Sizes stay multiples of this."),
    "min": (NUMBER, "The smallest size."),
    "max": (NUMBER, "The largest size."),
    "power_of_two": (FLAG, "Sizes stay powers of two."),
}
_PROBE_CHOICE = {"only": (PROBES, "Run these alone."), "skip": (PROBES, "Leave these out.")}
_APPROXIMATION = {
    "max_rel_rms": (NUMBER, "How far the unrounded kernel may be from float64: 0.001 or 0.1%."),
    "reason": (TEXT, "What it approximates, and how."),
}
_KNOWN_FAILURE = {
    **_MATCH,
    "reason": (TEXT, "Why it fails."),
    "device": ({"enum": ["cpu", "cuda"]}, "Where it fails, if not on both."),
}


def _case_keys() -> dict[str, tuple[Schema, str]]:
    return {
        "version": ({"const": FORMAT_VERSION}, "The version of the format."),
        "name": (NUMBER, "Starts every id. Default: the file's stem."),
        "description": (TEXT, "One line about the case or the op."),
        "op": (_offering(*op_names()), "A name from `harness ops`, an op file, or a label."),
        **_CALL,
        "reference": (TARGET, "A torch function: the eager reference and, widened, the float64 one."),
        "host_reference": (TARGET, "A NumPy function that replaces the widened reference."),
        "same_as": (_any_of(_ref("call"), _ref("kernel")), "A second kernel to compare with."),
        "inputs": (_named(_any_of(_keys(_INPUT), SIZES)), "The tensors to draw, in call order."),
        "setup": (TARGET, "Runs after drawing, and returns names to add or replace."),
        "canonicalize": (TARGET, "Applied to every side's outputs before they are compared."),
        "shapes": (_listed(_keys(_ROW, others=True)), "Rows of dimensions and params. Lists multiply."),
        "dtypes": (_listed(DTYPE), "Default: float32."),
        "params": ({"type": "object"}, "Scalars. A list multiplies; {value: [1, 2]} is one list."),
        "dims": (_named(_keys(_DIM_LIMITS)), "Limits that probes and shrinking keep to."),
        "domains": (
            {"type": "object"},
            "By param, what probes may try: a list, or {min, max}. []: nothing else.",
        ),
        "backward": (_any_of(FLAG, _ref("call")), "False, or the backward kernel of code with no autograd."),
        "tolerances": (_listed(_any_of(_keys(_TIER), {"const": "auto"})), "Default: the automatic bound."),
        "arithmetic": (_offering("tf32", "float16", "bfloat16"), "Narrow arithmetic that is meant."),
        "approximates": (_keys(_APPROXIMATION, tuple(_APPROXIMATION)), "Maths that differs by design."),
        "deterministic": (FLAG, "Repeats must be bit-identical."),
        "must_launch": (FLAG, "A call fails unless it launches a kernel, and has no launch fail."),
        "pose": (FLAG, "False: on a CPU, the kernel is told so, and may take its CPU path."),
        "random": (FLAG, "Judge the kernel's distribution against the reference's."),
        "seeds": (NUMBER, "Draws for each point. Default: 1."),
        "exclude": (_listed(_ref("match")), "Points, probes or tensors to leave out."),
        "known_failures": (_listed(_keys(_KNOWN_FAILURE, ("reason",), True)), "Failures that read xfail."),
        "requires": (REQUIRES, "cuda, a compute capability, or packages. Unmet: skipped."),
        "probes": (_any_of(FLAG, PROBES, _keys(_PROBE_CHOICE)), "Which probes --probe derives."),
        "accepts": (ACCEPTED, "The layouts of every input and upstream gradient. Probes try no others."),
    }


def json_schema() -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kernel-harness case",
        **_listed(_ref("case")),
        "definitions": {
            "case": _keys(_case_keys()),
            "call": _keys(_CALL, ("kernel",)),
            "kernel": KERNEL,
            "output": _keys(_OUTPUT),
            "match": _keys(_MATCH, others=True),
        },
    }
