"""Under TRITON_INTERPRET=1, `triton.jit` returns objects that the compiler cannot take. Each gets a twin."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import triton.language as tl
from triton import knobs
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from harness.backends.replacing import replaced

JITTED = (JITFunction, InterpretedFunction)
# `x.sum()` and its like. Under TRITON_INTERPRET=1 the tensor's own methods lead to the unmended interpreter.
TENSOR_METHODS = {
    name: function for name in vars(tl.tensor) if isinstance(function := getattr(tl, name, None), JITTED)
}


@cache
def jit_twin(function: InterpretedFunction) -> JITFunction:
    fields = object.__getattribute__(function, "__dict__")
    return JITFunction(fields["fn"], **fields["kwargs"])


@contextmanager
def posing_as_twins() -> Iterator[None]:
    """Every such function answers as its twin does, even when asked for its class."""
    methods = [(tl.tensor, name, function) for name, function in TENSOR_METHODS.items()]
    with replaced([(InterpretedFunction, "__getattribute__", _ask_twin), *methods]), knobs.runtime.scope():
        knobs.runtime.interpret = False
        yield


def _ask_twin(function: InterpretedFunction, name: str) -> Any:
    return getattr(jit_twin(function), name)
