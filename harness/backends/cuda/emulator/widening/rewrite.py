"""Rewrites the user's tokens to use the widened types of native/, keeping every line's number."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from harness.backends.cuda.emulator.widening.syntax import (
    Node,
    declared_name,
    text_at,
    tokens_of,
    without_attributes,
)

PREFIX = "unrounded_"

_FLOAT_LITERAL = re.compile(
    r"(0x[\da-f.]+p[+-]?\d+|(?:\d*\.\d+|\d+\.)(?:e[+-]?\d+)?|\d+e[+-]?\d+)(f?)", re.IGNORECASE
)
_ROUNDING_SHIFTER = 1.5 * 2**23  # adding and subtracting it rounds a float to a whole number
_ADDRESS_INTEGERS = {"intptr_t", "size_t", "uintptr_t"}
_QUALIFIERS = {"const", "volatile", "__restrict", "__restrict__"}
_AFTER_PARAMETERS = {*_QUALIFIERS, "__attribute__", "mutable", "noexcept", "override"}
_ASSIGNMENT = re.compile(r"(?:<<|>>|[-+*/%&|^])?=")


class Rewriter:
    """Renames the `widened` names, and passes each float literal's value through `move`."""

    def __init__(self, widened: Collection[str], move: Callable[[float], float]) -> None:
        self._widened = widened
        self._move = move
        self._pointer_aliases: set[str] = set()
        self.literals: set[float] = set()

    def rewrite(self, nodes: Sequence[Node]) -> list[Node]:
        nodes = _with_dynamic_shared_as_pointers(nodes)
        done: list[Node] = []
        index = 0
        while index < len(nodes):
            replacement, index = self._rewrite_at(nodes, index)
            done += replacement
        return done

    def _rewrite_at(self, nodes: Sequence[Node], index: int) -> tuple[list[Node], int]:
        """Returns what replaces the nodes from `index` on, and the index after those."""
        node, following = nodes[index], text_at(nodes, index + 1)
        if node.text == "?" and (branches := _branches(nodes, index)):
            chosen, otherwise, end = branches
            return self._conditional(node, chosen, otherwise), end
        if node.text == "sizeof" and following != "...":
            end = _end_of_operand(nodes, index + 1)
            operand = nodes[index + 1].inner if following == "(" else nodes[index + 1 : end]
            return _code(node, "unrounded::size_of<__typeof__(", self.rewrite(operand), ")>()"), end
        if node.text in ("reinterpret_cast", "static_cast") and following == "<":
            target = nodes[index + 1].inner
            if node.text == "reinterpret_cast" or self._is_pointer_type(target):
                operand = self.rewrite(nodes[index + 2 : index + 3])
                return _code(node, "(", self._checked_cast(node, target), operand, ")"), index + 3
        if node.text in ("typedef", "using"):
            self._note_alias(nodes[index:])
        return self._replacement(nodes, index), index + 1

    def _replacement(self, nodes: Sequence[Node], index: int) -> list[Node]:
        node = nodes[index]
        if node.text == "(" and self._is_pointer_cast(nodes, index):
            return self._checked_cast(node, node.inner)
        if node.text == "{" and _is_union_body(nodes, index):
            return [node.holding(self._checked_union(node))]
        if node.closer:
            return [node.holding(self.rewrite(node.inner))]
        if node.text in self._widened:
            return [Node(PREFIX + node.text, node.position)]
        if literal := _FLOAT_LITERAL.fullmatch(node.text.replace("'", "") if node.text[0] != "'" else ""):
            return _code(node, self._literal(literal[1], is_float=bool(literal[2])))
        return [node]

    def _literal(self, digits: str, is_float: bool) -> str:
        value = float.fromhex(digits) if "x" in digits.lower() else float(digits)
        self.literals.add(value)
        if is_float and value == _ROUNDING_SHIFTER:
            return f'unrounded::refuse<unrounded::Float>("{digits} is there to make a float round")'
        moved = self._move(value)
        text = digits if moved == value else moved.hex()
        return f"unrounded::exact<unrounded::Float>({text})" if is_float else text

    def _conditional(self, mark: Node, chosen: Sequence[Node], otherwise: Sequence[Node]) -> list[Node]:
        """Casts both branches of `?:` to the type that it would have with built-in floats."""
        first, second = self.rewrite(chosen), self.rewrite(otherwise)
        if _has_lambda(chosen) or _has_lambda(otherwise):  # decltype cannot take one
            first, second = (
                _code(mark, "unrounded::Zero()") if [node.text for node in branch] == ["0"] else branch
                for branch in (first, second)
            )
            return _code(mark, "?", first, ":", second)
        common = self._common_type(mark, chosen, otherwise)
        return _code(mark, "? (", common, ")(", first, ") : (", common, ")(", second, ")")

    def _common_type(self, mark: Node, chosen: Sequence[Node], otherwise: Sequence[Node]) -> list[Node]:
        return _code(
            mark, "unrounded::Either<", self._type_of(mark, chosen), ",", self._type_of(mark, otherwise), ">"
        )

    def _type_of(self, mark: Node, expression: Sequence[Node]) -> list[Node]:
        if len(expression) == 1 and expression[0].text == "(":
            return self._type_of(mark, expression[0].inner)
        # A chain of conditionals is not rewritten again, or its text would grow exponentially.
        texts = [node.text for node in expression]
        if "?" in texts and "," not in texts and not any(map(_ASSIGNMENT.fullmatch, texts)):
            branches = _branches(expression, texts.index("?"))
            if branches:
                return self._common_type(mark, *branches[:2])
        return _code(mark, "decltype((", self.rewrite(expression), "))")

    def _checked_cast(self, at: Node, target: Sequence[Node]) -> list[Node]:
        widened = self.rewrite(target)
        return _code(at, "(", widened, ")(unrounded::Checked<", widened, ">)")

    def _is_pointer_cast(self, nodes: Sequence[Node], index: int) -> bool:
        """Whether these parentheses are a C cast to a pointer, a reference or an integer for an address."""
        before, after, inner = text_at(nodes, index - 1), text_at(nodes, index + 1), nodes[index].inner
        if before.isidentifier() and before not in ("return", "else"):
            return False
        if after in _AFTER_PARAMETERS or not (after.isidentifier() or after in ("(", "&", "*", "::")):
            return False
        names = [node.text for node in inner if node.text not in ("std", "::")]
        return self._is_pointer_type(inner) or (len(names) == 1 and names[0] in _ADDRESS_INTEGERS)

    def _is_pointer_type(self, nodes: Sequence[Node]) -> bool:
        bare = [node for node in nodes if node.text not in _QUALIFIERS]
        if not bare or not (bare[0].is_name or bare[0].text == "::"):
            return False
        to_array = bare[-1].text == "[" and any(
            node.text == "(" and [each.text for each in node.inner] in (["*"], ["&"]) for node in bare
        )
        return to_array or bare[-1].text in ("*", "&") or bare[-1].text in self._pointer_aliases

    def _note_alias(self, nodes: Sequence[Node]) -> None:
        end = next((index for index, node in enumerate(nodes) if node.text == ";"), 0)
        if nodes[0].text == "typedef" and self._is_pointer_type(nodes[1 : end - 1]):
            self._pointer_aliases.add(nodes[end - 1].text)
        elif text_at(nodes, 2) == "=" and self._is_pointer_type(nodes[3:end]):
            self._pointer_aliases.add(nodes[1].text)

    def _checked_union(self, body: Node) -> list[Node]:
        members = self.rewrite(body.inner)
        types = ", ".join(f"decltype({name})" for name in _member_names(members))
        check = f'static_assert(unrounded::may_overlap<{types}>(), "a union lays floats over another type");'
        return members + _code(body, check) if types else members


