"""Readers of plain values. Each takes a node, and returns its value or raises a `Problem`."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, TypeVar

from harness.case import limits
from harness.case.schema import Requires
from harness.case.spelling import DTYPE_SPELLINGS, canonical_dtype, nearest, suggest
from harness.casefile.text.commas import comma_problem, has_comma
from harness.casefile.text.files import nearest_file
from harness.casefile.text.node import Node
from harness.casefile.text.parse import scalar_value
from harness.casefile.text.problems import Problem
from harness.dtypes import DTYPES

T = TypeVar("T")
Reader = Callable[[Node], T]

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CAPABILITY = re.compile(
    r"(?:>=\s*)?(?:(?:sm|compute)_?(\d{1,2})(\d)[af]?|(\d{1,2})\.(\d))\+?", re.IGNORECASE
)
_PACKAGE = re.compile(r"([A-Za-z_][\w.-]*)\s*([<>=!~].*)?")


def mapping(node: Node) -> dict[str, Node]:
    if not isinstance(node.value, dict | None):
        raise node.expected("a mapping, written `key: value`")
    return node.entries


def known_entries(
    node: Node, keys: Collection[str], homes: Mapping[str, str] | None = None
) -> dict[str, Node]:
    """Returns the entries with known keys. A misspelt key is reported, then read as the one it resembles.

    `homes` says where the keys go that are often written at the wrong level.
    """
    written = mapping(node)
    entries = {}
    for key, value in written.items():
        if key in keys:
            entries[key] = value
            continue
        if homes and key in homes:
            value.key_place.report(f"unknown key `{key}`", f"it belongs {homes[key]}")
            continue
        no_space = ":" in key and value.value is None
        advice = "put a space after the colon" if no_space else suggest(key, keys)
        value.key_place.report(f"unknown key `{key}`", advice)
        if (meant := nearest(key, keys)) and meant not in written and not no_space:
            entries[meant] = value
    return entries


def fields(node: Node, readers: Mapping[str, Reader[Any]], required: Sequence[str] = ()) -> dict[str, Any]:
    """Reads each entry with its key's reader. One that is null, or refused, is left out."""
    entries = {key: value for key, value in known_entries(node, readers).items() if value.value is not None}
    for key in required:
        if key not in entries:
            node.report(f"`{key}` is missing")
    values = {}
    for key, value in entries.items():
        with value.gathering():
            values[key] = readers[key](value)
    return values


def each(reader: Reader[T]) -> Reader[list[T]]:
    def read(node: Node) -> list[T]:
        values = []
        for item in node.items:
            with item.gathering():
                values.append(reader(item))
        return values

    return read


def alternatives(reader: Reader[T]) -> Reader[list[T]]:
    """Returns the reader of a list that multiplies the points. A value given twice counts once."""

    def read(node: Node) -> list[T]:
        if not node.items:
            raise node.problem("an empty list leaves no point to run", "give at least one value")
        return list({repr(value): value for value in each(reader)(node)}.values())

    return read


def text(node: Node) -> str:
    if not node.text.strip():
        raise node.expected("text")
    return node.text.strip()


def choice(what: str, choices: Sequence[str]) -> Reader[str]:
    def read(node: Node) -> str:
        word = node.text.strip().lower()
        if word not in choices:
            raise node.expected(what, suggest(word, choices))
        return word

    return read


def flag(node: Node) -> bool:
    if not is_flag(node):
        raise node.expected("true or false")
    return _FLAGS[node.text.lower()]


def is_flag(node: Node) -> bool:
    return node.text.lower() in _FLAGS


def numeric(node: Node) -> int | float | None:
    """The number that a scalar spells, in quotes or not; None for anything else."""
    if has_comma(node.text):
        raise node.problem(*comma_problem(node.text))
    value = scalar_value(node.text.strip())
    return value if type(value) in (int, float) else None


def whole(least: int) -> Reader[int]:
    def read(node: Node) -> int:
        value = numeric(node)
        if value is None or not least <= value <= limits.SIZE or value != int(value):
            raise node.expected(f"a whole number, {least} or more")
        return int(value)

    return read


def percentage(node: Node) -> float | None:
    """Reads `1.75%` as 0.0175; None for anything else."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([-+]?[0-9]{1,3}))?\s*%", node.text.strip())
    # Shifting the exponent gives the same float as typing the fraction; dividing by 100 may not.
    return float(f"{found[1]}e{int(found[2] or 0) - 2}") if found else None


def dtype(node: Node) -> str:
    if name := canonical_dtype(node.text):
        return name
    if not node.text:
        raise node.expected("a dtype")
    match = nearest(node.text.removeprefix("torch."), DTYPE_SPELLINGS)
    advice = f"did you mean `{DTYPE_SPELLINGS[match]}`?" if match else f"choose from {', '.join(DTYPES)}"
    if node.text.lower().endswith(("fp8", "float8")):
        advice = "say which: float8_e4m3fn or float8_e5m2"
    raise node.problem(f"unknown dtype {node.shown}", advice)


def literal(node: Node) -> Any:
    """Reads a scalar for user code. Unquoted, `no` and `off` are false: as strings they would be true."""
    if node.quoted or not isinstance(node.value, str):
        return node.value
    if has_comma(node.text):
        raise node.problem(*comma_problem(node.text))
    return flag(node) if is_flag(node) else node.value


def existing_file(node: Node, written: str | None = None) -> Path:
    """Finds a file from its path, which is relative to the file that names it."""
    written = text(node) if written is None else written
    folder = node.place.source.path.parent
    for spelling in (written, written.replace("\\", "/")):
        path = folder / os.path.expanduser(spelling.replace("\0", ""))  # noqa: PTH111
        path = Path(os.path.realpath(path.parent), path.name)
        if os.path.isfile(path):  # noqa: PTH113 - pathlib raises for a name that is too long
            return path
    raise Problem(f"no such file: `{written}`", nearest_file(path), node.place)


def requires(node: Node) -> Requires:
    return reduce(or_, each(_requirement)(node), Requires())


def _requirement(node: Node) -> Requires:
    text = node.text.strip()
    if text.lower() in ("cuda", "gpu"):
        return Requires(cuda=True)
    if found := _CAPABILITY.fullmatch(text):
        major, minor = (int(part) for part in found.groups() if part is not None)
        return Requires(cuda=True, capability=(major, minor))
    if not (found := _PACKAGE.fullmatch(text)):
        raise node.expected("`cuda`, a compute capability such as `sm_90`, or a package")
    # Read as a package, a misspelt `cuda` would skip the case on every machine.
    if sorted(text.lower()) == sorted("cuda") or re.fullmatch(r"cud|cuda.|sm_?\d*", text.lower()):
        raise node.problem(f"unknown requirement {node.shown}", "did you mean `cuda`, or `sm_90`?")
    versions = (found[2] or "").replace(" ", "")
    if versions:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            SpecifierSet(versions)
        except InvalidSpecifier:
            raise node.problem(f"`{versions}` is not a version range", "write it like `>=3.6,<4`") from None
    return Requires(packages=(found[1].replace("-", "_") + versions,))
