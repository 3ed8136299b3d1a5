"""Case files to validated cases. Nothing here imports or runs the code that a case names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.case import limits
from harness.case.point import LoadedCase, Origin
from harness.casefile.read.case import ReadCase, read_case
from harness.casefile.text.files import builtin_folder, find_files, read_source, source_of
from harness.casefile.text.node import Node
from harness.casefile.text.parse import parse
from harness.casefile.text.problems import CaseError, Place, Problem, Problems, Source

__all__ = ["CaseError", "LoadedCase", "builtin_folder", "load_cases", "load_text"]


def load_cases(paths: Sequence[str | Path]) -> list[LoadedCase]:
    """Takes files, folders and globs. Raises one `CaseError` with every problem of every file."""
    problems = Problems()
    sources = []
    for path in find_files(paths, problems):
        with problems.gathering():
            sources.append(read_source(path, problems))
    return _load(sources, problems)


def load_text(text: str, directory: str | Path = ".", name: str = "case") -> list[LoadedCase]:
    """Loads `text` as if it were the file `directory/name.yaml`."""
    problems = Problems()
    return _load([source_of(text, Path(directory).resolve() / f"{name}.yaml", problems)], problems)


def _load(sources: Iterable[Source], problems: Problems) -> list[LoadedCase]:
    loaded = []
    read: list[tuple[ReadCase, Place]] = []
    named: dict[str, Place] = {}
    for source in sources:
        for node in _case_nodes(source):
            with problems.gathering():
                found = read_case(node)
                case = found.case
                place = node.entries.get("name", node).place
                if case.name in named:
                    advice = f"the other is at {named[case.name]}; give each case a `name` of its own"
                    place.report(f"two cases are named `{case.name}`", advice)
                named.setdefault(case.name, place)
                loaded.append(LoadedCase(case, Origin(source.path, node.place.line)))
                read.append((found, node.entries.get("shapes", node).key_place))
    if _fits_one_run(read):
        for found, _ in read:
            found.check_points()
    problems.raise_any()
    problems.warn_of_any()
    return loaded


def _fits_one_run(read: Sequence[tuple[ReadCase, Place]]) -> bool:
    total = sum(found.most_points for found, _ in read)
    if total > limits.POINTS:
        largest, place = max(read, key=lambda pair: pair[0].most_points)
        message = f"these {len(read):,} cases have {total:,} points, and a run's limit is {limits.POINTS:,}"
        advice = f"the largest is `{largest.case.name}`, with {largest.most_points:,}"
        place.report(message, f"{advice}; shorten its lists, or run fewer files at a time")
    return total <= limits.POINTS


def _case_nodes(source: Source) -> list[Node]:
    with source.problems.gathering():
        if nodes := [node for document in parse(source) for node in document.items]:
            return nodes
        raise Problem("this file is empty", "`harness new` writes a starter case", Place(source))
    return []
