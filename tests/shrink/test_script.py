"""Each way of calling a kernel, and each way of failing: the script fails, then passes once it is mended."""

from textwrap import dedent

import pytest
from support.shrinking import Project

REFERENCE = """
def reference(x, w):
    return (x.float() * w).to(x.dtype)

class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, fault):
        ctx.save_for_backward(x, w)
        ctx.fault = fault if BROKEN else ""
        Product.latest = x
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        if ctx.fault == "dense":
            g = g.as_strided(g.shape, (g.shape[1], 1))
        x = Product.latest if ctx.fault == "shared" else x
        grads = g * w, None if ctx.fault == "none" else (g * x).sum(0), None
        if ctx.fault == "overwrites":
            g.data.add_(1)
        return grads
"""
KEYS = {
    "kernel": "user_code.py:kernel",
    "reference": "user_code.py:reference",
    "inputs": "{x: {shape: [rows, cols]}, w: {shape: [cols]}}",
    "shapes": "[{rows: 4, cols: 6}]",
}


def product(fault):
    return {"kernel": "user_code.py:Product", "args": f"[$x, $w, {fault}]"}


WAYS = {
    "params": (
        "def kernel(x, w, gain, unused=object()): return x * w * (gain if BROKEN else 1)",
        {"params": "{gain: 2}"},
    ),
    "expressions": (
        "def kernel(x, w, step, *, n, kind): return x * w + BROKEN * step * n * (kind == torch.float32)",
        {
            "args": "[$x, $w, $x.stride(0)]",
            "kwargs": "{n: '$cdiv(next_pow2(cols), 2) if true else 0', kind: $float32}",
        },
    ),
    "missing gradient": ("", product("none")),
    "detached": ("def kernel(x, w): return (x * w).detach() if BROKEN else x * w", {}),
    "overwritten upstream": ("", product("overwrites")),
    "overwritten input": (
        "def kernel(x, w):\n    out = x * w\n    w.data.add_(int(BROKEN))\n    return out",
        {"backward": "false"},
    ),
    "upstream layout": ("", product("dense") | {"probe": "layout:upstream.out=transposed"}),
    "interleaved": ("", product("shared") | {"probe": "interleaved"}),
    "scaled values": (
        "def kernel(x, w): return (x.clamp(-50, 50) if BROKEN else x) * w",
        {"probe": "values:x*300"},
    ),
    "layout": (
        "def kernel(x, w): return (x.as_strided(x.shape, (x.shape[1], 1)) if BROKEN else x) * w",
        {"probe": "layout:x=padded"},
    ),
    "module": (
        """
        class Layer(torch.nn.Module):
            def __init__(self, cols):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.zeros(cols))
            def forward(self, x):
                return x * self.weight + BROKEN * (self.weight - self.weight.detach())
        """,
        {
            "kernel": "{build: 'user_code.py:Layer'}",
            "inputs": "{x: {shape: [rows, cols]}, w: {shape: [cols], parameter: weight}}",
        },
    ),
    "unwritten buffer": (
        "def kernel(x, w, out): out[:, int(BROKEN):] = (x * w)[:, int(BROKEN):]",
        {"outputs": "{out: {shape: [rows, cols]}}", "backward": "false"},
    ),
    "unwritten allocation": (
        "def kernel(x, w): return torch.empty_like(x) if BROKEN else x * w",
        {"backward": "false"},
    ),
    "in place": (
        "def kernel(x, w): x.mul_(w.detach() if BROKEN else w)",
        {"outputs": "{out: {from: x}}", "reference": "torch:mul"},
    ),
    "explicit backward": (
        """
        def kernel(x, w): return x * w, x.clone()
        def backward(g, saved, w): return g * w, (g * saved).sum(0) + BROKEN
        """,
        {
            "outputs": "{out: {}, saved: {compare: false}}",
            "backward": "{kernel: 'user_code.py:backward', args: [$upstream.out, $saved, $w]}",
        },
    ),
    "canonicalize": (
        """
        def kernel(x, w): return None, (x * w).flip(-1) + BROKEN
        def in_order(out): return out.sort(-1).values
        """,
        {"outputs": "[null, out]", "canonicalize": "user_code.py:in_order", "backward": "false"},
    ),
    "setup": (
        """
        def halves(x): return dict(zip("xw", torch.cat([x, x + 1], -1).chunk(2, -1)))
        def kernel(x, w): return x * w + BROKEN * (w.storage_offset() > x.storage_offset())
        """,
        {"setup": "user_code.py:halves", "inputs": "{x: {shape: [rows, cols]}, w: {shape: [rows, cols]}}"},
    ),
    "host reference": (
        "def kernel(x, w): return x * w + BROKEN\ndef on_host(x, w): return x * w",
        {"reference": None, "host_reference": "user_code.py:on_host"},
    ),
    "same as": (
        "def kernel(x, w): return x * w + BROKEN",
        {"reference": None, "same_as": "{kernel: 'user_code.py:reference'}"},
    ),
    "tiers": (
        "def kernel(x, w): return x * w * (1.01 + BROKEN)",
        {"tolerances": "[{atol: 0.01, rtol: 0.05}]"},
    ),
    "rms tier": ("def kernel(x, w): return x * w * (1.01 + BROKEN)", {"tolerances": "[{max_rel_rms: 0.05}]"}),
    "dtype": ("def kernel(x, w): return (x * w).half() if BROKEN else x * w", {}),
    "too large for literals": (
        "def kernel(x, w): return x * w + BROKEN * (x.unique().numel() > 500 and not x.is_contiguous())",
        {
            "inputs": "{x: {shape: [rows, cols], layout: transposed}, w: {shape: [cols]}}",
            "shapes": "[{rows: 30, cols: 30}]",
        },
    ),
}


