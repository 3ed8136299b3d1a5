"""Runs a command under capture, and says what came of it. No torch."""

import os
import shlex
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.capturing.journal import VARIABLE, Settings, entries, written_cases
from harness.errors import UsageError
from harness.report.text import counted, one_line

_STARTUP = Path(__file__).parent / "startup"


def prepared_folder(out: Path) -> Path:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{out}: cannot use it as a folder for cases: {error.strerror}") from None
    if not os.access(out, os.W_OK):
        raise UsageError(f"{out}: cannot write cases there")
    return out.resolve()


def run_captured(command: Sequence[str], settings: Settings) -> int:
    """Returns the command's exit status, which is negative if a signal ended it."""
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    try:
        child = subprocess.Popen(
            command, env=os.environ | {"PYTHONPATH": path, VARIABLE: settings.model_dump_json()}
        )
    except OSError as error:
        advice = f". For a script, write `-- python {command[0]}`" * command[0].endswith(".py")
        raise UsageError(f"cannot run `{command[0]}`: {error.strerror}{advice}") from None

    def pass_on(number: int, frame: object) -> None:
        if not (number == signal.SIGINT and os.isatty(0)):  # a terminal's Ctrl-C has reached it already
            child.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
    usual = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        return child.wait()
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def suggest_references(settings: Settings) -> None:
    """Matches the recorded results against the catalogue, in a process of its own."""
    if any(settings.scratch.glob("*.pt")):
        matching = [sys.executable, "-P", "-m", "harness.capturing.matching", settings.model_dump_json()]
        subprocess.run(matching, check=False, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def uncaptured_lines(settings: Settings) -> list[str]:
    reasons = {(entry.kernel, entry.text): None for entry in entries(settings) if entry.kind == "uncaptured"}
    partly = {entry.kernel for entry in written_cases(settings).values()}
    return [
        one_line(f"  {kernel}{' (some calls)' * (kernel in partly)}: {reason}") for kernel, reason in reasons
    ]


def summary(settings: Settings, shown: Path) -> list[str]:
    """Returns a line for each kernel, with or without a case. `shown` is the folder as the user wrote it."""
    journal, cases = list(entries(settings)), written_cases(settings)
    if not journal:
        return ["No Python process of the command imported torch with PYTHONPATH in force."]
    by_kernel: dict[str, list[str]] = defaultdict(list)
    for name, entry in cases.items():
        by_kernel[entry.kernel].append(name)
    lines = [f"{counted(len(cases), 'case')} of {counted(len(by_kernel), 'kernel')} in {shown}"]
    for kernel, names in by_kernel.items():
        own = [entry for entry in journal if entry.kernel == kernel or entry.case in names]
        kept = {entry.case for entry in own if entry.kind == "kept"}
        kept -= {entry.case for entry in own if entry.kind == "case"}
        ops = sorted({entry.text for entry in own if entry.kind == "suggested"})
        notes = [counted(len(names), "case") + f" ({len(kept)} there already, and left alone)" * bool(kept)]
        notes += ["more calls than --calls keeps"] * any(entry.kind == "merged" for entry in own)
        notes += [f"matches the catalogue's {' and '.join(ops)}"] * bool(ops)
        lines.append(one_line(f"  {kernel}: {'; '.join(notes)}"))
    if uncaptured := uncaptured_lines(settings):
        lines += ["Not captured:", *uncaptured]
    if any(entry.kind == "suggested" for entry in journal):
        lines.append("To check a match's forward maths too, uncomment `reference` in its case.")
    return lines + [f"Next: harness run {shlex.quote(str(shown))}"] * bool(cases)
