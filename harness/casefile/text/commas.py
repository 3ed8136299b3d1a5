"""Commas inside [...] and {...} that YAML reads as separators though the writer meant otherwise."""

import re
from dataclasses import replace
from itertools import pairwise

from harness.casefile.text.node import Node

_NUMBER_WITH_COMMA = re.compile(r"[-+]?[0-9.]+(,[0-9]+)+(\.[0-9]+)?([eE][-+]?[0-9]+)?\s*%?")


def has_comma(text: str) -> bool:
    return _NUMBER_WITH_COMMA.fullmatch(text) is not None


def comma_problem(text: str) -> tuple[str, str]:
    """The error message and the advice for a number written with a comma."""
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+", text):
        advice = f"write {text.replace(',', '')}, or {text.replace(',', '_')}"
    else:
        advice = f"write a decimal point: {text.replace(',', '.')}"
    return f"`{text}` has a comma in a number", f"{advice}; several values go in a list: [1, 2]"


def rejoin(children: list[Node], is_mapping: bool) -> list[Node]:
    """Reports each value that a comma split, and drops its tail so that it causes no second error."""
    kept: list[Node] = []
    commas_are_decimal = is_mapping or _are_pairs(children)
    step = 2 if is_mapping else 1
    for start in range(0, len(children), step):
        group = children[start : start + step]
        tail = group[0]
        may_be_tail = kept and _is_plain(kept[-1]) and _is_plain(tail) and not (is_mapping and group[1].text)
        if may_be_tail and kept[-1].text.count("(") > kept[-1].text.count(")"):
            kept[-1] = _join_call(kept[-1], tail)
        elif may_be_tail and _splits_number(kept[-1], tail, commas_are_decimal):
            text = f"{kept[-1].text},{tail.text}"
            replace(kept[-1].place, width=len(text)).report(*comma_problem(text))
            stand_in = "0" if tail.text.endswith("%") else kept[-1].text
            kept[-1] = replace(kept[-1], value=0 if stand_in == "0" else kept[-1].value, text=stand_in)
        else:
            kept += group
    return kept


def _is_plain(node: Node) -> bool:
    return bool(node.text) and not node.quoted


def _join_call(head: Node, tail: Node) -> Node:
    text = f"{head.text}, {tail.text}"
    joined = Node(text, replace(head.place, width=len(text)), text)
    if text.count("(") == text.count(")"):
        joined.report(f"YAML splits `{text}` at the comma", f'quote it: "{text}"')
    return joined


def _splits_number(head: Node, tail: Node, commas_are_decimal: bool) -> bool:
    end = (head.place.line, head.place.column + head.place.width)
    if (tail.place.line, tail.place.column - 1) != end or not has_comma(f"{head.text},{tail.text}"):
        return False
    # In a list, `1,5` is two numbers; `1,024` and `0,01` are not.
    return commas_are_decimal or re.match("0[0-9]", tail.text) is not None


def _are_pairs(items: list[Node]) -> bool:
    """Whether a list reads as decimal commas, as `[0,5, 1,5]` does: every other comma has a space."""
    touching = [_splits_number(head, tail, True) for head, tail in pairwise(items)]
    in_pairs = len(items) > 2 and touching == [True, False] * (len(items) // 2 - 1) + [True]
    return in_pairs and any(item.text == "0" for item in items[::2])
