"""Problems in other benchmarks' formats, and the pieces that their candidates are made of."""

import json
from textwrap import dedent, indent

HEADER = """\
import threading
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def rows_softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    values = tl.load(x + places, columns < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(out + places, powers / tl.sum(powers), columns < width)


@triton.jit
def affine(x, out, count, scale, floor, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + places, places < count)
    tl.store(out + places, tl.maximum(values * scale, floor), places < count)


def softmax(x, out=None):
    assert x.is_cuda
    out = torch.empty_like(x) if out is None else out
    rows_softmax[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out


def scaled(x, scale=1.0, floor=-1e30):
    out = torch.empty_like(x)
    affine[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), scale, floor, 4096)
    return out

"""


def module(name, forward, init="pass", takes="x", built_from=""):
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, {built_from}):\n        super().__init__()\n"
        f"{indent(dedent(init), ' ' * 8)}\n"
        f"    def forward(self, {takes}):\n{indent(dedent(forward), ' ' * 8)}\n"
    )


def model_problem(forward, sizes="rows, width = 4, 48", inputs="torch.rand(rows, width)", **parts):
    return (
        f"import torch\nfrom torch import nn\n{module('Model', forward, **parts)}\n{sizes}\n"
        f"def get_inputs():\n    return [{inputs}]\n"
        f"def get_init_inputs():\n    return [{parts.get('built_from', '')}]\n"
    )


def model_candidate(forward, top="", **parts):
    return f"{HEADER}{dedent(top)}\n{module('ModelNew', forward, **parts)}"


def definition(**changes):
    return {
        "name": "row_softmax",
        "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": 48}},
        "inputs": {
            "x": {"shape": ["rows", "width"], "dtype": "float32"},
            "scale": {"shape": None, "dtype": "float32"},
        },
        "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
        "reference": "def run(x, scale):\n    assert x.shape[1] == 48\n    return (x * scale).softmax(-1)\n",
    } | changes


def workload(rows=4, **inputs):
    given = {"x": {"type": "random"}, "scale": {"type": "scalar", "value": 0.5}} | inputs
    return {"uuid": f"w{rows}", "axes": {"rows": rows}, "inputs": given}


def solution(sources, entry="main.py::run", **spec):
    listed = [{"path": path, "content": text} for path, text in sources.items()]
    return {
        "name": "s",
        "definition": "row_softmax",
        "spec": {"entry_point": entry, **spec},
        "sources": listed,
    }


def write(path, content):
    """Writes text as it is, a dict as JSON and a list as JSON lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [content] if isinstance(content, dict) else content
    path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, lines)))
    return path
