"""Which faults are found in a source, and that each leaves the rest of it as it was."""

import ast
from pathlib import Path

import pytest

from harness.mutate.cuda.faults import mutants_of as cuda_mutants
from harness.mutate.triton.faults import mutants_of as triton_mutants


def triton_source(body):
    return f"def kernel(p, n, row_stride, col_stride, BLOCK: tl.constexpr = 64):\n    {body}\n    end"


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("x = tl.load(p, mask=m, other=z, volatile=v)", "mask", ["x = tl.load(p, volatile=v)"]),
        ("tl.store(p, x, m)", "mask", ["tl.store(p, x)"]),
        ("m = a & b", "mask", ["m = a", "m = b"]),
        ("x = tl.where(m, x, z)", "mask", ["x = x"]),
        ("x = tl.load(p, boundary_check=(0,))", "mask", ["x = tl.load(p, boundary_check=())"]),
        ("if i >= n: return", "mask", ["if False:"]),
        ("m = i < n", "bound", ["m = i <= n"]),
        ("for i in range(a, n + b, BLOCK): pass", "bound", ["for i in range(a, n + b - 1, BLOCK):"]),
        ("x = y * tl.cdiv(n, BLOCK)", "bound", ["x = y * (n // BLOCK)"]),
        ("x = i * row_stride", "stride", ["x = i * col_stride"]),
        ("x = a / (b * c)", "operator", ["x = a * (b * c)", "x = a / (b + c)"]),
        ("total += x", "operator", ["total = x"]),
        ("x = tl.maximum(x, y)", "operator", ["x = tl.minimum(x, y)"]),
        ("x = f('é', 0.5, 2)", "constant", ["x = f('é', 0.55, 2)", "x = f('é', 0.5, 3)"]),
        ("x = float('-inf')", "constant", ["x = 0.0"]),
        ("x = tl.sum(tl.arange(0, 8), axis=0); tl.static_assert(n > 1)", "constant", []),
        ("x = (a + b).to(t) * c", "cast", ["x = (a + b) * c"]),
        ("x = a.to(t, bitcast=True)", "cast", []),
        ("tl.debug_barrier()", "barrier", ["pass"]),
        ("tl.atomic_add(p, x, m)", "atomic", ["tl.store(p, tl.load(p, mask=m) + x, mask=m)"]),
    ],
)
def test_triton_faults(body, kind, expected):
    source = triton_source(body)
    mutants = [mutant for mutant in triton_mutants(source, "a.py", 10) if mutant.kind == kind]
    assert [mutant.after for mutant in mutants] == expected
    for mutant in mutants:
        assert mutant.line == 11
        assert ast.unparse(ast.parse(mutant.edit.applied(source)).body[0].body[0]).startswith(mutant.after)


def test_a_fault_in_a_long_statement_has_its_own_line_and_moves_no_other():
    source = triton_source("x = tl.load(\n        p + i,  # rows\n        mask=i < n,\n    )")
    mutants = triton_mutants(source, "a.py", 1)
    assert {mutant.kind: mutant.line for mutant in mutants} == {"operator": 3, "mask": 4, "bound": 4}
    for mutant in mutants:
        assert ast.parse(mutant.edit.applied(source)).body[0].body[-1].lineno == 6


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("if (i < n && on) f();", "mask", ["if (true && on) f();"]),
        ("if (i >= n) { return; }", "mask", ["if (false) { return; }"]),
        ("Pair<T> p = g(i < n);", "bound", ["Pair<T> p = g(i <= n);"]),
        ("T* p = a * *q; T &r = b;", "operator", ["T* p = a + *q; T &r = b;"]),
        ("x = (float)-y;", "operator", ["x = (float)y;"]),
        ("x = blockDim.x;", "stride", ["x = gridDim.x;"]),
        ("f(2u, .5f);", "constant", ["f(3u, .5f);", "f(2u, 0.55f);"]),
        ("f(1e-3); /* 7 */ assert(3); // 8", "constant", ["f(0.0011); assert(3);"]),
        ("x = (int64_t)i + float(j);", "cast", ["x = i + float(j);", "x = (int64_t)i + (j);"]),
        ("x = static_cast<float>(h);", "cast", ["x = (h);"]),
        ("__syncthreads();", "barrier", ["(void)0;"]),
        ("atomicAdd(p + i, x); k = atomicAdd(q, y);", "atomic", ["*(p + i) += x; k = atomicAdd(q, y);"]),
    ],
)
def test_cuda_faults(body, kind, expected):
    source = f"template <class T> struct Pair {{}};\n__global__ void kernel() {{\n{body}\n}}"
    mutants = [mutant for mutant in cuda_mutants({Path("a.cu"): source}, "kernel") if mutant.kind == kind]
    assert [mutant.after for mutant in mutants] == expected
    assert {mutant.line for mutant in mutants} == {3}


def test_only_what_a_cuda_kernel_may_call_is_mutated():
    header = "#define CALL(x) \\\n  via_macro(x + 1)\nint via_macro() { return 1; }\nint used() { return 2; }"
    source = "__global__ void kernel() { used(); CALL(y); }\n__global__ void other() { x = 3; }"
    mutants = cuda_mutants({Path("a.cuh"): header, Path("a.cu"): source}, "kernel")
    assert [(each.file, each.line, each.function) for each in mutants] == [
        ("a.cuh", 3, "via_macro"),
        ("a.cuh", 4, "used"),
    ]
