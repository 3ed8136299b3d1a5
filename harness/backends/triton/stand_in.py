"""Triton's driver for one interpreted launch."""

from contextlib import AbstractContextManager

from harness.backends.pose.driver import driver_replacements
from harness.backends.replacing import replaced


def driver_stand_in() -> AbstractContextManager[None]:
    return replaced(driver_replacements())
