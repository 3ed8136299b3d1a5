"""Chooses among points' ids for `-k`."""

import re
from collections.abc import Callable

from harness.case import limits
from harness.case.spelling import canonical_dtype
from harness.errors import UsageError

Filter = Callable[[str], bool]

# Parentheses inside an id's brackets, in a probe's name, or right after `=`, belong to the word.
_TOKEN = re.compile(r"[()]|(?:\[[^\s\]]*\]|@(?:\([^\s()]*\)|[^\s()])*|=\([^\s()]*\)|[^\s()])+")
_WHOLE_ID = re.compile(r"[^\[\]]+\[[^\[\]]*\](@.+)?")


def keyword_filter(expr: str) -> Filter:
    """Compiles `and`, `or`, `not` and parentheses over words to a test of ids. Empty, it selects all."""
    tokens = _TOKEN.findall(expr)[::-1]

    def fail(expected: str) -> UsageError:
        found = f"`{tokens[-1]}`" if tokens else "the end"
        return UsageError(f"-k {expr!r}: expected {expected}, found {found}")

    def accept(token: str) -> bool:
        return bool(tokens and tokens[-1] == token and tokens.pop())

    def series(operator: str, term: Callable[[], Filter]) -> Filter:
        terms, combine = [term()], any if operator == "or" else all
        while accept(operator):
            terms.append(term())
        return lambda point_id: combine(test(point_id) for test in terms)

    def either(depth: int) -> Filter:
        return series("or", lambda: series("and", lambda: single(depth)))

    def single(depth: int) -> Filter:
        if depth > limits.NESTING:
            raise UsageError(f"-k nests at most {limits.NESTING} deep")
        if accept("not"):
            negated = single(depth + 1)
            return lambda point_id: not negated(point_id)
        if accept("("):
            inner = either(depth + 1)
            if not accept(")"):
                raise fail("`)`")
            return inner
        if not tokens or tokens[-1] in ("and", "or", ")"):
            raise fail("a word")
        return _word_filter(tokens.pop())

    if not tokens:
        return lambda point_id: True
    selected = either(0)
    if tokens:
        raise fail("`and` or `or`")
    return selected


def _word_filter(word: str) -> Filter:
    if _WHOLE_ID.fullmatch(word):
        return lambda point_id: point_id == word or ("@" not in word and point_id.startswith(f"{word}@"))
    pattern = re.escape(word)
    if dtype := canonical_dtype(word):
        # The point's dtype, or a whole word elsewhere: `int8` also finds the case `matmul_int8`.
        pattern = rf"\[{dtype}[-\]]|^[^\[]*(?<![a-z0-9]){pattern}(?![a-z0-9])"
        if word.isalpha() and word.lower() not in ("half", "double", "bool"):
            pattern = re.escape(word)  # `float` and `int` are more useful as substrings
    elif "=" in word:
        start = r"(?<!\w)" if word[0].isalnum() else ""
        end = r"(?![\w.])" if word[-1].isdigit() else ""
        pattern = start + pattern + end
    # Dimensions `n` and `N` may both exist, so only plain words ignore case.
    search = re.compile(pattern, 0 if "=" in word else re.IGNORECASE).search
    return lambda point_id: search(point_id) is not None
