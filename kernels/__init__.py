"""The kernels that ship with the harness, installed as harness_kernels."""
