"""`for` over a run-time range, which differs from Python's in its direction and in what it leaves behind."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import TensorHandle

from harness.backends.observers import tell_undefined
from harness.backends.triton.interpreter.formats import numpy_type
from harness.backends.triton.interpreter.rewrite import current_line, current_place
from harness.errors import KernelFault


def indices(semantic: TritonSemantic, steps: tl.range) -> Iterator[tl.tensor]:
    """Only a constant step can count down. With any other, the loop runs while its index is below the end."""
    bounds, dtype = _bounds(semantic, steps)
    agreed = semantic.builder.agreed
    starts, ends, strides = (bound.handle.data.astype(np.int64) for bound in bounds)
    step = agreed(strides)
    if step == 0 or (step < 0 and isinstance(steps.step, tl.tensor)):
        start, end = agreed(starts), agreed(ends)
        if start < end:
            message = f"a loop from {start} to {end} by {step} runs away, at {current_place()}"
            raise KernelFault(message, current_line())
        if start > end and step:
            what = "a loop's step is negative but no `tl.constexpr`, so a GPU skips the loop"
            tell_undefined(what, current_line())
        return iter(())
    turns = agreed(np.maximum(-((starts - ends) // step), 0))
    return (tl.tensor(_handle(starts + turn * step, dtype), dtype) for turn in range(turns))


def spent_index(semantic: TritonSemantic, steps: tl.range) -> tl.tensor:
    """Returns what a loop's variable holds after the loop, whatever it held before."""
    _, dtype = _bounds(semantic, steps)
    return _SpentIndex(_handle(np.zeros(1), dtype), dtype)


class _SpentIndex(tl.tensor):
    @property
    def handle(self) -> Any:
        tell_undefined("a loop's index is undefined after the loop, and reads as 0 here", current_line())
        return self._handle

    @handle.setter
    def handle(self, handle: Any) -> None:
        self._handle = handle


def _bounds(semantic: TritonSemantic, steps: tl.range) -> tuple[list[tl.tensor], tl.dtype]:
    bounds = [semantic.to_tensor(bound) for bound in (steps.start, steps.end, steps.step)]
    return bounds, reduce(semantic.integer_promote_impl, (bound.dtype for bound in bounds))


def _handle(index: np.ndarray, dtype: tl.dtype) -> TensorHandle:
    return TensorHandle(index.astype(numpy_type(dtype)), dtype)
