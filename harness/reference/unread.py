"""Finds the elements of the inputs that the reference never reads, and puts NaN there.

An element is read once it reaches an op that computes, or a result. Being gathered, copied and then sliced or
selected away is not reading. To tell which do, each element is replaced by a NaN that carries its number.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from harness.backends.storage import flat_storage
from harness.case.changes import PoisonUnread
from harness.case.inits import FromFile, FromFunction
from harness.case.point import Point
from harness.dtypes import FLOATS
from harness.inputs.assemble import TORCH_DTYPES, Inputs
from harness.inputs.copies import copy_tensors
from harness.reference.references import References
from harness.reference.widening import Widening, writes_first_argument

_MARKED_NAN = 0x7FFC << 48  # a quiet NaN, with a bit that arithmetic never sets
_NUMBER_BITS = (1 << 48) - 1
_ONLY_MOVE = frozenset(
    [
        "_to_copy",
        "_unsafe_index",
        "_unsafe_view",
        "cat",
        "clone",
        "constant_pad_nd",
        "copy",
        "embedding",
        "flip",
        "gather",
        "index",
        "index_copy",
        "index_fill",
        "index_put",
        "index_select",
        "masked_fill",
        "masked_scatter",
        "masked_select",
        "repeat",
        "roll",
        "scatter",
        "select_scatter",
        "slice_scatter",
        "stack",
        "take",
        "tril",
        "triu",
        "where",
        "fill",
        "zero",
        "empty_like",
        "full_like",
        "ones_like",
        "zeros_like",
        "new_empty",
        "new_full",
        "new_ones",
        "new_zeros",
    ]
)


def drawn_floats(point: Point) -> list[str]:
    """Returns the float inputs whose elements are drawn apart, so that none can stand in for another."""
    return [
        name
        for name, spec in point.present_inputs.items()
        if point.dtype_of(spec.dtype) in FLOATS and not isinstance(spec.init, FromFile | FromFunction)
    ]


def unread_elements(inputs: Inputs, names: Collection[str]) -> dict[str, torch.Tensor]:
    """Marks, over its storage, what is never read of each of these inputs that is partly read."""
    # With no probe the reference gets each storage as it lies, and so the marks fit it.
    references = References(
        replace(inputs, point=replace(inputs.point, probe=None), differentiated=()), inputs.device
    )
    references.upstream = {}
    names = [name for name in names if name not in inputs.made_by_setup]
    mode = _Tracing(TORCH_DTYPES[inputs.point.dtype], inputs.device)
    outputs = references.under(mode, lambda name, flat: mode.marked(name, flat) if name in names else flat)
    for output in outputs.values():
        mode.read(output)
    unread = {
        name: ~mode.is_read[numbers] & ~mode.values[numbers].isnan() for name, numbers in mode.numbers.items()
    }
    # An input that the reference ignores altogether is one that only the kernel needs.
    return {
        name: marks
        for name, marks in unread.items()
        if marks.any() and mode.is_read[mode.numbers[name]].any()
    }


def with_unread_poisoned(inputs: Inputs, change: PoisonUnread) -> Inputs:
    names = copy_tensors(inputs.names)
    for name, marks in unread_elements(inputs, change.poisoned).items():
        memory = flat_storage(names[name])
        memory.copy_(memory.double().masked_fill_(marks, torch.nan))
    return replace(inputs, names=names)


class _Tracing(Widening):
    def __init__(self, point_dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(point_dtype, device)
        self.numbers: dict[str, slice] = {}
        self.values = torch.empty(0, dtype=torch.float64, device=device)
        self.is_read = torch.empty(0, dtype=torch.bool, device=device)

    def marked(self, name: str, flat: torch.Tensor) -> torch.Tensor:
        first, end = len(self.values), len(self.values) + len(flat)
        self.numbers[name] = slice(first, end)
        self.values = torch.cat([self.values, flat])
        self.is_read = self.is_read.new_zeros(end)
        return (torch.arange(first, end, device=flat.device) | _MARKED_NAN).view(torch.float64)

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        """Notes the marks in a tensor as read, and returns it with their real values."""
        if tensor.dtype != torch.float64 or tensor.device != self.values.device:
            return tensor
        bits = tensor.view(torch.int64)
        if not (is_marked := bits & ~_NUMBER_BITS == _MARKED_NAN).any():
            return tensor
        numbers = bits[is_marked] & _NUMBER_BITS
        self.is_read[numbers] = True
        return tensor.masked_scatter(is_marked, self.values[numbers])

    def compute(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if _only_moves(func, args, kwargs):
            return func(*args, **kwargs)
        real_args, real_kwargs = tree_map_only(torch.Tensor, self.read, (args, kwargs))
        if writes_first_argument(func) and real_args[0] is not args[0] and isinstance(args[0], torch.Tensor):
            real_args[0] = args[0].copy_(real_args[0])
        return func(*real_args, **(real_kwargs | {name: kwargs[name] for name in kwargs.keys() & {"out"}}))


def _only_moves(func: Any, args: list[Any], kwargs: dict[str, Any]) -> bool:
    named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
    name = func.overloadpacket.__name__.removesuffix("_")
    target = named["self"].dtype if name == "copy" else named.get("dtype") if name == "_to_copy" else None
    combines = named.get("accumulate") or named.get("reduce")
    return name in _ONLY_MOVE and target in (None, torch.float64) and not combines
