"""Mutants of Triton kernels. Only a worker imports this."""
