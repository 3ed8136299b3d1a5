"""What a case's code can change for its whole process: settings, the environment and libraries' functions."""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.calling.precision_flags import read_flags, write_flags

MISSING = object()
Setting = tuple[Callable[[], Any], Callable[[Any], object]]  # reads it, and writes it

# Those that this build of torch has. `_get_NAME` and `_set_NAME` in `torch._C`.
_SWITCHES = """
    cudnn_enabled cudnn_benchmark cudnn_deterministic mkldnn_enabled mkldnn_deterministic
    cublas_allow_fp16_reduced_precision_reduction cublas_allow_bf16_reduced_precision_reduction
    cublas_allow_fp16_accumulation cpu_allow_fp16_reduced_precision_reduction
    math_sdp_allow_fp16_bf16_reduction deterministic_fill_uninitialized_memory
"""
_LIBRARIES = """
    torch torch.nn torch.nn.functional torch.linalg torch.special torch.fft torch.autograd torch.cuda
    triton triton.language triton.language.math
"""
_TOOL_PATHS = re.compile(r"\w+_CACHE_DIR|TRITON_\w+_PATH")  # torch.compile sets these, once
_TORCH_COMPILE = tuple(str(Path(torch.__file__).parent / part) for part in ("_dynamo", "_compile.py"))


@dataclass(frozen=True)
class Patch:
    owner: Any  # a module or a class
    name: str
    value: Any

    def apply(self) -> None:
        if self.value is not MISSING:
            setattr(self.owner, self.name, self.value)
        elif self.name in vars(self.owner):
            delattr(self.owner, self.name)


@dataclass(frozen=True)
class StateChange:
    settings: dict[str, Any]
    environment: dict[str, str | None]
    patches: list[Patch]

    def __bool__(self) -> bool:
        return bool(self.settings or self.environment or self.patches)

    def apply(self) -> None:
        for patch in self.patches:
            patch.apply()
        for name, value in self.settings.items():
            _settings()[name][1](value)
        for name, text in self.environment.items():
            if text is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = text


class Snapshot:
    def __init__(self, owners: Iterable[Any] | None = None) -> None:
        self._settings = _read_settings()
        self._environment = dict(os.environ)
        self._attributes = [(owner, vars(owner).copy()) for owner in owners or library_owners()]

    def changes(self) -> tuple[StateChange, StateChange]:
        """Returns what has changed since, and the change that undoes it."""
        settings, environment = _read_settings(), dict(os.environ)
        names = [name for name, value in settings.items() if value != self._settings[name]]
        differing = {name for name, _ in environment.items() ^ self._environment.items()}
        variables = [name for name in differing if not _TOOL_PATHS.fullmatch(name)]
        patched = [(owner, old, name) for owner, old in self._attributes for name in _patched(owner, old)]
        done = StateChange(
            {name: settings[name] for name in names},
            {name: environment.get(name) for name in variables},
            [Patch(owner, name, vars(owner).get(name, MISSING)) for owner, _, name in patched],
        )
        undoing = StateChange(
            {name: self._settings[name] for name in names},
            {name: self._environment.get(name) for name in variables},
            [Patch(owner, name, old.get(name, MISSING)) for owner, old, name in patched],
        )
        return done, undoing


def _patched(owner: Any, before: dict[str, Any]) -> list[str]:
    """Returns the names of the functions and classes that were replaced, removed or overridden."""
    now = vars(owner)
    try:
        if now == before:
            return []
    except Exception:  # a new value, such as an array, that cannot be compared
        pass
    bases = owner.__mro__[1:] if isinstance(owner, type) else ()
    names = []
    for name in before.keys() | now.keys():
        old, new = before.get(name, MISSING), now.get(name, MISSING)
        if old is new or _is_torch_compiles(new):
            continue
        if old is MISSING:
            is_function = any(callable(getattr(base, name, None)) for base in bases)
        else:
            is_function = callable(old) or hasattr(old, "__get__")
        names += [name] * is_function
    return names


def _is_torch_compiles(function: Any) -> bool:
    """Whether torch.compile put it there, which it does once and relies on from then."""
    return getattr(getattr(function, "__code__", None), "co_filename", "").startswith(_TORCH_COMPILE)


def library_owners() -> list[Any]:
    """Returns the modules and classes whose functions a reference relies on."""
    imported = [sys.modules[name] for name in _LIBRARIES.split() if name in sys.modules]
    return [*imported, np, np.linalg, math, *_classes()]


@cache
def _classes() -> list[type]:
    layers = [each for each in vars(torch.nn).values() if isinstance(each, type)]
    return list(dict.fromkeys([torch.Tensor, torch.autograd.Function, *layers]))


def _read_settings() -> dict[str, Any]:
    return {name: read() for name, (read, _) in _settings().items()}


@cache
def _settings() -> dict[str, Setting]:
    cuda = torch.backends.cuda
    settings: dict[str, Setting] = {
        "default dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "default device": (_default_device, torch.set_default_device),
        "precision": (read_flags, write_flags),
        "deterministic": (
            lambda: (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1]),
        ),
        "gradients": (torch.is_grad_enabled, torch.set_grad_enabled),
        "anomalies": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        "threads": (torch.get_num_threads, torch.set_num_threads),
        "flush denormals": (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
        "numpy errors": (np.geterr, lambda handling: np.seterr(**handling)),
        "folder": (_folder, os.chdir),
    }
    for kind in ("cpu", "cuda"):
        settings[f"{kind} autocast"] = (
            partial(torch.is_autocast_enabled, kind),
            partial(torch.set_autocast_enabled, kind),
        )
        settings[f"{kind} autocast dtype"] = (
            partial(torch.get_autocast_dtype, kind),
            partial(torch.set_autocast_dtype, kind),
        )
    for name in ("flash", "mem_efficient", "math", "cudnn"):
        settings[f"{name} attention"] = (
            getattr(cuda, f"{name}_sdp_enabled"),
            getattr(cuda, f"enable_{name}_sdp"),
        )
    for name in _SWITCHES.split():
        with suppress(AttributeError):
            write = partial(_write_switch, getattr(torch._C, f"_set_{name}"))
            settings[name] = getattr(torch._C, f"_get_{name}"), write
    return settings


def _write_switch(write: Callable[..., object], value: Any) -> None:
    write(*(value if isinstance(value, tuple) else [value]))


def _default_device() -> torch.device | None:
    """Returns the one that was set. `torch.get_default_device` cannot tell `cpu` from none."""
    return getattr(getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None), "device", None)


def _folder() -> str:
    with suppress(OSError):  # it was deleted
        return str(Path.cwd())
    return os.sep
