"""The ways in which a pass over many programs ends early."""

import numpy as np


class OneAtATime(Exception):
    """The launch does something that only running each program by itself gets right."""


class Diverged(Exception):
    """The programs take different paths: those with equal `ways` take the same one here."""

    def __init__(self, ways: np.ndarray) -> None:
        self.ways = ways
