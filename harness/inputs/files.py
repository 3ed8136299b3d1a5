"""Tensors read from a file. Nothing here runs code from the file."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from harness.case.inits import FromFile
from harness.errors import UsageError


def read_tensor(init: FromFile) -> torch.Tensor:
    path, key = Path(init.path or ""), init.key
    try:
        stored = _read(path)
    except (OSError, ValueError, TypeError, RuntimeError, EOFError, SafetensorError) as error:
        raise UsageError(f"{path}: cannot read a tensor from it: {error}") from error
    if isinstance(stored, torch.Tensor):
        return stored
    if not isinstance(stored, dict):
        raise UsageError(f"{path}: holds a {type(stored).__name__}, not a tensor or a mapping of tensors")
    tensors = {name: value for name, value in stored.items() if isinstance(value, torch.Tensor)}
    if key is None and len(tensors) == 1:
        return next(iter(tensors.values()))
    if key not in tensors:
        raise UsageError(f"{path}: `key` is {key!r}, but its tensors are {', '.join(map(str, tensors))}")
    return tensors[key]


def _read(path: Path) -> object:
    if path.suffix == ".safetensors":
        return load_file(path)
    if path.suffix == ".npy":
        return torch.from_numpy(np.load(path, allow_pickle=False))
    if path.suffix in (".pt", ".pth"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch's advice here is to turn weights_only off
            raise ValueError("it is damaged, or holds more than plain tensors") from error
    raise ValueError("the formats are .safetensors, .npy and weights-only .pt")
