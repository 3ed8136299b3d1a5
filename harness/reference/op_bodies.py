"""Opens the ops that are only other ops, so that a dispatch mode can see each step."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_leaves

from harness.backends.pose import is_posing, with_placing

_BUILT_IN = ("aten", "prim", "prims", "profiler")


@cache
def composite_body(func: Any) -> Callable[..., Any] | None:
    """Returns the body of an op that has no kernel of its own.

    Autograd takes these apart, so they arrive whole only in a custom op, a dispatch mode or inference mode.
    Some, such as `to` and `reshape`, then claim to be views although they may copy.
    """
    if not torch._C._dispatch_has_kernel(func.name()):
        return None
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    key = DispatchKey.CompositeImplicitAutograd
    return partial(func._op_dk, key) if has(key) and not (has("CPU") or has("CUDA")) else None


def custom_body(func: Any, args: Any, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """Returns the body of a custom op, for the device of its tensors."""
    if func.namespace in _BUILT_IN:
        return None
    tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
    if not tensors or any(type(x) not in (torch.Tensor, torch.nn.Parameter) or x.is_meta for x in tensors):
        return None
    # Under the pose a CUDA body in Python can run. One that was compiled for a GPU cannot.
    is_posed = is_posing() and f"{func.name().replace('::', '/')}/CUDA" in torch.library._impls
    key = DispatchKey.CUDA if is_posed or any(tensor.is_cuda for tensor in tensors) else DispatchKey.CPU
    return with_placing(partial(func.redispatch, DispatchKeySet(key)))
