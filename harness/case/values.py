"""The kinds of value that a case's models are made of."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

Number = int | float | str  # a string is an expression


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


@dataclass(frozen=True, eq=False)
class Live:
    """Code that is given as an object, and so is good in this process only."""

    function: Any
    name: str = "function"

    def __str__(self) -> str:
        return self.name


Importable = str  # `/absolute/file.py:name`, `package.module:name` or `torch.ops.ns.name`
Target = Importable | Live
