"""report.html: one file that needs no network. Python writes the overview, and a script the rest."""

from collections import Counter
from collections.abc import Iterable
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.report.page.data import chunks
from harness.report.summary import Summary
from harness.report.text import counted, printable, tally
from harness.results.changes import KINDS, REGRESSIONS, Changes
from harness.results.records import SEVERITY, ULP_BIN_EDGES, PointResult, Status


def write_page(
    file: TextIO, results: Iterable[PointResult], summary: Summary, changes: Changes | None
) -> None:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"counted": counted, "tally": tally, "gravest_first": _gravest_first}
    environment.globals |= {"kinds": KINDS, "regressions": REGRESSIONS, "ulp_edges": ULP_BIN_EDGES}
    page, packed = environment.get_template("page.html"), chunks(results, summary.error_maps)
    file.writelines(page.generate(summary=summary, info=summary.info, changes=changes, chunks=packed))


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _gravest_first(statuses: Counter[Status]) -> list[tuple[Status, int]]:
    return sorted(statuses.items(), key=lambda item: -SEVERITY[item[0]])
