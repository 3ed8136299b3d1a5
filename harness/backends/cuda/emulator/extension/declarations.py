"""Reads what a declaration is: whose code, which names, and which parameters."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from harness.backends.cuda.emulator.widening.syntax import (
    Node,
    declarations,
    is_function,
    is_scope,
    text_at,
    tokens_of,
    without_attributes,
)

Declaration = Sequence[Node]

CLASS_KEYS = {"struct", "class", "union"}
_DEVICE_SPACES = {"__device__", "__constant__", "__managed__"}
_KEYWORDS = {
    *[
        "template",
        "struct",
        "class",
        "union",
        "enum",
        "namespace",
        "public",
        "private",
        "protected",
        "final",
        "const",
        "volatile",
    ],
    *[
        "void",
        "bool",
        "char",
        "short",
        "int",
        "long",
        "unsigned",
        "signed",
        "float",
        "double",
        "auto",
        "__restrict",
        "__restrict__",
    ],
}


def words(declaration: Declaration) -> set[str]:
    """Returns the declaration's tokens, less those in brackets."""
    return {node.text for node in declaration}


def mentions(nodes: Iterable[Node]) -> set[str]:
    return {token.text for token in tokens_of(list(nodes)) if token.is_name}


def is_routine(declaration: Declaration) -> bool:
    return is_function(declaration) and not {"typedef", "using"} & words(declaration)


def has_body(declaration: Declaration) -> bool:
    return is_routine(declaration) and "{" in [node.text for node in declaration[-2:]]


def is_kernel(declaration: Declaration) -> bool:
    return "__global__" in words(declaration)


def is_device_variable(declaration: Declaration) -> bool:
    return bool(_DEVICE_SPACES & words(declaration)) and not is_routine(declaration)


def introduced(declaration: Declaration) -> list[str]:
    """Returns the names that a type, an alias or a variable introduces, and perhaps a few that it uses."""
    nodes, names, is_value = without_attributes(declaration), [], False
    for index, node in enumerate(nodes):
        is_value = node.text == "=" or (is_value and node.text != ",")
        is_own = text_at(nodes, index - 1) != "::" or nodes[0].text == "using"
        follower = text_at(nodes, index + 1)
        is_specialised = follower == "<" and text_at(nodes, index - 1) in CLASS_KEYS
        if node.is_name and is_own and not is_value and (follower in (*"=;,[{:",) or is_specialised):
            names.append(node.text)
        elif node.text == "{" and "enum" in words(nodes):
            names += introduced([*node.inner, Node(";")])
        elif node.text == "(" and text_at(node.inner, 0) == "*":  # a pointer to a function
            names.append(node.inner[-1].text)
    return [name for name in names if name not in _KEYWORDS]


def with_each(nodes: Sequence[Node], change: Callable[[Declaration], Declaration]) -> list[Node]:
    """Returns the nodes with each declaration changed, in namespaces too."""
    return [
        node
        for each in declarations(nodes)
        for node in (
            [*each[:-1], each[-1].holding(with_each(each[-1].inner, change))]
            if is_scope(each)
            else change(each)
        )
    ]


def with_members(declaration: Declaration, change: Callable[[Declaration], Declaration]) -> Declaration:
    """Returns a class with each member changed, and any other declaration as it is."""
    if is_routine(declaration) or not CLASS_KEYS & words(declaration) or "enum" in words(declaration):
        return declaration

    def member(nodes: Declaration) -> Declaration:
        if text_at(nodes, 0) in ("public", "protected", "private"):
            return [*nodes[:2], *member(nodes[2:])]
        return change(nodes) if is_routine(nodes) else with_members(nodes, change)

    return [node.holding(with_each(node.inner, member)) if node.text == "{" else node for node in declaration]


def with_body(function: Declaration, body: str) -> Declaration:
    at = max(index for index, node in enumerate(function) if node.text == "{")
    return [*function[:at], Node(f"{{ {body} }}", function[at].position)]


def parameters_at(function: Declaration) -> int:
    """Returns the index of the function's parameter list."""
    plain = without_attributes(function)
    parameters = next(node for node in plain if node.text == "(")
    return next(index for index, node in enumerate(function) if node is parameters)


def parameters_of(parentheses: Node) -> Iterator[list[Node]]:
    """Yields each parameter's tokens, with its default value."""
    current: list[Node] = []
    depth = 0
    for node in parentheses.inner:
        if node.text == "," and depth <= 0:
            yield current
            current, depth = [], 0
            continue
        if not node.closer and re.fullmatch(r"<|>>?", node.text) and "=" not in words(current):
            depth += 1 if node.text == "<" else -len(node.text)
        current.append(node)
    if current and words(current) != {"void"}:
        yield current


def parameter_name(parameter: Sequence[Node]) -> str:
    """Returns its name, or '' if it has none."""
    texts = [node.text for node in parameter if node.text != "["]
    texts = [text for text in texts[: texts.index("=") if "=" in texts else None] if text != "const"]
    is_named = (
        len(texts) > 1 and texts[-2] != "::" and texts[-1].isidentifier() and texts[-1] not in _KEYWORDS
    )
    return texts[-1] if is_named else ""
