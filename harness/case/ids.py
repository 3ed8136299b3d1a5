"""The grammar of ids. Values in them have no spaces, and different values are never alike."""

import re
from typing import Any
from urllib.parse import quote

from harness.case.changes import PROBE_FAMILIES
from harness.case.schema import Layout, Strides

_WORD = re.compile(r"(?!(True|False|None|inf|nan)$)[^\W\d][\w.]*")
_BETWEEN_MOVES = re.compile(rf"\+(?=(?:{'|'.join(PROBE_FAMILIES)})\b)")


def label(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(label, value)) or "()"
    if isinstance(value, list):
        return f"({','.join(map(label, value))})"
    if isinstance(value, dict):
        return f"({','.join(f'{label(key)}:{label(item)}' for key, item in value.items())})"
    if isinstance(value, str):
        return value if _WORD.fullmatch(value) else f"'{quote(value, errors='replace')}'"
    return repr(value)


def layout_label(layout: Layout) -> str:
    if isinstance(layout, Strides):
        return "strides" + ".".join(map(str, layout.strides)) + f"_{layout.offset}" * bool(layout.offset)
    return layout if isinstance(layout, str) else "order" + ".".join(map(str, layout))


def probe_parts(name: str) -> list[str]:
    """Returns the names of a probe's moves: two for `size:n=33+values:x+10`."""
    return _BETWEEN_MOVES.split(name)


def family_of(probe: str) -> str:
    return probe.partition(":")[0]
