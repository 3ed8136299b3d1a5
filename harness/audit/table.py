"""An audit on the terminal: a table for each point, in colour only where there is a screen."""

from collections.abc import Callable, Sequence

from rich.console import Console
from rich.text import Text

from harness.audit.records import CaseAudit, Caught, PointAudit, TensorAudit
from harness.report.terminal import aligned
from harness.report.text import counted, one_line
from harness.results.records import FAILING

LEGEND = """\
Each cell is the smallest fault that the tiers reject; in brackets, what the safety rules add.
scale: every element too large by this much. rows, columns: this many of the last ones zeroed.
element: one element off by this many times the tensor's RMS. narrower: rounded through that dtype."""

SIZES: dict[str, Callable[[float], str]] = {
    "zeros": lambda _: "caught",
    "scale": lambda error: f"{_two_digits(100 * error)}%",
    "rows": str,
    "columns": str,
    "element": lambda times: _two_digits(times),
    "narrower": lambda _: "caught",
}


def print_case(audit: CaseAudit, console: Console) -> None:
    standing = f"{len(audit.points)} of {counted(audit.selected, 'point')}"
    console.print(Text.assemble((audit.loaded.case.name, "bold"), f": {standing}"))
    for point in audit.points:
        console.print(Text(f"  {one_line(point.point.id)} on {point.result.backend}"))
        for line in (*_table(point.tensors), *(Text("  ") + note for note in _notes(point))):
            console.print(Text("  ") + line)
    if audit.suggestion:
        console.print(Text(f"\n{audit.suggestion.text}"))
    console.print()


def print_summary(audits: Sequence[CaseAudit], console: Console) -> None:
    if not any(tensor.faults for audit in audits for point in audit.points for tensor in point.tensors):
        console.print("Nothing was audited." if audits else "No point is selected.")
        return
    console.print(Text(LEGEND, "dim"))
    for audit in audits:
        tensors = (tensor for point in audit.points for tensor in point.tensors)
        if loose := {tensor.name: None for tensor in tensors if tensor.accepts_zeros}:
            name = audit.loaded.case.name
            console.print(Text(f"{name}: the tiers accept all zeros for {', '.join(loose)}", "bold red"))


def _table(tensors: Sequence[TensorAudit]) -> list[Text]:
    audited = (tensor for tensor in tensors if tensor.faults)
    rows = [[Text(one.name), Text(one.rule), *(_cell(one, fault) for fault in SIZES)] for one in audited]
    headings = [Text(heading, "dim") for heading in ("tensor", "rule", *SIZES)]
    return list(aligned([headings, *rows])) if rows else []


def _cell(tensor: TensorAudit, fault: str) -> Text:
    if fault not in tensor.faults:
        return Text("-")
    caught = tensor.faults[fault]
    text = _describe(caught, fault) + (f": {tensor.narrower}" if fault == "narrower" else "")
    return Text(text, "" if caught.by_tiers is not None else "bold red" if fault == "zeros" else "yellow")


def _describe(caught: Caught, fault: str) -> str:
    missed = {"zeros": "ACCEPTED", "narrower": "accepted"}.get(fault, "never")
    sizes = (caught.by_tiers, caught.at_all)
    by_tiers, at_all = (missed if size is None else SIZES[fault](size) for size in sizes)
    return by_tiers if by_tiers == at_all else f"{by_tiers} [{at_all}]"


def _notes(audit: PointAudit) -> list[Text]:
    rows = audit.result.rows
    reasons = {row.tensor: row.reason for row in rows if row.status in FAILING}
    reasons |= {tensor.name: tensor.fails for tensor in audit.tensors if tensor.fails}
    notes = [Text(f"fails as it is: {one_line(reason)}", "red") for reason in reasons.values()]
    blank = (tensor.name for tensor in audit.tensors if not (tensor.faults or tensor.fails))
    notes += [Text(f"{name} is empty or all zeros, so there is nothing to corrupt") for name in blank]
    if audit.tensors or notes:
        return notes
    reason = next((row.reason for row in rows if row.reason), "the case has no reference to audit against")
    return [Text(f"not audited: {one_line(reason)}", "yellow")]


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"
