"""Turns the arguments of `harness.check` into the point that a case file would have given."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import torch

from harness.api import inference
from harness.api.arguments import Arguments
from harness.case.expand import expand
from harness.case.point import Point
from harness.case.values import Live
from harness.casefile.build import build_case
from harness.dtypes import dtype_name, number_format
from harness.inputs.value_edits import resized


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    named = owner if isinstance(owner, type | torch.nn.Module) else getattr(function, "func", function)
    return getattr(named, "__name__", type(named).__name__).strip("<>")


def described(
    kernel: Any,
    reference: Any,
    arguments: Arguments,
    differentiated: Collection[str],
    keys: Mapping[str, Any],
    seed: int,
) -> Point:
    """Returns the point of a call. `keys` are those of a case file, and are refused for the same reasons."""
    tensors = {name: tensor.detach() for name, tensor in arguments.tensors.items()}
    dims = inference.dimensions(tensors, arguments.integers)

    def declared(name: str, tensor: torch.Tensor) -> dict[str, Any]:
        # Beside tensors that are trained, a float that is not may be a table with a structure.
        is_table = tensor.is_floating_point() and differentiated and name not in differentiated
        init = None if is_table else inference.domain(tensor)
        return {
            "shape": inference.shape_of(tensor, dims),
            "dtype": dtype_name(tensor.dtype),
            "requires_grad": name in differentiated,
            **(init.as_written() if init else {"init": Live(partial(resized, tensor), name)}),
        }

    case = {
        "name": name_of(kernel),
        "kernel": Live(partial(arguments.call, kernel), name_of(kernel)),
        "reference": Live(partial(arguments.call, reference), name_of(reference)),
        "inputs": {name: declared(name, tensor) for name, tensor in tensors.items()},
        "shapes": {name: size for size, name in dims.items()},
        "dims": {name: dict(limits) for name, limits in inference.limits(tensors, dims).items()},
        "dtypes": _main_dtype(tensors.values()),
    }
    return next(expand(build_case({**case, **keys}, "harness.check"), seed))


def _main_dtype(tensors: Collection[torch.Tensor]) -> str:
    """That of the largest tensor that the kernel could compute in."""
    main = max(
        tensors,
        key=lambda tensor: (tensor.is_floating_point(), number_format(tensor.dtype).bits > 8, tensor.numel()),
    )
    return dtype_name(main.dtype)
