"""Triton's driver for one interpreted launch."""

from contextlib import AbstractContextManager

from harness.backends.pose import posing_as_cuda as cuda_stand_in
from harness.backends.pose.driver import driver_replacements
from harness.backends.replacing import Replacement, replaced

__all__ = ["Replacement", "cuda_stand_in", "driver_stand_in", "replaced"]


def driver_stand_in() -> AbstractContextManager[None]:
    return replaced(driver_replacements())
