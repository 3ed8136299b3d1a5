"""A YAML value that remembers where it was written."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from harness.casefile.text.problems import Place, Problem


@dataclass(frozen=True, slots=True)
class Node:
    value: Any  # None, a bool, a number, a string, a list of nodes, or a dict from strings to nodes
    place: Place
    text: str = ""  # a scalar as it was typed
    quoted: bool = False
    key: Place | None = None  # of the key that holds it in a mapping

    @property
    def key_place(self) -> Place:
        return self.key or self.place

    @property
    def shown(self) -> str:
        if isinstance(self.value, dict | list):
            return "a mapping" if isinstance(self.value, dict) else "a list"
        return f"`{self.text[:80]}`" if self.text else "nothing"

    @property
    def items(self) -> list["Node"]:
        """A list's items. Any other value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    @property
    def entries(self) -> dict[str, "Node"]:
        """A mapping's entries, and none for any other value."""
        return self.value if isinstance(self.value, dict) else {}

    def plain(self, scalar: Callable[["Node"], Any] = lambda node: node.value) -> Any:
        """Returns its value as ordinary lists and dicts, with each scalar read by `scalar`."""
        if isinstance(self.value, dict):
            return {key: item.plain(scalar) for key, item in self.value.items()}
        return [item.plain(scalar) for item in self.value] if isinstance(self.value, list) else scalar(self)

    def problem(self, message: str, advice: str = "") -> Problem:
        # A mapping or an empty value is best shown by its key.
        by_key = isinstance(self.value, dict) or (self.value is None and not self.text)
        return Problem(message, advice, self.key_place if by_key else self.place)

    def expected(self, what: str, advice: str = "") -> Problem:
        return self.problem(f"expected {what}, found {self.shown}", advice)

    def report(self, message: str, advice: str = "") -> None:
        self.place.source.problems.add(self.problem(message, advice))

    def gathering(self) -> AbstractContextManager[None]:
        return self.place.source.problems.gathering()
