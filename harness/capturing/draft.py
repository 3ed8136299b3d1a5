"""One call of a kernel as a case, written again each time that more is known of it."""

import math
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

import torch

from harness.api.describe import guessed_dimensions, guessed_domain, guessed_limits
from harness.backends.storage import without_repeats
from harness.capturing.arguments import Arguments, Slot
from harness.capturing.calls import Callee
from harness.capturing.journal import Settings
from harness.capturing.naming import Address, Uncapturable, roots_for
from harness.capturing.program import FORMAT_VERSION
from harness.case.expression import GRAMMAR_WORDS
from harness.case.roles import Role
from harness.case.schema import FORMAT_VERSION as CASE_VERSION
from harness.case.schema import Layout, Strides
from harness.case.values import leaves
from harness.casefile.dump import Quoted, dump_document, written_layout
from harness.casefile.load import CaseError, load_cases
from harness.codes import is_inexact, main_dtype
from harness.dtypes import DTYPES, dtype_name, number_format
from harness.inputs.layouts import dense_strides
from harness.results.files import replacing

SUFFIXES = (".yaml", ".pt", ".py", ".pickle")
MOST_MATCHED_ELEMENTS = 1 << 22
USUAL_MULTIPLE = 8
_SMALLEST_CORNER = 1 << 12  # bytes
_SAMPLED_ELEMENTS = 1 << 20
_RESERVED = {"dtype", "device", "upstream", "rng", "shape", "probe", "tensor", "reason", "dtypes", "requires"}
_RESERVED |= {*GRAMMAR_WORDS, *DTYPES}


