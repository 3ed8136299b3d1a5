"""Finds the small faults that can be made in the functions that a CUDA kernel may call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from harness.backends.cuda.emulator.widening.reach import reachable
from harness.backends.cuda.emulator.widening.syntax import Node, declared_name, parse, text_at, tokens_of
from harness.mutate.records import Edit, Kind, Mutant, another

_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&"}
_OPERATORS |= {"+=": "=", "-=": "+=", "*=": "=", "/=": "*=", "==": "!=", "!=": "==", "&&": "||", "||": "&&"}
_OPPOSITES = {"max": "min", "min": "max", "fmaxf": "fminf", "fminf": "fmaxf", "fmax": "fmin", "fmin": "fmax"}
_STRIDES = {"blockDim": "gridDim", "gridDim": "blockDim"}
_BARRIERS = {"__syncthreads", "__syncwarp", "__threadfence", "__threadfence_block"}
_UPDATES = {"atomicAdd": "+=", "atomicSub": "-=", "atomicOr": "|=", "atomicAnd": "&="}
_TYPE = re.compile(r"float|double|int|long|unsigned|size_t|u?int(32|64)_t")
_NUMBER = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?)([ful]*)", re.IGNORECASE)
_NOT_A_VALUE = {"return", "else", "case", "const", "auto", "void", "operator"}
_NO_RESULT_DEPENDS = {"assert", "static_assert", "printf", "asm", "__builtin_assume", "__shared__"}
# Strings are matched so that a `//` inside one is no comment.
_NOT_CODE = re.compile(
    r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\r?\n|[^\n])*', re.DOTALL | re.M
)


class _Fault(NamedTuple):
    kind: Kind
    old: Sequence[Node]
    new: str


def mutants_of(texts: Mapping[Path, str], kernel: str) -> list[Mutant]:
    """`texts` has each header before the files that include it, so that its templates are known there."""
    code = {str(file): _NOT_CODE.sub(_blanked, text) for file, text in texts.items()}
    nodes = parse("\n".join(f'# 1 "{file}"\n{text}' for file, text in code.items()), lambda file: True)
    macros = "\n".join(re.findall(r"#\s*define\b(?:\\\r?\n|[^\n])*", "\n".join(texts.values())))
    finder = _Finder(nodes, code)
    used = reachable(nodes, set(re.findall(r"\w+", f"{kernel} {macros}")))
    return [mutant for name, body in _functions(used) for mutant in finder.mutants(name, body)]


def _blanked(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _functions(nodes: Sequence[Node]) -> Iterator[tuple[str, list[Node]]]:
    """Yields each function's name, and its nodes from the parameters on."""
    head: list[Node] = []
    for node in nodes:
        head.append(node)
        texts = [each.text for each in head]
        if node.text == "{" and ("(" not in texts or {"struct", "class", "namespace"} & set(texts)):
            yield from _functions(node.inner)
        elif node.text == "{":
            yield declared_name(head) or "operator", head[texts.index("(") :]
        if node.text in ("{", ";"):
            head = []


