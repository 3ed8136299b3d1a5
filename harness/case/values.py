"""The kinds of value that a case's models are made of, and ways through nested ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

Number = int | float | str  # a string is an expression


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    def replaced(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


@dataclass(frozen=True, eq=False)
class Live:
    """Code that is given as an object, and so is good in this process only."""

    function: Any
    name: str = "function"

    def __str__(self) -> str:
        return self.name


Importable = str  # `/absolute/file.py:name`, `package.module:name` or `torch.ops.ns.name`
Target = Importable | Live


def leaves(value: Any) -> Iterator[Any]:
    """Yields whatever nested lists, tuples and dicts hold."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def strings_in(value: Any) -> list[str]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, str)]


def map_strings(value: Any, change: Callable[[str], Any], prefix: str = "") -> Any:
    """Copies nested values, with `change` of what follows `prefix` for each string that starts with it."""
    if isinstance(value, dict):
        return {key: map_strings(item, change, prefix) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change, prefix) for item in value]
    return change(value[len(prefix) :]) if isinstance(value, str) and value.startswith(prefix) else value
