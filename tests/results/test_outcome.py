import pytest
from support.results import point, row, skipped

from harness.errors import Exit
from harness.results.outcome import exit_status
from harness.results.records import Row


def error(cause):
    return point(Row(status="error", cause=cause))


@pytest.mark.parametrize(
    ("results", "lenient", "strict"),
    [
        ([point(), skipped()], Exit.OK, Exit.OK),
        ([point(row("xfail"))], Exit.OK, Exit.OK),
        ([point(row("warn"))], Exit.OK, Exit.FAILED),
        ([point(), point(row("fail"))], Exit.FAILED, Exit.FAILED),
        ([error("crash")], Exit.FAILED, Exit.FAILED),
        ([error("case"), point(row("fail"))], Exit.USAGE, Exit.USAGE),
        ([error("internal"), error("case")], Exit.INTERNAL, Exit.INTERNAL),
        ([skipped()], Exit.NOTHING_COMPARED, Exit.NOTHING_COMPARED),
        ([], Exit.NOTHING_COMPARED, Exit.NOTHING_COMPARED),
    ],
)
def test_exit_status(results, lenient, strict):
    assert (exit_status(results, strict=False), exit_status(results, strict=True)) == (lenient, strict)
