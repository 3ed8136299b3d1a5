import pytest

from harness.results.records import Device, Row
from harness.shrink.confirm import why_unconfirmed


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("raise SystemExit('WRONG: 1 of 1 elements')", ""),
        ("print('ok')", "it passes"),
        ("1 / 0", "it stops for another reason: ZeroDivisionError"),
        ("import harness.errors", "the kernel's own code imports the harness"),
    ],
)
def test_only_a_script_that_shows_the_failure_is_confirmed(tmp_path, source, why):
    (tmp_path / "script.py").write_text(source)
    row, device = Row(status="fail", cause="bound"), Device(kind="cpu", name="cpu")
    found = why_unconfirmed(tmp_path / "script.py", row, device, timeout=60)
    assert found.startswith(why) and bool(found) == bool(why)
