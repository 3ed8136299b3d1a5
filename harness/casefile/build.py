"""A case from Python data, refused for the same reasons as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.case.point import LoadedCase, Origin
from harness.case.values import Live
from harness.casefile.read.case import read_case
from harness.casefile.text.node import Node
from harness.casefile.text.problems import Place, Problems, Source


def build_case(data: Mapping[str, object], caller: str = "case") -> LoadedCase:
    """Validates a case file's keys, of which a target may be a callable. An error gives the key's path."""
    source = Source(Path.cwd() / caller, [], Problems())
    with source.problems.gathering():
        given = {key: value for key, value in data.items() if value is not None}
        case, _, check_points = read_case(_node(given, source, ""))
        check_points()
    source.problems.raise_any()
    source.problems.warn_of_any()
    return LoadedCase(case, Origin(source.path, 1))


def _node(value: Any, source: Source, keys: str) -> Node:
    place = Place(source, keys=keys.lstrip(".") or "the case")
    value = sorted(value) if isinstance(value, set | frozenset) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return Node({str(key): _node(item, source, f"{keys}.{key}") for key, item in value.items()}, place)
    if isinstance(value, list | tuple):
        return Node([_node(item, source, f"{keys}[{index}]") for index, item in enumerate(value)], place)
    value = Live(value) if callable(value) else value
    if isinstance(value, Live | int | float | None):
        return Node(value, place, "" if value is None else str(value))
    return Node(str(value), place, str(value), quoted=True)
