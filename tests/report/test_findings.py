from itertools import product

import pytest
from support.results import point, row, skipped

from harness.report import findings
from harness.report.summary import Summary
from harness.results.records import Row

WIDTHS = (1, 2, 3, 33, 48, 64, 96, 127, 128, 192, 4096, 5000, 8192)
LAYOUTS = (
    "layout:x=transposed",
    "layout:x=strided",
    "layout:weight=strided",
    "layout:upstream.out=broadcast",
)


def headlines(results):
    return [finding.headline for finding in Summary(results).findings]


def sweep(fails):
    return [
        point(
            row("fail" if fails(hidden, dtype) else "pass"),
            dims={"rows": rows, "hidden": hidden},
            dtype=dtype,
        )
        for dtype, rows, hidden in product(("float32", "bfloat16"), (4, 7), WIDTHS)
    ]


@pytest.mark.parametrize(
    ("fails", "condition"),
    [
        (lambda hidden, dtype: hidden & (hidden - 1), "whenever hidden is not a power of two"),
        (lambda hidden, dtype: hidden % 2, "whenever hidden is odd"),
        (lambda hidden, dtype: hidden % 64, "whenever hidden is not a multiple of 64"),
        (lambda hidden, dtype: hidden > 4096, "whenever hidden is 5000 or more"),
        (lambda hidden, dtype: hidden < 60, "whenever hidden is 48 or less"),
        (lambda hidden, dtype: hidden == 1, "whenever hidden is 1"),
        (lambda hidden, dtype: dtype == "bfloat16", "in bfloat16 only"),
        (
            lambda hidden, dtype: hidden > 192 and dtype == "bfloat16",
            "whenever dtype is bfloat16 and hidden is 4096 or more",
        ),
        (lambda hidden, dtype: True, "at every point"),
    ],
)
def test_the_simplest_condition_is_stated(fails, condition):
    results = sweep(fails)
    failing = sum(result.status == "fail" for result in results)
    assert headlines(results) == [f"out wrong {condition} ({failing} points)"]


def test_a_condition_that_one_passing_point_contradicts_is_not_claimed():
    results = [point(row("fail"), dims={"hidden": size}) for size in (3, 33, 127)]
    passing = [point(dims={"hidden": size}) for size in (2, 16, 64, 128)]
    assert headlines([*results, *passing]) == ["out wrong whenever hidden is odd (3 points)"]
    assert headlines([*results, *passing, point(dims={"hidden": 65})]) == ["out wrong (3 points)"]


def test_a_pass_under_a_pair_of_changes_contradicts_nothing():
    results = [
        point(row("fail" if size % 2 else "pass"), dims={"hidden": size}) for size in (2, 3, 33, 64, 129)
    ]
    hidden_by_the_shift = point(dims={"hidden": 129}, probe="size:hidden=129+values:x+1000")
    assert headlines([*results, hidden_by_the_shift]) == ["out wrong whenever hidden is odd (3 points)"]


def test_sizes_that_always_change_together_are_named_together():
    results = [
        point(row(status), dims={"rows": rows, "hidden": hidden}, dtype=dtype)
        for dtype in ("float32", "bfloat16")
        for status, rows, hidden in (("pass", 2, 64), ("fail", 3, 33))
    ]
    assert headlines(results) == ["out wrong whenever rows is 3 and hidden is 33 (2 points)"]


def test_no_condition_rests_on_one_point_however_many_seeds_it_has():
    results = [point(row("fail"), dims={"hidden": 33}, seed=seed) for seed in range(3)]
    assert headlines([*results, point()]) == ["out wrong (3 points)"]


def test_two_faults_read_as_two_findings_each_with_its_smallest_example():
    def probed(probe, hidden=64, cause=""):
        rows = [row("fail", name, cause=cause) if cause else row(tensor=name) for name in ("out", "grad.x")]
        return point(*rows, dims={"hidden": hidden}, probe=probe)

    causes = {3: "bound", 33: "cluster", 48: "non-finite", 96: "bound", 127: "tolerance"}
    results = [probed(""), probed("values:x*300"), probed("size:hidden=2", 2), probed("size:hidden=4", 4)]
    results += [probed(name, cause="bound" * ("x=" in name)) for name in LAYOUTS]
    results += [probed(f"size:hidden={size}", size, cause) for size, cause in reversed(causes.items())]
    tail, layout = Summary(results).findings
    assert tail.headline == "out, grad.x wrong whenever hidden is not a power of two (5 points)"
    assert tail.examples[0].id == "norm[bfloat16-hidden=3]@size:hidden=3"
    assert layout.headline == "out, grad.x wrong whenever x is not contiguous (2 points)"


