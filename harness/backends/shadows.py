"""The memory of an unrounded run: each float tensor has a float64 shadow, element for element.

The kernel's own code sees only ordinary tensors, with their own dtypes, sizes and addresses, so it takes the
path that it always takes. Torch's ops and the stand-ins compute on the shadows.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.observers import Observer, observers
from harness.backends.rounding import NoUnroundedForm, Rounding
from harness.backends.storage import flat_storage, same_view, without_repeats
from harness.backends.transfers import fetching
from harness.dtypes import number_format
from harness.errors import SourceLine

# The numbers of the narrow stores that a value has passed through, by the site of each. A site counts only
# for its latest store, so that the earlier steps of an accumulator are on the way to nothing.
Stores = dict[Hashable, frozenset[int]]


@dataclass
class _Shadow:
    wide: torch.Tensor  # flat
    dtype: torch.dtype
    stores: Stores = field(default_factory=dict)
    is_blank: bool = False  # fresh from `torch.empty`
    is_foreign: bool = False  # made where the run could not see


@dataclass
class Staged:
    """A launch's tensors on the CPU: floats as their shadows, the rest as they are."""

    twins: list[torch.Tensor]
    read: set[int]  # by position; the launch fills these in
    written: set[int]
    has_product: bool = False
    read_as_tiles: set[int] = field(default_factory=set)  # the others are one number to a row