class Draft:
    def __init__(
        self,
        name: str,
        callee: Callee,
        address: Address,
        call: Arguments,
        given: Mapping[str, Any],
        settings: Settings,
    ) -> None:
        """`given` holds the call's arguments by the names of their parameters."""
        self.name, self._settings = name, settings
        self._taken: set[str] = set()
        self.names = self._input_names(call, given)
        tensors = {name: each.detach() for name, each in zip(self.names, call.tensors, strict=True)}
        self.is_differentiated = call.is_differentiated and callee.has_backward
        self.mutates: set[str] = set()
        self.outputs: dict[str, dict[str, Any]] = {}
        self.backward = False
        self.description = ""
        self._dtype = main_dtype(tensors.values())
        self._head = self._call_keys(callee, address, call, list(given))
        integers = {each for each in leaves(list(given.values())) if type(each) is int}
        dims = {} if callee.grid or call.pickled else guessed_dimensions(tensors, integers)
        kept = _kept_values(tensors, settings.values_bytes)
        self._is_whole = all(
            name in kept and kept[name].shape == each.shape for name, each in tensors.items()
        )
        axes = _tied(dims, tensors)
        self._inputs = {
            name: {"shape": [axes.get(size, size) for size in tensor.shape]}
            | self._tensor_keys(name, tensor, original.requires_grad, name in kept)
            for (name, tensor), original in zip(tensors.items(), call.tensors, strict=True)
        }
        free = {size: name for size, name in dims.items() if axes[size] == name}
        self._tail = {
            "shapes": {name: size for size, name in free.items()},
            "dims": _limits(tensors, free),
            "dtypes": [self._dtype],
            "arithmetic": call.autocast if not number_format(self._dtype).is_half else "",
            "probes": {"skip": ["layout", "offsets"]} if callee.grid else None,  # its strides are constants
        }
        if kept:
            _save(kept, self._path(".pt"))

    def write(self) -> None:
        keys = {"version": CASE_VERSION, "name": self.name, "description": self.description, **self._head}
        keys |= {"inputs": self._inputs, "mutates": sorted(self.mutates), **self._tail}
        if any(self.outputs.values()):
            keys["outputs"] = self.outputs
        document = {key: value for key, value in keys.items() if value} | {"backward": self.backward}
        with replacing(self._path(".yaml")) as file:
            file.write(dump_document(document))

    def check(self) -> None:
        """Raises `Uncapturable` if the case is not valid, which would stop a run of the whole folder."""
        try:
            with warnings.catch_warnings(action="ignore"):
                load_cases([self._path(".yaml")])
        except CaseError as error:
            raise Uncapturable(f"its case would not be valid: {error}") from None

    def withdraw(self) -> None:
        for suffix in SUFFIXES:
            self._path(suffix).unlink(missing_ok=True)

    def note_results(self, results: Mapping[str, Any], overwritten: Collection[str]) -> None:
        """`results` holds what was returned, by the names that a case gives it."""
        wanted = torch.Tensor if overwritten else torch.Tensor | float
        if not any(isinstance(each, wanted) for each in results.values()):
            if not overwritten:
                raise Uncapturable("it returned no tensor, and changed none")
            self.outputs = {name: {"from": name} for name in self.names if name in overwritten}
            return
        self.mutates |= set(overwritten)
        for name, value in results.items():
            self.outputs[name] = keys = {}
            if not isinstance(value, torch.Tensor | int | float | None):
                keys["compare"] = False
        tensors = {name: each for name, each in results.items() if isinstance(each, torch.Tensor)}
        if self._is_whole and sum(each.numel() for each in tensors.values()) <= MOST_MATCHED_ELEMENTS:
            stored = {name: _dense_copy(tensors[name]) if name in tensors else None for name in results}
            _save(stored, self._settings.scratch / f"{self.name}.pt")

    def note_upstream(self, gradients: Mapping[str, torch.Tensor | None]) -> None:
        """Keeps which outputs a gradient has ever reached, and the first layout that is not contiguous."""
        reached = {name for name, each in gradients.items() if each is not None and bool(each.any())}
        for name, gradient in gradients.items():
            keys = self.outputs.setdefault(name, {})
            if name in reached or not reached:
                keys.pop("upstream", None)
            elif not self.backward:
                keys["upstream"] = False
            if gradient is not None and (layout := layout_of(gradient)) != "contiguous":
                self._note_layout(
                    name, layout, is_broadcast=without_repeats(gradient).shape != gradient.shape
                )
        self.backward = True

    def note_overwritten(self, names: Collection[str]) -> None:
        unused = {Role.UPSTREAM.name_for(name) for name, keys in self.outputs.items() if "upstream" in keys}
        self.mutates |= set(names) - unused

    def _note_layout(self, output: str, layout: Layout, is_broadcast: bool) -> None:
        """Repeated values hide faults, so a contiguous gradient is tried too, which it may well overwrite."""
        layouts = ["contiguous", written_layout(layout)] if is_broadcast else written_layout(layout)
        self.outputs[output].setdefault("upstream_layout", layouts)
        self.note_overwritten([Role.UPSTREAM.name_for(output)] * is_broadcast)

    def _path(self, suffix: str) -> Path:
        return self._settings.out / f"{self.name}{suffix}"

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

    def _tensor_keys(
        self, name: str, tensor: torch.Tensor, requires_grad: bool, is_kept: bool
    ) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if dtype_name(tensor.dtype) != self._dtype or not is_inexact(tensor):
            keys["dtype"] = dtype_name(tensor.dtype)
        if (layout := layout_of(tensor)) != "contiguous":
            keys["layout"] = written_layout(layout)
        if self.is_differentiated and is_inexact(tensor):
            keys["requires_grad"] = requires_grad
        if is_kept:
            return keys | {
                "init": "file",
                "path": self._path(".pt").name,
                "key": Quoted(name),
                "resize": True,
            }
        init = guessed_domain(_corner(tensor, _SAMPLED_ELEMENTS * tensor.itemsize))
        return keys | (init.as_written() if init else {})

    def _call_keys(
        self, callee: Callee, address: Address, call: Arguments, parameters: list[str]
    ) -> dict[str, Any]:
        params: dict[str, Any] = {}

        def written(value: Any, parameter: str = "") -> Any:
            if isinstance(value, Slot):
                return f"${self.names[value.index]}"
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
        target = (is_plain and address.target(self._settings.out)) or self._module(callee, address, call)
        is_bare = callee.grid and not call.pickled
        return {
            "kernel": {"triton": target, "grid": list(callee.grid or ())} if is_bare else target,
            "args": [f"${name}" for name in self.names] if call.pickled else args,
            "kwargs": kwargs,
            "params": params,
        }

    def _module(self, callee: Callee, address: Address, call: Arguments) -> str:
        """Writes the module that leads to the kernel, and returns its target."""
        out = self._settings.out
        roots = [os.path.relpath(root, out) for root in roots_for(address)]
        argv = f", argv={sys.argv!r}" if address.reads_the_command_line else ""
        lines = [
            f'"""Leads {self.name}.yaml to its kernel."""\n',
            "from harness.capturing.program import Program\n",
            f"program = Program(__file__, version={FORMAT_VERSION}, roots={roots!r}{argv})",
            f"kernel = program.find({', '.join(map(repr, address.arguments(out)))})",
        ]
        if call.pickled:
            self._path(".pickle").write_bytes(call.pickled)
            launch = f"kernel[{callee.grid}]" if callee.grid else "kernel"
            lines.append(f"kernel = program.with_arguments({launch}, {self._path('.pickle').name!r})")
        if call.autocast and not callee.grid:
            lines.append(f"kernel = program.under_autocast(kernel, {call.device.type!r}, {call.autocast!r})")
        with replacing(self._path(".py")) as file:
            file.write("\n".join(lines) + "\n")
        return f"{self._path('.py').name}:kernel"


