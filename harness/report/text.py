"""Names and figures as every report shows them."""

import math
import re
from collections.abc import Mapping

from harness.results.records import SEVERITY, Excerpt, Status, TierResult

# Control codes, the marks that reorder text on screen, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: str) -> str:
    """The text without colour codes, and with control codes other than tabs and line ends spelt out."""
    if text.isprintable():
        return text
    text = _COLOUR_CODE.sub("", text.replace("\r\n", "\n"))
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return text if text.isprintable() else re.sub(r"\s*[\n\t]\s*", " ", printable(text))


def inert_cell(text: str) -> str:
    """The text on one line, after a `'` if a spreadsheet would take it for a formula."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def without_numbers(text: str) -> str:
    """The text with `#` for each number, so that messages match whatever their sizes and addresses."""
    return re.sub(r"0x[0-9a-f]+|\d+(\.\d+)?(e[-+]?\d+)?", "#", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(statuses: Mapping[Status, int]) -> str:
    """The counts as text, gravest first: `2 fail, 40 pass`."""
    order = sorted(statuses, key=SEVERITY.__getitem__, reverse=True)
    return ", ".join(f"{statuses[status]:,} {status}" for status in order if statuses[status])


def numbered(excerpt: Excerpt) -> list[tuple[int, str, bool]]:
    """Returns each line's number, its text less the indent that all share, and whether it is blamed."""
    lines = [printable(line.expandtabs(4)) for line in excerpt.lines]
    indent = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    return [(n, line[indent:], n == excerpt.blamed) for n, line in enumerate(lines, excerpt.first)]


def blamed_code(excerpt: Excerpt | None) -> str:
    return "".join(line.strip() for _, line, is_blamed in numbered(excerpt) if is_blamed) if excerpt else ""


def error_figure(value: float | None) -> str:
    """Rounds an error for display. Every report shows this text, so that none rounds a second time."""
    if value is None:
        return "-"
    return f"{value:.1e}" if value else "0"


def strain(tier: TierResult) -> float:
    """How much of its limit a tier has used."""
    if tier.limit:
        return tier.measured / tier.limit
    return math.inf if tier.measured else 0.0


def tier_figures(tier: TierResult | None) -> str:
    """What a tier measured, beside its limit."""
    if tier is None:
        return "-"
    match tier.kind:
        case "mismatch" | "exact":
            return f"{100 * tier.measured:.3g}% / {100 * tier.limit:.3g}%"
        case "max_rel_rms":
            return f"rms {tier.measured:.2g} / {tier.limit:.2g}"
        case "eager_factor":
            return f"{tier.measured:.3g}x / {tier.limit:.3g}x"
    if tier.element_score and tier.element_limit and tier.measured <= tier.limit and not tier.holds:
        return f"element {tier.element_score:.4g} / {tier.element_limit:.4g}"
    score = format(tier.measured, ".2f" if tier.measured < 10 else ".3g")
    return f"{score} / {tier.limit:.3g}"
