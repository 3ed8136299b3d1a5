"""Reads other benchmarks' problems and solutions, as they are published. No torch."""