class _Finder:
    def __init__(self, nodes: Sequence[Node], code: Mapping[str, str]) -> None:
        self._code = code
        self._starts: dict[int, int] = {}  # by a token's id
        self._strides: list[str] = []
        cursors = dict.fromkeys(code, 0)
        for token in tokens_of(nodes):
            if token.position:
                file = token.position[0]
                self._starts[id(token)] = code[file].index(token.text, cursors[file])
                cursors[file] = self._starts[id(token)] + len(token.text)

    def mutants(self, function: str, nodes: Sequence[Node]) -> Iterator[Mutant]:
        names = (token.text for token in tokens_of(nodes) if token.is_name)
        self._strides = list(dict.fromkeys(name for name in names if "stride" in name.lower()))
        for kind, old, new in self._faults(nodes[-1].inner):
            assert old[0].position
            (file, line), (start, end) = old[0].position, self._span(old)
            # A lone operator says little, so the rest of its line is shown with it.
            left = self._code[file][:start].rpartition("\n")[2]
            right = self._code[file][end:].partition("\n")[0]
            before, after = (" ".join(f"{left}{text}{right}".split()) for text in (self._text(old), new))
            yield Mutant(file, line, Edit(start, end, new), function, kind, before, after)

    def _faults(self, nodes: Sequence[Node]) -> Iterator[_Fault]:
        is_skipped = False
        for index, node in enumerate(nodes):
            is_skipped = node.text in _NO_RESULT_DEPENDS or (is_skipped and node.text != ";")
            if is_skipped or (node.closer and node.text == "<"):
                continue
            yield from (*self._token_faults(nodes, index), *self._call_faults(nodes, index))
            yield from self._faults(node.inner)

    def _token_faults(self, nodes: Sequence[Node], index: int) -> Iterator[_Fault]:
        text, here = nodes[index].text, nodes[index : index + 1]
        if text in _BOUNDS:
            yield _Fault("bound", here, _BOUNDS[text])
        elif text in _OPERATORS and self._is_binary(nodes, index):
            yield _Fault("operator", here, _OPERATORS[text])
        elif text in ("-", "!", "~"):
            yield _Fault("operator", here, "")
        elif text in _OPPOSITES and text_at(nodes, index + 1) == "(":
            yield _Fault("operator", here, _OPPOSITES[text])
        elif text in _STRIDES:
            yield _Fault("stride", here, _STRIDES[text])
        elif text in self._strides and self._strides[1:] and text_at(nodes, index + 1) != "=":
            yield _Fault("stride", here, self._strides[self._strides.index(text) - 1])
        elif text in ("INFINITY", "FLT_MAX"):
            yield _Fault("constant", here, "0.0f")
        elif number := _NUMBER.fullmatch(text):
            digits, suffix = number.groups()
            yield _Fault(
                "constant", here, f"{another(int(digits) if digits.isdigit() else float(digits))}{suffix}"
            )

    def _call_faults(self, nodes: Sequence[Node], index: int) -> Iterator[_Fault]:
        node, before, following = nodes[index], text_at(nodes, index - 1), text_at(nodes, index + 1)
        if node.text == "static_cast" and "*" not in self._text(nodes[index : index + 2]):
            yield _Fault("cast", nodes[index : index + 2], "")
        elif _is_cast(node) and not self._is_value(nodes, index - 1):
            yield _Fault("cast", [node], "")
        if following != "(":
            return
        call, arguments = nodes[index : index + 2], nodes[index + 1].inner
        if _TYPE.fullmatch(node.text) and before != "operator":
            yield _Fault("cast", [node], "")
        elif node.text in _BARRIERS:
            yield _Fault("barrier", call, "(void)0")
        elif node.text in _UPDATES and len(parts := _split(arguments, ",")) == 2:
            if text_at(nodes, index + 2) == ";" and before in ("", ";", "{", "(", "else"):
                address, value = map(self._text, parts)
                yield _Fault("atomic", call, f"*({address}) {_UPDATES[node.text]} {value}")
        elif node.text == "if":
            yield from self._guard_faults(arguments, nodes[index + 2 :])

    def _guard_faults(self, condition: Sequence[Node], rest: Sequence[Node]) -> Iterator[_Fault]:
        """Drops each comparison that guards a block, or that guards against what follows a `return`."""
        first = rest[0].inner if rest and rest[0].text == "{" else rest
        leaves = text_at(first, 0) in ("return", "continue", "break")
        for term in _split(condition, "||" if leaves else "&&"):
            if any(token.text in _BOUNDS and not token.closer for token in term):
                yield _Fault("mask", term, "false" if leaves else "true")

    def _is_binary(self, nodes: Sequence[Node], index: int) -> bool:
        """`a * b` and `a*b` are products, where `T* p` and `T *p` are declarations."""
        if not self._is_value(nodes, index - 1) or text_at(nodes, index + 1) in ("", ","):
            return False
        (_, left), (start, end), (right, _) = (self._span([node]) for node in nodes[index - 1 : index + 2])
        return nodes[index].text not in ("*", "&", "&&") or (left == start) == (end == right)

    @staticmethod
    def _is_value(nodes: Sequence[Node], index: int) -> bool:
        text = text_at(nodes, index)
        if text == "(":  # unless it is the head of a statement, or a cast
            return not _is_cast(nodes[index]) and text_at(nodes, index - 1) not in ("if", "for", "while")
        return text == "[" or (bool(re.match(r"\.?\w", text)) and text not in _NOT_A_VALUE)

    def _span(self, nodes: Sequence[Node]) -> tuple[int, int]:
        last = nodes[-1].closer or nodes[-1]
        return self._starts[id(nodes[0])], self._starts[id(last)] + len(last.text)

    def _text(self, nodes: Sequence[Node]) -> str:
        assert nodes[0].position
        return self._code[nodes[0].position[0]][slice(*self._span(nodes))]


def _is_cast(node: Node) -> bool:
    return node.text == "(" and bool(node.inner) and all(_TYPE.fullmatch(each.text) for each in node.inner)


def _split(nodes: Sequence[Node], separator: str) -> list[Sequence[Node]]:
    cuts = [-1, *(index for index, node in enumerate(nodes) if node.text == separator), len(nodes)]
    return [nodes[first + 1 : end] for first, end in pairwise(cuts)]
