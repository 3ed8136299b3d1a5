"""A run's options as Python or pytest gives them, held to the limits that the command line has."""

import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from harness.errors import UsageError
from harness.workers.options import Options


def _is_shard(shard: Any) -> bool:
    return isinstance(shard, tuple) and [*map(type, shard)] == [int, int] and 1 <= shard[0] <= shard[1]


_LIMITS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "keyword": ("an expression", lambda value: isinstance(value, str)),
    "device": ("auto, cpu or cuda", lambda value: value in ("auto", "cpu", "cuda")),
    "oracle": ("auto, host or device", lambda value: value in ("auto", "host", "device")),
    "probe": ("True or False", lambda value: value in (True, False)),
    "jobs": ("1 or more", lambda value: value is None or (isinstance(value, Integral) and int(value) > 0)),
    "timeout": ("0.01 to 1e6 seconds", lambda value: isinstance(value, Real) and 0.01 <= float(value) <= 1e6),
    "seed": ("a whole number, 0 or more", lambda value: isinstance(value, int) and value >= 0),
    "shard": ("(I, N) with I from 1 to N", lambda value: value is None or _is_shard(value)),
}


def checked_options(**given: Any) -> Options:
    if isinstance(shard := given.get("shard"), str) and (found := re.fullmatch(r"(\d+)/(\d+)", shard)):
        given["shard"] = int(found[1]), int(found[2])
    options = Options(**given)
    for name, (expected, holds) in _LIMITS.items():
        if not holds(value := getattr(options, name)):
            raise UsageError(f"`{name}` is {value!r}; expected {expected}")
    if options.in_process and options.ray:
        raise UsageError("`in_process` and `ray` exclude each other")
    return options
