"""Preprocessed C++ as a tree of tokens and brackets, and back to text with the same files and lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

_MARKER = re.compile(r'# (\d+) "(.*)"')
_TOKEN = re.compile(
    r"""(?:u8|[uUL])?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')\w*"""
    r"|\.?\d(?:[eEpP][+-]|'?[\w.])*|[\w$]+"
    r"|\.\.\.|->\*?|\.\*|::|\+\+|--|&&|\|\||<=>|(?:<<|>>|[-+*/%&|^!=<>])=?|\S"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ATTRIBUTES = {"__attribute__", "alignas", "__align__", "__launch_bounds__", "__maxnreg__"}
_KNOWN_TEMPLATES = {
    *("template", "const_cast", "reinterpret_cast", "static_cast", "bit_cast"),
    *("greater", "less", "plus", "thread_block_tile", "tiled_partition"),
}

Position = tuple[str, int]  # a file as the preprocessor spells it, and a line


@dataclass(frozen=True)
class Node:
    """A token, or an opening bracket with what it encloses."""

    text: str
    position: Position | None = None  # None for added text, which stays on the line before
    inner: Sequence["Node"] = ()
    closer: "Node | None" = None

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()

    @property
    def is_verbatim(self) -> bool:
        """Whether it is whole lines that are not the user's code: a library header, or a directive."""
        return self.text.startswith("\n")

    def holding(self, inner: Sequence["Node"]) -> "Node":
        return Node(self.text, self.position, inner, self.closer)


def parse(preprocessed: str, is_users: Callable[[str], bool]) -> list[Node]:
    open_groups: list[tuple[Node, list[Node]]] = [(Node(""), [])]
    for token in _tokens(preprocessed, is_users):
        if token.text in _CLOSERS:
            open_groups.append((token, []))
        elif token.text == _CLOSERS.get(open_groups[-1][0].text):
            opener, inner = open_groups.pop()
            open_groups[-1][1].append(Node(opener.text, opener.position, inner, token))
        else:
            open_groups[-1][1].append(token)
    nodes = [node for opener, inner in open_groups for node in (opener, *inner)][
        1:
    ]  # g++ reports any left open
    return _group_angles(nodes, set(_KNOWN_TEMPLATES))


def unparse(nodes: Sequence[Node]) -> str:
    parts: list[str] = []
    position = None
    for token in tokens_of(nodes):
        if token.is_verbatim:
            position = None
        elif token.position and token.position != position:
            (file, number), before, position = token.position, position, token.position
            gap = number - before[1] if before and before[0] == file else 0
            parts.append("\n" * gap if 0 < gap < 100 else f'\n# {number} "{file}"\n')
        parts.append(token.text)
    return " ".join(parts) + "\n"


def tokens_of(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.closer:
            yield from tokens_of(node.inner)
            yield node.closer


def text_at(nodes: Sequence[Node], index: int) -> str:
    return nodes[index].text if 0 <= index < len(nodes) else ""


def without_attributes(nodes: Sequence[Node]) -> list[Node]:
    return [node for i, node in enumerate(nodes) if not _ATTRIBUTES & {node.text, text_at(nodes, i - 1)}]


def declared_name(declaration: Sequence[Node]) -> str:
    """Returns the name of the function, type or variable that these nodes start to declare, or ''."""
    name = ""
    for node in without_attributes(declaration):
        if node.text == "operator" or (node.text == "(" and name == "decltype"):
            return ""
        if node.text in ("(", "[", "{", "=", ":", ";"):
            return name
        if node.is_name and node.text != "final":
            name = node.text
    return ""


def all_declarations(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Yields the declarations, with those inside a namespace in its place."""
    for declaration in declarations(nodes):
        yield from all_declarations(declaration[-1].inner) if is_scope(declaration) else [declaration]


def declarations(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    current: list[Node] = []
    for index, node in enumerate(nodes):
        current.append(node)
        may_end = node.text == "{" and text_at(nodes, index + 1) not in (";", ",", "{")
        if node.text == ";" or node.is_verbatim or (may_end and (is_scope(current) or is_function(current))):
            yield current
            current = []
    if current:
        yield current


def is_scope(declaration: Sequence[Node]) -> bool:
    texts = [node.text for node in declaration]
    return texts[-1] == "{" and ("namespace" in texts[:2] or texts == ["extern", '"C"', "{"])


def is_function(declaration: Sequence[Node]) -> bool:
    texts = [node.text for node in without_attributes(declaration)]
    return "(" in texts and ("=" not in texts or "operator" in texts)


def _tokens(preprocessed: str, is_users: Callable[[str], bool]) -> Iterator[Node]:
    file, number, theirs = "", 0, False
    verbatim: list[str] = []
    for line in preprocessed.split("\n"):
        if marker := _MARKER.match(line):
            file, number, theirs = marker[2], int(marker[1]), is_users(marker[2])
            if not theirs:
                verbatim.append(f'# {number} "{file}"')
            continue
        if line.startswith(("#pragma GCC pch_preprocess", "#pragma pack")) or not theirs:
            verbatim.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):  # other pragmas only tune speed
            if verbatim:
                yield Node("\n".join(["", *verbatim, ""]))
                verbatim = []
            yield from (Node(text, (file, number)) for text in _TOKEN.findall(line))
        number += 1


def _group_angles(nodes: Sequence[Node], templates: set[str]) -> list[Node]:
    """Groups template arguments too. A `<` opens them after a name that is known to be a template."""
    done: list[Node] = []
    opened: list[int] = []
    for index, node in enumerate(nodes):
        closes = {">": 1, ">>": 2}.get(node.text, 0)
        if 0 < closes <= len(opened):
            for _ in range(closes):
                first = opened.pop()
                done[first:] = [Node("<", done[first].position, done[first + 1 :], Node(">", node.position))]
                if text_at(done, first - 1) == "template":
                    templates.add(declared_name(nodes[index + 1 : index + 64]))
            continue
        if node.text == "<" and done and done[-1].is_name:
            qualifier = (text_at(done, len(done) - 3), text_at(done, len(done) - 2))
            if done[-1].text in templates or qualifier == ("std", "::") or qualifier[1] == "template":
                opened.append(len(done))
        elif node.text == ";":
            opened.clear()
        done.append(node.holding(_group_angles(node.inner, templates)) if node.closer else node)
    return done
