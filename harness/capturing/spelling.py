"""A call as a case spells it: its inputs' names, its arguments, and its kernel's target."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

import torch

from harness.capturing.arguments import Arguments, Slot
from harness.capturing.calls import Callee
from harness.capturing.naming import Address, roots_for
from harness.capturing.program import FORMAT_VERSION
from harness.case.expression import GRAMMAR_WORDS
from harness.casefile.dump import Quoted
from harness.dtypes import DTYPES, dtype_name
from harness.results.files import replacing

_RESERVED = {"dtype", "device", "upstream", "rng", "shape", "probe", "tensor", "reason", "dtypes", "requires"}
_RESERVED |= {*GRAMMAR_WORDS, *DTYPES}


class Spelling:
    def __init__(self, case: Path, call: Arguments, given: Mapping[str, Any]) -> None:
        self._case, self._taken = case, set[str]()
        self.inputs = self._input_names(call, given)

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"\W+", "_", wanted)
        name = name if name.isidentifier() else f"_{name}"
        while name in self._taken | _RESERVED or iskeyword(name) or re.fullmatch(r"(out|dim(?=\d))\d*", name):
            name += "_"
        self._taken.add(name)
        return name

    def _input_names(self, call: Arguments, given: Mapping[str, Any]) -> list[str]:
        labels: dict[int, str] = {}
        for parameter, value in given.items():
            for label, tensor in _labelled(parameter, value):
                labels.setdefault(id(tensor), label)
        return [self._fresh(labels.get(id(each), f"tensor{at}")) for at, each in enumerate(call.tensors)]

    def call_keys(
        self, callee: Callee, address: Address, call: Arguments, parameters: list[str]
    ) -> dict[str, Any]:
        params: dict[str, Any] = {}

        def written(value: Any, parameter: str = "") -> Any:
            if isinstance(value, Slot):
                return f"${self.inputs[value.index]}"
            if isinstance(value, torch.dtype | torch.device):
                return "$device" if isinstance(value, torch.device) else f"${dtype_name(value)}"
            if isinstance(value, tuple):
                return Quoted("$(" + "".join(f"{str(written(each)).lstrip('$')}, " for each in value) + ")")
            if isinstance(value, list):
                return list(map(written, value))
            if isinstance(value, int | float) and parameter:
                params[name := self._fresh(parameter)] = value
                return f"${name}"
            return Quoted(value) if isinstance(value, str) else value

        args = [written(value, name) for name, value in zip(parameters, call.args, strict=False)]
        kwargs = {name: written(value, name) for name, value in call.kwargs.items()}
        is_plain = not (call.pickled or (call.autocast and not callee.grid))
        target = (is_plain and address.target(self._case.parent)) or self._module(callee, address, call)
        is_bare = callee.grid and not call.pickled
        return {
            "kernel": {"triton": target, "grid": list(callee.grid or ())} if is_bare else target,
            "args": [f"${name}" for name in self.inputs] if call.pickled else args,
            "kwargs": kwargs,
            "params": params,
        }

    def _module(self, callee: Callee, address: Address, call: Arguments) -> str:
        """Writes the module that leads to the kernel, and returns its target."""
        out = self._case.parent
        roots = [os.path.relpath(root, out) for root in roots_for(address)]
        argv = f", argv={sys.argv!r}" if address.reads_the_command_line else ""
        lines = [
            f'"""Leads {self._case.name} to its kernel."""\n',
            "from harness.capturing.program import Program\n",
            f"program = Program(__file__, version={FORMAT_VERSION}, roots={roots!r}{argv})",
            f"kernel = program.find({', '.join(map(repr, address.arguments(out)))})",
        ]
        if call.pickled:
            self._case.with_suffix(".pickle").write_bytes(call.pickled)
            launch = f"kernel[{callee.grid}]" if callee.grid else "kernel"
            lines.append(
                f"kernel = program.with_arguments({launch}, {self._case.with_suffix('.pickle').name!r})"
            )
        if call.autocast and not callee.grid:
            lines.append(f"kernel = program.under_autocast(kernel, {call.device.type!r}, {call.autocast!r})")
        with replacing(self._case.with_suffix(".py")) as file:
            file.write("\n".join(lines) + "\n")
        return f"{self._case.with_suffix('.py').name}:kernel"


def _labelled(label: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield label, value
    elif isinstance(value, torch.nn.Module):
        yield from (*value.named_parameters(), *value.named_buffers())
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _labelled(f"{label}_{key}", item)
    else:
        held = getattr(value, "__dict__", {}).items()
        yield from ((key, item) for key, item in held if isinstance(item, torch.Tensor))
