"""Turns the arguments of `harness.check` into the point that a case file would have given."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from harness.api import inference
from harness.api.arguments import Arguments
from harness.calling.targets import lent
from harness.case.expand import expand
from harness.case.point import LoadedCase, Point
from harness.case.schema import Init, Input
from harness.casefile.load import CaseError, load_text
from harness.dtypes import dtype_name
from harness.errors import UsageError
from harness.inputs.value_edits import resized

_STAND_IN_TARGET = "builtins:dict"  # for the reader, which takes only importable names
_PLACE = re.compile(r"^\S*check\.yaml:\d+:\d+: error:", re.MULTILINE)


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    named = owner if isinstance(owner, type | torch.nn.Module) else getattr(function, "func", function)
    return getattr(named, "__name__", type(named).__name__).strip("<>")


@contextmanager
def described(
    kernel: Any,
    reference: Any,
    arguments: Arguments,
    differentiated: Collection[str],
    keys: Mapping[str, Any],
    seed: int,
) -> Iterator[Point]:
    """`keys` are those of a case file, and are refused for the same reasons."""
    tensors = {name: tensor.detach() for name, tensor in arguments.tensors.items()}
    dims = inference.dimensions(tensors, arguments.integers)
    loaded = _read(
        {
            "name": name_of(kernel),
            **dict.fromkeys(("kernel", "reference"), _STAND_IN_TARGET),
            "inputs": {
                name: {
                    "shape": inference.shape_of(tensor, dims),
                    "dtype": dtype_name(tensor.dtype),
                    "requires_grad": name in differentiated,
                }
                for name, tensor in tensors.items()
            },
            "shapes": {name: size for size, name in dims.items()},
            "dtypes": _main_dtype(tensors.values()),
            **keys,
        }
    )
    with ExitStack() as loans:

        def with_domain(name: str, spec: Input) -> Input:
            tensor = tensors[name]
            # Beside tensors that are trained, a float that is not may be a table with a structure.
            is_table = tensor.is_floating_point() and differentiated and name not in differentiated
            init = None if is_table else inference.domain(tensor)
            init = init or Init(init=loans.enter_context(lent(partial(resized, tensor), name)))
            return spec.model_copy(update=dict(init))

        changes: dict[str, Any] = {
            key: loans.enter_context(lent(partial(arguments.call, function), name_of(function)))
            for key, function in (("kernel", kernel), ("reference", reference))
        }
        changes["inputs"] = {name: with_domain(name, spec) for name, spec in loaded.case.inputs.items()}
        changes["dims"] = inference.limits(tensors, dims)
        yield next(expand(replace(loaded, case=loaded.case.model_copy(update=changes)), seed))


def _read(case: Mapping[str, Any]) -> LoadedCase:
    lines = [
        f"{key}: {json.dumps(value, default=_plain)}" for key, value in case.items() if value is not None
    ]
    try:
        return load_text("\n".join(lines), name="check")[0]
    except CaseError as error:
        raise UsageError(_PLACE.sub("harness.check:", str(error))) from None


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _main_dtype(tensors: Collection[torch.Tensor]) -> str:
    """That of the largest tensor that the kernel could compute in."""
    main = max(tensors, key=lambda tensor: (tensor.is_floating_point(), tensor.itemsize > 1, tensor.numel()))
    return dtype_name(main.dtype)
