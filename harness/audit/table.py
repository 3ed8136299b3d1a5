"""An audit on the terminal: a table for each point, in colour only where there is a screen."""

from collections.abc import Callable, Sequence

from rich.console import Console
from rich.text import Text

from harness.audit.records import CaseAudit, Caught, PointAudit, TensorAudit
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
        for line in (*_table(point.tensors), *_notes(point)):
            console.print(Text("    ") + line)
    if audit.suggestion:
        console.print(Text(f"\n{audit.suggestion.text}"))
    console.print()


def print_summary(audits: Sequence[CaseAudit], console: Console) -> None:
    if not any(tensor.faults for audit in audits for point in audit.points for tensor in point.tensors):
        console.print("Nothing was audited." if audits else "No point is selected.")
        return
    console.print(Text(LEGEND, "dim"))
    for audit in audits:
        loose = {
            tensor.name: None for point in audit.points for tensor in point.tensors if tensor.accepts_zeros
        }
        if loose:
            name = audit.loaded.case.name
            console.print(Text(f"{name}: the tiers accept all zeros for {', '.join(loose)}", "bold red"))


def _table(tensors: Sequence[TensorAudit]) -> list[Text]:
    rows = [
        [Text(tensor.name), Text(tensor.rule), *(_cell(tensor, fault) for fault in SIZES)]
        for tensor in tensors
        if tensor.faults
    ]
    if not rows:
        return []
    rows.insert(0, [Text(heading, "dim") for heading in ("tensor", "rule", *SIZES)])
    for cells in list(zip(*rows, strict=True))[:-1]:
        width = max(map(len, cells))
        for cell in cells:
            cell.pad_right(width - len(cell))
    return [Text("  ").join(row) for row in rows]


def _cell(tensor: TensorAudit, fault: str) -> Text:
    if fault not in tensor.faults:
        return Text("-")
    caught = tensor.faults[fault]
    text = _describe(caught, fault) + (f": {tensor.narrower}" if fault == "narrower" else "")
    return Text(text, "" if caught.by_tiers is not None else "bold red" if fault == "zeros" else "yellow")


def _describe(caught: Caught, fault: str) -> str:
    missed = {"zeros": "ACCEPTED", "narrower": "accepted"}.get(fault, "never")
    by_tiers, at_all = (
        missed if size is None else SIZES[fault](size) for size in (caught.by_tiers, caught.at_all)
    )
    return by_tiers if by_tiers == at_all else f"{by_tiers} [{at_all}]"


def _notes(audit: PointAudit) -> list[Text]:
    rows = audit.result.rows
    reasons = {row.tensor: row.reason for row in rows if row.status in FAILING}
    reasons |= {tensor.name: tensor.fails for tensor in audit.tensors if tensor.fails}
    notes = [Text(f"fails as it is: {one_line(reason)}", "red") for reason in reasons.values()]
    notes += [
        Text(f"{tensor.name} is empty or all zeros, so there is nothing to corrupt")
        for tensor in audit.tensors
        if not (tensor.faults or tensor.fails)
    ]
    if audit.tensors or notes:
        return notes
    reason = next((row.reason for row in rows if row.reason), "the case has no reference to audit against")
    return [Text(f"not audited: {one_line(reason)}", "yellow")]


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"