def _code(at: Node, *parts: str | Sequence[Node]) -> list[Node]:
    """Joins new text, placed on the line of `at`, with existing nodes."""
    return [node for part in parts for node in ([Node(part, at.position)] if isinstance(part, str) else part)]


def _branches(nodes: Sequence[Node], mark: int) -> tuple[Sequence[Node], Sequence[Node], int] | None:
    """Returns the two branches after the `?` at `mark`, and the index where they end."""
    colon, depth, end = None, 0, len(nodes)
    for index in range(mark + 1, len(nodes)):
        text = nodes[index].text
        if text == "?":
            depth += 1
        elif text == ":" and depth:
            depth -= 1
        elif text == ":" and colon is None:
            colon = index
        elif text in (":", ";") or (text == "," and colon is not None and not depth):
            end = index
            break
    if colon is None or colon == mark + 1:
        return None
    return nodes[mark + 1 : colon], nodes[colon + 1 : end], end


def _end_of_operand(nodes: Sequence[Node], first: int) -> int:
    if nodes[first].text == "(":
        return first + 1
    end = first + 1 + (nodes[first].text == "*")
    while text_at(nodes, end) in ("[", ".", "->", "::"):
        end += 1 if nodes[end].text == "[" else 2
    return end


def _has_lambda(nodes: Sequence[Node]) -> bool:
    return any(
        token.text == "{" and any(each.text == ";" for each in token.inner) for token in tokens_of(nodes)
    )


def _is_union_body(nodes: Sequence[Node], index: int) -> bool:
    head = [node.text for node in without_attributes(nodes[max(0, index - 8) : index]) if node.text != "<"]
    return "union" in head[-2:]


def _member_names(body: Sequence[Node]) -> Iterator[str]:
    """Yields the data members' names, and those of anonymous structs within."""
    member: list[Node] = []
    for node in without_attributes(body):
        member.append(node)
        texts = [each.text for each in member]
        is_method = "(" in texts and "decltype" not in texts
        if node.text != ";" and not (node.text == "{" and is_method):
            continue
        if texts in (["struct", "{", ";"], ["union", "{", ";"]):
            yield from _member_names(member[1].inner)
        elif not is_method and not {"static", "typedef", "using"} & set(texts):
            for each, following in zip(member, texts[1:], strict=False):
                if each.is_name and following in ("[", ",", ";", ":", "="):
                    yield each.text
        member = []


def _with_dynamic_shared_as_pointers(nodes: Sequence[Node]) -> Sequence[Node]:
    """Turns each `extern __shared__ T name[]` into a pointer to the arena for T."""
    texts = [node.text for node in nodes]
    for first, text in enumerate(texts):
        if text != "extern" or ";" not in texts[first:]:
            continue
        end = texts.index(";", first)
        while first and texts[first - 1] == "thread_local":
            first -= 1
        if "thread_local" not in texts[first:end] or not declared_name(nodes[first : end + 1]):
            continue
        bare = [
            node
            for node in without_attributes(nodes[first:end])
            if node.text not in ("extern", "thread_local")
        ]
        empty = next((index for index, node in enumerate(bare) if node.text == "[" and not node.inner), None)
        if empty:
            element, name, extents = bare[: empty - 1], [bare[empty - 1]], bare[empty + 1 :]
            pointer = _code(
                nodes[first], "static", element, "(*const", name, ")", extents, "= unrounded::DynamicShared()"
            )
            return [*nodes[:first], *pointer, *_with_dynamic_shared_as_pointers(nodes[end:])]
    return nodes