class ShadowMemory(Observer):
    """While it observes, every launch goes to a stand-in and computes in float64."""

    def __init__(self, rounding: Rounding, exact: Iterable[torch.Tensor] = ()) -> None:
        self.rounding = rounding
        self.rounded_lines: dict[SourceLine, None] = {}  # filled when it rounds `everywhere`
        self.on_the_way: set[int] = set()  # the narrow stores that a product took
        self.computed_in: set[str] = set()  # the formats of Triton's and torch's results, with `tf32`
        self.has_products = False
        self.launches = 0
        self.refusal: NoUnroundedForm | None = None  # kept, as a wrapper may catch it and fall back
        self._shadows: WeakKeyDictionary[torch.UntypedStorage, _Shadow] = WeakKeyDictionary()
        self._exact = {tensor.untyped_storage() for tensor in exact}
        self._store_shapes: list[torch.Size] = []
        self._stayed_blank: list[torch.Tensor] = []  # whether each fresh tensor had, when it was first used

    def refuse(self, what: str, line: SourceLine | None = None) -> NoUnroundedForm:
        self.refusal = self.refusal or NoUnroundedForm(what, line)
        return self.refusal

    def rounds_at(self, line: SourceLine | None) -> bool:
        if self.rounding.everywhere and line:
            self.rounded_lines[line] = None
        return self.rounding.everywhere or line in self.rounding.lines

    def wide(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns a view of a float's shadow, a widened copy of a float8, and any other tensor itself."""
        if not has_shadow(tensor):
            return tensor.double() if number_format(tensor.dtype).is_storage_only else tensor
        wide = self._shadow(tensor).wide
        wide = wide.view(torch.complex128) if tensor.is_complex() else wide
        view = wide.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        view = view.conj() if tensor.is_conj() else view
        return view._neg_view() if tensor.is_neg() else view

    def result(self, tensor: torch.Tensor) -> torch.Tensor:
        if has_shadow(tensor) and tensor.numel() and self._shadow(tensor).is_foreign:
            raise self.refuse("its result comes from code that cannot be seen into")
        self._check_blanks()
        return self.wide(tensor) if has_shadow(tensor) else tensor

    def allocated(self, tensor: torch.Tensor) -> None:
        """Poisons fresh memory, as the real run does."""
        if has_shadow(tensor):
            flat = _flat(tensor).fill_(math.nan)
            self._shadows[tensor.untyped_storage()] = _Shadow(flat.double(), flat.dtype, is_blank=True)
        else:
            _flat(tensor, torch.uint8).zero_()

    def adopt(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        """Gives a new tensor these float64 values, and rounds them into its own memory."""
        if has_shadow(tensor):
            flat = _flat(tensor)
            self._shadows[tensor.untyped_storage()] = _Shadow(flat.double(), flat.dtype)
            without_repeats(self.wide(tensor)).copy_(without_repeats(values, tensor))
        without_repeats(tensor).copy_(without_repeats(values, tensor))

    def flow(
        self,
        read: Iterable[tuple[torch.Tensor, bool]],
        written: Iterable[tuple[Hashable, torch.Tensor]],
        is_product: bool,
    ) -> None:
        """Follows narrow stores through one op or launch, and rounds those that the run is to round.

        With each tensor read comes whether it is broadcast. A statistic such as a log-sum-exp is, and never
        becomes an operand itself, so nothing forces it to be narrow.
        """
        passed: Stores = {}
        for tensor, is_broadcast in read:
            least = tensor.numel() if is_broadcast else 0
            for site, numbers in self._shadow(tensor).stores.items() if has_shadow(tensor) else ():
                larger = {number for number in numbers if self._store_shapes[number].numel() > least}
                passed[site] = passed.get(site, frozenset()) | larger
        if is_product:
            self.has_products = True
            self.on_the_way.update(*passed.values())
            passed = {}
        for site, tensor in written:
            if not has_shadow(tensor):
                continue
            shadow = self._shadows[tensor.untyped_storage()]
            shadow.stores = shadow.stores | passed
            if (number := number_format(tensor.dtype)).is_half:
                shadow.stores[site] = frozenset([store := len(self._store_shapes)])
                self._store_shapes.append(tensor.shape)
                if store in self.rounding.stores and number.eps <= self.rounding.operands:
                    shadow.wide.copy_(shadow.wide.to(tensor.dtype))

    def stores_before(self, results: Iterable[torch.Tensor]) -> dict[int, torch.Size]:
        """Returns the shapes of the narrow stores on the way to a product or to these tensors, by number."""
        passed = (self._shadow(each).stores.values() for each in results if has_shadow(each))
        numbers = self.on_the_way.union(*(numbers for by_site in passed for numbers in by_site))
        return {number: self._store_shapes[number] for number in numbers}

    @contextmanager
    def staged(self, kernel: Hashable, tensors: Sequence[torch.Tensor]) -> Iterator[Staged]:
        """Brings a launch's tensors to the CPU, and takes back those that it wrote."""
        with _disable_current_modes(), torch.no_grad():
            self.launches += 1
            homes = [
                self._shadow(each).wide if has_shadow(each) else _flat(each, torch.uint8) for each in tensors
            ]
            copies = {home.data_ptr(): home for home in homes}
            with fetching() as fetch:
                copies = {address: fetch(home) for address, home in copies.items()}
                self._stayed_blank[:] = map(fetch, self._stayed_blank)
            self._check_blanks()
            twins = [
                same_view(copies[home.data_ptr()], tensor, _twin_dtype(tensor))
                for home, tensor in zip(homes, tensors, strict=True)
            ]
            yield (staged := Staged(twins, set(), set()))
            for index in staged.written:
                homes[index].copy_(copies[homes[index].data_ptr()], non_blocking=True)
                if has_shadow(tensors[index]):
                    _flat(tensors[index]).copy_(homes[index])
                    self._shadows[tensors[index].untyped_storage()].is_foreign = False
            written = [((kernel, index), tensors[index]) for index in sorted(staged.written)]
            # What a product's launch both reads and writes is an accumulator, not an operand.
            operands = staged.read - staged.written if staged.has_product else staged.read
            read = [(tensors[at], staged.has_product and at not in staged.read_as_tiles) for at in operands]
            self.flow(read, written, staged.has_product)

    def _shadow(self, tensor: torch.Tensor) -> _Shadow:
        storage, dtype = tensor.untyped_storage(), tensor.dtype.to_real()
        shadow = self._shadows.get(storage)
        if shadow is None or shadow.wide.numel() != storage.nbytes() // shadow.dtype.itemsize:
            grown, shadow = shadow, self._found(tensor)
            if grown:  # by `resize_`
                shadow.wide[: grown.wide.numel()] = grown.wide[: shadow.wide.numel()]
                shadow.is_foreign = grown.is_foreign
            self._shadows[storage] = shadow
        if shadow.dtype != dtype:
            raise self.refuse("it reads one tensor's memory as two kinds of float")
        if shadow.is_blank:
            shadow.is_blank = False
            self._stayed_blank.append(_flat(tensor).isnan().all())
            if not tensor.is_cuda:  # a GPU is asked at the next wait
                self._check_blanks()
        return shadow

    def _check_blanks(self) -> None:
        answers, self._stayed_blank = self._stayed_blank, []
        if not all(answers):
            raise self.refuse("compiled code wrote one of its tensors")

    def _found(self, tensor: torch.Tensor) -> _Shadow:
        """Widens a tensor that was made elsewhere. A cached table was rounded, so it moves as literals do."""
        flat = _flat(tensor)
        wide, is_foreign = flat.double(), tensor.untyped_storage() not in self._exact
        if is_foreign and self.rounding.literals:
            generator = torch.Generator().manual_seed(self.rounding.key)
            moves = torch.rand(wide.shape, generator=generator, dtype=torch.float64).to(wide.device) - 0.5
            wide *= 1 + moves * (wide != wide.round()) * number_format(flat.dtype).eps
        return _Shadow(wide, flat.dtype, is_foreign=is_foreign)


def shadow_memory() -> ShadowMemory | None:
    """Returns that of the unrounded run in progress, if there is one."""
    return next((observer for observer in observers if isinstance(observer, ShadowMemory)), None)


def has_shadow(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.float32, torch.bfloat16, torch.float16, torch.complex64)


def _twin_dtype(tensor: torch.Tensor) -> torch.dtype:
    return torch.promote_types(tensor.dtype, torch.float64) if has_shadow(tensor) else tensor.dtype


def _flat(tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    return flat_storage(tensor, dtype or tensor.dtype.to_real())
