"""Bytes to text, whichever editor or spreadsheet saved them."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
# Far above what symbols and accents score, and below the 4 that UTF-16 scores when read byte by byte.
_MAX_CHAOS = 3.0


def encodable(text: str) -> str:
    """Returns the text with each lone surrogate, which no encoding can write, as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def decode(data: bytes) -> str | None:
    """The text of a file in Unicode or Windows-1252; None if it is neither."""
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=_MAX_CHAOS, preemptive_behaviour=False)
    # A few accents are too little to rank by: left to itself, the library reads UTF-8's `€` as Windows-1252.
    best = min(matches, key=lambda one: (one.encoding != "utf_8", one.encoding != "cp1252"), default=None)
    return None if best is None else str(best)
