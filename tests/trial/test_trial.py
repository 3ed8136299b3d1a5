from dataclasses import replace

import pytest
import torch
from support.trials import causes, point_of, reasons, row_of, run, trial_of, with_backward

from harness.case.changes import Probe, RealSize
from harness.trial import real_size


def double(x):
    return x * 2


def test_rows_cover_outputs_and_gradients_against_every_reference():
    result = run(double, double)
    assert [(row.tensor, row.against, row.status) for row in result.rows] == [
        (tensor, against, "pass")
        for tensor in ("out", "grad.x")
        for against in ("eager", "host", "unrounded")
    ]
    assert row_of(result).oracle == "host"


@pytest.mark.parametrize(
    ("kernel", "tensor", "cause"),
    [
        (with_backward(lambda x: x * 2.1, lambda x, upstream: upstream * 2), "out", "maths"),
        (with_backward(double, lambda x, upstream: upstream * 2.1), "grad.x", "maths"),
        (with_backward(double, lambda x, upstream: torch.full_like(x, 2)), "grad.x", "maths"),
        (with_backward(double, lambda x, upstream: None), "grad.x", "missing-gradient"),
        (lambda x: x.detach() * 2, "grad.x", "missing-gradient"),
        (lambda x: (x * 2)[None], "out", "shape"),
        (lambda x: (x * 2).double(), "out", "dtype"),
    ],
)
def test_a_failure_names_its_tensor_on_every_row_of_it(kernel, tensor, cause):
    rows = run(kernel, double).rows
    assert {(row.tensor, row.cause) for row in rows if row.status == "fail"} == {(tensor, cause)}
    assert all(row.status == "fail" and row.reason.startswith(tensor) for row in rows if row.tensor == tensor)


def test_a_gradient_that_should_not_exist_fails():
    inputs = {name: {"shape": ["rows", "cols"]} for name in "xy"}
    assert causes(run(torch.mul, lambda x, y: x * y.detach(), inputs)) == {"unexpected"}


def test_an_exception_keeps_the_users_traceback():
    def kernel(x):
        raise RuntimeError("no such tile")

    (row,) = run(kernel, double).rows
    assert (row.status, row.reason) == ("error", "the kernel raised RuntimeError: no such tile")
    assert "in kernel" in row.detail
    assert "trial.py" not in row.detail.replace("test_trial.py", "")


def test_a_declared_output_dtype():
    outputs = {"out": {"dtype": "float16"}}
    assert run(lambda x: (x * 2).half(), double, outputs=outputs).status == "pass"
    assert causes(run(double, double, outputs=outputs)) == {"dtype"}


def test_an_extra_output_must_be_named_or_ignored():
    def with_statistics(x):
        return x * 2, x.mean()

    assert "null for one to ignore" in reasons(run(with_statistics, double))
    assert run(with_statistics, double, outputs=["out", None]).status == "pass"


def test_upstream_can_be_a_function_of_the_references_output():
    seen = []
    kernel = with_backward(
        double, lambda x, upstream: seen.append((x.clone(), upstream.clone())) or upstream * 2
    )
    assert run(kernel, double, outputs={"out": {"upstream": lambda out: out / 4}}).status == "pass"
    assert torch.equal(seen[0][0] / 2, seen[0][1])


def test_canonicalize_applies_to_every_side():
    def canonical(out):
        return out.sort(-1).values

    assert run(lambda x: x.flip(-1) * 2, double, canonicalize=canonical).status == "pass"
    assert run(lambda x: x.flip(0) * 2, double, canonicalize=canonical).status == "fail"


@pytest.mark.parametrize("reference", [double, None])
def test_same_as_is_bitwise_unless_a_tier_says_otherwise(reference):
    near = {"kernel": lambda x: x / 3 * 6}
    assert (
        row_of(run(double, reference, same_as={"kernel": lambda x: x + x}), "grad.x", "same_as").status
        == "pass"
    )
    assert causes(run(double, reference, same_as=near)) == {"same-as"}
    assert (
        run(double, reference, same_as=near, tolerances=[{"rtol": 1e-6, "against": "same_as"}]).status
        == "pass"
    )


def test_same_as_sees_the_sign_of_zero():
    assert "signs of zeros" in reasons(
        run(lambda x: x * 0, None, same_as={"kernel": torch.zeros_like}, backward=False)
    )


def test_known_failures():
    known = [{"tensor": "grad.x", "reason": "no backward yet"}]
    assert run(lambda x: x.detach() * 2, double, known_failures=known).status == "xfail"
    assert run(lambda x: x.detach() * 3, double, known_failures=known).status == "fail"
    assert causes(run(double, double, known_failures=known)) == {"fixed"}


@pytest.mark.parametrize(("device", "wrong", "right"), [("cpu", "xfail", "warn"), ("cuda", "fail", "pass")])
def test_a_known_failure_of_one_device(device, wrong, right):
    known = [{"device": device, "reason": "no backward yet"}]
    assert run(lambda x: x.detach() * 2, double, known_failures=known).status == wrong
    assert run(double, double, known_failures=known).status == right


def test_an_excluded_tensor_is_not_compared():
    result = run(lambda x: x.detach() * 2, double, exclude=[{"tensor": "grad.x"}])
    assert {(row.tensor, row.status) for row in result.rows} == {("out", "pass")}


def test_a_dimension_or_param_that_nothing_takes():
    shape = {"rows": 2, "cols": 3, "depth": 4}
    assert "nothing takes the dimension `depth`" in reasons(run(double, double, shape=shape))
    assert "nothing takes the param `gain`" in reasons(run(double, double, params={"gain": 2}))
    assert run(lambda x, gain: x * gain, double, params={"gain": 2}).status == "pass"


def test_the_inputs_digest_follows_the_inputs_alone():
    wider = {"x": {"shape": ["rows", "cols"], "std": 2}}
    digests = [
        run(double, double, **keys).inputs_digest
        for keys in ({}, {"tolerances": [{"atol": 1}]}, {"inputs": wider})
    ]
    assert digests[0] == digests[1] != digests[2]


def test_real_size_checks_the_last_rows_of_what_repeats_with_them(monkeypatch):
    monkeypatch.setattr(real_size, "PAST_INT32", 10_000)
    inputs = {"x": {"shape": ["rows", "cols"]}, "w": {"shape": ["cols"]}}

    def statuses(kernel):
        with point_of(kernel, torch.mul, inputs) as point:
            _, result = trial_of(
                replace(point, probe=Probe(name="offsets:rows", changes=[RealSize(dim="rows")]))
            )
        return {row.tensor: row.status for row in result.rows}

    def wrapping(x, w):
        return x.flatten()[torch.arange(x.numel()) % 10_000].view_as(x) * w

    assert statuses(torch.mul) == {"out": "pass", "grad.x": "pass"}
    assert statuses(wrapping) == {"out": "fail", "grad.x": "fail"}


@pytest.mark.parametrize(("rows", "status"), [((-1, 4), "pass"), ((2, -1), "fail")])
def test_a_backward_kernel_may_return_rows(rows, status):
    backward = {"kernel": lambda upstream: (upstream * 2).view(rows), "args": ["$upstream.out"]}
    assert run(double, double, {"x": {"shape": [2, 3, "n"]}}, {"n": 4}, backward=backward).status == status