def test_params_and_declared_layouts_are_conditions_too():
    def variants(label, **fields):
        return [
            point(
                row("fail" if bad else "pass"),
                dims={"n": n},
                id=f"norm[bfloat16-n={n}{label * bad}]",
                labels=[tuple(pair.split("=")) for pair in (label * bad).split("-") if pair],
                **fields if bad else {},
            )
            for n, bad in product((8, 16), (False, True))
        ]

    assert headlines(variants("-x=transposed-x=grad")) == ["out wrong whenever x is transposed (2 points)"]
    assert headlines(variants("-x=nograd")) == ["out wrong whenever x.requires_grad is false (2 points)"]
    assert headlines(variants("", params={"eps": 1e-5})) == ["out wrong whenever eps is 1e-05 (2 points)"]


def test_a_param_that_selects_between_kernels_keeps_their_faults_apart():
    faults = {("fast", "values:x*300"), ("fast", "values:x+1000"), ("fused", "interleaved")}
    results = [
        point(row("fail" if (mode, probe) in faults else "pass"), probe=probe, params={"mode": mode})
        for mode in ("plain", "fast", "fused")
        for probe in ("", "values:x*300", "values:x+1000", "interleaved")
    ]
    assert headlines(results) == [
        "out wrong under values:x*300, values:x+1000 where mode is fast (2 points)",
        "out wrong under interleaved where mode is fused (1 point)",
    ]


def test_a_tensor_that_is_wrong_only_at_some_points_is_not_said_to_be_wrong_at_all():
    results = [
        point(row(status), row("fail", "grad.x"), dims={"n": n}) for n, status in enumerate(("pass", "fail"))
    ]
    assert headlines(results) == ["grad.x wrong at every point (2 points; at some, out too)"]


def test_exceptions_group_by_message_whatever_its_numbers():
    reasons = ["IndexError: 33 is out of range", "IndexError: 7 is out of range", "KeyError: 'scale'"]
    results = [
        point(Row(status="error", cause="exception", reason=reason), dims={"hidden": size})
        for size, reason in enumerate(reasons, start=1)
    ]
    assert [(each.points, each.examples[0].reason) for each in Summary(results).findings] == [
        (2, reasons[0]),
        (1, reasons[2]),
    ]


def test_past_the_limit_on_evidence_failures_still_count_and_nothing_is_claimed(monkeypatch):
    monkeypatch.setattr(findings, "_MAX_EVIDENCE", 5)
    assert headlines(sweep(lambda hidden, dtype: hidden % 2)) == ["out wrong (16 points)"]


def sized(status, *sizes, **fields):
    return [point(row(status), dims={"heads": size}, **fields) for size in sizes]


@pytest.mark.parametrize(
    ("others", "condition"),
    [
        ([], "heads is 17 or more"),
        ([skipped(dims={"heads": 8})], "heads is 17 or more"),
        (sized("pass", 8, 17, 31, 64, dtype="float32"), "dtype is bfloat16 and heads is 17 or more"),
    ],
)
def test_a_threshold_starts_at_a_size_that_failed(others, condition):
    results = [*sized("pass", 1, 2, 3, 4), *sized("fail", 17, 31, 64), *others]
    assert headlines(results) == [f"out wrong whenever {condition} (3 points)"]


def test_one_failing_size_is_not_made_into_a_rule():
    results = [*sized("pass", 4), *sized("fail", 33), *sized("fail", 33, dtype="float32")]
    results.append(skipped(dims={"heads": 35}))
    assert headlines(results) == ["out wrong whenever heads is 33 (2 points)"]


def test_a_layout_that_was_refused_is_not_said_to_fail():
    results = [point(), skipped(probe="layout:x=strided")]
    results += [
        point(row("fail"), probe="layout:x=transposed", dtype=each) for each in ("float16", "float32")
    ]
    assert headlines(results) == ["out wrong whenever x is transposed (2 points)"]


def test_every_point_means_no_more_than_those_compared():
    results = [*sized("fail", 2, 3), skipped(dims={"heads": 4096})]
    assert headlines(results) == ["out wrong at every point compared (2 points)"]


def test_a_dtype_is_not_the_only_one_to_fail_when_another_does():
    results = [*sized("fail", 2, 3, 4, 6, 8), *sized("pass", 2, 3, 6, 8, dtype="float32")]
    results += sized("fail", 4, dtype="float32")
    assert headlines(results) == ["out wrong whenever dtype is bfloat16 (5 points)", "out wrong (1 point)"]
