"""YAML text to nodes, built from the parser's events so that limits hold before anything is expanded.

Scalars follow YAML 1.2, which PyYAML does not: `1e-5` is a number, and `no` and `on` are words.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import yaml

from harness.case import limits
from harness.case.spelling import suggest
from harness.casefile.text.commas import rejoin
from harness.casefile.text.node import Node
from harness.casefile.text.problems import Place, Problem, Source

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL", "None")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-fA-F]+")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_NON_FINITE = re.compile(r"[-+]?\.?(?:inf|Inf|INF|nan|NaN|NAN)")
_STANDARD_TAGS = [f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "seq", "map")]
_STRING_TAG = "tag:yaml.org,2002:str"


def scalar_value(text: str) -> Any:
    """What an unquoted scalar means."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 100:
        return text
    number = text.replace("\N{MINUS SIGN}", "-")
    if _INTEGER.fullmatch(number):
        return int(number)
    if _HEXADECIMAL.fullmatch(number):
        return int(number, 16)
    if _FLOAT.fullmatch(number):
        return float(number)
    return float(number.replace(".", "")) if _NON_FINITE.fullmatch(number) else text


def parse(source: Source) -> list[Node]:
    """Parses the YAML into one node for each document that is not empty."""
    text = "\n".join(line.rstrip(" \t") for line in source.lines)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        before = text[: control.start()].split("\n")
        place = Place(source, len(before), len(before[-1]) + 1)
        raise Problem(f"unexpected character U+{ord(control[0]):04X}", "save the file as plain text", place)
    try:
        return [node for node in _Builder(source).documents(text) if node.value is not None]
    except yaml.MarkedYAMLError as error:
        raise _syntax_problem(source, error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Problem(f"this is not valid YAML: {error}", place=Place(source)) from None


def _syntax_problem(source: Source, error: yaml.MarkedYAMLError) -> Problem:
    tabs = (
        Problem("a tab in the indentation", "YAML indents with spaces", Place(source, number, found.end()))
        for number, line in enumerate(source.lines, 1)
        if "\t" in line and (found := re.match(r"[ -]*\t(?=\s*[^\s#])", line))
    )
    if first := next(tabs, None):
        for problem in chain([first], tabs):
            source.problems.add(problem)
        return first
    mark, opened = error.problem_mark, error.context_mark
    place = Place(source, mark.line + 1, mark.column + 1) if mark else Place(source)
    found_there = "".join(source.lines[place.line - 1 : place.line])[place.column - 1 : place.column]
    if found_there == "\t":
        return Problem("a tab", "YAML separates with spaces", place)
    advice = f"{error.context} that starts on line {opened.line + 1}" if opened else ""
    if found_there == "`":
        advice = "remove the Markdown fence"
    if found_there == "[":
        advice = 'inside [...] or {...}, quote an expression that has brackets: "$x.shape[0]"'
    return Problem(f"this is not valid YAML: {error.problem}", advice, place)


@dataclass
class _Open:
    """A list or a mapping whose end has not been read yet."""

    start: Any
    values_before: int
    children: list[Node] = field(default_factory=list)
    height: int = 1


class _Builder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its count of values and its height
        self.stack: list[_Open] = []
        self.values = 0

    def documents(self, text: str) -> Iterator[Node]:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                self._check_tag(event)
                self.stack.append(_Open(event, self.values))
                self._count(event, 1, 0)
            elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent | yaml.CollectionEndEvent):
                node, height = self._finish(event)
                if self.stack:
                    self.stack[-1].children.append(node)
                    self.stack[-1].height = max(self.stack[-1].height, height + 1)
                else:
                    yield node

    def _finish(self, event: Any) -> tuple[Node, int]:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"no anchor `&{event.anchor}` ends before this alias"
                raise Problem(message, suggest(str(event.anchor), self.anchors), self._place(event))
            node, values, height = self.anchors[str(event.anchor)]
            self._count(event, values, height)
            return node, height
        if isinstance(event, yaml.ScalarEvent):
            self._check_tag(event)
            self._count(event, 1, 0)
            quoted = bool(event.style) or event.tag == _STRING_TAG
            value = event.value if quoted else scalar_value(event.value)
            node = Node(value, self._place(event), event.value, quoted)
            anchor, values, height = event.anchor, 1, 0
        else:
            opened = self.stack.pop()
            node = self._collection(opened, event)
            anchor, values, height = opened.start.anchor, self.values - opened.values_before, opened.height
        if anchor:
            self.anchors[anchor] = (node, values, height)
        return node, height

    def _collection(self, opened: _Open, end: Any) -> Node:
        is_mapping = isinstance(opened.start, yaml.MappingStartEvent)
        children = rejoin(opened.children, is_mapping) if opened.start.flow_style else opened.children
        return Node(_mapping(children) if is_mapping else children, self._place(opened.start, end))

    def _place(self, first: Any, last: Any = None) -> Place:
        start, end = first.start_mark, (last or first).end_mark
        width = end.column - start.column if end.line == start.line else 1
        return Place(self.source, start.line + 1, start.column + 1, width)

    def _count(self, event: Any, values: int, height: int) -> None:
        self.values += values
        if self.values > limits.VALUES:
            message = f"a file has at most {limits.VALUES:,} values, with its aliases written out"
            raise Problem(message, place=self._place(event))
        if len(self.stack) + height > limits.NESTING:
            raise Problem(f"values nest at most {limits.NESTING} deep", place=self._place(event))

    def _check_tag(self, event: Any) -> None:
        if event.tag and event.tag not in (_STRING_TAG, *_STANDARD_TAGS):
            self._place(event).report(f"the tag `{event.tag}` has no meaning in a case", "remove it")


def _mapping(children: list[Node]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    written: dict[str, Place] = {}
    for key, node in zip(children[::2], children[1::2], strict=True):
        if isinstance(key.value, dict | list):
            key.report(f"a key must be a name, not {key.shown}")
        elif key.text in written:
            key.report(f"repeated key {key.shown}", f"it is also on line {written[key.text].line}")
        elif key.text == "<<":
            for merged in node.items:
                if not isinstance(merged.value, dict):
                    key.report(f"`<<` merges mappings, not {merged.shown}")
                entries |= {name: value for name, value in merged.entries.items() if name not in entries}
        else:
            written[key.text] = key.place
            entries[key.text] = replace(node, key=key.place)
    return entries
