"""Tensors as source and as a safetensors file, with their strides, offsets and shared storage."""

import json
import math
from collections.abc import Mapping
from textwrap import fill

import torch
from safetensors.torch import save

from harness.backends.storage import flat_storage
from harness.codes import as_numbers
from harness.dtypes import number_format
from harness.inputs.copies import storage_id
from harness.inputs.layouts import span, spread_past_int32
from harness.reference.references import Tensors
from harness.shrink.files import FORMAT_VERSION, MARK
from harness.shrink.script.source import Module

MOST_LITERAL_ELEMENTS = 400


def serialise(tensors: Tensors, extra: Tensors) -> bytes:
    """Returns a safetensors file. A view's storage goes in whole, with its geometry in the metadata."""
    views = {}
    for name, key in _memory_keys(tensors).items():
        view = tensors[name]
        geometry = {"size": view.shape, "stride": view.stride(), "offset": view.storage_offset()}
        views[name] = {"memory": key, **geometry}
    stored = {key: value.detach().cpu() for key, value in (stored_form(tensors, "") | extra).items()}
    dense = {
        key: _storable(value).clone(memory_format=torch.contiguous_format) for key, value in stored.items()
    }
    return save(dense, {MARK: str(FORMAT_VERSION), "views": json.dumps(views)})


def inputs_function(module: Module, name: str, tensors: Tensors, prefix: str = "", spread: str = "") -> str:
    """Returns the source that makes the tensors, from keys after `prefix`. `spread`'s offsets pass 2^31."""
    keys, lines = _memory_keys(tensors), {}
    for key, tensor in tensors.items():
        variable = module.variable(key)
        if key in keys:
            memory = module.variable(keys[key])
            lines[memory] = f"{memory} = {tensor_source(flat_storage(tensor), prefix + keys[key])}"
            geometry = f"{tuple(tensor.shape)}, {tensor.stride()}, {tensor.storage_offset()}"
            lines[variable] = f"{variable} = {memory}.as_strided({geometry}).detach()"
        else:
            lines[variable] = f"{variable} = {tensor_source(tensor, prefix + key)}"
        if key == spread:
            shape, strides = tuple(tensor.shape), spread_past_int32(tensor).stride()
            spread_out = f"{variable}.new_empty({span(shape, strides)}).as_strided({shape}, {strides})"
            lines[variable] += f"\n    {variable} = {spread_out}.copy_({variable}).detach()"
    return "\n    ".join([f"def {name}():", *lines.values(), f"return {unpacked(module, tensors)}"])


def stored_form(tensors: Tensors, prefix: str) -> Tensors:
    """What `inputs_function` reads from the file under `prefix`."""
    keys = _memory_keys(tensors)
    whole = {name: flat_storage(value) if name in keys else value for name, value in tensors.items()}
    return {prefix + keys.get(name, name): value for name, value in whole.items()}


def unpacked(module: Module, tensors: Mapping[str, object]) -> str:
    names = ", ".join(map(module.variable, tensors))
    return names if len(tensors) > 1 else f"[{names}]"


def tensor_source(tensor: torch.Tensor, key: str) -> str:
    if tensor.is_complex():
        return f"torch.view_as_complex({tensor_source(as_numbers(tensor), key)})"
    if number_format(tensor.dtype).is_coded:
        return f"{tensor_source(tensor.view(torch.uint8), key)}.view({tensor.dtype})"
    options = f"dtype={tensor.dtype}, device=device"
    values = tensor.detach().cpu()
    values = values.double() if values.is_floating_point() else values
    if not values.numel():
        return f"torch.empty({tuple(tensor.shape)}, {options})"
    first = values.flatten()[0]
    if values.numel() > 1 and (values == first).all():
        return f"torch.full({tuple(tensor.shape)}, {_numbers(first.item(), tensor.dtype)}, {options})"
    if values.numel() > MOST_LITERAL_ELEMENTS:
        return f"stored[{key!r}].to(device, copy=True)"
    source = f"torch.tensor({_numbers(values.tolist(), tensor.dtype)}, {options})"
    return fill(source, 96, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False)


def _storable(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a tensor in a dtype that safetensors has: complex numbers as pairs, fp4 and e8m0 as bytes."""
    return tensor.view(torch.uint8) if number_format(tensor.dtype).is_coded else as_numbers(tensor)


def _numbers(values: object, dtype: torch.dtype) -> str:
    """Spells numbers with the fewest digits that give the same ones again."""
    if isinstance(values, list):
        return f"[{', '.join(_numbers(item, dtype) for item in values)}]"
    if not isinstance(values, float) or dtype == torch.float64 or not math.isfinite(values):
        return repr(values)
    spellings = (float(f"{values:.{digits}g}") for digits in range(4, 10))
    return repr(next(number for number in spellings if torch.tensor(number, dtype=dtype).item() == values))


def _memory_keys(tensors: Tensors) -> dict[str, str]:
    """For each tensor that is not the whole of its storage, or shares it, that storage's key."""
    sharing: dict[tuple[int, torch.dtype], list[str]] = {}
    for name, tensor in tensors.items():
        sharing.setdefault((storage_id(tensor), tensor.dtype), []).append(name)
    return {
        name: f"{names[0]}.memory"
        for names in sharing.values()
        for name in names
        if tensors[name].numel() and (len(names) > 1 or not _is_dense(tensors[name]))
    }


def _is_dense(tensor: torch.Tensor) -> bool:
    # Strides are compared, as `is_contiguous` overlooks those of axes of size 1 and a kernel may not.
    strides = torch.empty(tensor.shape, device="meta").stride()
    return tensor.stride() == strides and flat_storage(tensor).numel() == tensor.numel()
