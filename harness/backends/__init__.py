"""Calling a kernel: torch callables, Triton, CUDA, and their stand-ins on a CPU."""
