"""A run's options, and the command line's limits on them for callers in Python and pytest. No torch."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from harness.errors import UsageError


@dataclass(frozen=True)
class Options:
    keyword: str = ""
    device: str = "auto"
    oracle: str = "auto"
    probe: bool = False
    jobs: int | None = None
    timeout: float = 300.0
    seed: int = 0
    strict: bool = False
    in_process: bool = False
    resume: bool = False
    shard: tuple[int, int] | None = None
    ray: str | None = None
    unrounded: str = "auto"
    sanitize: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Picks the options out of a command's arguments, by name. The rest keep their defaults."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})


def _is_shard(shard: Any) -> bool:
    return isinstance(shard, tuple) and [*map(type, shard)] == [int, int] and 1 <= shard[0] <= shard[1]


_LIMITS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "keyword": ("an expression", lambda value: isinstance(value, str)),
    "device": ("auto, cpu or cuda", lambda value: value in ("auto", "cpu", "cuda")),
    "oracle": ("auto, host or device", lambda value: value in ("auto", "host", "device")),
    "unrounded": ("auto or off", lambda value: value in ("auto", "off")),
    "probe": ("True or False", lambda value: value in (True, False)),
    "sanitize": ("True or False", lambda value: value in (True, False)),
    "jobs": ("1 or more", lambda value: value is None or (isinstance(value, Integral) and int(value) > 0)),
    "timeout": ("0.01 to 1e6 seconds", lambda value: isinstance(value, Real) and 0.01 <= float(value) <= 1e6),
    "seed": ("a whole number, 0 or more", lambda value: isinstance(value, int) and value >= 0),
    "shard": ("(I, N) with I from 1 to N", lambda value: value is None or _is_shard(value)),
}


def checked_options(**given: Any) -> Options:
    if isinstance(shard := given.get("shard"), str) and (found := re.fullmatch(r"(\d+)/(\d+)", shard)):
        given["shard"] = int(found[1]), int(found[2])
    options = Options.among(given)
    for name, (expected, holds) in _LIMITS.items():
        if not holds(value := getattr(options, name)):
            raise UsageError(f"`{name}` is {value!r}; expected {expected}")
    if options.in_process and options.ray:
        raise UsageError("`in_process` and `ray` exclude each other")
    return options
