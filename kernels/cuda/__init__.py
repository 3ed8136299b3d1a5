"""Kernels in CUDA C++. Most use the layout (batch, features, positions) and reduce over the middle axis."""
