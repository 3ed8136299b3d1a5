"""The ways people write a dtype, and the nearest valid choice to a misspelt word."""

import difflib
from collections.abc import Iterable

from harness.dtypes import DTYPES

DTYPE_SPELLINGS = {
    word: name for name, number in DTYPES.items() for word in (name, *number.spellings.split())
}


def canonical_dtype(text: str) -> str | None:
    library, _, name = text.strip().lower().rpartition(".")
    return DTYPE_SPELLINGS.get(name) if library in ("", "torch", "tl", "np", "numpy") else None


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word[:100].lower(), by_folded, n=1, cutoff=0.6)
    return by_folded[found[0]] if found else None


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(dict.fromkeys(choices))
    if match := nearest(word, choices):
        return f"did you mean `{match}`?"
    return f"choose from {', '.join(choices[:60])}" if choices else ""
