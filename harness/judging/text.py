"""The judge's findings as lines for a terminal. No torch."""

from collections.abc import Iterator

from harness.judging.records import Judged, Judgement
from harness.report.text import one_line


def problem_lines(judged: Judged) -> Iterator[str]:
    yield one_line(f"{judged.problem}, on {judged.device}")
    if judged.shrunk:
        pairs = ((name, size, judged.sizes[name]) for name, size in judged.published_sizes.items())
        yield "  shrunk: " + ", ".join(f"{name} {old} to {new}" for name, old, new in pairs if old != new)
    yield from (f"  weak problem: {one_line(weakness)}" for weakness in judged.weak)
    yield from (f"  note: {one_line(note)}" for note in judged.notes)


def judgement_lines(judgement: Judgement) -> Iterator[str]:
    yield f"{judgement.verdict:<9}{one_line(judgement.candidate)}: {one_line(judgement.reason)}"
    details = [f"input: {judgement.input}"] if judgement.input else []
    details += [f"at {judgement.source}: {judgement.code}".removesuffix(": ")] if judgement.source else []
    details += [f"note: {note}" for note in judgement.notes]
    yield from (" " * 9 + one_line(detail) for detail in details)
