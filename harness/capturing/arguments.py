"""Takes a call's arguments apart into its tensors and the rest, and says which calls are alike."""

import hashlib
import io
import pickle
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import torch

from harness.capturing.calls import PLAIN_TENSORS
from harness.capturing.naming import Uncapturable, address_of, is_infrastructure
from harness.dtypes import DTYPES, dtype_name

MOST_TENSORS = 48
MOST_PICKLED_BYTES = 1 << 18


class NotReal(Exception):
    """A call is being traced, and its tensors have no values."""


class _NotPlain(Exception):
    """A case's `args` cannot spell one of the arguments."""


@dataclass(frozen=True)
class Slot:
    """Stands for one of a call's tensors."""

    index: int


class Arguments:
    """A call as `args` and `kwargs` with slots for its tensors, or else as `pickled`.

    Calls with one `kind` have the same dtypes, flags and layouts. They may differ in `sizes` and `numbers`.
    """

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any], folder: Path) -> None:
        self.tensors: list[torch.Tensor] = []
        self.pickled = b""
        self._kind: list[Any] = [len(args), *kwargs]
        self._numbers: list[Hashable] = []
        try:
            self.args = [self._plain(each) for each in args]
            self.kwargs = {name: self._plain(each) for name, each in kwargs.items()}
            if len({tensor.device for tensor in self.tensors}) > 1:
                raise _NotPlain
        except _NotPlain:
            self.args, self.kwargs = [], {}
            self._pickle((tuple(args), kwargs), folder)
        if not self.tensors:
            raise Uncapturable("it takes no tensor")
        if len(self.tensors) > MOST_TENSORS:
            raise Uncapturable(f"it takes more than {MOST_TENSORS} tensors")
        self.device = self.tensors[0].device
        self.is_differentiated = torch.is_grad_enabled() and any(each.requires_grad for each in self.tensors)
        is_cast = torch.is_autocast_enabled(self.device.type)
        self.autocast = dtype_name(torch.get_autocast_dtype(self.device.type)) if is_cast else ""
        described = [
            (each.dtype, each.ndim, each.is_contiguous(), each.requires_grad and self.is_differentiated)
            for each in self.tensors
        ]
        self.kind = (*self._kind, *described, self.autocast)
        self.sizes = tuple((each.shape, each.stride()) for each in self.tensors)
        self.numbers = tuple(self._numbers)

    def slot_of(self, tensor: torch.Tensor) -> Slot:
        for index, known in enumerate(self.tensors):
            if known is tensor:
                return Slot(index)
        _check(tensor)
        self.tensors.append(tensor)
        return Slot(len(self.tensors) - 1)

    def _plain(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            self._kind.append(slot := self.slot_of(value))
            return slot
        if kind in (int, float):
            self._kind += [kind, value == 0 and kind is float]
            self._numbers.append(repr(value))  # NaN is then like itself
            return value
        if kind is torch.device and value.type == "cpu" and torch.cuda.is_initialized():
            raise _NotPlain
        if value is None or kind in (bool, torch.dtype, torch.device) or (kind is str and value[:1] != "$"):
            self._kind.append(value.type if kind is torch.device else value)
            return value
        is_flat = kind in (tuple, torch.Size) and all(type(each) in (int, *PLAIN_TENSORS) for each in value)
        if kind is list or (is_flat and value):
            self._kind.append((kind, len(value)))
            return (list if kind is list else tuple)(map(self._plain, value))
        raise _NotPlain

    def _pickle(self, call: tuple[tuple[Any, ...], dict[str, Any]], folder: Path) -> None:
        values = [*call[0], *call[1].values()]
        self.tensors = []
        self.pickled = _Packer(self, folder, None).packed(call)
        if gpus := [each.device for each in self.tensors if not each.is_cpu]:
            self.tensors = []  # those on the host, such as lengths, become constants
            self.pickled = _Packer(self, folder, gpus[0]).packed(call)
        self._kind = [each if type(each) in (bool, str) else type(each).__qualname__ for each in values]
        self._numbers = [hashlib.sha256(self.pickled).hexdigest()]


def _check(tensor: torch.Tensor) -> None:
    is_traced = tensor.is_meta or torch._is_functional_tensor(tensor)
    if is_traced or type(tensor).__module__.startswith("torch._subclasses"):
        raise NotReal
    if type(tensor) not in PLAIN_TENSORS:
        raise Uncapturable(f"it takes a {type(tensor).__name__}, a subclass of Tensor")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Uncapturable("it takes a sparse or nested tensor")
    if dtype_name(tensor.dtype) not in DTYPES or tensor.device.type not in ("cpu", "cuda"):
        raise Uncapturable(f"it takes a tensor of {dtype_name(tensor.dtype)} on {tensor.device.type}")


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MOST_PICKLED_BYTES:
            raise Uncapturable(f"its arguments, apart from tensors, take over {MOST_PICKLED_BYTES >> 10} KiB")
        return super().write(data)


class _Packer(pickle.Pickler):
    """Leaves out tensors, and the code that pickle could not find again. `Program` puts them back."""

    def __init__(self, arguments: Arguments, folder: Path, device: torch.device | None) -> None:
        self._file, self._arguments, self._folder, self._device = _Bounded(), arguments, folder, device
        super().__init__(self._file)

    def packed(self, call: object) -> bytes:
        try:
            self.dump(call)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            raise Uncapturable(f"an argument cannot be stored: {error}") from None
        return self._file.getvalue()

    def persistent_id(self, value: Any) -> Hashable:
        if isinstance(value, torch.Tensor):
            is_input = self._device in (None, value.device)
            return self._arguments.slot_of(value).index if is_input else None
        if isinstance(value, torch.device):
            return "device" if value.type == "cuda" or not torch.cuda.is_initialized() else None
        is_kernel = type(value).__module__.startswith("triton.runtime") and hasattr(value, "fn")
        if not is_kernel and not isinstance(value, type | FunctionType):
            return None
        module = sys.modules.get(value.__module__)
        if not is_kernel and module and is_infrastructure(vars(module)):
            return None
        try:
            return address_of(value).arguments(self._folder)
        except Uncapturable as reason:
            raise Uncapturable(f"it is passed `{getattr(value, '__name__', 'a kernel')}`: {reason}") from None
