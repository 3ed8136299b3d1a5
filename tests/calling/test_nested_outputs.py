"""Results in dicts, dataclasses and named tuples, at any depth."""

from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from support.shrinking import Project
from support.trials import causes, reasons, run

import harness
from harness.calling.outputs import name_outputs
from harness.case.schema import Output
from harness.errors import UsageError

A, B, C = (torch.full((1,), value) for value in (0.0, 1.0, 2.0))
State = namedtuple("State", "h c")


@dataclass
class Result:
    y: object
    extra: object = None
    mode: str = "fast"


@pytest.mark.parametrize(
    ("returned", "declared", "expected"),
    [
        (State(A, B), "", {"out0": A, "out1": B}),
        ((A, {"mean": B, "var": C}), "", {"out0": A, "out1.mean": B, "out1.var": C}),
        ({"y": A, "state": State(B, C)}, "", {"y": A, "state.h": B, "state.c": C}),
        (Result(A, [B, {3: C}]), "", {"y": A, "extra.0": B, "extra.1.3": C}),
        (Result(A), "", {"y": A, "extra": None}),
        ({"grad": {"x": A}}, "", {"grad_.x": A}),
        ((A, {"mean": B, "var": C}), "y stats", {"y": A, "stats.mean": B, "stats.var": C}),
        ((A, {"mean": B, "var": C}), "y stats.var", {"y": A, "stats.var": C}),
        ((A, {"var": C, "mean": B}), "y mean var", {"y": A, "mean": B, "var": C}),
        (Result(A, B), "extra y", {"extra": B, "y": A}),
        (Result(A, B), "first second", {"first": A, "second": B}),
        (State(A, B), "c", {"c": B}),
        ((A, None, B), "out0 out2", {"out0": A, "out2": B}),
    ],
)
def test_nested_values_are_named_by_their_paths(returned, declared, expected):
    outputs = [(name, Output()) for name in declared.split()]
    assert name_outputs(returned, outputs, {}, "kernel", written=True) == expected


@pytest.mark.parametrize(
    ("returned", "declared", "message"),
    [
        ({"a.b": A, "a": {"b": B}}, [], "both be named `a.b`"),
        ({"cache": [object()]}, [], "object as the output `cache.0`; give it `compare: false`"),
        ({"y": A}, [("z", Output())], "nothing for `z`. It returns y"),
    ],
)
def test_what_cannot_be_named_is_refused(returned, declared, message):
    with pytest.raises(UsageError, match=message):
        name_outputs(returned, declared, {}, "reference")


def nested(gain=1.0, slope=1.0, rows=0):
    def function(x):
        square = x.square()
        bent = square * slope + square.detach() * (1 - slope) if slope != 1 else square
        state = State(x.tanh() * gain, [bent, None])
        return x + 1, None, Result(x * 2, {"state": state, "rows": len(x) + rows, "scale": 0.5})

    return function


def failed(result):
    return {row.tensor for row in result.rows if row.status == "fail"}


def test_a_sound_kernel_passes_with_a_row_for_each_value():
    result = run(nested(), nested())
    assert result.status == "pass", reasons(result)
    inner = ["state.h", "state.c.0", "rows", "scale"]
    expected = {"out0", "out2.y", "grad.x", *(f"out2.extra.{name}" for name in inner)}
    assert {row.tensor for row in result.rows} == expected


@pytest.mark.parametrize(
    ("fault", "tensors"),
    [
        ({"gain": 1.01}, {"out2.extra.state.h", "grad.x"}),
        ({"slope": 1.5}, {"grad.x"}),
        ({"rows": 1}, {"out2.extra.rows"}),
    ],
)
def test_a_fault_at_any_depth_fails_under_its_name(fault, tensors):
    assert failed(run(nested(**fault), nested())) == tensors


@pytest.mark.parametrize(
    "keys",
    [
        {"outputs": ["y", None, "result", {"result.extra.state": {"compare": False}}]},
        {"backward": False, "tolerances": [{"for": "out2.extra.state", "max_rel_rms": 0.02}]},
        {"backward": False, "exclude": [{"tensor": "out2.extra"}]},
    ],
)
def test_a_container_is_selected_with_all_that_it_holds(keys):
    assert not failed(result := run(nested(1.01), nested(), **keys))
    assert result.status != "error", reasons(result)


def test_another_structure_is_told_with_both():
    kernel, reference = (lambda x: Result(x + 1, x * 2)), (lambda x: (x + 1, x * 2))
    result = run(kernel, reference)
    assert causes(result) >= {"missing-output", "unexpected"}
    assert "The kernel returns `y`, `extra`; the reference returns `out0`, `out1`" in reasons(result)
    assert run(kernel, reference, outputs=["y", "extra"]).status == "pass"


def test_a_value_where_the_reference_has_none_fails():
    assert failed(run(lambda x: Result(x + 1, x * 2), lambda x: Result(x + 1))) == {"extra"}


def test_check_selects_a_returned_key():
    def side(gain):
        return lambda x: {"y": x + 1, "stats": {"peak": x.amax(1) * gain}}

    x, tier = torch.linspace(-1, 1, 64).view(8, 8), {"for": "stats", "max_rel_rms": 0.02}
    with pytest.raises(AssertionError, match=r"stats\.peak"):
        harness.check(side(1.01), side(1), x, backward=False)
    harness.check(side(1.01), side(1), x, backward=False, tolerances=tier, unrounded="off")
    with pytest.raises(UsageError, match=r"selects nothing; did you mean `stats\.peak`"):
        harness.check(side(1), side(1), x, tolerances={**tier, "for": "stats.peek"})


@pytest.mark.parametrize("fault", ["x * (2 + BROKEN)", "x * 2 + BROKEN * (x - x.detach())"])
def test_a_script_reaches_into_the_result(tmp_path, fault):
    code = f"""
    import collections, dataclasses
    State = collections.namedtuple("State", "h c")

    @dataclasses.dataclass
    class Result:
        state: State
        mode: str = "fast"

    def reference(x): return x + 1, None, {{"result": Result(State(x * 2, 0.1))}}
    def kernel(x): return x + 1, None, {{"result": Result(State({fault}, 0.1))}}
    """
    case = (
        "{kernel: user_code.py:kernel, reference: user_code.py:reference, inputs: {x: [n]}, shapes: {n: 3}}"
    )
    project = Project(tmp_path, code, case[1:-1].replace(", ", "\n"))
    project.shrink(runs=20)
    assert ".state.h" in project.export().script
    assert project.run_script()
    assert project.written_case_fails()
    project.mend()
    assert project.run_script() is None
