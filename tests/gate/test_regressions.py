import numpy as np
import pytest
from support.results import GPU, auto, point, row, skipped, tier, write_run

from harness.dtypes import FLOATS
from harness.errors import Exit, UsageError
from harness.gate import accept, compare
from harness.gate.allowance import allowed_error
from harness.results.outcome import with_gate
from harness.results.records import Device, Row, TierResult

CRASH = Row(status="error", cause="crash", reason="SIGSEGV")
ATOMICS = Row(status="warn", cause="race", tensor="out", reason="a second run differs, inside the bound")
EXACT = TierResult(kind="exact", measured=0, limit=0, holds=True)


@pytest.fixture
def gate(tmp_path):
    def gate(before, after, **options):
        accept(write_run(tmp_path / "before", before), tmp_path / "baseline.csv")
        return compare(write_run(tmp_path / "after", after, **options), tmp_path / "baseline.csv")

    return gate


def with_tiers(*tiers):
    return point(row(tiers=list(tiers)))


def overflowing(count):
    warned = row("warn", cause="overflow")
    return warned.model_copy(update={"stats": warned.stats.model_copy(update={"nonfinite": count})})


def scalar(error, **fields):
    return row(tensor_dtype="float32", elements=1, rel_rms=error, **fields)


CHANGES = {
    "turned non-finite": (point(), point(overflowing(1)), "worse"),
    "overflows more": (point(overflowing(100)), point(overflowing(4096)), "worse"),
    "non-finite at a probe": (*(point(overflowing(n), probe="values:x*300") for n in (0, 4096)), "worse"),
    "failure grew": (point(row("fail")), point(row("fail", rel_rms=5)), "worse"),
    "known failure grew": (point(row("xfail")), point(row("xfail", rel_rms=0.01)), "worse"),
    "known failure has no values": (point(row("xfail")), point(row("xfail", stats=None)), "worse"),
    "scalar grew": (point(scalar(1e-4)), point(scalar(15e-4)), "worse"),
    "scalar left its noise": (point(scalar(1e-5)), point(scalar(3e-5, noise=1e-6)), "worse"),
    "maths differs now": (
        point(row(), row(against="unrounded")),
        point(row(), row("warn", against="unrounded", cause="maths")),
        "worse",
    ),
    "new failure": (point(), point(row("fail")), "broken"),
    "failure against both": (
        point(row(), row(against="eager")),
        point(row("fail"), row("fail", against="eager")),
        "broken",
    ),
    "probe broken": (point(probe="values:x*300"), point(row("fail"), probe="values:x*300"), "broken"),
    "crash": (point(), point(CRASH), "broken"),
    "failure turned crash": (point(row("fail")), point(CRASH), "broken"),
    "overwritten input": (point(), point(row(), Row(status="fail", tensor="x")), "broken"),
    "newly xfail": (point(), point(row("xfail")), "broken"),
    "skip turned failure": (skipped(), point(row("fail")), "broken"),
    "newly skipped": (point(), skipped(), "skipped"),
    "gradient dropped": (point(row(), row(tensor="grad.x")), point(), "gone"),
    "atol": (point(), with_tiers(tier(atol=0.011)), "loosened"),
    "rtol": (point(), with_tiers(tier(atol=0.001, rtol=0.2)), "loosened"),
    "fraction": (point(), with_tiers(tier(limit=0.002)), "loosened"),
    "combine": (with_tiers(tier().model_copy(update={"combine": "max"})), point(), "loosened"),
    "tier removed": (with_tiers(tier(), auto()), point(), "loosened"),
    "arithmetic": (with_tiers(auto()), with_tiers(auto(arithmetic="tf32")), "loosened"),
    "no longer exact": (with_tiers(EXACT), point(), "loosened"),
    "other inputs": (point(), point(row(rel_rms=0.1), inputs_digest="f" * 16), "case changed"),
    "other back end": (point(), point(backend="cpu"), "case changed"),
    "exact became inexact": (point(row(rel_rms=0)), point(row(rel_rms=0.01)), "worse"),
}
IMPROVEMENTS = {
    "mended": (point(row("fail")), point(), "fixed"),
    "crash mended": (point(CRASH), point(), "fixed"),
    "runs now": (skipped(), point(), "fixed"),
    "more accurate": (point(row(rel_rms=0.02)), point(), "better"),
    "tighter": (point(), with_tiers(tier(atol=0.001)), "tightened"),
    "tier added": (point(), with_tiers(tier(), auto()), "tightened"),
    "gradient added": (point(), point(row(), row(tensor="grad.x")), "new"),
}
NO_CHANGES = {
    "same": (point(), point()),
    "still failing": (point(row("fail")), point(row("fail", rel_rms=5e-3))),
    "a race varies": tuple(point(row("xfail", cause="race", rel_rms=error)) for error in (0.01, 5)),
    "still overflows": (point(overflowing(100)), point(overflowing(105))),
    "a scalar within its noise": (point(scalar(1e-7)), point(scalar(2e-6, noise=1e-6))),
    "waivers were not recorded": (point(), point(waivers=[("mutates", "x")])),
    "still skipped": (skipped(), skipped()),
    "tiers reordered": (with_tiers(tier(), auto()), with_tiers(auto(2), tier(0.0005))),
    "atomics show": (point(), point(row("warn", rel_rms=2e-3), ATOMICS, repeatable=False)),
    "atomics hide": (point(row(), ATOMICS, repeatable=False), point()),
    "eager moved": (point(row(), row(against="eager")), point(row(), row(against="eager", rel_rms=0.05))),
    "extreme values": tuple(point(row(rel_rms=error), probe="values:x*300") for error in (0.01, 0.05)),
    "below the floor": (point(row(rel_rms=1e-5)), point()),
    "summation order": tuple(point(row(tensor_dtype="float32", rel_rms=error)) for error in (7e-8, 2.2e-7)),
    "a tie flipped": tuple(point(row(tensor_dtype="int64", tiers=[EXACT], rel_rms=e)) for e in (0, 0.1)),
}
OTHER = point(case="other")


