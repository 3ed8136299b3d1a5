"""report.html: one file that needs no network. Python writes the overview, and a script the rest."""

from collections import Counter
from collections.abc import Iterable
from typing import TextIO
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.report.page.data import packed_changes
from harness.report.summary import Summary
from harness.report.text import numbered, one_line, printable, tally
from harness.results.changes import Changes
from harness.results.records import SEVERITY, ULP_BIN_EDGES, Status


def write_page(
    file: TextIO, chunks: Iterable[tuple[str, str]], summary: Summary, changes: Changes | None
) -> None:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"tally": tally, "gravest_first": _gravest_first}
    environment.filters |= {"numbered": numbered, "one_line": one_line, "packed_changes": packed_changes}
    environment.globals |= {"address": _address, "ulp_edges": ULP_BIN_EDGES}
    page = environment.get_template("page.html")
    file.writelines(page.generate(summary=summary, info=summary.info, changes=changes, chunks=chunks))


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _address(**view: object) -> str:
    """Returns a link to a view of the page, with names spelt as the embedded results spell them."""
    return "#" + urlencode({name: one_line(str(value)) for name, value in view.items()})


def _gravest_first(statuses: Counter[Status]) -> list[tuple[Status, int]]:
    return sorted(statuses.items(), key=lambda item: -SEVERITY[item[0]])
