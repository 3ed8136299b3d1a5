"""Triton kernels. Each takes any strides, indexes in 64 bits and computes in float32."""
