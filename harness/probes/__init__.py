"""Generators of the points that `--probe` derives from a declared one."""
