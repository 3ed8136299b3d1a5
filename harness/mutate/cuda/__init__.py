"""Mutants of CUDA C++ kernels. Only a worker imports this."""
