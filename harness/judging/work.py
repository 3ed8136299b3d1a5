"""Counts what torch's ops do: their arithmetic, and the sizes of their results."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.contracts.allocations import COPIES, RESIZES, UNINITIALISED
from harness.dtypes import DTYPES, dtype_name
from harness.judging.likeness import is_constant, is_nearly, is_rescaled
from harness.reference.op_bodies import composite_body

aten = torch.ops.aten
Signature = tuple[str, tuple[int, ...]]  # an op's name, and the sizes of its tensors

_REARRANGING = """
    cat stack flip roll repeat constant_pad_nd index index_select gather embedding pixel_shuffle
    pixel_unshuffle channel_shuffle slice_scatter select_scatter im2col tril triu diag_embed
"""
_FILLING = """
    zeros_like ones_like full_like new_zeros new_ones new_full fill_ zero_ set_ lift_fresh_copy
    _local_scalar_dense _unsafe_view unsafe_split record_stream is_pinned _pin_memory
"""
MOVES = {*COPIES, *(getattr(aten, name) for name in _REARRANGING.split())}
_NO_ARITHMETIC = {*MOVES, *UNINITIALISED, *RESIZES, *(getattr(aten, name) for name in _FILLING.split())}
MATMULS = {aten.mm: 0, aten.bmm: 0, aten.mv: 0, aten.addmm: 1, aten.baddbmm: 1}  # the left operand's place


def tensors_in(values: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def is_dense(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_plain and not tensor.is_meta and dtype_name(tensor.dtype) in DTYPES


@cache
def computes(func: Any) -> bool:
    is_view = func.is_view or torch.Tag.inplace_view in func.tags
    return func.namespace == "aten" and not is_view and func.overloadpacket not in _NO_ARITHMETIC


@dataclass
class Work:
    arithmetic: int = 0  # multiply-adds, or elements for an op that has no products
    largest: int = 0  # elements of one result or argument
    weights: int = 0
    ops: int = 0
    rearranges: bool = False
    rescales: bool = False  # an op only multiplied by one number and added another
    idle: set[Signature] = field(default_factory=set)  # the ops that changed no value, as a wide clamp
    signatures: Counter[Signature] = field(default_factory=Counter)
    # Each op with the axes of its result that are 1. A shrunk model that has more of them has degenerated.
    unit_axes: Counter[tuple[str, tuple[bool, ...]]] = field(default_factory=Counter)
    is_partial: bool = False  # the count was given up

    def count(self, func: Any, args: Any, given: list[torch.Tensor], results: list[torch.Tensor]) -> None:
        self.rearranges |= func.overloadpacket in MOVES and not all(each.is_contiguous() for each in given)
        self.rearranges |= func.overloadpacket in MOVES - COPIES
        if func.overloadpacket in MOVES - COPIES and results:
            self.largest = max(self.largest, results[0].numel())
        if not (computes(func) and given and results):
            return
        name, _ = signature = _signature(func, given)
        self.ops += 1
        self.arithmetic += _arithmetic(func, args, given, results[0])
        self.largest = max(self.largest, results[0].numel())
        self.signatures[signature] += 1
        axes = tuple(results[0].shape)
        if func is aten.native_group_norm.default:
            axes += (args[4] * args[5] // args[6] // 4, args[6])
        if min(axes, default=2) <= 1:
            self.unit_axes[name, tuple(size <= 1 for size in axes)] += 1


def _signature(func: Any, given: list[torch.Tensor]) -> Signature:
    return func.overloadpacket.__name__.rstrip("_"), tuple(each.numel() for each in given)


def _arithmetic(func: Any, args: Any, given: list[torch.Tensor], result: torch.Tensor) -> int:
    packet = func.overloadpacket
    if packet in MATMULS:
        return result.numel() * args[MATMULS[packet]].shape[-1]
    if packet is aten.convolution:
        is_transposed = args[6]
        return (args[0] if is_transposed else result).numel() * math.prod(args[1].shape[1:])
    if "attention" in packet.__name__ and len(given) > 2 and given[1].ndim > 1:
        return 2 * given[0].numel() * given[1].shape[-2]
    if "rnn" in packet.__name__:
        return given[0].shape[:-1].numel() * sum(each.numel() for each in given[1:3])
    return max(result.numel(), given[0].numel())


class TooMuchWork(BaseException):
    """No `Exception`, so that a model's own handler lets it through."""


class Counting(TorchDispatchMode):
    """Fills `work`, and gives up past the limits. It lets a model run on tensors that have no values."""

    def __init__(self, most_ops: float = math.inf, most_elements: float = math.inf) -> None:
        super().__init__()
        self.work = Work()
        self._most_ops, self._most_elements = most_ops, most_elements
        self._known: dict[str, tuple[torch.Size, tuple[int, ...], torch.dtype]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if body := composite_body(func):
            with self:
                return body(*args, **kwargs)
        given = tensors_in([args, kwargs])
        if given and given[0].is_meta:
            result = self._without_values(func, args, kwargs)
        else:
            shape = args[0] if not given and args and isinstance(args[0], list) else ()
            if math.prod(shape) > self._most_elements:
                raise TooMuchWork
            result = func(*args, **kwargs)
        self.work.count(func, args, given, tensors_in(result))
        if self.work.ops > self._most_ops or self.work.largest > self._most_elements:
            raise TooMuchWork
        return result

    def _without_values(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is aten._local_scalar_dense.default:
            return 0.0 if args[0].is_floating_point() else 0
        kwargs = {name: value for name, value in kwargs.items() if name != "device"}
        if not computes(func):
            return func(*args, **kwargs)
        # Working a shape out takes torch a millisecond, and a loop asks the same thousands of times.
        leaves = tree_leaves([args, kwargs])
        key = repr((func, [_layout(each) if isinstance(each, torch.Tensor) else each for each in leaves]))
        if known := self._known.get(key):
            return torch.empty_strided(*known[:2], dtype=known[2], device="meta")
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not func._schema.is_mutable:
            self._known[key] = _layout(result)
        return result


class Surveying(Counting):
    """Also notes the ops that an honest kernel could do, on these values, by copying or rescaling."""

    ROUNDINGS = 16  # more than a launch is allowed, so that a doubtful case is excused

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if composite_body(func) or not computes(func):
            return super().__torch_dispatch__(func, types, args, kwargs)
        given = tensors_in([args, kwargs or {}])
        before = [each.clone() if func._schema.is_mutable else each for each in filter(is_dense, given)]
        result = super().__torch_dispatch__(func, types, args, kwargs)
        for made in filter(is_dense, tensors_in(result)[:1]):
            for source in (each for each in before if each.numel() == made.numel()):
                self.work.rescales |= is_rescaled(made, source, self.ROUNDINGS)
                if not is_constant(made) and is_nearly(made, source):
                    self.work.idle.add(_signature(func, given))
        return result


def _layout(tensor: torch.Tensor) -> tuple[torch.Size, tuple[int, ...], torch.dtype]:
    return tensor.shape, tensor.stride(), tensor.dtype