def layout_of(tensor: torch.Tensor) -> Layout:
    """Returns the plainest layout with the tensor's strides, and with its alignment."""
    offset = int(tensor.storage_offset()) % max(16 // tensor.itemsize, 1)
    if tensor.is_contiguous() or not tensor.numel():
        return "offset" if offset else "contiguous"
    order = sorted(range(tensor.ndim), key=tensor.stride().__getitem__, reverse=True)
    dense = dense_strides([tensor.shape[axis] for axis in order])
    if not offset and all(
        tensor.stride(axis) == step or tensor.shape[axis] == 1
        for axis, step in zip(order, dense, strict=True)
    ):
        return tuple(order)
    return Strides(strides=tensor.stride(), offset=offset)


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


def _tied(dims: Mapping[int, str], tensors: Mapping[str, torch.Tensor]) -> dict[int, str]:
    """Returns each size as it is written. A last axis that is two or three times another stays so."""
    axes = dict(dims)
    widths = sorted({each.shape[-1] for each in tensors.values() if each.ndim} & dims.keys())
    for width in widths:
        for factor in (2, 3):
            if width % factor == 0 and width // factor in widths:
                axes[width] = f"{factor} * {axes[width // factor]}"
    return axes


def _limits(tensors: Mapping[str, torch.Tensor], dims: Mapping[int, str]) -> dict[str, dict[str, int]]:
    """Returns what other sizes must keep to. No reference can tell that a width must be even, say."""
    limits = guessed_limits(tensors, dims)
    for width in {each.shape[-1] for each in tensors.values() if each.ndim > 1} & dims.keys():
        if (step := math.gcd(width, USUAL_MULTIPLE)) > 1:
            limits[dims[width]]["multiple_of"] = step
    stated = {name: {key: value for key, value in own.items() if value} for name, own in limits.items()}
    return {name: own for name, own in stated.items() if own}


def _kept_values(tensors: Mapping[str, torch.Tensor], budget: int) -> dict[str, torch.Tensor]:
    """Returns whole tensors while they fit, and a corner of those that no init could stand in for."""
    kept = {}
    for name, tensor in sorted(tensors.items(), key=lambda item: (is_inexact(item[1]), item[1].nbytes)):
        if tensor.nbytes <= budget:
            kept[name] = _dense_copy(tensor)
        elif not is_inexact(tensor) or not guessed_domain(
            _corner(tensor, _SAMPLED_ELEMENTS * tensor.itemsize)
        ):
            kept[name] = _dense_copy(_corner(tensor, max(budget // 2, _SMALLEST_CORNER)))
        budget -= kept[name].nbytes if name in kept else 0
    return kept


def _corner(tensor: torch.Tensor, most_bytes: int) -> torch.Tensor:
    for axis in range(tensor.ndim):
        if tensor.nbytes > most_bytes:
            tensor = tensor.narrow(axis, 0, max(tensor.shape[axis] * most_bytes // tensor.nbytes, 1))
    return tensor


def _dense_copy(tensor: torch.Tensor) -> torch.Tensor:
    resolved = tensor.detach().resolve_conj().resolve_neg()
    return resolved.to("cpu", copy=True, memory_format=torch.contiguous_format)


def _save(tensors: Mapping[str, torch.Tensor | None], path: Path) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    torch.save(dict(tensors), draft)
    draft.replace(path)
