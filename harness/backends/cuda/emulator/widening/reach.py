"""Drops the declarations that a kernel never names, so that they cannot deny it an unrounded form."""

from collections.abc import Sequence

from harness.backends.cuda.emulator.widening.syntax import (
    Node,
    all_declarations,
    declarations,
    declared_name,
    is_function,
    is_scope,
    tokens_of,
    without_attributes,
)

_CALLED_UNNAMED = {"begin", "end", "get", "swap"}  # by range-for, structured bindings and std


def reachable(nodes: Sequence[Node], roots: set[str]) -> list[Node]:
    """Returns the nodes less the functions, types and constants that no chain of names links to `roots`."""
    mentions: dict[str, set[str]] = {}
    for declaration in all_declarations(nodes):
        names = {token.text for token in tokens_of(declaration) if token.is_name}
        mentions.setdefault(_droppable_name(declaration), set()).update(names)
    reached: set[str] = set()
    pending = {"", *roots, *_CALLED_UNNAMED}
    while pending:
        reached |= pending
        pending = {name for each in pending for name in mentions.get(each, ())} - reached
    return _keeping(nodes, reached)


def _keeping(nodes: Sequence[Node], names: set[str]) -> list[Node]:
    kept: list[Node] = []
    for declaration in declarations(nodes):
        if is_scope(declaration):
            kept += [*declaration[:-1], declaration[-1].holding(_keeping(declaration[-1].inner, names))]
        elif _droppable_name(declaration) in names:
            kept += declaration
    return kept


def _droppable_name(declaration: Sequence[Node]) -> str:
    """Returns the one name that a declaration introduces, or '' if it has to stay."""
    texts = [node.text for node in without_attributes(declaration)]
    if texts[-1:] == ["{"]:
        is_simple = is_function(declaration)
    elif {"struct", "class", "union"} & set(texts):
        is_simple = texts[-2:] == ["{", ";"]
    else:
        is_simple = (
            "=" in texts and not {",", "(", "enum"} & set(texts[: texts.index("=")]) and "," not in texts
        )
    return declared_name(declaration) if is_simple else ""
