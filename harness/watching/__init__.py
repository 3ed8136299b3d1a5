"""Watches an existing pytest suite: how much its assertions would let through, and the kernels it calls."""
