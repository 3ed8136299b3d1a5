"""Holds a kernel to itself, for a case with no reference."""
