"""What a kernel promises of its alignment: with `tl.multiple_of`, and by making a tensor descriptor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorDescHandle

from harness.backends.observers import tell_undefined
from harness.backends.triton.interpreter.formats import numpy_type
from harness.backends.triton.interpreter.lockstep.signals import OneAtATime
from harness.backends.triton.interpreter.rewrite import current_line, current_place
from harness.errors import KernelFault


def check_multiple(values: tl.tensor, multiples: Sequence[int], leading_axes: int) -> None:
    """Each run of consecutive values must start at a multiple. That of a pointer counts bytes."""
    lanes = values.handle.data
    if lanes.ndim == leading_axes:  # each program's scalar is a run of its own
        lanes = lanes[:, None]
    unit = numpy_type(values.dtype.element_ty).itemsize if values.dtype.is_ptr() else 1
    for axis, multiple in enumerate(multiples, leading_axes):
        rows = np.moveaxis(lanes, axis, 0)
        follows = np.diff(rows, axis=0) == unit
        # It is usual to promise the same of every axis, though only one that has runs is read in vectors.
        if lanes.ndim > leading_axes + 1 and not follows.any():
            continue
        starts = np.concatenate([rows[0].ravel(), rows[1:][~follows]])
        if (starts.astype(np.uint64) % np.uint64(multiple & -multiple or 1)).any():
            if leading_axes:
                raise OneAtATime
            what = f"a value is no multiple of {multiple}, so a GPU's vector access may be misaligned"
            tell_undefined(what, current_line())


class CheckedDescriptor(TensorDescHandle):
    """Triton's interpreter asserts the 16-byte rules. A GPU does not: it faults, or moves the wrong data."""

    def validate(self) -> None:
        _as_a_fault(super().validate)

    def materialize_pointers(self, offsets: Any) -> Any:
        return _as_a_fault(super().materialize_pointers, offsets)


def _as_a_fault(step: Callable[..., Any], *args: Any) -> Any:
    try:
        return step(*args)
    except AssertionError as error:
        raise KernelFault(f"a tensor descriptor's {error}, at {current_place()}", current_line()) from None