def shrunk(folder, code, keys):
    keys = KEYS | keys
    probe = keys.pop("probe", None)
    case = "".join(f"{key}: {value}\n" for key, value in keys.items() if value)
    project = Project(folder, REFERENCE + dedent(code), case)
    project.shrink(f"case[float32-rows=4-cols=6]@{probe}" if probe else "")
    return project


@pytest.mark.parametrize("way", WAYS)
def test_the_script_fails_until_the_kernel_is_mended(tmp_path, way):
    project = shrunk(tmp_path, *WAYS[way])
    exported = project.export()
    assert not exported.caveat
    assert "import harness" not in exported.script and "from harness" not in exported.script
    assert ("safetensors" in exported.script) == (way == "too large for literals")
    assert project.written_case_fails()
    assert project.run_script().startswith("WRONG:")
    project.mend()
    assert project.run_script() is None


def test_an_exception_is_raised_by_the_script_too(tmp_path):
    project = shrunk(tmp_path, "def kernel(x, w): return x * w * [1, 1, 1][x.shape[1] * BROKEN]", {})
    assert project.search.point.dims == {"rows": 1, "cols": 3}
    project.export()
    with pytest.raises(IndexError):
        project.run_script()
    project.mend()
    assert project.run_script() is None


def test_the_reference_is_copied_in_and_widened(tmp_path):
    script = shrunk(tmp_path, "def kernel(x, w): return x * w + 1", {}).export().script
    assert "def reference(x, w):\n    return (x.double() * w)" in script


def test_a_reference_that_needs_the_harness_gives_way_to_its_values(tmp_path):
    code = """
    def kernel(x, w): return x * w + 1
    def rounded(x, w):
        import harness
        return harness.round_to(x * w, "float32")
    import harness
    """
    script = shrunk(tmp_path, code, {"reference": "user_code.py:rounded"}).export().script
    assert "expected = torch.tensor([[1.0]], dtype=torch.float64" in script


def test_what_cannot_be_written_out_is_said_and_the_case_stands(tmp_path):
    code = "def state(): return {'handle': object()}\ndef kernel(x, w, handle): return x * w + 1"
    project = shrunk(tmp_path, code, {"setup": "user_code.py:state"})
    exported = project.export()
    assert not exported.script and "object" in exported.caveat
    assert project.written_case_fails()
