"""Observers as `with` blocks."""

import math
from contextlib import contextmanager

from harness.backends.observers import LaunchLog, observing


@contextmanager
def observed(observer):
    with observing(observer):
        yield observer


@contextmanager
def counted_launches(most_programs=math.inf):
    with observed(LaunchLog(most_programs)) as log:
        yield log.counts