@pytest.mark.parametrize("name", [*CHANGES, *IMPROVEMENTS])
def test_a_change_is_named_and_accepting_settles_it(gate, tmp_path, name):
    before, after, kind = (CHANGES | IMPROVEMENTS)[name]
    changes = gate([before, OTHER], [after, OTHER])
    assert [change.kind for change in changes.items] == [kind]
    assert changes.tripped == (name in CHANGES)
    accept(tmp_path / "after", tmp_path / "baseline.csv")
    assert compare(tmp_path / "after", tmp_path / "baseline.csv").items == []


@pytest.mark.parametrize("name", NO_CHANGES)
def test_noise_is_no_change(gate, name):
    before, after = NO_CHANGES[name]
    changes = gate([before, OTHER], [after, OTHER])
    assert (changes.items, changes.unchanged, changes.held) == ([], 2, True)


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("elements", [128, 10**6])
@pytest.mark.parametrize(
    ("dtype", "in_eps"), [("bfloat16", 0.2), ("float16", 0.2), ("float16", 9), ("float32", 1)]
)
def test_three_times_less_accurate_trips(gate, dtype, in_eps, elements, repeatable):
    before, after = (
        point(
            row(tensor_dtype=dtype, rel_rms=times * in_eps * FLOATS[dtype].eps, elements=elements),
            repeatable=repeatable,
        )
        for times in (1, 3)
    )
    (change,) = gate([before], [after]).items
    assert (change.kind, change.subject) == ("worse", "out vs host")
    assert "x), allowed" in change.after


@pytest.mark.parametrize("elements", [1, 2, 4, 16, 64, 1024])
def test_sums_in_a_random_order_stay_allowed(elements):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(512, elements)).astype(np.float32)
    truth = terms.sum(0, dtype=np.float64)
    sums = (rng.permuted(terms, axis=0).cumsum(0)[-1] for _ in range(40))
    errors = [np.linalg.norm(total - truth) / np.linalg.norm(truth) for total in sums]
    assert max(errors) <= allowed_error(min(errors), row(tensor_dtype="float32", elements=elements), False)


def test_a_baseline_of_format_1_shows_a_pass_that_turned_non_finite(gate, tmp_path):
    header = (
        "id,seed,tensor,against,status,rel_rms,tiers,repeatable,inputs,file,run_seed,backend,device,format"
    )
    line = f"{point().id},0,out,host,{{}},1.70e-03,,yes,,cases/norm.yaml,0,triton-interpreter,cpu,1"
    run = write_run(tmp_path / "run", [point(overflowing(4096))])
    for status, tripped in (("pass", True), ("warn", False)):
        (tmp_path / "old.csv").write_text(f"{header}\n{line.format(status)}\n")
        assert compare(run, tmp_path / "old.csv").tripped == tripped


def test_a_run_with_no_point_in_the_baseline_is_no_success(gate):
    changes = gate([point()], [point(seed=1)], seed=1)
    assert (changes.verdict, with_gate(Exit.OK, changes)) == ("NOTHING TO GATE", Exit.NOTHING_COMPARED)
    assert with_gate(Exit.FAILED, changes) == Exit.FAILED


def test_a_new_point_passes_unless_it_fails(gate):
    changes = gate([OTHER], [OTHER, point(), point(row("fail"), dtype="float16")])
    assert [change.kind for change in changes.items] == ["new", "broken"]


@pytest.mark.parametrize("state", ["running", "interrupted"])
def test_an_incomplete_run_trips_and_cannot_be_accepted(gate, tmp_path, state):
    changes = gate([point(), OTHER], [point()], state=state)
    assert changes.tripped and changes.items == []
    with pytest.raises(UsageError, match="not accepted"):
        accept(tmp_path / "after", tmp_path / "baseline.csv")


def test_another_device_is_refused_but_another_cpu_is_not(gate):
    assert gate([point()], [point()], device=Device(kind="cpu", name="Another CPU")).held
    with pytest.raises(UsageError, match=r"another device.*cpu.*H100"):
        gate([point()], [point(backend="cuda")], device=GPU)
