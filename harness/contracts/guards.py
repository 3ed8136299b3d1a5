"""Copies of a kernel's inputs between guard bands, checked byte for byte once it has run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from harness.backends.storage import flat_storage, mark_guarded, same_view, without_repeats
from harness.inputs.copies import all_equal, as_bits, copy_tensors, storage_id
from harness.results.advice import Advice
from harness.results.causes import Cause
from harness.results.records import Row

BAND = 1024  # bytes; a multiple of every alignment that a kernel may assume
# Each is a byte to fill memory with. 0xFF is NaN in every float format. `max` drops NaN, so the second
# run uses 0x7B, which is a large finite number in all of them.
POISONS = (0xFF, 0x7B)


@cache
def band(poison: int, device: torch.device) -> torch.Tensor:
    return torch.full((BAND,), poison, dtype=torch.uint8, device=device)


@dataclass
class _Guarded:
    memory: torch.Tensor  # bytes: band, payload, band
    original: torch.Tensor | None  # None for a buffer that the kernel is to fill
    views: dict[str, torch.Tensor] = field(default_factory=dict)

    @property
    def payload(self) -> torch.Tensor:
        return self.memory[BAND:-BAND]


class Guards:
    def __init__(self, poison: int, writable: Collection[str]) -> None:
        self._poison = poison
        self._writable = writable
        self._guarded: list[_Guarded] = []

    def copy(self, values: Mapping[str, Any], blank: bool = False) -> dict[str, Any]:
        """Strides and shared storage are kept. `blank` tensors give only their shape, and hold poison."""
        by_storage: dict[int, _Guarded] = {}
        others = {name: value for name, value in values.items() if not isinstance(value, torch.Tensor)}
        copies = {**values, **copy_tensors(others)}
        for name, value in values.items():
            if not isinstance(value, torch.Tensor):
                continue
            if storage_id(value) not in by_storage:
                by_storage[storage_id(value)] = self._guard(value, blank)
            guarded = by_storage[storage_id(value)]
            copies[name] = same_view(guarded.memory, value, value.dtype, BAND // value.itemsize)
            guarded.views[name] = copies[name].detach()
            copies[name] = copies[name].conj() if value.is_conj() else copies[name]
        self._guarded += by_storage.values()
        return copies

    def must_match(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Returns pairs whose being equal shows that there are no findings, at less cost."""
        return [pair for guarded in self._guarded for pair in self._must_match(guarded)]

    def findings(self) -> list[Row]:
        touched = (guarded for guarded in self._guarded if not all_equal(self._must_match(guarded)))
        return [row for guarded in touched for row in self._inspect(guarded)]

    def _guard(self, value: torch.Tensor, blank: bool) -> _Guarded:
        original, filler = flat_storage(value, torch.uint8), band(self._poison, value.device)
        guarded = _Guarded(torch.cat([filler, original, filler]), None if blank else original)
        if blank:
            guarded.payload.fill_(self._poison == POISONS[0] if value.dtype == torch.bool else self._poison)
        mark_guarded(guarded.memory.untyped_storage(), BAND, BAND + original.numel())
        return guarded

    def _must_match(self, guarded: _Guarded) -> list[tuple[torch.Tensor, torch.Tensor]]:
        memory, original = guarded.memory, guarded.original
        filler = band(self._poison, memory.device)
        before, payload, after = memory.split([BAND, memory.numel() - 2 * BAND, BAND])
        writable = [view for name, view in guarded.views.items() if name in self._writable]
        if original is None or any(view.nbytes == original.numel() for view in writable):
            return [(before, filler), (after, filler)]
        return [(before, filler), (after, filler), (payload, original)]

    def _inspect(self, guarded: _Guarded) -> list[Row]:
        first = next(iter(guarded.views))
        rows = [
            out_of_bounds(first, f"wrote {side} `{first}`: {count} bytes of its guard band changed")
            for side, part in (
                ("before the start of", guarded.memory[:BAND]),
                ("past the end of", guarded.memory[-BAND:]),
            )
            if (count := int((part != self._poison).count_nonzero()))
        ]
        if guarded.original is None:
            return rows
        # Undo each write in a copy, the allowed ones first. What still differs lies between the views.
        left = guarded.memory.clone()
        for name, view in sorted(guarded.views.items(), key=lambda item: item[0] not in self._writable):
            now = as_bits(same_view(left, view, view.dtype))
            before = as_bits(same_view(guarded.original, view, view.dtype, -(BAND // view.itemsize)))
            if name not in self._writable and (count := int((now != before).count_nonzero())):
                rows.append(overwritten(name, count, now.numel()))
            without_repeats(now).copy_(without_repeats(before))
        if not torch.equal(left[BAND:-BAND], guarded.original):
            rows.append(
                out_of_bounds(
                    first, f"wrote into the gaps between the elements of `{first}`, which is not dense"
                )
            )
        return rows


def out_of_bounds(tensor: str, what: str) -> Row:
    return Row(
        status="fail", tensor=tensor, cause=Cause.OUT_OF_BOUNDS, reason=f"out of bounds: the kernel {what}"
    )


def overwritten(name: str, count: int, elements: int) -> Row:
    reason = f"`{name}` was overwritten ({count} of {elements} elements){Advice.MUTATES}"
    return Row(status="fail", tensor=name, cause=Cause.OVERWRITTEN, reason=reason)
