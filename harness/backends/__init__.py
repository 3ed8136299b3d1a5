"""Triton, CUDA, their stand-ins on a CPU, and the observers that watch them."""
