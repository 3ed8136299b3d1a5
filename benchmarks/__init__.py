"""Measurements of speed and of the verdict rule, each beside its baseline."""
