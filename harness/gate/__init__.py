"""Baselines and regressions. No torch."""
