"""Runs the formulas of pointwise.cu over broadcast operands, and their backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .launch import claim_for_writing, expect, kernel, over_columns, over_places, three_axes

Operand = Tensor | float

_ELEMENT_TYPES = {
    torch.float16: "__half",
    torch.bfloat16: "__nv_bfloat16",
    torch.float32: "float",
    torch.int32: "int32_t",
    torch.bool: "bool",
}


def fill(out: Tensor, formula: str, *operands: Operand) -> Tensor:
    """`out[...] = formula(*operands)`."""
    target = three_axes(out)
    if target.data_ptr() != out.data_ptr():
        raise ValueError(f"cannot write to a tensor of shape {tuple(out.shape)} and strides {out.stride()}")
    args = [three_axes(each.expand(out.shape)) if isinstance(each, Tensor) else each for each in operands]
    types = [
        f"View<const {_ELEMENT_TYPES[arg.dtype]}>" if isinstance(arg, Tensor) else "float" for arg in args
    ]
    function = kernel("pointwise.cu", "pointwise", f"formula::{formula}", out.dtype, *types)
    over_places(function, target, [target, *args])
    return out


def overwrite(formula: str, x: Tensor, *others: Operand) -> Tensor:
    expect("x", x)
    claim_for_writing("x", x)
    return fill(x, formula, x, *others)


def summed_to(like: Tensor, shape: Sequence[int], formula: str, *operands: Operand) -> Tensor:
    """The formula over `shape`, summed in float32 along the axes on which `like` broadcasts to it."""
    kept = (1,) * (len(shape) - like.dim()) + like.shape
    axes = [axis for axis, size in enumerate(shape) if size != kept[axis]]
    terms = fill(like.new_empty(shape, dtype=torch.float32 if axes else like.dtype), formula, *operands)
    while axes:
        axis = axes.pop()
        before, after = terms.shape[:axis], terms.shape[axis + 1 :]
        columns = terms.view(before.numel(), terms.shape[axis], after.numel())
        sums = like.new_empty((before.numel(), 1, after.numel()), dtype=torch.float32 if axes else like.dtype)
        over_columns(kernel("pointwise.cu", "sum_columns", sums.dtype), columns, [columns, sums])
        terms = sums.view(*before, 1, *after)
    return terms.view(like.shape)


class Pointwise(torch.autograd.Function):
    """A formula of operands x, y and z, with its gradients. The others broadcast to x."""

    @staticmethod
    def forward(ctx: Any, formula: str, x: Tensor, *others: Operand) -> Tensor:
        expect("x", x)
        ctx.formula = formula
        ctx.scalars = [None if isinstance(each, Tensor) else each for each in (x, *others)]
        ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in (x, *others)))
        return fill(x.new_empty(x.shape), formula, x, *others)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = zip(ctx.saved_tensors, ctx.scalars, strict=True)
        operands = [scalar if tensor is None else tensor for tensor, scalar in saved]
        grads = [
            summed_to(operand, grad.shape, f"{ctx.formula}_d{letter}", grad, *operands) if needed else None
            for letter, operand, needed in zip("xyz", operands, ctx.needs_input_grad[1:], strict=False)
        ]
        return None, *grads
