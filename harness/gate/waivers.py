"""A point's waivers as a baseline spells them, and which of them make it check less than others did."""

from collections.abc import Callable, Sequence
from functools import cache
from urllib.parse import quote, unquote

from harness.case.point import probe_matches
from harness.results.records import Waiver

NONE = "none"  # an empty cell is from a format that did not record them
_SEPARATOR = " & "
# For a key that holds a number: whether a new value checks at least as much as an old one.
_NO_LOOSER: dict[str, Callable[[float, float], bool]] = {
    "approximates": lambda new, old: new <= old,
    "min": lambda new, old: new <= old,
    "max": lambda new, old: new >= old,
    "multiple_of": lambda new, old: new > 0 and old % new == 0,
}


def spell(waivers: Sequence[Waiver] | None) -> str:
    """Returns the waivers as a cell, such as `backward.false & mutates x`."""
    if waivers is None:
        return ""
    words = (f"{key} {quote(value, safe=':=*+[]?')}".strip() for key, value in waivers)
    return _SEPARATOR.join(words) or NONE


@cache
def parse(cell: str) -> tuple[Waiver, ...]:
    """Reads a cell. Raises ValueError for text that `spell` would not write."""
    waivers = []
    for part in () if cell == NONE else filter(str.strip, cell.split(_SEPARATOR.strip())):
        key, *values = part.split()
        if len(values) > 1:
            raise ValueError(part)
        value = unquote("".join(values))
        if _measure(key) in _NO_LOOSER:
            float(value := value.replace(",", "."))
        waivers.append(Waiver(key, value))
    return tuple(waivers)


def loosening(new: str, old: str) -> list[Waiver]:
    """Returns what makes `new` check less than `old`; nothing if either was not recorded."""
    if not (new and old) or new == old:
        return []
    after, before = parse(new), parse(old)
    demands = ("deterministic", "must_launch")  # these check more
    found = [each for each in after if each.key not in demands and not _is_covered(each, after, before)]
    return found + [
        Waiver(f"{key}.false") for key in demands if Waiver(key) in before and Waiver(key) not in after
    ]


def _is_covered(waiver: Waiver, after: Sequence[Waiver], before: Sequence[Waiver]) -> bool:
    formers = [each.value for each in before if each.key == waiver.key]
    if no_looser := _NO_LOOSER.get(_measure(waiver.key)):
        return any(no_looser(float(waiver.value), float(former)) for former in formers)
    if waiver.key == "probes.only":
        kept = [each.value for each in after if each.key == waiver.key]
        return bool(formers) and all(
            any(probe_matches(former, pattern) for pattern in kept) for former in filter(None, formers)
        )
    if waiver.key == "accepts":
        tensor, layouts = _accepted(waiver.value)
        return any(name == tensor and earlier <= layouts for name, earlier in map(_accepted, formers))
    if waiver.key == "probes.skip":
        return any(probe_matches(waiver.value, former) for former in formers)
    return waiver.value in formers


def _accepted(value: str) -> tuple[str, set[str]]:
    tensor, _, layouts = value.partition("=")
    return tensor, set(layouts.split("+"))


def _measure(key: str) -> str:
    return key.rpartition(".")[2]
