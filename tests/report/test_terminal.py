import io

import pytest
from rich.console import Console
from support.results import GPU, auto, point, row, run_info, skipped, tier

from harness.report.progress import Progress
from harness.report.summary import Summary
from harness.report.terminal import print_report, render_text
from harness.results.records import Excerpt, Row


def printed(results, info=None, **console):
    out = io.StringIO()
    print_report(Summary(results, info), Console(file=out, **console))
    return out.getvalue()


def test_a_line_shows_the_worst_of_a_tensors_declared_points_within_110_columns():
    def measured(error, fraction, score, **fields):
        own = row(rel_rms=2 * error).stats
        tiers = [tier(0.0), tier(fraction, 0.0175), auto(score)]
        host = row(tensor="grad.weight", rel_rms=error, tiers=tiers, eager_stats=own)
        exact = row(tensor="grad.weight", against="unrounded", rel_rms=error * 1e-13, tiers=[tier(0.5, 0.6)])
        return point(row(tensor="grad.weight", against="eager", rel_rms=3 * error), host, exact, **fields)

    text = render_text(
        [measured(2e-3, 0.001, 1.5), measured(1e-3, 0.0123, 1), measured(9, 0, 3, probe="graph")]
    )
    (line,) = (line for line in text.splitlines() if "grad.weight" in line)
    assert (
        " ".join(line.split())
        == "bfloat16 grad.weight 6.0e-03 2.0e-03 2.0e-16 4.0e-03 1.23% / 1.75% 1.50 / 4 pass"
    )
    assert "2 pass; probes: 1 pass" in text
    assert max(map(len, text.splitlines())) <= 110


def test_a_tensor_that_fails_with_nans_does_not_show_the_error_of_its_healthy_part():
    spoilt = row("fail")
    spoilt.stats.nonfinite = 9
    text = render_text([point(spoilt), point(dims={"hidden": 8})])
    assert " nan " in text and "1.7e-03" not in text


def test_piped_output_is_plain_and_nothing_is_wrapped_or_taken_for_markup():
    crash = Row(status="error", cause="exception", reason="[bold]x\x1b[2J\x07", detail='File "k.py", line 3')
    result = point(crash, case="long_name_" * 12)
    text = printed([result], width=40)
    assert f"  rerun: {result.rerun}\n" in text
    assert "[bold]x\\x1b[2J\\x07" in text and 'File "k.py", line 3' in text
    assert "\x1b" not in text


def test_an_ascii_terminal_gets_a_report_too():
    out = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_report(Summary([point(case="größe")]), Console(file=out))
    assert b"gr??e" in out.buffer.getvalue()


def test_the_summary_says_what_ran_and_whether_the_run_is_whole():
    cut_short = printed([point()], run_info(planned=4))
    assert "A CPU stood in for the GPU (Some CPU; triton-interpreter)" in cut_short
    assert "after 1 of 4 points" in cut_short and "INCOMPLETE" in cut_short and "PASSED" not in cut_short
    whole = printed([point(backend="cuda")], run_info(GPU).model_copy(update={"state": "complete"}))
    assert whole.endswith("Ran on a GPU: NVIDIA H100 80GB HBM3.\nPASSED  1 point in 1 case: 1 pass\n")


def test_skips_are_told_once_and_never_read_as_a_pass():
    text = render_text([skipped(case="a"), skipped(case="a", dtype="float16"), skipped(case="b")])
    assert text.count("needs a CUDA device") == 1
    assert "SKIP 3 points of a, b" in text and "NOTHING COMPARED" in text


def test_a_kernel_that_launched_nothing_is_pointed_out():
    assert "no Triton or CUDA launch" in render_text([point(launches=0)])
    assert "no Triton or CUDA launch" not in render_text([point(launches=2)])


def test_the_progress_bar_shows_only_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")

    def shown(terminal):
        out = io.StringIO()
        with Progress(1, Console(file=out, force_terminal=terminal)) as progress:
            progress.add_total(2)
            progress.show_waits(lambda: ["compiling", "", "compiling"])
            progress.advance(point(row("fail")))
        return out.getvalue()

    assert "1/3" in shown(True) and "1 fail" in shown(True) and "2 compiling" in shown(True)
    assert shown(False) == ""


@pytest.mark.parametrize(
    ("tiers", "dropped"), [([auto()], "mismatch"), ([tier(0.0001), auto()], "unrounded")]
)
def test_a_table_with_every_reference_gives_up_a_column_to_fit(tiers, dropped):
    sides = ("eager", "host", "unrounded", "same_as")
    rows = [row(tensor="grad.weight", against=side, tiers=tiers, eager_stats=row().stats) for side in sides]
    text = render_text([point(*rows)])
    assert max(map(len, text.splitlines())) <= 110
    assert [title for title in ("mismatch", "unrounded", "same_as") if title not in text] == [dropped]


def test_a_finding_names_its_cause_and_its_source():
    excerpt = Excerpt(first=6, blamed=7, lines=["  x = 1", "  y = x.half()"])
    text = render_text([point(row("fail", cause="precision", source="k.py:7", excerpt=excerpt))])
    assert "  cause: precision\n  source: k.py:7: y = x.half()\n" in text


def test_a_skipped_comparison_does_not_read_as_a_skipped_point():
    def unjudged(tensor, against):
        reason = f"{tensor}: cannot tell"
        return Row(status="skip", tensor=tensor, against=against, cause="inconclusive", reason=reason)

    exact = [row(), unjudged("out", "unrounded"), row(tensor="grad.x"), unjudged("grad.x", "unrounded")]
    text = render_text([point(*exact), point(row(), unjudged("grad.x", "host"), case="other")])
    assert [line for line in text.splitlines() if line.startswith("SKIP")] == [
        "SKIP part of 1 point of other: grad.x: cannot tell",
        "SKIP the unrounded comparison at 1 point of norm: cannot tell",
    ]


def test_loose_tiers_are_told_once_for_the_case():
    rows = [
        row(tensor=name, cause="loose-tiers", reason="would accept all zeros") for name in ("out", "grad.x")
    ]
    text = render_text([point(*rows, dims={"n": size}) for size in range(3)])
    assert text.count("zeros") == 1
    assert "note: the tiers of out, grad.x would accept all zeros at 3 points" in text
