"""One call of a kernel as a case, written again each time that more is known of it."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from harness.api.describe import guessed_dimensions
from harness.backends.storage import without_repeats
from harness.capturing.arguments import Arguments
from harness.capturing.calls import Callee
from harness.capturing.journal import Settings
from harness.capturing.naming import Address, Uncapturable
from harness.capturing.shapes import layout_of, size_limits, tied_axes
from harness.capturing.spelling import Spelling
from harness.capturing.values import dense_copy, kept_values, save_tensors, stand_in_for
from harness.case.roles import Role
from harness.case.schema import FORMAT_VERSION as CASE_VERSION
from harness.case.schema import Layout
from harness.case.values import leaves
from harness.casefile.dump import Quoted, dump_document, written_layout
from harness.casefile.load import CaseError, load_cases
from harness.codes import is_inexact, main_dtype
from harness.dtypes import dtype_name, number_format
from harness.results.files import replacing

SUFFIXES = (".yaml", ".pt", ".py", ".pickle")
MOST_MATCHED_ELEMENTS = 1 << 22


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
        spelling = Spelling(self._path(".yaml"), call, given)
        self.names = spelling.inputs
        tensors = {name: each.detach() for name, each in zip(self.names, call.tensors, strict=True)}
        self.is_differentiated = call.is_differentiated and callee.has_backward
        self.mutates: set[str] = set()
        self.outputs: dict[str, dict[str, Any]] = {}
        self.backward = False
        self.description = ""
        self._dtype = main_dtype(tensors.values())
        self._head = spelling.call_keys(callee, address, call, list(given))
        integers = {each for each in leaves(list(given.values())) if type(each) is int}
        dims = {} if callee.grid or call.pickled else guessed_dimensions(tensors, integers)
        kept = kept_values(tensors, settings.values_bytes)
        self._is_whole = all(
            name in kept and kept[name].shape == each.shape for name, each in tensors.items()
        )
        axes = tied_axes(dims, tensors)
        self._inputs = {
            name: {"shape": [axes.get(size, size) for size in tensor.shape]}
            | self._tensor_keys(name, tensor, original.requires_grad, name in kept)
            for (name, tensor), original in zip(tensors.items(), call.tensors, strict=True)
        }
        free = {size: name for size, name in dims.items() if axes[size] == name}
        self._tail = {
            "shapes": {name: size for size, name in free.items()},
            "dims": size_limits(tensors, free),
            "dtypes": [self._dtype],
            "arithmetic": call.autocast if not number_format(self._dtype).is_half else "",
            "probes": {"skip": ["layout", "offsets"]} if callee.grid else None,  # its strides are constants
        }
        if kept:
            save_tensors(kept, self._path(".pt"))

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
            stored = {name: dense_copy(tensors[name]) if name in tensors else None for name in results}
            save_tensors(stored, self._settings.scratch / f"{self.name}.pt")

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
        init = stand_in_for(tensor)
        return keys | (init.as_written() if init else {})
