"""Baselines, and the regression gate that holds a run to one."""

from harness.gate.baseline import load_baseline
from harness.gate.review import accept, compare

__all__ = ["accept", "compare", "load_baseline"]
