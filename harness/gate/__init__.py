"""Baselines, and the regression gate that holds a run to one."""

from harness.gate.baseline import Baseline, check_device, load_baseline
from harness.gate.review import accept, compare
from harness.report.changes import print_changes
from harness.results.changes import Changes

__all__ = ["Baseline", "Changes", "accept", "check_device", "compare", "load_baseline", "print_changes"]
