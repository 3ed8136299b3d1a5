"""Runs a torch extension with no GPU.

As nvcc does, this splits each .cu file in two. The host code is compiled against torch's own headers, with
each kernel replaced by a stub that calls back into Python. There the kernel is compiled for the emulator, as
a bare one would be, at its first launch.
"""
