import numpy as np
import pytest
import torch

from harness.calling.outputs import compared_outputs, name_outputs
from harness.case.schema import Case, Output
from harness.case.values import Live
from harness.errors import UsageError

A, B, HELD = torch.zeros(1), torch.ones(1), torch.full((1,), 2.0)
Y, Z = ("y", Output()), ("z", Output())
IN_PLACE = ("y", Output(source="x"))


@pytest.mark.parametrize(
    ("returned", "declared", "expected"),
    [
        (A, [], {"out": A}),
        ((A, None, None), [], {"out": A}),
        ((A, [B]), [], {"out0": A, "out1": B}),
        ({"loss": A}, [], {"loss": A}),
        ({"z": B, "y": A, "other": HELD}, [Y, Z], {"y": A, "z": B}),
        ((A, "anything", B), [Y, None, Z], {"y": A, "z": B}),
        ((A, B), [Y, None, Z], {"y": A, "z": B}),
        ((A, None), [Y, Z], {"y": A, "z": None}),
        (None, [IN_PLACE], {"y": HELD}),
        (A, [IN_PLACE], {"y": HELD}),
        (B, [IN_PLACE, Z], {"y": HELD, "z": B}),
    ],
)
def test_what_a_kernel_returns_is_named(returned, declared, expected):
    assert name_outputs(returned, declared, {"x": HELD}, "kernel", written=True) == expected


def test_a_reference_may_return_what_the_kernel_writes_in_place():
    assert name_outputs(A, [IN_PLACE], {"x": HELD}, "reference") == {"y": A}
    assert name_outputs(None, [IN_PLACE], {"x": HELD}, "reference") == {"y": HELD}


def test_numbers_and_arrays_become_tensors():
    named = name_outputs((1.5, np.arange(2)), [], {}, "reference")
    assert [value.tolist() for value in named.values()] == [1.5, [0, 1]]


@pytest.mark.parametrize(
    ("returned", "declared", "message"),
    [((A, B, A), [Y, Z], "returned 3 values, but `outputs` lists 2"), ((A, "text"), [], "returned a str")],
)
def test_what_cannot_be_named_is_refused(returned, declared, message):
    with pytest.raises(UsageError, match=message):
        name_outputs(returned, declared, {}, "kernel")


def canonical(function, outputs=(Y, Z)):
    case = Case(name="c", op="c", kernel="", inputs={}, outputs=list(outputs), canonicalize=Live(function))
    return compared_outputs({"y": B, "z": HELD}, case, {"scale": 3})


def test_canonicalize_replaces_merges_or_renames():
    assert canonical(lambda y, z, scale: (y * scale, z)) == {"y": 3, "z": 2}
    assert canonical(lambda codes, scales: codes * scales) == {"y": 2}
    assert canonical(lambda y, z: {"sum": y + z}) == {"sum": 3}
    assert canonical(lambda y, z: (y, z), [Y, ("z", Output(compare=False))]) == {"y": 1}
    with pytest.raises(UsageError, match="returned 3 values"):
        canonical(lambda y, z: (y, z, y))
