"""A case's one namespace, and the readers of values that refer to it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any

from harness.case.expression import GRAMMAR_WORDS, ExpressionError, names_in, words_in
from harness.case.point import is_size
from harness.case.schema import Match, Tier
from harness.case.spelling import canonical_dtype, nearest, suggest
from harness.case.values import Live, Number, Target
from harness.casefile.definitions import definitions_in, names_instead_of
from harness.casefile.read import values
from harness.casefile.text.node import Node
from harness.casefile.text.problems import Source

RESERVED = ("dtype", "device", "upstream", "rng", "shape")


class NumberKind(Enum):
    """What a number must be; the value says so in an error."""

    ANY = "any value"
    REAL = "a number"
    AMOUNT = "a finite number, 0 or more"
    COUNT = "a whole number, 0 or more"
    AXES = "a size: a whole number, 0 or more"

    def admits(self, value: Any) -> bool:
        if self is NumberKind.ANY:
            return True
        if self is NumberKind.AXES and isinstance(value, tuple | list):
            return all(map(NumberKind.COUNT.admits, value))
        if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
            return False
        if self in (NumberKind.REAL, NumberKind.AMOUNT):
            return self is NumberKind.REAL or 0 <= value < math.inf
        return is_size(value)


@dataclass(frozen=True)
class Use:
    """An expression to be computed at every point once the case has been read."""

    node: Node
    text: str
    kind: NumberKind
    when: Match = field(default_factory=dict)  # the points that compute it


@dataclass
class Scope:
    written: Node  # the case without its op file
    is_whole: bool  # false when the op or a row cannot be read, so no name can be called undefined
    has_setup: bool  # which may add any name
    has_canonicalize: bool  # which may rename the outputs
    inputs: dict[str, Node] = field(default_factory=dict)
    dims: dict[str, Node] = field(default_factory=dict)
    params: dict[str, Node] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)
    row_params: list[str] = field(default_factory=list)  # with no default under `params`
    excused: set[str] = field(default_factory=set)  # look unused only because of another error
    undefined: set[str] = field(default_factory=set)
    dtype_params: set[str] = field(default_factory=set)
    uses: list[Use] = field(default_factory=list)
    tiers: list[tuple[Tier, Node]] = field(default_factory=list)

    @property
    def source(self) -> Source:
        return self.written.place.source

    @property
    def is_open(self) -> bool:
        """Whether there may be tensors that the case does not declare."""
        return self.has_setup or not self.is_whole

    @property
    def is_live(self) -> bool:
        """Whether the kernel was given as an object, as `harness.check` gives it."""
        return "kernel" in self.written.entries and isinstance(self.written.entries["kernel"].value, Live)

    @property
    def scalars(self) -> list[str]:
        return [*self.dims, *self.params, "dtype"]

    def declare(self, table: dict[str, Node], name: str, node: Node) -> None:
        tables = {"an input": self.inputs, "a dimension": self.dims, "a param": self.params}
        if not name.isidentifier():
            advice = "put a space after the colon" if ":" in name else "use letters, digits and underscores"
            node.key_place.report(f"`{name}` is not a name", advice)
            self.undefined |= words_in(name)
            return
        if name in (*RESERVED, *GRAMMAR_WORDS):
            node.key_place.report(f"the name `{name}` is reserved", "choose another")
        for what, other in {**tables, "an output": self.outputs}.items():
            if name in other:
                advice = "inputs, dimensions, params and outputs share one namespace"
                if table is self.outputs and other is self.inputs:
                    advice = f"for a result written into that input, add `from: {name}`"
                node.key_place.report(f"`{name}` is already {what}, at {other[name].key_place}", advice)
        table[name] = node

    def expression(self, node: Node, text: str, kind: NumberKind, also: Collection[str] | None = ()) -> str:
        """Checks an expression and returns it. `also` has the run-time names; None if they may be any."""
        try:
            names = names_in(text)
        except ExpressionError as error:
            self.excused |= words_in(text)
            raise node.problem(str(error)) from None
        at_run_time = {name for name in names if not self.is_scalar(name)}
        if not at_run_time:
            self.uses.append(Use(node, text, kind))
        if also is not None and self.is_whole:
            for name in sorted(at_run_time.difference(also)):
                self._report_undefined(name, node, "dimension" if kind is NumberKind.AXES else "name", also)
        return text

    def _report_undefined(self, name: str, node: Node, what: str, also: Collection[str]) -> None:
        repeated = name in self.undefined
        self.undefined.add(name)
        match = nearest(name, [*self.scalars, *also])
        self.excused.add(match or name)
        advice = f"give `{name}` a value in `shapes` or `params`"
        if name in self.inputs:
            node.report(f"`{name}` is an input, and only dimensions and params can be used here")
        elif self.is_own(node):
            node.report(f"undefined {what} `{name}`", f"did you mean `{match}`?" if match else advice)
        elif not repeated:
            # The mistake is in the case, though it shows in the op file.
            at = self.written.entries.get("shapes", self.written)
            if match in self.dims and self.is_own(self.dims[match]):
                at, advice = self.dims[match], f"this is `{match}`; did you mean `{name}`?"
            at.key_place.report(f"undefined {what} `{name}`, which the op needs at {node.place}", advice)

    def is_own(self, node: Node) -> bool:
        """Whether the node is in the case, not its op file, which may mention what the case leaves out."""
        return node.place.source is self.source

    def is_scalar(self, name: str) -> bool:
        return name in self.dims or name in self.params or name == "dtype"

    def number(self, kind: NumberKind, also: Collection[str] | None = ()) -> values.Reader[Number]:
        def read(node: Node) -> Number:
            value = values.numeric(node)
            if value is None and kind is NumberKind.AMOUNT:
                value = values.percentage(node)
            if value is None and isinstance(node.value, str):
                return self.expression(node, node.text.strip().removeprefix("$"), kind, also)
            if value is None or not kind.admits(value):
                negative = isinstance(value, Real) and value < 0 and kind is NumberKind.AXES
                raise node.problem(f"negative size {node.shown}") if negative else node.expected(kind.value)
            return int(value) if kind in (NumberKind.COUNT, NumberKind.AXES) else value

        return read

    def tensor_dtype(self, node: Node) -> str | None:
        name = node.text.strip().removeprefix("$")
        if name in self.params:
            self.dtype_params.add(name)
            return name
        if not canonical_dtype(name) and name != "dtype" and (match := nearest(name, self.params)):
            raise node.problem(f"unknown dtype {node.shown}", f"did you mean the param `{match}`?")
        return None if name == "dtype" else canonical_dtype(name) or values.dtype(node)


def target(node: Node) -> Target:
    if isinstance(node.value, Live):
        return node.value
    forms = "FILE.py:name, package.module:name or torch.ops.namespace.name"
    written = node.text.strip()
    if written.startswith("torch.ops.") and _is_dotted(written):
        return written
    module, _, name = (part.strip() for part in written.replace("::", ":").rpartition(":"))
    if module.endswith(".py") and _is_dotted(name):
        module = str(values.existing_file(node, module))
    elif not (_is_dotted(module) and _is_dotted(name)) or module.endswith(".cu"):
        advice = ""
        if written.endswith(".py"):
            advice = f"add the function: `{written}:name`"
        elif module.endswith(".cu"):
            advice = f"a CUDA kernel is written `{{cuda: {written}, grid: [...], block: [...]}}`"
        elif "." in written and _is_dotted(written):
            advice = f"did you mean `{':'.join(written.rsplit('.', 1))}`?"
        raise node.expected(forms, advice)
    first = name.split(".")[0]
    if (defined := names_instead_of(first, module)) is not None:
        advice = suggest(first, sorted(defined if nearest(first, defined) else definitions_in(module)))
        raise node.problem(f"`{written.rpartition(':')[0]}` does not define `{first}`", advice)
    return f"{module}:{name}"


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
